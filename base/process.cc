#include "base/process.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <exception>
#include <system_error>

#include "base/console.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/process_ids.h"
#include "base/status.h"

namespace muster {

std::vector<char*> ExecArray(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

rlimit OpenFileLimit() {
  rlimit limit{};
  PCHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  return limit;
}

int RaiseOpenFileLimit() {
  rlimit limit = OpenFileLimit();
  limit.rlim_cur = limit.rlim_max;
  PLOG_IF(WARNING, setrlimit(RLIMIT_NOFILE, &limit) != 0) << "cannot raise the limit on open files";
  return static_cast<int>(std::min<rlim_t>(OpenFileLimit().rlim_cur, INT_MAX));
}

absl::StatusOr<pid_t> ParentOfProcess(pid_t pid) {
  ASSIGN_OR_RETURN(const std::string stat, ReadFile(absl::StrCat("/proc/", pid, "/stat")));
  if (const std::optional<StatLine> line = StatLine::Parse(stat)) return line->parent();
  return absl::NotFoundError(absl::StrCat("pid ", pid, " has no parent"));
}

void ExplainThreadShortage(int exit_status) {
  static const int status = exit_status;
  static const std::terminate_handler usual = std::set_terminate([] {
    try {
      if (const std::exception_ptr cause = std::current_exception()) std::rethrow_exception(cause);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::resource_unavailable_try_again) usual();
      Say("cannot start a thread; raise the limit on processes ('ulimit -u', or a container's "
          "pids limit) or on address space ('ulimit -v')");
      _exit(status);
    } catch (...) {
      usual();
    }
    usual();
  });
}

}  // namespace muster
