#include "base/diagnostics.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/file.h"
#include "base/getenv.h"
#include "base/mutex.h"
#include "base/text.h"

namespace muster {
namespace {

DiagnosticsWriter WriterTo(int fd) {
  return [fd](const std::string& line, bool /*fatal*/) {
    WriteAll(fd, line).IgnoreError();  // There is nowhere left to report that.
  };
}

// glog can write only to stderr or to files of its own naming. A keeper's stderr is its task's.
class LineSink final : public google::LogSink {
 public:
  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& /*time*/, const char* text, size_t size) override {
    const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), utc_);
    const std::string message = absl::StrReplaceAll(Printable({text, size}), {{"\n", "\\n"}});
    const MutexLock lock(mutex);
    writer(
        absl::StrFormat("%s %c %s[%d] %s:%d: %s\n", time, google::GetLogSeverityName(severity)[0],
                        source, getpid(), file, line, message),
        severity == google::GLOG_FATAL);
  }

  Mutex mutex;
  std::string source ABSL_GUARDED_BY(mutex) = "muster";
  DiagnosticsWriter writer ABSL_GUARDED_BY(mutex) = WriterTo(STDERR_FILENO);

 private:
  const absl::TimeZone utc_ = absl::UTCTimeZone();
};

LineSink& Sink() {
  static auto* const sink = new LineSink;
  return *sink;
}

}  // namespace

void InitDiagnostics() {
  google::InitGoogleLogging("muster");
  for (const auto severity :
       {google::GLOG_INFO, google::GLOG_WARNING, google::GLOG_ERROR, google::GLOG_FATAL}) {
    google::SetLogDestination(severity, "");
  }
  // A task's environment may set GLOG_ variables for its framework. They are not meant for Muster.
  FLAGS_logtostderr = FLAGS_alsologtostderr = FLAGS_logtostdout = false;
  FLAGS_stderrthreshold = google::NUM_SEVERITIES;
  FLAGS_minloglevel = google::GLOG_FATAL;
  FLAGS_v = 0;
  google::AddLogSink(&Sink());
  if (!GetEnv("MUSTER_DEBUG").empty()) RaiseVerbosity(Verbosity::kDebug);
}

void RaiseVerbosity(Verbosity verbosity) {
  if (verbosity >= Verbosity::kOperator) FLAGS_minloglevel = google::GLOG_INFO;
  if (verbosity >= Verbosity::kDebug) FLAGS_v = 1;
}

bool IsDebugging() { return FLAGS_v > 0; }

void SetDiagnosticsSource(std::string source) {
  const MutexLock lock(Sink().mutex);
  Sink().source = std::move(source);
}

void SetDiagnosticsOutput(int fd) { SetDiagnosticsWriter(WriterTo(fd)); }

void SetDiagnosticsWriter(DiagnosticsWriter writer) {
  const MutexLock lock(Sink().mutex);
  Sink().writer = std::move(writer);
}

}  // namespace muster
