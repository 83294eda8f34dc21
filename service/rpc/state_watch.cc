#include "service/rpc/state_watch.h"

#include <utility>

#include "base/diagnostics.h"

namespace muster {
namespace {

// A command waits twice as long for a server that holds its lock and does not answer.
constexpr absl::Duration kStateLookInterval = absl::Seconds(1);

}  // namespace

StateWatch::StateWatch(EventLoop& loop, Server& server, OnHang on_hang)
    : loop_(loop),
      server_(server),
      on_hang_(std::move(on_hang)),
      probe_(server.state().path()),
      timer_(loop.After(kStateLookInterval, [this] { Look(); })) {}

void StateWatch::Look() {
  timer_ = loop_.After(kStateLookInterval, [this] { Look(); });
  const bool was_hung = silence_ >= kHungAfter;
  silence_ = probe_.Poll();
  if (silence_ >= kHungAfter || was_hung) on_hang_(silence_);
  if (!files_.idle() || !files_->TryStart()) return;
  files_->Post([&server = server_] {
    const absl::Status restored = server.RestoreFiles();
    LOG_IF_EVERY_N(WARNING, !restored.ok(), 600) << restored.message();
  });
}

bool StateWatch::ShutDownServer(absl::Duration timeout) {
  files_->Post([this] {
    server_.Shutdown();
    loop_.Post([this] { shut_down_ = true; });
  });
  loop_.RunUntil([&] { return shut_down_ || silence_ >= timeout; });
  if (shut_down_) files_->Drain();
  return shut_down_;
}

}  // namespace muster
