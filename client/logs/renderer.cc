#include "client/logs/renderer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/clock.h"
#include "base/text.h"

namespace muster {
namespace {

constexpr absl::Duration kRefreshPeriod = absl::Milliseconds(50);

}  // namespace

Renderer::Renderer(const RenderOptions& options)
    : printer_(options), live_(printer_.display().err().live()) {}

Renderer::~Renderer() {
  Finish();
  const MutexLock lock(mutex_);
  destroyed_ = true;
  wake_refresher_.NotifyAll();
}

void Renderer::Update(absl::FunctionRef<void(Printer&, absl::Time now)> change) {
  const MutexLock lock(mutex_);
  waiting_clock_ += std::min(MonotonicNow() - idle_since_, 2 * kRefreshPeriod);
  change(printer_, waiting_clock_);
  const bool more_to_show = printer_.Refresh(waiting_clock_);
  idle_since_ = MonotonicNow();
  if (!more_to_show || refresh_posted_) return;
  refresh_posted_ = true;
  refresher_.Post([this] { RefreshSoon(); });
}

void Renderer::RefreshSoon() {
  {
    const MutexLock lock(mutex_);
    if (!destroyed_) wake_refresher_.Wait(mutex_, kRefreshPeriod);
    if (destroyed_) return;
    refresh_posted_ = false;
  }
  Update([](Printer&, absl::Time) {});
}

void Renderer::Write(const google::protobuf::RepeatedPtrField<v1::LogChunk>& chunks) {
  Update([&](Printer& printer, absl::Time now) {
    for (const v1::LogChunk& chunk : chunks) printer.Write(chunk, now);
  });
}

void Renderer::Say(absl::string_view text) {
  const std::string line = absl::StrCat("muster: ", Printable(text), "\n");
  Update([&](Printer& printer, absl::Time) { printer.display().Print(line); });
}

void Renderer::SetProgress(absl::string_view text) {
  if (!live_) return;
  const std::string line =
      text.empty() ? "" : "muster: " + absl::StrReplaceAll(Printable(text), {{"\n", " "}});
  Update([&](Printer& printer, absl::Time) { printer.SetProgress(line); });
}

void Renderer::NoteTypedLine() {
  Update([](Printer& printer, absl::Time) { printer.NoteTypedLine(); });
}

void Renderer::Finish() {
  Update([](Printer& printer, absl::Time) {
    printer.EndLines();
    printer.SetProgress("");
  });
}

absl::Status Renderer::out_status() {
  const MutexLock lock(mutex_);
  return printer_.display().out().status();
}

}  // namespace muster
