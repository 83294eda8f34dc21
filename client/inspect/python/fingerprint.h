// Hashes of what a thread changes when it runs Python code. Inspector::Sample() says what they can
// and cannot show.
#pragma once

#include <cstdint>
#include <vector>

#include "client/inspect/python/frames.h"
#include "client/inspect/python/runtime.h"

namespace muster::inspect {

struct Fingerprint {
  // Covers what no other thread changes: each frame's position, variables and value stack, the
  // numbers in those variables, the iterators of its `for` loops, and what finished calls have
  // left above the top of the stack.
  uint64_t own = 0;
  // Covers what any thread with the GIL may change: the globals of the outermost and innermost
  // frames, and the interpreter's counters in the bytecode around the innermost instruction.
  uint64_t shared = 0;
};

// `frames` is what `reader` has just returned for the thread.
Fingerprint TakeFingerprint(const Runtime& runtime, FrameReader& reader, Address thread_state,
                            const std::vector<RawFrame>& frames);

}  // namespace muster::inspect
