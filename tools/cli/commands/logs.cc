#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "base/console.h"
#include "base/diagnostics.h"
#include "base/work_queue.h"
#include "client/logs/viewer.h"
#include "client/report/status.h"
#include "tools/cli/commands/job_command.h"
#include "tools/cli/commands/view_options.h"

namespace muster {
namespace {

// Ends the process once stdout, if it is a pipe, has no reader: `logs -f | head -1` must end even
// if the job prints nothing more. Returns when the other end of `cancel_pipe` is closed.
void ExitWhenStdoutCloses(int cancel_pipe) {
  struct stat out {};
  if (fstat(STDOUT_FILENO, &out) != 0 || !S_ISFIFO(out.st_mode)) return;
  pollfd pipes[] = {{.fd = STDOUT_FILENO}, {.fd = cancel_pipe}};
  if (poll(pipes, std::size(pipes), -1) > 0 && (pipes[0].revents & POLLERR) != 0) _exit(0);
}

// Shows a hang that is under way, and each new notice, until the job or the connection ends.
void ShowNotices(const Client& job, NoticeFeed& feed, Renderer& renderer) {
  const absl::StatusOr<v1::JobStatus> end = job.AwaitEnd([&](const v1::JobStatus& status) {
    for (const std::string& line : feed.TakeNew(status)) renderer.Say(line);
  });
  // The viewer meets the same error, and tells the user.
  VLOG_IF(1, !end.ok()) << "no more notices: " << end.status();
}

class LogsCommand : public JobCommand {
 public:
  Syntax Describe() override {
    Syntax syntax = {
        .usage = "[OPTIONS] [JOB]",
        .description =
            "Prints what a job's tasks have printed, while it runs or after it has ended: their "
            "stdout to stdout and their stderr to stderr. With --raw it gives one stream on "
            "stdout, which is the tasks' stdout unless --stream says otherwise.",
        .options = {JobArgument(),
                    {"-f,--follow", "", "Go on until the job has ended, and show its verdict",
                     Store(follow_)},
                    view_.TailOption(),
                    view_.SinceOption(),
                    locator_.TicketOption(),
                    locator_.StateDirOption()},
        .examples = {{"Follow the latest job", "muster logs -f --tail 10"},
                     {"See which tasks printed what", "muster logs resnet --fold"},
                     {"Search all tasks", "muster logs resnet --grep 'NCCL (WARN|ERROR)'"},
                     {"Save one task's stdout", "muster logs resnet --raw --task worker:0 > out"}},
    };
    for (Option& option : view_.Describe()) syntax.options.push_back(std::move(option));
    return syntax;
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(view_.Check());
    view_.SetFollow(follow_);
    if (view_.render.format == RenderOptions::kRaw) {
      if (!view_.stream_given) view_.request.set_stream(v1::LogChunk::STDOUT);
      view_.render.merge_streams = view_.request.has_stream();
    }
    std::signal(SIGPIPE, SIG_IGN);
    ASSIGN_OR_RETURN(Pipe cancel, MakePipe());
    WorkQueue watcher;
    const Fd cancel_on_return = std::move(cancel.write);
    if (follow_) watcher.Post([&cancel] { ExitWhenStdoutCloses(cancel.read.get()); });

    Renderer renderer(view_.render);
    absl::Status status = Show(renderer);
    renderer.Finish();
    status.Update(renderer.out_status());
    // It is no error that the reader of stdout has seen enough.
    if (absl::IsCancelled(renderer.out_status())) return 0;
    RETURN_IF_ERROR(status);
    if (follow_) RETURN_IF_ERROR(ShowEnd());
    return 0;
  }

 private:
  // A launcher's server ends with its job, whether or not its viewers have caught
  // up. The read then goes on from the job's files.
  absl::Status Show(Renderer& renderer) {
    constexpr int kMostServers = 3;
    v1::ReadLogsRequest request = view_.request;
    request.set_job(job_);
    for (int servers = 1;; ++servers) {
      ASSIGN_OR_RETURN(const LocatedJob job, locator_.Find(request.job()));
      job_ = job.client.caller().job;
      request.set_job(job_);
      Viewer::Options options = {.connect_timeout = job.client.caller().patience,
                                 .stop_with_stdout = true};
      const bool embedded = job.HasEmbeddedServer();
      if (embedded) options.reconnect_timeout = absl::ZeroDuration();
      WorkQueue notices;
      const absl::Cleanup end_notices = [&] { job.client.connection()->Close(); };
      if (follow_) notices.Post([&] { ShowNotices(job.client, notices_, renderer); });
      Viewer viewer(*job.client.connection(), renderer, request, options);
      absl::Status status = viewer.Run();
      if (!absl::IsUnavailable(status) || !embedded || servers == kMostServers) return status;
      request = viewer.request();
    }
  }

  // Shows the last notices and the verdict. With --attempt, the output may end before the job does.
  absl::Status ShowEnd() {
    ASSIGN_OR_RETURN(LocatedJob job, locator_.Find(job_));
    ASSIGN_OR_RETURN(
        const v1::JobStatus status,
        locator_.CallOrReadEnded(job, [](const Client& client) { return client.GetJob(); }));
    for (const std::string& line : notices_.TakeNew(status)) Say(line);
    if (status.has_verdict()) PrintVerdict(status.verdict(), locator_.Reference(job.client));
    return absl::OkStatus();
  }

  ViewOptions view_;
  // It is used on the thread of ShowNotices() while that runs.
  NoticeFeed notices_;
  bool follow_ = false;
};

const CommandEntry kLogsOfJob = {"logs", "Print or follow a job's output", Make<LogsCommand>};

}  // namespace
}  // namespace muster
