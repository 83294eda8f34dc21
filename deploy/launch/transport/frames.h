// How a launcher's processes send protobuf messages to each other over pipes.
//
// A frame is one line: kFrameMark, and then a payload whose newlines are escaped. So a shell script
// can write one, a transport that buffers lines passes it on at once, and the reader can skip
// whatever a login's start-up files print.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/diagnostics.h"

namespace muster {

inline constexpr absl::string_view kFrameMark = "@muster@";

std::string EncodeFrame(absl::string_view payload);

// Finds the frames in a stream of bytes, however the stream is cut.
class FrameDecoder {
 public:
  // Returns the payloads of the frames that `bytes` complete.
  std::vector<std::string> Feed(absl::string_view bytes);

 private:
  // The unfinished line, and whether its mark has been found and removed.
  std::string line_;
  bool marked_ = false;
};

// Returns the message in a frame's payload. If the payload is damaged, as when its writer was
// killed, the message is empty, so that its receiver finds nothing to do.
template <typename Message>
Message ParseFrame(const std::string& payload) {
  Message message;
  if (message.ParseFromString(payload)) return message;
  LOG(WARNING) << "skipping a damaged " << message.GetTypeName();
  return {};
}

}  // namespace muster
