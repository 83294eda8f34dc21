#include "tools/run/lifeline.h"

#include "base/status.h"

namespace muster {

absl::StatusOr<std::pair<Pipe, Pipe>> Lifeline::MakeEnds() {
  ASSIGN_OR_RETURN(Pipe first, MakePipe());
  ASSIGN_OR_RETURN(Pipe second, MakePipe());
  std::swap(first.write, second.write);
  return std::pair(std::move(first), std::move(second));
}

Lifeline::Lifeline(EventLoop& loop, Pipe end, FrameHandler on_frame)
    : in_(loop, std::move(end.read),
          [this, on_frame = std::move(on_frame)](absl::string_view bytes) {
            broken_ = bytes.empty();
            frames_.Feed(bytes, on_frame);
          }),
      out_(std::in_place, loop, std::move(end.write)) {}

void Lifeline::Send(FrameKind kind, absl::string_view payload) {
  if (out_) out_->Send(EncodeFrame(kind, payload));
}

}  // namespace muster
