#include "service/core/lifecycle/exit_events.h"

namespace muster {

void ExitEvents::TaskExited(const Task& task, int ordered_signal) {
  const v1::Exit& exit = task.state.exit();
  const Ending ending = {.has_exit = task.state.has_exit(),
                         .step = exit.step(),
                         .code = exit.code(),
                         .signal = exit.signal(),
                         .induced = exit.induced(),
                         .out_of_memory = !exit.out_of_memory().empty(),
                         .ordered_signal = exit.induced() ? ordered_signal : 0};
  const auto [entry, is_first] = collected_.try_emplace(ending);
  if (is_first) {
    Emit({&task}, ending.ordered_signal);
    return;
  }
  entry->second.push_back(&task);
  if (!flush_timer_.pending()) {
    flush_timer_.Set(context_.now() + absl::Seconds(1), [this] { Flush(); });
  }
}

void ExitEvents::Flush() {
  flush_timer_.Clear();
  for (auto& [ending, tasks] : collected_) {
    if (!tasks.empty()) Emit(tasks, ending.ordered_signal);
    tasks.clear();
  }
}

void ExitEvents::Emit(const std::vector<const Task*>& tasks, int ordered_signal) {
  v1::Event event;
  v1::Event::TasksExited& exited = *event.mutable_tasks_exited();
  exited.set_tasks(attempt_.NameTasks(tasks));
  exited.set_count(static_cast<int>(tasks.size()));
  exited.set_ordered_signal(ordered_signal);
  *exited.mutable_host() = attempt_.MemberOf(*tasks[0]).EventHost();
  if (tasks[0]->state.has_exit()) {
    // A task's own output belongs in its log, and not in the server's.
    *exited.mutable_exit() = tasks[0]->state.exit();
    exited.mutable_exit()->clear_stderr_tail();
    exited.mutable_exit()->clear_stdout_tail();
    exited.mutable_exit()->clear_error();
    exited.mutable_exit()->clear_error_file();
  }
  context_.Emit(std::move(event));
}

}  // namespace muster
