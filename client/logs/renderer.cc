#include "client/logs/renderer.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/logs/printer.h"

namespace muster {
namespace {

constexpr std::chrono::milliseconds kRefreshPeriod(50);

}  // namespace

// Counts the time spent waiting for output. While the process is suspended, or
// blocked by a slow reader, the tasks have not been silent, and a line that is
// unfinished must not be taken for a prompt.
class WaitingClock {
 public:
  absl::Time Now() {
    const auto waited = std::chrono::steady_clock::now() - resumed_at_;
    now_ += std::min(absl::FromChrono(waited), 2 * absl::FromChrono(kRefreshPeriod));
    return now_;
  }
  // Call it after each piece of work.
  void Resume() { resumed_at_ = std::chrono::steady_clock::now(); }

 private:
  absl::Time now_ = absl::UnixEpoch();
  std::chrono::steady_clock::time_point resumed_at_;
};

// The printer's lock, and the thread that refreshes it while lines are waiting.
class Renderer::State {
 public:
  explicit State(const RenderOptions& options) : printer_(options), live_(printer_.err_is_live()) {}

  ~State() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_one();
    if (timer_.joinable()) timer_.join();
  }

  void Update(absl::FunctionRef<void(Printer&, absl::Time now)> change) {
    const std::lock_guard lock(mutex_);
    const absl::Time now = clock_.Now();
    change(printer_, now);
    const bool was_waiting = std::exchange(waiting_, printer_.Refresh(now));
    clock_.Resume();
    if (!waiting_ || was_waiting) return;
    if (!timer_.joinable()) timer_ = std::thread(&State::RefreshWhileWaiting, this);
    changed_.notify_one();
  }

  absl::Status out_status() {
    const std::lock_guard lock(mutex_);
    return printer_.out().status();
  }
  bool live() const { return live_; }

 private:
  void RefreshWhileWaiting() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return closing_ || waiting_; });
      if (changed_.wait_for(lock, kRefreshPeriod, [this] { return closing_; })) return;
      waiting_ = printer_.Refresh(clock_.Now());
      clock_.Resume();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  WaitingClock clock_;
  Printer printer_;
  const bool live_;
  bool waiting_ = false;
  bool closing_ = false;
  std::thread timer_;
};

Renderer::Renderer(const RenderOptions& options) : state_(std::make_unique<State>(options)) {}

Renderer::~Renderer() { Finish(); }

void Renderer::Write(const v1::LogChunk& chunk) {
  state_->Update([&](Printer& printer, absl::Time now) { printer.Write(chunk, now); });
}

void Renderer::Write(const google::protobuf::RepeatedPtrField<v1::LogChunk>& chunks) {
  state_->Update([&](Printer& printer, absl::Time now) {
    for (const v1::LogChunk& chunk : chunks) printer.Write(chunk, now);
  });
}

void Renderer::Say(absl::string_view text) { Print(absl::StrCat("muster: ", text, "\n")); }

void Renderer::Print(absl::string_view lines) {
  state_->Update([&](Printer& printer, absl::Time) { printer.Print(lines); });
}

bool Renderer::live() const { return state_->live(); }

void Renderer::SetProgress(absl::string_view text) {
  if (!live()) return;
  state_->Update([&](Printer& printer, absl::Time) {
    printer.SetProgress(
        text.empty() ? "" : absl::StrCat("muster: ", absl::StrReplaceAll(text, {{"\n", " "}})));
  });
}

void Renderer::NoteTypedLine() {
  state_->Update([](Printer& printer, absl::Time) { printer.NoteTypedLine(); });
}

void Renderer::Finish() {
  state_->Update([](Printer& printer, absl::Time) {
    printer.EndLines();
    printer.SetProgress("");
  });
}

absl::Status Renderer::out_status() const { return state_->out_status(); }

}  // namespace muster
