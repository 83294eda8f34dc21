#include "deploy/launch/transport/byte_streams.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/diagnostics.h"
#include "base/status.h"

namespace muster {

ByteSource::ByteSource(EventLoop& loop, Fd fd, std::function<void(absl::string_view)> on_bytes)
    : fd_(std::move(fd)),
      on_bytes_(std::move(on_bytes)),
      readable_(loop.OnReadable(fd_.get(), [this] { ReadOnce(); })) {}

void ByteSource::Drain() {
  // This many reads empty a full pipe, and still end if the writer never stops.
  constexpr int kMostReads = 32;
  pollfd ready = {.fd = fd_.get(), .events = POLLIN};
  for (int i = 0; i < kMostReads && readable_.active() && poll(&ready, 1, 0) > 0; ++i) ReadOnce();
}

void ByteSource::ReadOnce() {
  std::array<char, 65536> buffer;
  const ssize_t count = read(fd_.get(), buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  PLOG_IF(WARNING, count < 0) << "cannot read from descriptor " << fd_.get();
  if (count <= 0) readable_ = {};
  // The callback is copied, since it may destroy this object.
  const auto on_bytes = on_bytes_;
  on_bytes(absl::string_view(buffer.data(), std::max<ssize_t>(count, 0)));
}

ByteSink::ByteSink(EventLoop& loop, Fd fd, std::function<void()> on_progress)
    : loop_(loop), fd_(std::move(fd)), on_progress_(std::move(on_progress)) {
  fcntl(fd_.get(), F_SETFL, O_NONBLOCK);
}

void ByteSink::Send(std::string bytes) {
  Send(std::make_shared<const std::string>(std::move(bytes)));
}

void ByteSink::Send(std::shared_ptr<const std::string> bytes) {
  queue_.push_back(std::move(bytes));
  if (!writable_.active()) Flush();
}

void ByteSink::WhenEmpty(std::function<void()> callback) {
  when_empty_ = std::move(callback);
  if (!writable_.active()) Flush();
}

void ByteSink::Flush() {
  while (!queue_.empty()) {
    const std::string& bytes = *queue_.front();
    const ssize_t count = write(fd_.get(), bytes.data() + written_, bytes.size() - written_);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      if (writable_.active()) return;
      writable_ = loop_.OnWritable(fd_.get(), [this] {
        on_progress_();
        Flush();
      });
      return;
    }
    if (count < 0) VLOG(1) << ErrnoError("dropping a write to descriptor ", fd_.get()).message();
    written_ = count < 0 ? bytes.size() : written_ + count;
    if (written_ == bytes.size()) {
      queue_.pop_front();
      written_ = 0;
    }
  }
  writable_ = {};
  const std::function<void()> callback = std::exchange(when_empty_, nullptr);
  if (callback) callback();
}

}  // namespace muster
