#include "deploy/plan/pmi.h"

#include <poll.h>
#include <sys/socket.h>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace muster {
namespace {

// Sends one line and returns the line that answers it.
absl::StatusOr<std::string> PmiExchange(int fd, absl::string_view request) {
  if (send(fd, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
    return ErrnoError("cannot write to PMI_FD");
  }
  std::string answer;
  while (!answer.ends_with('\n')) {
    char buffer[1024];
    pollfd readable = {.fd = fd, .events = POLLIN};
    const ssize_t size = poll(&readable, 1, 10'000) == 1 ? recv(fd, buffer, sizeof buffer, 0) : 0;
    if (size <= 0 || answer.size() > sizeof buffer) {
      return absl::UnavailableError("no answer on PMI_FD");
    }
    answer.append(buffer, size);
  }
  return answer;
}

}  // namespace

absl::StatusOr<std::string> AskPmiRunName(int fd) {
  RETURN_IF_ERROR(PmiExchange(fd, "cmd=init pmi_version=1 pmi_subversion=1\n").status());
  ASSIGN_OR_RETURN(const std::string answer, PmiExchange(fd, "cmd=get_my_kvsname\n"));
  RETURN_IF_ERROR(PmiExchange(fd, "cmd=finalize\n").status());
  for (absl::string_view field : absl::StrSplit(answer, absl::ByAnyChar(" \n"))) {
    if (absl::ConsumePrefix(&field, "kvsname=")) return std::string(field);
  }
  return absl::NotFoundError("the launcher gave no name");
}

}  // namespace muster
