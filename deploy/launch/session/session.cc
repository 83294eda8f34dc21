#include "deploy/launch/session/session.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"
#include "deploy/launch/session/bootstrap.h"
#include "deploy/launch/session/remote_shell.h"
#include "proto/limits.h"

namespace muster {
namespace {

// How long a shell gets to exit by itself. Something that the login started may keep it open.
constexpr absl::Duration kLogoutTimeout = absl::Milliseconds(200);

void KeepTail(std::string& tail, absl::string_view bytes) {
  absl::StrAppend(&tail, bytes);
  if (tail.size() > kMaxTailBytes) tail.erase(0, tail.size() - kMaxTailBytes);
}

// Muster's diagnostics begin with a timestamp, and the errors of ssh and srun do not.
bool IsDiagnostic(const std::string& line) {
  absl::Time time;
  return absl::ParseTime(absl::RFC3339_full, line.substr(0, line.find(' ')), &time, nullptr);
}

}  // namespace

Session::Session(SessionContext& context, PlannedHost host, Hooks hooks)
    : context_(context),
      host_(std::move(host)),
      shell_(RemoteShell(context.settings, host_)),
      hooks_(std::move(hooks)) {
  QueueLogin();
}

Session::~Session() { Cancel(); }

void Session::Send(const LauncherMessage& message) {
  if (in_) in_->Send(EncodeFrame(message.SerializeAsString()));
}

void Session::HangUp() {
  SetStage(Stage::kOver);
  ReleasePermits();
  in_.reset();
  timer_ = context_.loop.After(kLogoutTimeout, [this] {
    if (shell_.safe_to_kill) Kill();
  });
}

void Session::Cancel() {
  HangUp();
  Kill();
}

void Session::SetStage(Stage stage) {
  constexpr std::array kNames = {"connecting", "copying", "running", "over"};
  VLOG_IF(1, stage != stage_) << host_.name << ": the session is "
                              << kNames.at(static_cast<size_t>(stage));
  stage_ = stage;
}

void Session::QueueLogin() {
  login_permit_ = context_.logins.Acquire([this] { LogIn(); });
}

void Session::LogIn() {
  ++tries_;
  VLOG(1) << host_.name << ": logging in, try " << tries_ << ": " << DescribeRemoteShell(shell_);
  stdout_tail_.clear();
  stderr_tail_.clear();
  frames_ = {};
  auto child = context_.children.Start(shell_, std::bind_front(&Session::OnShellExit, this));
  if (!child.ok()) {
    Finish(absl::StrCat(child.status().message(), "; raise 'ulimit -Hn' or 'ulimit -u'"));
    return;
  }
  pid_ = child->pid;
  out_.emplace(context_.loop, std::move(child->out), std::bind_front(&Session::OnStdout, this));
  err_.emplace(context_.loop, std::move(child->err), std::bind_front(&Session::OnStderr, this));
  in_.emplace(context_.loop, std::move(child->in),
              [this] { context_.copies.NoteProgress(copy_permit_); });
  in_->Send(BootstrapScript(context_.binary, context_.job_id, IsDebugging()));
}

void Session::OnStdout(absl::string_view bytes) {
  if (stage_ == Stage::kConnecting) KeepTail(stdout_tail_, bytes);
  for (const std::string& payload : frames_.Feed(bytes)) {
    if (stage_ == Stage::kOver) return;
    context_.logins.Release(login_permit_);
    stdout_tail_.clear();
    if (const std::optional<BootstrapMessage> message = ParseBootstrapFrame(payload)) {
      VLOG(1) << host_.name << ": the bootstrap script says " << Quoted(payload);
      OnBootstrapMessage(*message);
    } else {
      OnAgentMessage(ParseFrame<AgentMessage>(payload));
    }
  }
}

void Session::OnStderr(absl::string_view bytes) {
  if (!IsDebugging()) {
    KeepTail(stderr_tail_, bytes);
    return;
  }
  // The end of the stream ends its last line.
  std::vector<std::string> lines =
      absl::StrSplit(absl::StrCat(stderr_line_, bytes.empty() ? "\n" : bytes), '\n');
  stderr_line_.clear();
  KeepTail(stderr_line_, lines.back());
  lines.pop_back();
  for (const std::string& line : lines) {
    if (IsDiagnostic(line)) {
      // A failure to write diagnostics cannot be reported anywhere.
      WriteAll(STDERR_FILENO, Printable(line) + "\n").IgnoreError();
    } else if (!line.empty()) {
      VLOG(1) << host_.name << ": stderr: " << line;
      KeepTail(stderr_tail_, line + "\n");
    }
  }
}

void Session::OnBootstrapMessage(const BootstrapMessage& message) {
  if (message.has_missing_on_platform()) {
    QueueCopy(message.missing_on_platform());
  } else if (message.has_send_binary()) {
    SendBinary();
  } else if (message.has_unusable_directory()) {
    reasons_.push_back(Printable(message.unusable_directory()));
  } else if (stage_ == Stage::kRunning) {
    Finish(ExplainAgentExit(message.exited(), absl::StrJoin(reasons_, "; ")));
  } else {
    // The binary that exited was another build, or could not run.
    in_->Send(kBootstrapContinue);
  }
}

void Session::OnAgentMessage(AgentMessage message) {
  if (message.has_error()) reasons_.push_back(Printable(message.error()));
  if (message.has_hello()) {
    ReleasePermits();
    SetStage(Stage::kRunning);
    stderr_tail_.clear();
    reasons_.clear();
  }
  hooks_.on_message(std::move(message));
}

void Session::QueueCopy(const std::string& platform) {
  SetStage(Stage::kCopying);
  if (platform != context_.binary.platform) {
    Finish(absl::StrCat("it is ", Quoted(platform), ", and this muster is built for ",
                        Quoted(context_.binary.platform),
                        "; install Muster there and use 'muster join'"));
    return;
  }
  copy_permit_ = context_.copies.Acquire([this] { in_->Send(kBootstrapContinue); });
}

void Session::SendBinary() {
  if (context_.binary_bytes == nullptr) {
    absl::StatusOr<std::string> bytes = ReadOwnBinary();
    if (!bytes.ok()) {
      Finish(std::string(bytes.status().message()));
      return;
    }
    context_.binary_bytes = std::make_shared<const std::string>(*std::move(bytes));
  }
  in_->Send(context_.binary_bytes);
}

void Session::OnShellExit(int status) {
  VLOG(1) << host_.name << ": the remote shell " << DescribeShellStatus(status);
  // A proxy command may be left in the shell's process group.
  kill(-pid_, SIGKILL);
  pid_ = 0;
  out_->Drain();
  err_->Drain();
  OnStderr("");
  ReleasePermits();
  in_.reset();
  out_.reset();
  err_.reset();
  if (stage_ == Stage::kOver) return;

  const std::string error = ExplainShellFailure(host_, stdout_tail_ + stderr_tail_, status);
  if (stage_ == Stage::kRunning) {
    Finish(absl::StrCat("the connection was lost: ", error), /*agent_gone=*/false);
  } else if (!reasons_.empty()) {
    Finish(absl::StrCat("no directory can hold a copy of muster that runs (",
                        absl::StrJoin(reasons_, "; "),
                        "); fix one, or set XDG_CACHE_HOME there to one that can"));
  } else if (const std::optional<absl::Duration> delay = RetryDelay(stderr_tail_, tries_)) {
    // The clock supplies jitter, so that logins that were refused together do not return together.
    const int64_t percent = 50 + absl::ToUnixMicros(MonotonicNow()) % 101;
    const absl::Duration wait = *delay * percent / 100;
    VLOG(1) << host_.name << ": trying again in " << HumanDuration(wait) << ", after: " << error;
    SetStage(Stage::kConnecting);
    timer_ = context_.loop.After(wait, [this] { QueueLogin(); });
  } else {
    Finish(error);
  }
}

void Session::Finish(std::string error, bool agent_gone) {
  VLOG_IF(1, !error.empty()) << host_.name << ": the session failed: " << error;
  const Stage stage = stage_;
  HangUp();
  hooks_.on_end({.error = std::move(error), .agent_gone = agent_gone, .stage = stage});
}

void Session::ReleasePermits() {
  context_.logins.Release(login_permit_);
  context_.copies.Release(copy_permit_);
}

void Session::Kill() const {
  if (pid_ == 0) return;
  VLOG(1) << host_.name << ": killing the remote shell, pid " << pid_;
  kill(pid_, SIGKILL);
}

std::string ExplainAgentExit(int status, const std::string& reason) {
  if (status == 0) return "";
  return reason.empty() ? absl::StrCat("its agent ", DescribeShellStatus(status)) : reason;
}

}  // namespace muster
