#include "tools/cli/dashboard/access.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/random_id.h"
#include "base/status.h"

namespace muster {
namespace {

constexpr size_t kShortestToken = 16;
constexpr size_t kLongestTokenFile = 1024;

// These need no escaping in a URL or a header.
bool IsTokenCharacter(char letter) {
  return absl::ascii_isalnum(letter) || absl::StrContains("-._~", letter);
}

// Any port will do, since `ssh -L` may forward another.
bool NamesLoopback(absl::string_view host) {
  if (const size_t colon = host.rfind(':'); colon != absl::string_view::npos) {
    if (std::ranges::all_of(host.substr(colon + 1), absl::ascii_isdigit)) {
      host = host.substr(0, colon);
    }
  }
  return host == "127.0.0.1" || host == "[::1]" || absl::EqualsIgnoreCase(host, "localhost");
}

std::string ShownToken(const HttpRequest& request) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(request.authorization, kScheme)) {
    return request.Parameter("token");
  }
  return request.authorization.substr(kScheme.size());
}

bool IsToken(const std::string& shown, const std::string& token) {
  return !token.empty() && shown.size() == token.size() &&
         CRYPTO_memcmp(shown.data(), token.data(), token.size()) == 0;
}

}  // namespace

absl::StatusOr<std::string> KeptToken(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, kLongestTokenFile);
  if (absl::IsNotFound(text.status())) {
    std::string token = RandomId();
    RETURN_IF_ERROR(ReplaceFile(path, token + "\n", /*sync=*/true));
    return token;
  }
  RETURN_IF_ERROR(text.status());
  const absl::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(*text, "\xef\xbb\xbf"));
  if (token.size() < kShortestToken || !std::ranges::all_of(token, IsTokenCharacter)) {
    return InvalidArgument(path, " must hold a token of at least ", kShortestToken,
                           " letters, digits or -._~; delete it to have one made");
  }
  return std::string(token);
}

std::optional<HttpResponse> CheckAccess(const DashboardTokens& tokens, const HttpRequest& request) {
  if (request.hosts.empty() || !std::ranges::all_of(request.hosts, NamesLoopback)) {
    return HttpResponse{.status = 403, .body = "the address must name localhost or 127.0.0.1"};
  }
  const std::string shown = ShownToken(request);
  if (IsToken(shown, tokens.page)) return std::nullopt;
  if (request.path == kMetricsPath && IsToken(shown, tokens.metrics)) return std::nullopt;
  return HttpResponse{.status = 401,
                      .body =
                          "the token is missing or wrong; open the whole address that "
                          "'muster dashboard' printed when it last started"};
}

}  // namespace muster
