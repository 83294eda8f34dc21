#include "tools/bench/load/simulated_agent.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "tools/bench/load/measure.h"

namespace muster::bench {

SimulatedAgent::SimulatedAgent(const Ticket& ticket, ImaginaryJob job, int index,
                               const std::vector<std::string>& addresses, bool runs_tasks)
    : connection_(ticket),
      job_(std::move(job)),
      index_(index),
      addresses_(addresses),
      runs_tasks_(runs_tasks) {}

void SimulatedAgent::Run(const std::function<void(int)>& on_settled) {
  for (int failed_streams = 0;; ++failed_streams) {
    if (Register() && (running_ || !runs_tasks_ || ReportRunning())) {
      on_settled(failed_streams);
      failed_streams = 0;
      for (v1::AgentOrder order; Read(order);) {
      }
    }
    {
      const MutexLock lock(mutex_);
      heartbeat_at_ = absl::InfiniteFuture();
    }
    const absl::Status status = stream_->Finish();
    CHECK(absl::IsUnavailable(status)) << "agent " << index_ << " lost its stream: " << status;
    Must(connection_.Sleep(pacer_.NextPause()));
  }
}

bool SimulatedAgent::Read(v1::AgentOrder& order) {
  if (!stream_->Read(order)) return false;
  CHECK(!order.has_verdict()) << order.verdict().summary();
  pacer_.OrderReceived(order);
  return true;
}

bool SimulatedAgent::Register() {
  v1::AgentReport report = job_.Registration(index_, /*wants_spec=*/!addresses_.empty());
  if (!job_id_.empty()) {
    report.mutable_register_()->set_job(job_id_);
    report.mutable_register_()->clear_shape();
  }
  if (running_) report.MergeFrom(job_.Progress(v1::TaskState::RUNNING));
  {
    const MutexLock lock(mutex_);
    report.set_serial(++serial_);
  }
  pacer_.StreamOpened();
  stream_ = connection_.Open(rpc::kControl);
  // This waits for the connection, so it must not hold the lock for which Beat() would wait.
  stream_->Write(report);
  for (v1::AgentOrder order; Read(order);) {
    if (order.has_registered()) {
      job_id_ = order.registered().job_id();
      const MutexLock lock(mutex_);
      heartbeat_interval_ = absl::Seconds(order.registered().heartbeat_s());
      heartbeat_at_ = MonotonicNow() + heartbeat_interval_;
    }
    if (order.wanted().placement().assignments().empty()) continue;
    CHECK_EQ(order.wanted().attempt(), 0) << "the job has restarted";
    job_.CheckPlacement(index_, order.wanted().placement());
    if (!addresses_.empty()) LearnAddresses(std::move(*order.mutable_wanted()->mutable_spec()));
    return true;
  }
  return false;
}

void SimulatedAgent::LearnAddresses(v1::ClusterSpec spec) {
  if (spec.roles().empty()) {  // It was too large to come with the order.
    v1::GetClusterSpecRequest request;
    request.set_job(job_id_);
    request.set_whole(true);
    auto response = Must(connection_.Call(rpc::kGetClusterSpec, request, absl::Seconds(10)));
    spec = std::move(*response.mutable_spec());
  }
  CHECK_EQ(spec.roles_size(), 1);
  const auto& learnt = spec.roles(0).addresses();
  CHECK(std::equal(learnt.begin(), learnt.end(), addresses_.begin(), addresses_.end()))
      << "agent " << index_ << " got a wrong spec of " << learnt.size() << " addresses";
}

bool SimulatedAgent::ReportRunning() {
  running_ = true;
  int64_t serial = 0;
  {
    const MutexLock lock(mutex_);
    serial = Send(job_.Progress(v1::TaskState::RUNNING));
  }
  for (v1::AgentOrder order; Read(order);) {
    if (order.acknowledged() >= serial) return true;
  }
  return false;
}

void SimulatedAgent::Beat(absl::Time now) {
  const MutexLock lock(mutex_);
  if (now < heartbeat_at_) return;
  // A late call must not lower the rate, from which the cost of a heartbeat is worked out.
  heartbeat_at_ = std::max(heartbeat_at_ + heartbeat_interval_, now);
  Send({});
}

int64_t SimulatedAgent::Send(v1::AgentReport report) {
  report.set_serial(++serial_);
  stream_->Write(report);  // If it fails, so does the reader.
  return serial_;
}

}  // namespace muster::bench
