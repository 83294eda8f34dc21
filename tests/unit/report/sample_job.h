// Job statuses to report on.
#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "muster/v1/job.pb.h"
#include "proto/tasks.h"

namespace muster {

// Began at 1000 s and placed 1 s later. At 1100 s its workers run, print and compute.
inline v1::JobStatus RunningJob(int hosts, int tasks_a_host) {
  v1::JobStatus job;
  job.set_id("0123456789ab");
  job.set_name("resnet");
  job.set_phase(v1::JobStatus::RUNNING);
  job.set_created_at(1000);
  job.set_attempt_at(1000);
  job.set_placed_at(1001);
  job.set_now_at(1100);
  job.set_tasks_wanted(hosts * tasks_a_host);
  v1::Role& role = *job.mutable_shape()->add_roles();
  role.set_name("worker");
  role.set_count(hosts * tasks_a_host);
  for (int h = 0; h < hosts; ++h) {
    v1::HostStatus& host = *job.add_hosts();
    host.set_name(absl::StrCat("n", h + 1));
    host.set_state(v1::HostStatus::ACTIVE);
    host.set_registered_at(1000.5);
  }
  for (int i = 0; i < role.count(); ++i) {
    v1::TaskStatus& task = *job.add_tasks();
    *task.mutable_task() = MakeTaskId("worker", i);
    task.set_rank(i);
    task.set_host_index(i / tasks_a_host);
    task.set_host(job.hosts(task.host_index()).name());
    task.set_address(absl::StrCat("10.0.0.1:", 7000 + i % 1000));
    task.set_last_output_at(1099);
    v1::TaskState& state = *task.mutable_state();
    state.set_phase(v1::TaskState::RUNNING);
    state.set_pid(100 + i);
    state.set_ready_s(1);
    state.set_running_s(1);
    state.set_cpu_percent(98);
    state.set_memory(1 << 30);
  }
  return job;
}

inline v1::Exit& EndTask(v1::JobStatus& job, int index, int code) {
  v1::TaskState& state = *job.mutable_tasks(index)->mutable_state();
  state.set_phase(v1::TaskState::ENDED);
  state.mutable_exit()->set_code(code);
  return *state.mutable_exit();
}

inline int CountLines(const std::string& text) {
  return static_cast<int>(std::count(text.begin(), text.end(), '\n'));
}

}  // namespace muster
