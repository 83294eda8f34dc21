// Where one version of CPython keeps what the reader needs. tools/python_layouts.py names the C
// expression behind each member, and generates their values into layouts.inc.
#pragma once

#include <vector>

namespace muster::inspect {

// Members are offsets in bytes unless they say otherwise.
struct Layout {
  // Stands for a member that the version does not have.
  static constexpr int kAbsent = -1;

  // The 12 of 3.12.
  int minor = 0;

  int runtime_finalizing = kAbsent;
  int runtime_interpreters = kAbsent;
  int runtime_main_thread = kAbsent;

  int interpreter_next = kAbsent;
  int interpreter_threads = kAbsent;
  int interpreter_sys = kAbsent;

  // These count from the runtime up to 3.11, and from the interpreter after that.
  int gil_holder = kAbsent;
  int gil_locked = kAbsent;
  int gil_switches = kAbsent;

  int thread_next = kAbsent;
  int thread_interpreter = kAbsent;
  // It points to the innermost frame, or to a C frame in the versions that have `cframe_frame`.
  int thread_frame = kAbsent;
  int thread_pthread = kAbsent;
  int thread_native_id = kAbsent;
  int thread_exceptions = kAbsent;
  int thread_data_top = kAbsent;
  int thread_data_limit = kAbsent;
  int cframe_frame = kAbsent;
  int exception_value = kAbsent;
  int exception_previous = kAbsent;

  int frame_previous = kAbsent;
  int frame_code = kAbsent;
  int frame_globals = kAbsent;
  // It is a count of bytes in 3.9, a count of instructions in 3.10, and a pointer after that.
  int frame_instruction = kAbsent;
  int frame_owner = kAbsent;
  // The local variables start here, and the value stack follows them.
  int frame_slots = kAbsent;
  int frame_value_stack = kAbsent;
  // These are values of `frame_owner`. A shim is a frame that marks a call from C, and has no code.
  int owner_generator = kAbsent;
  int owner_first_shim = kAbsent;

  int code_file = kAbsent;
  int code_name = kAbsent;
  int code_lines = kAbsent;
  int code_first_line = kAbsent;
  int code_stack_size = kAbsent;
  int code_locals = kAbsent;
  int code_first_traceable = kAbsent;
  int code_instructions = kAbsent;

  int object_type = kAbsent;
  int object_size = kAbsent;
  int type_name = kAbsent;
  int bytes_data = kAbsent;

  int string_length = kAbsent;
  int string_state = kAbsent;
  int string_ascii_data = kAbsent;
  int string_other_data = kAbsent;
  // These are bits of `string_state`. The kind, which is the bytes in a character, has three.
  int string_kind_unit = kAbsent;
  int string_compact_bit = kAbsent;
  int string_ascii_bit = kAbsent;

  int dict_keys = kAbsent;
  // It counts the indices up to 3.10. After that it is the binary logarithm of their bytes.
  int keys_size = kAbsent;
  int keys_kind = kAbsent;
  int keys_count = kAbsent;
  int keys_indices = kAbsent;

  // From 3.13 on, a process publishes some of its own offsets at the start of its runtime.
  struct Published {
    int Layout::*member;
    int position;
  };
  std::vector<Published> published;
};

}  // namespace muster::inspect
