#include "client/inspect/python/frames.h"

#include <bit>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/inspect/python/line_table.h"
#include "client/inspect/python/objects.h"

namespace muster::inspect {
namespace {

bool IsInstalled(absl::string_view file) {
  for (const char* part :
       {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."}) {
    if (absl::StrContains(file, part)) return true;
  }
  return absl::StartsWith(file, "<frozen ");
}

}  // namespace

absl::StatusOr<std::vector<RawFrame>> FrameReader::Read(Address thread_state,
                                                        v1::ThreadStack& thread) {
  constexpr int kAttempts = 8;
  constexpr int kStrictAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    stack_.Refresh();
    const int64_t misses = stack_.misses();
    std::optional<std::vector<RawFrame>> frames = FollowChain(thread_state);
    if (!frames) continue;
    // A chain that took several reads may join frames of different moments, and one that ends in a
    // generator has lost its callers to a `yield`. Another attempt is likely to do better.
    const bool doubtful =
        stack_.misses() != misses || (!frames->empty() && frames->back().in_generator);
    if (doubtful && attempt < kStrictAttempts) continue;
    heap_.Refresh();
    thread.clear_frames();
    if (!DescribeAll(*frames, thread)) continue;
    thread.set_handling_exception(IsHandlingException(thread_state));
    return *std::move(frames);
  }
  thread.clear_frames();
  return absl::DataLossError("its Python stack kept changing while it was read, or is corrupt");
}

std::optional<std::vector<RawFrame>> FrameReader::FollowChain(Address thread_state) {
  const Layout& layout = runtime_.layout;
  const int64_t failures = stack_.failures();
  Address address = stack_.Word(thread_state + layout.thread_frame);
  if (layout.cframe_frame != Layout::kAbsent) address = stack_.Word(address + layout.cframe_frame);

  std::vector<RawFrame> frames;
  // A chain that loops comes back to this frame, which moves on at each power of two.
  Address marker = 0;
  for (size_t step = 1; address != 0 && frames.size() < kMostFollowed; ++step) {
    if (address == marker || step > 4 * kMostFollowed) return std::nullopt;
    if (std::has_single_bit(step)) marker = address;
    const bool has_owner = layout.frame_owner != Layout::kAbsent;
    const int owner = has_owner ? stack_.Get<uint8_t>(address + layout.frame_owner) : 0;
    if (layout.owner_first_shim == Layout::kAbsent || owner < layout.owner_first_shim) {
      const Address instruction = address + layout.frame_instruction;
      frames.push_back({.address = address,
                        .code = ObjectInSlot(stack_.Word(address + layout.frame_code)),
                        .globals = stack_.Word(address + layout.frame_globals),
                        .instruction = layout.minor >= 11
                                           ? stack_.Word(instruction)
                                           : static_cast<uint64_t>(stack_.Get<int>(instruction)),
                        .in_generator = owner == layout.owner_generator});
    }
    address = stack_.Word(address + layout.frame_previous);
  }
  if (stack_.failures() != failures) return std::nullopt;
  return frames;
}

bool FrameReader::DescribeAll(std::vector<RawFrame>& frames, v1::ThreadStack& thread) {
  std::string omitted;
  if (frames.size() == kMostFollowed) {
    omitted = absl::StrCat("at least ", kMostFollowed - kInnermostKept, " frames");
    frames.resize(kInnermostKept);
  } else if (frames.size() > kInnermostKept + kOutermostKept) {
    omitted = Plural(std::ssize(frames) - int64_t{kInnermostKept + kOutermostKept}, "frame");
    frames.erase(frames.begin() + kInnermostKept, frames.end() - kOutermostKept);
  }
  for (size_t i = 0; i < frames.size(); ++i) {
    if (!Describe(frames[i], thread)) return false;
    if (i + 1 == kInnermostKept && !omitted.empty()) {
      v1::Frame& gap = *thread.add_frames();
      gap.set_kind(v1::Frame::OMITTED);
      gap.set_function(omitted);
    }
  }
  return true;
}

bool FrameReader::Describe(const RawFrame& frame, v1::ThreadStack& thread) {
  const Layout& layout = runtime_.layout;
  if (heap_.Word(frame.code + layout.object_type) != runtime_.code_type) return false;
  auto offset = static_cast<int64_t>(frame.instruction);
  if (layout.minor == 10) offset *= 2;
  if (layout.minor >= 11) {
    offset = static_cast<int64_t>(frame.instruction - frame.code - layout.code_instructions);
    if (offset < -2 || offset / 2 > heap_.Get<int64_t>(frame.code + layout.object_size)) {
      return false;
    }
    // Python's own tracebacks skip a frame that is still being set up. The trampoline that calls
    // __init__ never gets further.
    const int64_t first_traceable = heap_.Get<int>(frame.code + layout.code_first_traceable);
    if (!frame.in_generator && offset < 2 * first_traceable) return true;
  }
  Code* code = LoadCode(frame.code);
  if (code == nullptr) return false;
  if (code->offset != offset) {
    code->offset = offset;
    code->frame.set_line(
        LineOfInstruction(layout.minor, code->line_table, code->identity.first_line, offset));
  }
  *thread.add_frames() = code->frame;
  return true;
}

FrameReader::Code* FrameReader::LoadCode(Address address) {
  const Layout& layout = runtime_.layout;
  const Code::Identity identity{
      heap_.Word(address + layout.code_name), heap_.Word(address + layout.code_file),
      heap_.Word(address + layout.code_lines), heap_.Get<int>(address + layout.code_first_line)};
  // Code that is compiled and freed in a loop can get all of its predecessor's addresses. So only
  // installed code, which lives as long as its module, is trusted to be what it was.
  const auto known = codes_.find(address);
  const bool same_identity = known != codes_.end() && known->second.identity == identity;
  if (same_identity && known->second.frame.kind() == v1::Frame::INSTALLED) return &known->second;

  std::optional<std::string> name = ReadString(heap_, layout, identity.name);
  std::optional<std::string> file = ReadString(heap_, layout, identity.file);
  std::optional<std::string> line_table = ReadBytes(heap_, layout, identity.lines);
  if (!name || !file || !line_table) return nullptr;
  if (same_identity && known->second.frame.function() == *name &&
      known->second.frame.file() == *file && known->second.line_table == *line_table) {
    return &known->second;
  }

  constexpr size_t kMostBytesInCodes = 2 << 20;
  bytes_in_codes_ += sizeof(Code) + name->size() + file->size() + line_table->size();
  if (bytes_in_codes_ > kMostBytesInCodes) {
    codes_.clear();
    bytes_in_codes_ = 0;
  }
  Code& code = codes_[address];
  code = {.identity = identity, .line_table = *std::move(line_table)};
  code.frame.set_kind(IsInstalled(*file) ? v1::Frame::INSTALLED : v1::Frame::USER);
  code.frame.set_function(*std::move(name));
  code.frame.set_file(*std::move(file));
  return &code;
}

bool FrameReader::IsHandlingException(Address thread_state) {
  // The thread has one item, and each generator that is running adds another.
  const Layout& layout = runtime_.layout;
  Address item = stack_.Word(thread_state + layout.thread_exceptions);
  for (size_t i = 0; item != 0 && i < kInnermostKept; ++i) {
    const Address exception = stack_.Word(item + layout.exception_value);
    if (exception != 0 && exception != runtime_.none) return true;
    item = stack_.Word(item + layout.exception_previous);
  }
  return false;
}

}  // namespace muster::inspect
