#include "proto/ticket.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/address.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/hmac.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr char kTicketWord[] = "muster1";
constexpr char kJobCondition[] = "job=";
constexpr char kReadOnlyCondition[] = "read-only";
constexpr size_t kKeyDigits = 2 * kHmacBytes;
constexpr char kExpiryCondition[] = "expires=";
constexpr char kNonceCondition[] = "nonce=";
constexpr size_t kIdDigits = 16;
constexpr size_t kMaxSecretBytes = 1024;

// Returns HMAC-SHA256 in hexadecimal.
std::string DeriveKey(absl::string_view key, absl::string_view condition) {
  return absl::BytesToHexString(HmacSha256(key, condition));
}

std::string IdOfKey(absl::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest).substr(0, kIdDigits);
}

struct SecretParts {
  absl::string_view key;
  std::vector<absl::string_view> conditions;
  Scope scope;
  // The first condition that gives scope.expires, or null.
  const char* expiry_condition = nullptr;
};

// Checks the secret's form, and not its key.
absl::StatusOr<SecretParts> SplitSecret(absl::string_view secret) {
  const auto damaged = [] { return InvalidArgument("its secret is damaged"); };
  if (secret.size() > kMaxSecretBytes) return damaged();
  SecretParts parts;
  parts.conditions = absl::StrSplit(secret, '/');
  parts.key = parts.conditions.front();
  parts.conditions.erase(parts.conditions.begin());
  if (parts.key.size() != kKeyDigits || !std::ranges::all_of(parts.key, absl::ascii_isxdigit)) {
    return damaged();
  }
  for (absl::string_view condition : parts.conditions) {
    const char* const start = condition.data();
    if (condition == kReadOnlyCondition) {
      parts.scope.read_only = true;
    } else if (absl::ConsumePrefix(&condition, kNonceCondition)) {
      if (!IsTicketId(condition)) return damaged();
    } else if (absl::ConsumePrefix(&condition, kExpiryCondition)) {
      int64_t seconds = 0;
      if (!absl::SimpleAtoi(condition, &seconds)) return damaged();
      if (absl::FromUnixSeconds(seconds) >= parts.scope.expires) continue;
      parts.scope.expires = absl::FromUnixSeconds(seconds);
      parts.expiry_condition = start;
    } else if (absl::ConsumePrefix(&condition, kJobCondition) && CheckJobName(condition).ok() &&
               (parts.scope.job.empty() || parts.scope.job == condition)) {
      parts.scope.job = std::string(condition);
    } else {
      return damaged();
    }
  }
  return parts;
}

absl::Status AddCondition(std::string& secret, absl::string_view condition) {
  secret.replace(0, kKeyDigits, DeriveKey(secret.substr(0, kKeyDigits), condition));
  absl::StrAppend(&secret, "/", condition);
  if (secret.size() <= kMaxSecretBytes) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the ticket's secret would pass ", kMaxSecretBytes,
                   " bytes; make it from one that was narrowed less often"));
}

}  // namespace

std::string FormatTicket(const Ticket& ticket) {
  return absl::StrCat(kTicketWord, " ", ticket.address, " ", ticket.secret, " ",
                      ticket.certificate.empty() ? "-" : absl::Base64Escape(ticket.certificate));
}

// No error quotes the line, which may hold a secret.
absl::StatusOr<Ticket> ParseTicket(absl::string_view line) {
  absl::ConsumePrefix(&line, "\xEF\xBB\xBF");
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  absl::string_view version = words.empty() ? absl::string_view() : words[0];
  if (!absl::ConsumePrefix(&version, "muster") || version.empty() ||
      !std::ranges::all_of(version, absl::ascii_isdigit)) {
    return InvalidArgument("not a ticket, which is one line that starts with ", kTicketWord);
  }
  if (words[0] != kTicketWord) {
    return InvalidArgument("the ticket is of version ", version,
                           " and this muster reads version 1; use the server's release");
  }
  if (words.size() != 4) return InvalidArgument("the ticket is cut short, or has extra words");
  Ticket ticket{.address = std::string(words[1]), .secret = std::string(words[2])};
  if (!IsUnixAddress(ticket.address) && !SplitHostPort(ticket.address).ok()) {
    return InvalidArgument("the ticket's address is not HOST:PORT");
  }
  RETURN_IF_ERROR(Annotate(SplitSecret(ticket.secret).status(), "bad ticket"));
  if (words[3] != "-" && !(absl::Base64Unescape(words[3], &ticket.certificate) &&
                           absl::StrContains(ticket.certificate, "-----END CERTIFICATE-----"))) {
    return InvalidArgument("the ticket's certificate is damaged or cut short");
  }
  return ticket;
}

absl::StatusOr<Ticket> ReadTicket(const std::string& path) {
  if (absl::StartsWith(path, absl::StrCat(kTicketWord, " "))) {
    return InvalidArgument("got a ticket's text where the path of its file belongs");
  }
  const absl::StatusOr<std::string> text = ReadFile(path, 64 * kKiB);
  if (!text.ok()) {
    return absl::Status(text.status().code(), absl::StrCat("no ticket: ", text.status().message(),
                                                           "; make one with 'muster ticket'"));
  }
  absl::StatusOr<Ticket> ticket = ParseTicket(*text);
  if (ticket.ok()) return ticket;
  return InvalidArgument(path, ": ", ticket.status().message(), "; make one with 'muster ticket'");
}

absl::StatusOr<Ticket> Narrow(const Ticket& ticket, const Scope& scope) {
  ASSIGN_OR_RETURN(const SecretParts held, SplitSecret(ticket.secret));
  Ticket narrow = ticket;
  if (!scope.job.empty() && scope.job != held.scope.job) {
    RETURN_IF_ERROR(CheckJobName(scope.job));
    if (!held.scope.job.empty()) {
      return absl::PermissionDeniedError(absl::StrCat(
          "the ticket is only for the job ", Quoted(held.scope.job), ", not ", Quoted(scope.job)));
    }
    RETURN_IF_ERROR(AddCondition(narrow.secret, absl::StrCat(kJobCondition, scope.job)));
  }
  if (scope.read_only && !held.scope.read_only) {
    RETURN_IF_ERROR(AddCondition(narrow.secret, kReadOnlyCondition));
  }
  if (scope.expires == absl::InfiniteFuture() || scope.expires == held.scope.expires) return narrow;
  if (scope.expires > held.scope.expires) {
    return absl::PermissionDeniedError(
        absl::StrCat("the ticket expires at ", DescribeExpiry(held.scope.expires),
                     ", and one that is made from it cannot last longer"));
  }
  const absl::Duration since_epoch =
      absl::Ceil(scope.expires - absl::UnixEpoch(), absl::Seconds(1));
  RETURN_IF_ERROR(AddCondition(narrow.secret,
                               absl::StrCat(kExpiryCondition, absl::ToInt64Seconds(since_epoch))));
  return narrow;
}

absl::StatusOr<Scope> ScopeOf(const Ticket& ticket) {
  ASSIGN_OR_RETURN(SecretParts parts, SplitSecret(ticket.secret));
  return std::move(parts.scope);
}

absl::StatusOr<Ticket> WithNewId(const Ticket& ticket) {
  RETURN_IF_ERROR(SplitSecret(ticket.secret).status());
  Ticket other = ticket;
  RETURN_IF_ERROR(AddCondition(other.secret, kNonceCondition + RandomId(kIdDigits / 2)));
  return other;
}

std::string TicketId(const Ticket& ticket) {
  return IdOfKey(absl::string_view(ticket.secret).substr(0, kKeyDigits));
}

bool IsTicketId(absl::string_view text) {
  return text.size() == kIdDigits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string NewRootSecret() { return RandomId(kKeyDigits / 2); }

absl::StatusOr<Scope> CheckSecret(absl::string_view root_secret, absl::string_view secret,
                                  const std::set<std::string>& revoked) {
  const auto refused = [](absl::string_view why) {
    return absl::UnauthenticatedError(absl::StrCat(why, "; get a new ticket with 'muster ticket'"));
  };
  constexpr char kUnknown[] = "this server does not accept the ticket's secret";
  absl::StatusOr<SecretParts> parts = SplitSecret(secret);
  if (!parts.ok()) return refused(kUnknown);
  std::string key(root_secret);
  bool is_revoked = false;
  for (const absl::string_view condition : parts->conditions) {
    key = DeriveKey(key, condition);
    if (condition.data() == parts->expiry_condition) parts->scope.grant = IdOfKey(key);
    if (!revoked.empty()) is_revoked |= revoked.contains(IdOfKey(key));
  }
  if (key.size() != kKeyDigits || CRYPTO_memcmp(key.data(), parts->key.data(), kKeyDigits) != 0) {
    return refused(kUnknown);
  }
  if (is_revoked) return refused("the ticket has been revoked");
  return std::move(parts->scope);
}

absl::Status CheckExpiry(const Scope& scope, absl::Time now) {
  if (now < scope.expires) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat("the ticket expired at ",
                                                 DescribeExpiry(scope.expires),
                                                 "; get a new ticket with 'muster ticket'"));
}

std::string DescribeExpiry(absl::Time expires) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", expires, absl::UTCTimeZone());
}

}  // namespace muster
