// Real processes to read. The fuzzer uses this too, so it has no GoogleTest in it.
#pragma once

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/process.h"

namespace muster::inspect {

// The interpreter under test. tests/interop/test_inspect.py names each version in turn.
inline std::string Python() {
  const char* chosen = std::getenv("MUSTER_TEST_PYTHON");
  return chosen != nullptr ? chosen : "/usr/bin/python3";
}

// Returns false if the condition has not come true in half a minute.
template <typename Condition>
bool Eventually(Condition condition) {
  const absl::Time deadline = MonotonicNow() + absl::Seconds(30);
  while (!condition()) {
    if (MonotonicNow() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return true;
}

// A command in a directory of its own, under a shell that stands for the keeper. The shell prints
// "exit STATUS" after it. Its processes end with this object.
class Target {
 public:
  Target() { CHECK(mkdtemp(directory_.data()) != nullptr); }
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target() {
    if (root_ != 0) {
      kill(-root_, SIGKILL);
      waitpid(root_, nullptr, 0);
      waitpid(guard_, nullptr, 0);
    }
    std::filesystem::remove_all(directory_);
  }

  void Write(const std::string& name, const std::string& text) const {
    CHECK(ReplaceFile(absl::StrCat(directory_, "/", name), text).ok());
  }

  // $PYTHON is the interpreter under test.
  void Start(const std::string& command) {
    Pipe output = MakePipe().value();
    const std::vector<std::string> words = {
        "/bin/sh", "-c",
        absl::StrCat("cd ", directory_, "; PYTHON=", Python(), "; ", command, "; echo exit $?")};
    const std::vector<char*> arguments = ExecArray(words);
    root_ = fork();
    PCHECK(root_ >= 0);
    if (root_ == 0) {
      setpgid(0, 0);
      dup2(output.write.get(), STDOUT_FILENO);
      execv(arguments[0], arguments.data());
      _exit(127);
    }
    // Both sides set the group, so that it exists whichever runs first.
    setpgid(root_, root_);
    output_ = std::move(output.read);
    output.write.Reset();
    StartGuard();
  }

  void StartScript(const std::string& script) {
    Write("script.py", script);
    Start("$PYTHON -u script.py");
  }

  // Returns the next line of stdout, or what there is of it after a minute or at the end.
  std::string ReadLine() {
    std::string line;
    pollfd ready{.fd = output_.get(), .events = POLLIN};
    char next = 0;
    while (poll(&ready, 1, 60'000) == 1 && read(ready.fd, &next, 1) == 1 && next != '\n') {
      line.push_back(next);
    }
    return line;
  }

  pid_t root() const { return root_; }

 private:
  // The guard ends the command's group if the test is killed, which closes the lifeline.
  void StartGuard() {
    Pipe lifeline = MakePipe().value();
    guard_ = fork();
    PCHECK(guard_ >= 0);
    if (guard_ == 0) {
      lifeline.write.Reset();
      char none = 0;
      if (setpgid(0, root_) == 0 && read(lifeline.read.get(), &none, 1) == 0) kill(0, SIGKILL);
      _exit(0);
    }
    setpgid(guard_, root_);
    lifeline_ = std::move(lifeline.write);
  }

  std::string directory_ = "/tmp/muster-inspect-XXXXXX";
  pid_t root_ = 0;
  pid_t guard_ = 0;
  Fd output_;
  Fd lifeline_;
};

}  // namespace muster::inspect
