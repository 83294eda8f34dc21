// muster serve: a standing server for many jobs.
#include <csignal>
#include <functional>
#include <memory>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "base/address.h"
#include "base/diagnostics.h"
#include "base/event_loop.h"
#include "base/file.h"
#include "base/file_wait.h"
#include "base/signal_reader.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/units.h"
#include "client/signal_policy.h"
#include "service/rpc/log_queue.h"
#include "service/rpc/server.h"
#include "service/rpc/standing_address.h"
#include "service/rpc/state_watch.h"
#include "tools/cli/command.h"
#include "tools/cli/job_lookup/locator.h"
#include "tools/run/server_memory.h"

namespace muster {
namespace {

// Keeps an address as typed, if `parse` can read it.
template <typename Parse>
auto StoreAddress(std::string& target, Parse parse) {
  return [&target, parse](const std::string& value) {
    target = value;
    return parse(value).status();
  };
}

class ServeCommand : public Command {
 public:
  Syntax Describe() override {
    return {
        .usage = "[OPTIONS]",
        .description =
            "Runs a server for many jobs. Once it is ready, it writes its ticket to the file "
            "'ticket' in the state directory. It may be stopped or killed while jobs run: started "
            "again on that directory, it is the same server, at the same address.",
        .options =
            {{"--listen", "HOST:PORT",
              "Where to listen; an empty host means every address, and port 0 picks a free "
              "port and keeps it (default: as last time, or else :0)",
              StoreAddress(options_.listen, SplitHostPort)},
             {"--advertise", "HOST[:PORT]",
              "The address to put in tickets (default: where it listens)",
              StoreAddress(options_.advertise, ParseAdvertised)},
             {"--insecure", "", "Use no TLS, and let in callers that have no ticket",
              Store(options_.insecure)},
             {"--memory", "SIZE",
              "The most memory to use (default: half of the host's, within the process's limits)",
              Store(memory_, ParseServerMemory)},
             locator_.StateDirOption()},
        .examples = {{"Serve on a free port", "muster serve"},
                     {"Serve behind a name that hosts can look up",
                      "muster serve --listen :7000 --advertise head.example.com"}}};
  }

  absl::StatusOr<int> Run() override {
    options_.memory.total = SettleServerMemory(memory_);
    const std::vector<int> stops = HeededStopSignals(IsIgnored);
    BlockSignals(stops);
    // A closed stderr, or a limit on file size, is an error and not the end.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    SetDiagnosticsSource("server");
    RaiseVerbosity(Verbosity::kOperator);
    StartLogQueue();
    const absl::Cleanup flush_log = StopLogQueue;
    const FileWait wait = {.path = StateDir::PreferredPath(locator_.state_dir_option()),
                           .on_hang = SayThroughLogQueue,
                           .stop_signals = stops};
    // The command is never destroyed, so work that hangs may go on using it.
    RETURN_IF_ERROR(RunFileWork(wait, [this] { return StartServer(); }));
    if (options_.insecure) {
      SayThroughLogQueue("--insecure: whoever can reach that port can read and stop all jobs");
    }

    bool stopping = false;
    const SignalWatch signals(loop_, stops, [&stopping](int signal) {
      LOG(INFO) << "stopping on " << SignalName(signal);
      stopping = true;
    });
    state_watch_.emplace(loop_, *server_, std::bind_front(&ServeCommand::OnStateHang, this));
    loop_.RunUntil([&] { return stopping; });
    if (!state_watch_->ShutDownServer(kHungAfter)) {
      return absl::UnavailableError(absl::StrCat("stopped without the last writes to ", wait.path));
    }
    SayThroughLogQueue("stopped; running jobs wait for the server to return");
    return 0;
  }

 private:
  absl::Status StartServer() {
    ASSIGN_OR_RETURN(const StateDir state, StateDir::Make(locator_.state_dir_option()));
    ASSIGN_OR_RETURN(std::unique_ptr<Server> server, Server::Standing(state, options_));
    RETURN_IF_ERROR(server->Start(SayThroughLogQueue));

    // An unchanged ticket needs no room on the disk. One that cannot be read is written anew.
    const std::string path = state.File("ticket");
    const std::string line = FormatTicket(server->ticket()) + "\n";
    if (ReadFile(path).value_or("") != line) {
      RETURN_IF_ERROR(ReplaceFile(path, line, /*sync=*/true));
    }
    SayThroughLogQueue(
        absl::StrCat("serving at ", server->ticket().address, "; its ticket is ", path));
    if (memory_.has_value() && options_.memory.total < *memory_) {
      SayThroughLogQueue(absl::StrCat("--memory: the host and this process's limits allow only ",
                                      HumanBytes(options_.memory.total)));
    }
    server_ = std::move(server);
    return absl::OkStatus();
  }

  void OnStateHang(absl::Duration silence) {
    const bool hung = silence > absl::ZeroDuration();
    if (hung == state_hung_) return;
    state_hung_ = hung;
    const std::string& path = server_->state().path();
    SayThroughLogQueue(hung ? DescribeHang(path, silence) + "; tasks go on, and changes wait for it"
                            : absl::StrCat(path, " answers again"));
  }

  Locator locator_;
  Server::StandingOptions options_;
  EventLoop loop_;
  std::unique_ptr<Server> server_;
  std::optional<StateWatch> state_watch_;
  bool state_hung_ = false;
  std::optional<int64_t> memory_;
};

const CommandEntry kServe = {"serve", "Run a standing server for many jobs", Make<ServeCommand>};

}  // namespace
}  // namespace muster
