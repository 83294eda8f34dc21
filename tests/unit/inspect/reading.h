// What the tests of the Inspector share.
#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/inspect/inspector.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/inspect/target.h"

namespace muster::inspect {

// Gives "function:line" for each frame, innermost first.
inline std::string Places(const v1::ThreadStack& thread) {
  return absl::StrJoin(thread.frames(), " ", [](std::string* text, const v1::Frame& frame) {
    absl::StrAppend(text, frame.function(), ":", frame.line());
  });
}

// Reads the target until one of its processes meets the condition, and returns that one.
template <typename Condition>
v1::ProcessStack AwaitProcess(Inspector& inspector, Condition condition) {
  v1::ProcessStack last;
  last.add_threads();
  const bool met = Eventually([&] {
    for (const v1::ProcessStack& process : inspector.ReadAll()) {
      last = process;
      if (condition(process)) return true;
    }
    return false;
  });
  EXPECT_TRUE(met) << last.DebugString();
  return last;
}

inline v1::ProcessStack AwaitSleepAt(Inspector& inspector, const std::string& places) {
  return AwaitProcess(inspector, [&](const v1::ProcessStack& process) {
    const v1::ThreadStack& main = process.threads(0);
    return absl::StartsWith(Places(main), places) && !main.system_call().empty() &&
           main.system_call() != "futex";
  });
}

// Starts a script that has an extension: `free` releases the GIL for a call, and `held` does not.
// The script's own text starts on line 2.
inline void StartWithExtension(Target& target, const std::string& script) {
  target.Write("extension.cc", R"(
    #include <pthread.h>
    #include <time.h>
    #include <unistd.h>
    namespace ring {
    __attribute__((noinline)) long Now(int) {
      timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      return now.tv_sec * 1000 + now.tv_nsec / 1000000;
    }
    __attribute__((noinline)) void Spin(int ms) { for (long end = Now(0) + ms; Now(0) < end;) {} }
    }
    extern "C" int spin(int ms) { ring::Spin(ms); return 0; }
    extern "C" int nap(int ms) { usleep(ms * 1000); return 0; }
    extern "C" int doze(long* count) { for (;; ++*count) usleep(3000); }
    extern "C" int timed_wait() {
      static pthread_mutex_t mutex; static pthread_cond_t never;
      pthread_mutex_lock(&mutex);
      for (timespec until;; pthread_cond_timedwait(&never, &mutex, &until)) {
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 3000000;
        if (until.tv_nsec >= 1000000000) until = {until.tv_sec + 1, 0};
      }
    }
    extern "C" int disk_wait() { if (vfork() == 0) { sleep(600); _exit(0); } return 0; }
  )");
  target.Write("script.py", absl::StrCat("import ctypes, os, signal, sys, threading, time; "
                                         "free = ctypes.CDLL('./extension.so'); "
                                         "held = ctypes.PyDLL('./extension.so')\n",
                                         script, "\n"));
  target.Start("cc -O1 -shared -fPIC extension.cc -o extension.so && $PYTHON -u script.py");
}

}  // namespace muster::inspect
