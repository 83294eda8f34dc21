// Finding CPython in a process, from its memory alone.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/inspect/memory.h"
#include "client/inspect/proc_files.h"
#include "client/inspect/python/layout.h"

namespace muster::inspect {

// The facts that hold for as long as the process runs the same program.
struct Runtime {
  Layout layout;
  // The address of _PyRuntime.
  Address address = 0;
  // An address in the interpreter's machine code.
  Address machine_code = 0;

  Address none = 0;
  Address code_type = 0;
  Address dict_type = 0;
  Address int_type = 0;
  Address float_type = 0;
  // The iterators over a range, a list and a tuple, and `enumerate`.
  std::vector<Address> iterator_types;
};

struct RuntimeSearch {
  // Such as "3.12.4". It is known even for some versions that cannot be read.
  std::string version;
  // NOT_FOUND means that the process has no Python in it, UNAVAILABLE that Python has not started
  // yet, and UNIMPLEMENTED that this version or build cannot be read.
  absl::StatusOr<Runtime> runtime = absl::NotFoundError("the process does not run Python");
};

// Looks in the program, whose code starts at `program_code`, and in any libpython.
RuntimeSearch FindRuntime(Memory& memory, const std::vector<Mapping>& mappings,
                          Address program_code);

}  // namespace muster::inspect
