#include "deploy/launch/session.h"

#include <csignal>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "deploy/launch/bootstrap.h"
#include "deploy/launch/remote_shell.h"
#include "proto/limits.h"

namespace muster {
namespace {

// For a shell to leave by itself. Something that the login started may keep it.
constexpr absl::Duration kLogoutTime = absl::Milliseconds(200);

void KeepTail(std::string& tail, absl::string_view bytes) {
  absl::StrAppend(&tail, bytes);
  if (tail.size() > kMaxTailBytes) tail.erase(0, tail.size() - kMaxTailBytes);
}

}  // namespace

Session::Session(Spawner& spawner, PlannedHost host, Hooks hooks)
    : spawner_(spawner),
      host_(std::move(host)),
      shell_(RemoteShell(spawner.settings, host_)),
      hooks_(std::move(hooks)) {
  AwaitLogin();
}

Session::~Session() { Cancel(); }

void Session::Send(FrameKind kind, absl::string_view payload) {
  if (in_) in_->Send(EncodeFrame(kind, payload));
}

void Session::HangUp() {
  stage_ = Stage::kOver;
  EndTurns();
  in_.reset();
  timer_ = spawner_.loop.After(kLogoutTime, [this] {
    if (shell_.expendable) Kill();
  });
}

void Session::Cancel() {
  HangUp();
  Kill();
}

void Session::AwaitLogin() {
  login_turn_ = spawner_.logins.Await([this] { LogIn(); });
}

void Session::LogIn() {
  ++tries_;
  complaints_.clear();
  greeting_.clear();
  frames_ = {};
  auto child = spawner_.children.Start(shell_, [this](int status) { OnShellExit(status); });
  if (!child.ok()) {
    Finish(absl::StrCat(child.status().message(), "; raise 'ulimit -Hn' or 'ulimit -u'"));
    return;
  }
  pid_ = child->pid;
  out_.emplace(spawner_.loop, std::move(child->out), [this](absl::string_view bytes) {
    if (stage_ == Stage::kConnecting) KeepTail(greeting_, bytes);
    frames_.Feed(bytes, [this](FrameKind kind, const std::string& text) { OnFrame(kind, text); });
  });
  err_.emplace(spawner_.loop, std::move(child->err),
               [this](absl::string_view bytes) { KeepTail(complaints_, bytes); });
  in_.emplace(spawner_.loop, std::move(child->in),
              [this] { spawner_.copies.NoteProgress(copy_turn_); });
  in_->Send(BootstrapScript(spawner_.binary));
}

void Session::OnFrame(FrameKind kind, const std::string& payload) {
  if (stage_ == Stage::kOver) return;
  spawner_.logins.End(login_turn_);
  greeting_.clear();
  switch (kind) {
    case FrameKind::kMissing:
      OnMissing(payload);
      break;
    case FrameKind::kSendBinary:
      SendBinary();
      break;
    case FrameKind::kUnfit:
    case FrameKind::kError:
      reasons_.push_back(Printable(payload));
      break;
    case FrameKind::kExited:
      OnAgentExit(payload);
      break;
    case FrameKind::kHello:
      EndTurns();
      stage_ = Stage::kRunning;
      complaints_.clear();
      reasons_.clear();
      [[fallthrough]];
    default:
      hooks_.on_frame(kind, payload);
  }
}

void Session::OnMissing(const std::string& platform) {
  stage_ = Stage::kCopying;
  if (platform != spawner_.binary.platform) {
    Finish(absl::StrCat("it is ", Quoted(platform), ", and this muster is built for ",
                        Quoted(spawner_.binary.platform),
                        "; install Muster there and use 'muster join'"));
    return;
  }
  copy_turn_ = spawner_.copies.Await([this] { in_->Send(kBootstrapGoOn); });
}

void Session::SendBinary() {
  if (spawner_.binary_bytes == nullptr) {
    absl::StatusOr<std::string> bytes = ReadOwnBinary();
    if (!bytes.ok()) {
      Finish(std::string(bytes.status().message()));
      return;
    }
    spawner_.binary_bytes = std::make_shared<const std::string>(*std::move(bytes));
  }
  in_->Send(spawner_.binary_bytes);
}

void Session::OnAgentExit(const std::string& status) {
  if (stage_ != Stage::kRunning) {
    in_->Send(kBootstrapGoOn);
    return;
  }
  int code = 0;
  if (!absl::SimpleAtoi(status, &code)) code = kExitGaveUp;
  Finish(ExplainAgentExit(code, absl::StrJoin(reasons_, "; ")));
}

void Session::OnShellExit(int status) {
  // Takes a proxy command along.
  kill(-std::exchange(pid_, 0), SIGKILL);
  out_->Drain();
  err_->Drain();
  EndTurns();
  in_.reset();
  out_.reset();
  err_.reset();
  if (stage_ == Stage::kOver) return;

  const std::string last_words = ExplainShellFailure(host_, greeting_ + complaints_, status);
  if (stage_ == Stage::kRunning) {
    Finish(absl::StrCat("the connection was lost: ", last_words), /*agent_gone=*/false);
  } else if (!reasons_.empty()) {
    Finish(absl::StrCat("no directory can hold a copy of muster that runs (",
                        absl::StrJoin(reasons_, "; "),
                        "); mend one, or set XDG_CACHE_HOME there to one that can"));
  } else if (const auto pause = RetryPause(complaints_, tries_)) {
    // Spread out, so that those refused together do not return together.
    constexpr int kSteps = 101;
    const int64_t step = absl::ToUnixMicros(MonotonicNow()) % kSteps;
    stage_ = Stage::kConnecting;
    timer_ = spawner_.loop.After(*pause / 2 + *pause * step / kSteps, [this] { AwaitLogin(); });
  } else {
    Finish(last_words);
  }
}

void Session::Finish(std::string error, bool agent_gone) {
  const Stage stage = stage_;
  HangUp();
  hooks_.on_end({.error = std::move(error), .agent_gone = agent_gone, .stage = stage});
}

void Session::EndTurns() {
  spawner_.logins.End(login_turn_);
  spawner_.copies.End(copy_turn_);
}

void Session::Kill() const {
  if (pid_ != 0) kill(pid_, SIGKILL);
}

std::string ExplainAgentExit(int status, const std::string& reason) {
  if (status == 0) return "";
  return reason.empty() ? absl::StrCat("its agent ", DescribeShellStatus(status)) : reason;
}

}  // namespace muster
