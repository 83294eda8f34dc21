#include "service/storage/revoked_tickets.h"

#include <fcntl.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "service/storage/lock.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// This names the file, and the kind of its one record, which has an id on each line.
constexpr char kRevoked[] = "revoked";

}  // namespace

absl::StatusOr<std::set<std::string>> ReadRevokedTickets(const StateDir& state) {
  const std::string path = state.File(kRevoked);
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return std::set<std::string>();
  RETURN_IF_ERROR(file.status());
  int64_t offset = 0;
  const absl::StatusOr<std::string> text = ReadRecord(file->get(), kRevoked, offset);
  if (!text.ok()) {
    return absl::DataLossError(
        absl::StrCat(path, ": ", text.status().message(),
                     "; restore it, or delete it: that makes the revoked tickets valid again"));
  }
  std::set<std::string> ids = absl::StrSplit(*text, '\n', absl::SkipEmpty());
  return ids;
}

absl::Status StoreRevokedTicket(const StateDir& state, const std::string& id) {
  const std::string path = state.File(kRevoked);
  ASSIGN_OR_RETURN(const Fd lock, LockFile(path + ".lock", /*wait=*/true));
  ASSIGN_OR_RETURN(std::set<std::string> ids, ReadRevokedTickets(state));
  if (!ids.insert(id).second) return absl::OkStatus();
  return state.ReplaceDurably(kRevoked, FrameRecord(kRevoked, absl::StrJoin(ids, "\n") + "\n"));
}

}  // namespace muster
