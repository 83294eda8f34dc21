#include "tools/cli/dashboard/log_lines.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work_queue.h"
#include "client/logs/viewer.h"

namespace muster {
namespace {

constexpr size_t kLongestPageLine = 4096;
constexpr int kLongestSilenceMs = 1000;

// Splits what the renderer has written into printable lines, and holds only the start of a long
// one.
class PageLines {
 public:
  dashboard::LogBatch Take(absl::string_view bytes) {
    dashboard::LogBatch batch;
    for (size_t end = 0; (end = bytes.find('\n')) != absl::string_view::npos;) {
      Hold(bytes.substr(0, end));
      batch.add_lines(Held());
      held_.clear();
      cut_bytes_ = 0;
      bytes.remove_prefix(end + 1);
    }
    Hold(bytes);
    batch.set_unfinished(Held());
    return batch;
  }

 private:
  void Hold(absl::string_view bytes) {
    size_t kept = cut_bytes_ > 0 ? 0 : std::min(bytes.size(), kLongestPageLine - held_.size());
    while (kept > 0 && kept < bytes.size() && !StartsCharacter(bytes[kept])) --kept;
    held_.append(bytes.data(), kept);
    cut_bytes_ += static_cast<int64_t>(bytes.size() - kept);
  }
  std::string Held() const {
    if (cut_bytes_ == 0) return Printable(held_);
    return absl::StrCat(Printable(held_), " [and ", HumanBytes(cut_bytes_), " more]");
  }

  std::string held_;
  int64_t cut_bytes_ = 0;
};

// Returns OK at the end of the pipe, and CANCELLED if `take` wants no more.
absl::Status PassLinesOn(int pipe, absl::FunctionRef<bool(const dashboard::LogBatch&)> take) {
  PageLines lines;
  std::array<char, 1 << 16> buffer;
  while (true) {
    pollfd readable = {.fd = pipe, .events = POLLIN};
    ssize_t count = 0;
    if (poll(&readable, 1, kLongestSilenceMs) > 0) {
      count = read(pipe, buffer.data(), buffer.size());
      if (count == 0) return absl::OkStatus();
      if (count < 0) return ErrnoError("cannot read the rendered output");
    }
    if (!take(lines.Take({buffer.data(), static_cast<size_t>(count)}))) {
      return absl::CancelledError("the reader of the output has gone");
    }
  }
}

}  // namespace

absl::StatusOr<ViewOptions> ParseLogParameters(const std::map<std::string, std::string>& query) {
  ViewOptions view;
  std::vector<Option> options = view.Describe();
  std::erase_if(options,
                [](const Option& one) { return one.Key() == "raw" || one.Key() == "json"; });
  options.push_back(view.TailOption());
  options.push_back(view.SinceOption());
  bool follow = false;
  options.push_back({.names = "--follow", .set = Store(follow)});
  for (const Option& option : options) {
    const auto given = query.find(option.Key());
    if (given == query.end() || given->second.empty()) continue;
    RETURN_IF_ERROR(Annotate(option.set(given->second), option.Key()));
  }
  view.SetFollow(follow);
  return view;
}

absl::Status ReadLogLines(const Locator& locator, const std::string& job, ViewOptions view,
                          absl::FunctionRef<bool(const dashboard::LogBatch&)> take) {
  ASSIGN_OR_RETURN(const LocatedJob found, locator.Find(job));
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  Connection& connection = *found.client.connection();
  view.request.set_job(found.client.caller().job);
  view.render.out = view.render.err = pipe.write.get();

  absl::Status viewed;
  WorkQueue viewer_thread;
  const absl::Cleanup unblock_viewer = [&] {
    connection.Close();
    pipe.read.Reset();
  };
  viewer_thread.Post([&] {
    const Fd close_at_end = std::move(pipe.write);
    Renderer renderer(view.render);
    const Viewer::Options options = {.connect_timeout = absl::ZeroDuration(),
                                     .reconnect_timeout = absl::ZeroDuration(),
                                     .stop_with_stdout = true};
    viewed = Viewer(connection, renderer, view.request, options).Run();
  });
  RETURN_IF_ERROR(PassLinesOn(pipe.read.get(), take));
  viewer_thread.Drain();
  return viewed;
}

}  // namespace muster
