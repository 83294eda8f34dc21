#include "base/process.h"

#include <unistd.h>

#include <exception>
#include <system_error>

#include "base/console.h"

namespace muster {

std::vector<char*> ExecArray(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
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
