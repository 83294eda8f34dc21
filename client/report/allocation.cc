#include "client/report/allocation.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/report/table.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using HostTasks = std::vector<const v1::TaskStatus*>;

// Adds a row that ends with these tasks' names, ranks and CPUs.
void AddTasksRow(Table& table, std::vector<Cell> row, const HostTasks& tasks) {
  std::vector<v1::TaskId> names;
  std::vector<int> ranks;
  std::vector<int> cpus;
  for (const v1::TaskStatus* task : tasks) {
    names.push_back(task->task());
    if (task->has_rank()) ranks.push_back(task->rank());
    cpus.insert(cpus.end(), task->cpus().begin(), task->cpus().end());
  }
  row.insert(row.end(), {FormatIndices(ranks), FormatIndices(cpus), FormatTasks(names)});
  table.Add(std::move(row));
}

void AddHostRows(Table& table, const v1::HostStatus& host, const HostTasks& tasks) {
  for (const v1::Device& device : host.inventory().devices()) {
    HostTasks users;
    std::copy_if(tasks.begin(), tasks.end(), std::back_inserter(users), [&](const auto* task) {
      return std::count(task->devices().begin(), task->devices().end(), device.id()) > 0;
    });
    const std::string name = absl::StrCat(device.type(), " ", device.id());
    if (!users.empty()) {
      AddTasksRow(table, {host.name(), name, device.model()}, users);
    } else {
      const Cell use =
          device.busy().empty() ? Cell("free", Tone::kGood) : Cell(device.busy(), Tone::kWarning);
      table.Add({host.name(), name, device.model(), "", "", use});
    }
  }

  // Tasks with CPUs of their own get a row each, and the others share one.
  HostTasks plain;
  for (const v1::TaskStatus* task : tasks) {
    if (!task->devices().empty()) continue;
    if (task->cpus().empty()) {
      plain.push_back(task);
    } else {
      AddTasksRow(table, {host.name(), "", ""}, {task});
    }
  }
  if (!plain.empty()) AddTasksRow(table, {host.name(), "", ""}, plain);
  if (tasks.empty() && host.inventory().devices().empty()) {
    const Cell use =
        host.error().empty() ? Cell("free", Tone::kGood) : Cell(host.error(), Tone::kBad);
    table.Add({host.name(), "", "", "", "", use});
  }
}

}  // namespace

std::string FormatAllocation(const v1::JobStatus& job, const Style& style) {
  std::vector<HostTasks> by_host(job.hosts_size());
  HostTasks unplaced;
  for (const v1::TaskStatus& task : job.tasks()) {
    const bool placed =
        !task.host().empty() && task.host_index() >= 0 && task.host_index() < job.hosts_size();
    (placed ? by_host[task.host_index()] : unplaced).push_back(&task);
  }
  Table table({"HOST", "DEVICE", "MODEL", "RANK", "CPUS", "TASK"});
  for (int host = 0; host < job.hosts_size(); ++host) {
    AddHostRows(table, job.hosts(host), by_host[host]);
  }
  if (!unplaced.empty()) AddTasksRow(table, {Cell("(no room)", Tone::kWarning), "", ""}, unplaced);
  return table.Format(style);
}

}  // namespace muster
