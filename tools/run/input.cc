#include "tools/run/input.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "absl/time/clock.h"
#include "base/diagnostics.h"
#include "proto/limits.h"

namespace muster {
namespace {

bool InBackground() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

// Blocks until there is input. Returns nothing at its end, or after an error.
std::string ReadSomeInput() {
  std::string bytes(kMaxInputBytes, '\0');
  while (true) {
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno == EIO && InBackground()) {
      // Nothing tells a running process that it has come to the foreground.
      while (InBackground()) absl::SleepFor(absl::Milliseconds(200));
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      pollfd ready = {.fd = STDIN_FILENO, .events = POLLIN};
      poll(&ready, 1, -1);
    } else {
      PLOG_IF(WARNING, count < 0) << "cannot read stdin";
      bytes.resize(count < 0 ? 0 : count);
      return bytes;
    }
  }
}

}  // namespace

void ForwardInput(const Client& client, const std::string& launcher_id, Renderer& renderer) {
  const bool typed = isatty(STDIN_FILENO) != 0;
  v1::SendInputRequest request;
  request.set_launcher_id(launcher_id);
  v1::Input& input = *request.mutable_input();
  while (!input.end()) {
    input.set_offset(input.offset() + std::ssize(input.data()));
    input.set_data(ReadSomeInput());
    input.set_end(input.data().empty());
    if (typed && input.data().ends_with('\n')) renderer.NoteTypedLine();
    if (const absl::Status status = client.SendInput(request); !status.ok()) {
      VLOG(1) << "stdin is no longer passed on: " << status.message();
      return;
    }
  }
}

}  // namespace muster
