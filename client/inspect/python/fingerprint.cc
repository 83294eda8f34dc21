#include "client/inspect/python/fingerprint.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/hash/hash.h"
#include "client/inspect/python/objects.h"

namespace muster::inspect {
namespace {

constexpr uint64_t kMostSlots = 256;

template <typename T>
void Mix(uint64_t& hash, const T& value) {
  hash = absl::HashOf(hash, value);
}

// Only the contents of numbers and iterators are hashed. Native code may write into other objects
// while it waits, and any thread changes reference counts. A failed read hashes as zeros.
class Fingerprinter {
 public:
  Fingerprinter(const Runtime& runtime, FrameReader& reader)
      : runtime_(runtime), layout_(runtime.layout), stack_(reader.stack()), heap_(reader.heap()) {}

  void MixFrame(uint64_t& hash, const RawFrame& frame) {
    const Address slots = frame.address + layout_.frame_slots;
    const uint64_t local_count =
        layout_.code_locals != Layout::kAbsent
            ? heap_.Get<uint32_t>(frame.code + layout_.code_locals)
            : (stack_.Word(frame.address + layout_.frame_value_stack) - slots) / sizeof(Address);
    const uint64_t stack_size = heap_.Get<uint32_t>(frame.code + layout_.code_stack_size);
    const std::vector<Address> locals = stack_.Words(slots, std::min(local_count, kMostSlots));
    const std::vector<Address> values =
        stack_.Words(slots + local_count * sizeof(Address), std::min(stack_size, kMostSlots));
    hash = absl::HashOf(hash, frame.address, frame.code, frame.instruction, locals, values);

    // The allocator gives a counter the same two addresses in turn, so its value is needed too.
    for (const Address slot : locals) MixIfNumber(hash, ObjectInSlot(slot));
    // A running frame does not record the depth of its value stack, and the slots past that depth
    // point to freed memory. Iterators lie at the bottom, and most calls put a null above them.
    constexpr size_t kDeepestLoop = 4;
    for (size_t i = 0; i < std::min(values.size(), kDeepestLoop); ++i) {
      if (ObjectInSlot(values[i]) == 0) break;
      MixIfIterator(hash, ObjectInSlot(values[i]));
    }
  }

  void MixFinishedFrames(uint64_t& hash, Address thread_state) {
    if (layout_.thread_data_top == Layout::kAbsent) return;
    constexpr uint64_t kMostBytes = 2048;
    const Address top = stack_.Word(thread_state + layout_.thread_data_top);
    const Address limit = stack_.Word(thread_state + layout_.thread_data_limit);
    Mix(hash, stack_.Bytes(top, std::min(limit - top, kMostBytes)));
  }

  void MixGlobals(uint64_t& hash, Address globals) {
    // A script defines its loop's variables last, after its imports and functions.
    constexpr size_t kMostGlobals = 32;
    for (const DictItem& item : ReadDictItems(heap_, runtime_, globals, kMostGlobals)) {
      Mix(hash, item.value);
      MixIfNumber(hash, item.value);
    }
  }

  // An instruction that Python cannot specialize counts its executions, in the bytecode itself.
  void MixBytecode(uint64_t& hash, const RawFrame& frame) {
    if (layout_.code_instructions == Layout::kAbsent) return;
    constexpr uint64_t kReach = 256;
    const Address start = frame.code + layout_.code_instructions;
    const Address end = start + 2 * heap_.Word(frame.code + layout_.object_size);
    const Address from = std::max(start, frame.instruction - kReach);
    Mix(hash, heap_.Bytes(from, std::min(end - from, 2 * kReach)));
  }

 private:
  // The limit bounds the cost of a sample.
  Address TypeOf(Address object) {
    if (object == 0 || objects_left_ == 0) return 0;
    --objects_left_;
    return heap_.Word(object + layout_.object_type);
  }

  // A float has its value where other objects have their size. An int's lowest digit follows that.
  void MixIfNumber(uint64_t& hash, Address object) {
    const Address type = TypeOf(object);
    const Address body = object + layout_.object_size;
    if (type == runtime_.float_type) Mix(hash, heap_.Word(body));
    if (type == runtime_.int_type) Mix(hash, heap_.Get<uint32_t>(body + sizeof(Address)));
  }

  // Each of these iterators has its position in its first field. One that has a second reference
  // may be advanced by another thread, or by the native call itself.
  void MixIfIterator(uint64_t& hash, Address object) {
    if (absl::c_linear_search(runtime_.iterator_types, TypeOf(object)) &&
        heap_.Get<uint32_t>(object) == 1) {
      Mix(hash, heap_.Word(object + layout_.object_size));
    }
  }

  const Runtime& runtime_;
  const Layout& layout_;
  MemoryCache& stack_;
  MemoryCache& heap_;
  int objects_left_ = 512;
};

}  // namespace

Fingerprint TakeFingerprint(const Runtime& runtime, FrameReader& reader, Address thread_state,
                            const std::vector<RawFrame>& frames) {
  Fingerprint fingerprint;
  Fingerprinter hasher(runtime, reader);
  hasher.MixFinishedFrames(fingerprint.own, thread_state);
  if (frames.empty()) return fingerprint;
  hasher.MixBytecode(fingerprint.shared, frames.front());
  hasher.MixGlobals(fingerprint.shared, frames.back().globals);
  if (frames.front().globals != frames.back().globals) {
    hasher.MixGlobals(fingerprint.shared, frames.front().globals);
  }
  // The loop is more likely in an outer frame, so those are first to use the limit on objects.
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    hasher.MixFrame(fingerprint.own, *frame);
  }
  return fingerprint;
}

}  // namespace muster::inspect
