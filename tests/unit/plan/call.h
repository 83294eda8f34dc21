// Calls `run` or `join` as far as its plan.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status.h"
#include "deploy/plan/job_options.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/shape.h"

namespace muster {

class Call : public ::testing::Test {
 protected:
  ~Call() override { std::filesystem::remove_all(directory_); }

  std::string Write(const std::string& name, const std::string& text) {
    std::string path = directory_ + "/" + name;
    EXPECT_TRUE(MakeDirectories(directory_).ok() && ReplaceFile(path, text).ok());
    return path;
  }

  // `words` are separated by spaces. The command follows "--".
  absl::StatusOr<Plan> RunPlan(const std::string& words) {
    JobOptions job;
    RETURN_IF_ERROR(Parse(words, job.RunOptions(), *job.command()));
    return job.MakePlan(environment);
  }
  absl::StatusOr<AgentPlan> JoinPlan(const std::string& words) {
    JobOptions job;
    RETURN_IF_ERROR(Parse(words, job.JoinOptions(), *job.command()));
    return job.MakeJoinPlan(environment);
  }

  // Such as "worker=3: a=2+board b=1 (c=2)", with spares in parentheses and upper
  // bounds after '<'. Or the error.
  std::string Layout(const std::string& options) {
    const absl::StatusOr<Plan> plan = RunPlan(options + " -- true");
    if (!plan.ok()) return std::string(plan.status().message());
    std::string text = DescribeShape(plan->shape()) + ":";
    for (const PlannedHost& host : plan->hosts) {
      std::string word = absl::StrCat(host.name, host.trim_slots ? "<" : "=",
                                      host.slot_per_gpu ? "gpu" : absl::StrCat(host.slots));
      for (const std::string& role : host.role_slots) word += "+" + role;
      text += host.spare ? " (" + word + ")" : " " + word;
    }
    return text;
  }

  LauncherEnv environment = {.variables = {"HOME=/home/ann"}, .hostname = "head", .cwd = "/work"};

 private:
  static absl::Status Parse(const std::string& line, const std::vector<Option>& options,
                            std::vector<std::string>& command) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    auto word = words.begin();
    for (; word != words.end() && *word != "--"; ++word) {
      const auto option = absl::c_find_if(options, [&](const Option& candidate) {
        return absl::c_linear_search(absl::StrSplit(candidate.names, ','), *word);
      });
      if (option == options.end()) return InvalidArgument("no option ", *word);
      RETURN_IF_ERROR(option->set(option->value_name.empty() ? "true" : *++word));
    }
    if (word != words.end()) command.assign(word + 1, words.end());
    return absl::OkStatus();
  }

  std::string directory_ = absl::StrCat(::testing::TempDir(), "muster-plan-", getpid());
};

}  // namespace muster
