#include "tools/cli/job_lookup/await_ticket.h"

#include <filesystem>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/file_wait.h"
#include "base/signal_reader.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "client/signal_policy.h"
#include "service/storage/state_dir.h"

namespace muster {
namespace {

// Fails with NOT_FOUND if there is no ticket yet, and the message then names what is awaited.
absl::StatusOr<Ticket> LookForTicket(const Locator& locator) {
  std::vector<std::string> paths = {locator.TicketPath()};
  if (paths[0].empty()) {
    ASSIGN_OR_RETURN(const auto directories, StateDir::Existing(locator.state_dir_option()));
    for (const StateDir& directory : directories) paths.push_back(directory.File("ticket"));
  }
  for (const std::string& path : paths) {
    // An empty file is one that a shell or scp has only begun to write.
    std::error_code error;
    if (std::filesystem::is_regular_file(path, error) && std::filesystem::is_empty(path, error)) {
      continue;
    }
    absl::StatusOr<Ticket> ticket = path.empty() ? absl::NotFoundError("") : ReadTicket(path);
    if (!absl::IsNotFound(ticket.status())) return ticket;
  }
  return absl::NotFoundError(paths[0].empty()
                                 ? "a server's ticket; start 'muster serve', or give --ticket"
                                 : "the ticket " + Printable(paths[0]));
}

}  // namespace

// It polls, since the file often appears on a network file system. It takes the
// signals itself: as a container's first process, it would otherwise never see one.
absl::StatusOr<Ticket> AwaitTicket(const Locator& locator, absl::Duration timeout,
                                   int& stop_signal) {
  const std::vector<int> stops = HeededStopSignals(IsIgnored);
  BlockSignals(stops);
  const absl::Cleanup unblock = [&] { UnblockSignals(stops); };
  const absl::Time deadline = MonotonicNow() + timeout;
  const std::string named = locator.TicketPath();
  const FileWait wait = {
      .path = named.empty() ? StateDir::PreferredPath(locator.state_dir_option()) : named,
      .timeout = timeout,
      .on_hang = Say,
      .stop_signals = stops};
  for (bool first = true;; first = false) {
    absl::StatusOr<Ticket> ticket =
        RunFileWork<Ticket>(wait, [locator] { return LookForTicket(locator); });
    if (absl::IsCancelled(ticket.status())) stop_signal = AwaitSignal(stops, absl::ZeroDuration());
    if (!absl::IsNotFound(ticket.status())) return ticket;
    const absl::string_view awaited = ticket.status().message();
    if (MonotonicNow() >= deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("gave up after ", HumanDuration(timeout), " of waiting for ", awaited));
    }
    if (first) Say(absl::StrCat("waiting for ", awaited));
    stop_signal = AwaitSignal(stops, absl::Milliseconds(100));
    if (stop_signal != 0) return ticket;
  }
}

}  // namespace muster
