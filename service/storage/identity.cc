#include "service/storage/identity.h"

#include <fcntl.h>

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "proto/ticket.h"
#include "service/storage/lock.h"
#include "service/storage/record.h"

namespace muster {
namespace {

// Each line is `name value`.
std::string FormatIdentity(const Identity& identity) {
  return absl::StrCat("secret ", identity.secret,                                        //
                      "\nprivate-key ", absl::Base64Escape(identity.keys.private_key),   //
                      "\ncertificate ", absl::Base64Escape(identity.keys.certificate),   //
                      "\nlisten-host ", identity.listen_host, "\nport ", identity.port,  //
                      "\nadvertise ", identity.advertise,                                //
                      "\ninsecure ", identity.insecure ? "yes" : "no", "\n");
}

absl::StatusOr<Identity> ParseIdentity(int fd) {
  int64_t offset = 0;
  ASSIGN_OR_RETURN(const std::string text, ReadRecord(fd, "identity", offset));
  std::map<std::string, std::string> fields;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    fields.insert(std::pair<std::string, std::string>(absl::StrSplit(line, ' ')));
  }
  Identity identity{.secret = fields["secret"],
                    .listen_host = fields["listen-host"],
                    .advertise = fields["advertise"],
                    .insecure = fields["insecure"] == "yes"};
  if (!absl::Base64Unescape(fields["private-key"], &identity.keys.private_key) ||
      !absl::Base64Unescape(fields["certificate"], &identity.keys.certificate) ||
      !absl::SimpleAtoi(fields["port"], &identity.port)) {
    return absl::DataLossError("the file is damaged");
  }
  return identity;
}

absl::StatusOr<Identity> ReadIdentity(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<Identity> identity = ParseIdentity(fd.get());
  if (identity.ok()) return identity;
  return absl::DataLossError(absl::StrCat(path, ": ", identity.status().message(),
                                          "; restore it, or delete it and hand out new tickets"));
}

}  // namespace

absl::StatusOr<Identity> AmendIdentity(const StateDir& state,
                                       const std::function<absl::Status(Identity&)>& amend) {
  const std::string path = state.File("identity");
  ASSIGN_OR_RETURN(const Fd lock, LockFile(path + ".lock", /*wait=*/true));
  absl::StatusOr<Identity> identity = ReadIdentity(path);
  const std::string before = identity.ok() ? FormatIdentity(*identity) : "";
  if (absl::IsNotFound(identity.status())) {
    ASSIGN_OR_RETURN(TlsKeys keys, MakeTlsKeys());
    identity = Identity{.secret = NewRootSecret(), .keys = std::move(keys)};
  }
  RETURN_IF_ERROR(identity.status());
  RETURN_IF_ERROR(amend(*identity));
  if (const std::string after = FormatIdentity(*identity); after != before) {
    RETURN_IF_ERROR(state.ReplaceDurably("identity", FrameRecord("identity", after)));
  }
  return identity;
}

}  // namespace muster
