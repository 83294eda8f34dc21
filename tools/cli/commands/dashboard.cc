// muster dashboard: the jobs as a web page, and as metrics.
#include <unistd.h>

#include <csignal>
#include <optional>

#include "absl/strings/numbers.h"
#include "base/console.h"
#include "base/process.h"
#include "base/random_id.h"
#include "base/signal_reader.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/user.h"
#include "client/signal_policy.h"
#include "deploy/plan/launcher_env.h"
#include "tools/cli/command.h"
#include "tools/cli/dashboard/access.h"
#include "tools/cli/dashboard/page.h"
#include "tools/cli/dashboard/routes.h"

namespace muster {
namespace {

constexpr char kDashboardHost[] = "127.0.0.1";

absl::StatusOr<int> ParseDashboardPort(const std::string& text) {
  int port = 0;
  if (absl::SimpleAtoi(text, &port) && port >= 0 && port <= 65535) return port;
  return InvalidArgument(Quoted(text), " is not a port; give a number up to 65535");
}

absl::StatusOr<Fd> ListenOnLoopback(int port) {
  const std::string where = JoinHostPort(kDashboardHost, port);
  ASSIGN_OR_RETURN(const SocketAddress address, SocketAddress::Parse(where));
  absl::StatusOr<Fd> listener = Listen(Bind(address, /*reuse_address=*/true));
  if (listener.ok()) return listener;
  return absl::UnavailableError(absl::StrCat("cannot listen on ", where, ": ",
                                             listener.status().message(), "; give another --port"));
}

class DashboardCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS]",
        .description =
            "Shows the jobs of the state directory, or of a ticket's server, as a web page, and "
            "serves /metrics for Prometheus. It listens only on loopback, prints an address with "
            "a secret token, and changes no job.",
        .options = {{"--port", "N", "The port on 127.0.0.1 (default: a free one)",
                     Store(port_, ParseDashboardPort)},
                    {"--token-file", "FILE",
                     "Keep the token in this file, which is made if need be (default: a new token "
                     "each time)",
                     Store(token_file_)},
                    {"--metrics-token-file", "FILE",
                     "Keep a second token in this file, which opens only /metrics",
                     Store(metrics_token_file_)},
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"See this machine's jobs", "muster dashboard"},
                     {"Serve a scraper too",
                      "muster dashboard --port 7080 --metrics-token-file scrape.token"}}};
  }

  absl::StatusOr<int> Run() override {
    const std::vector<int> stops = HeededStopSignals(IsIgnored);
    BlockSignals(stops);
    std::signal(SIGPIPE, SIG_IGN);
    RaiseOpenFileLimit();
    ASSIGN_OR_RETURN(const DashboardTokens tokens, Tokens());
    ASSIGN_OR_RETURN(Fd listener, ListenOnLoopback(port_));
    const int port = SocketAddress::Of(listener).ToHostPort().port;
    // A server that is away may come back, whereas a wrong ticket stays wrong.
    if (const absl::Status status = routes_.Start(); absl::IsUnavailable(status)) {
      Say(absl::StrCat(status.message(), "; the dashboard goes on trying"));
    } else {
      RETURN_IF_ERROR(status);
    }
    RETURN_IF_ERROR(server_.emplace(ServerOptions(tokens)).Start(std::move(listener)));

    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, absl::StrCat("http://", kDashboardHost, ":", port,
                                                         "/?token=", tokens.page, "\n")));
    Say(absl::StrCat("to open that from another machine, first run there: ssh -N -L ", port, ":",
                     kDashboardHost, ":", port, " ", OwnUserName(), "@",
                     LauncherEnv::Own().hostname));
    while (AwaitSignal(stops, absl::Hours(24)) == 0) {
    }
    return 0;
  }

 private:
  absl::StatusOr<DashboardTokens> Tokens() const {
    DashboardTokens tokens = {.page = RandomId()};
    if (!token_file_.empty()) {
      ASSIGN_OR_RETURN(tokens.page, KeptToken(token_file_));
    }
    if (!metrics_token_file_.empty()) {
      ASSIGN_OR_RETURN(tokens.metrics, KeptToken(metrics_token_file_));
    }
    if (tokens.metrics == tokens.page) {
      return InvalidArgument("--metrics-token-file holds the token of --token-file, so it would ",
                             "open more than the metrics; give another file");
    }
    return tokens;
  }

  HttpServer::Options ServerOptions(const DashboardTokens& tokens) {
    return {.guard = [tokens](const HttpRequest& request) { return CheckAccess(tokens, request); },
            .handle = [this](const HttpRequest& request) { return routes_.Handle(request); },
            .headers = {{"Content-Security-Policy",
                         PagePolicy(/*may_fetch=*/true) + "; frame-ancestors 'none'"},
                        {"Cache-Control", "no-store"},
                        {"Cross-Origin-Opener-Policy", "same-origin"},
                        {"Cross-Origin-Resource-Policy", "same-origin"},
                        {"Referrer-Policy", "no-referrer"},
                        {"X-Content-Type-Options", "nosniff"}}};
  }

  int port_ = 0;
  std::string token_file_;
  std::string metrics_token_file_;
  Locator locator_;
  DashboardRoutes routes_{locator_};
  // A command is never destroyed once it has run, so this lives until the process ends.
  std::optional<HttpServer> server_;
};

const CommandEntry kDashboard = {"dashboard", "Show the jobs as a web page, and serve metrics",
                                 Make<DashboardCommand>};

}  // namespace
}  // namespace muster
