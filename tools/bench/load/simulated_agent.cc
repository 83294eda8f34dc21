#include "tools/bench/load/simulated_agent.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "tools/bench/load/measure.h"

namespace muster::bench {

SimulatedAgent::SimulatedAgent(const Ticket& ticket, ImaginaryJob job, int index,
                               const std::vector<std::string>& addresses)
    : connection_(ticket), job_(std::move(job)), index_(index), addresses_(addresses) {}

int SimulatedAgent::Gather() {
  constexpr int kMostRetries = 20;
  for (int retries = 0;; ++retries) {
    if (TryGather()) return retries;
    {
      const std::lock_guard lock(mutex_);
      heartbeat_s_ = 0;
    }
    const absl::Status status = stream_->Finish();
    CHECK(absl::IsUnavailable(status) && retries < kMostRetries) << status;
    absl::SleepFor(absl::Milliseconds(10 << std::min(retries, 7)));
  }
}

bool SimulatedAgent::TryGather() {
  stream_ = connection_.Open(rpc::kControl);
  stream_->Write(job_.Registration(index_, /*wants_spec=*/!addresses_.empty()));
  std::string job_id;
  for (v1::AgentOrder order; stream_->Read(order);) {
    CHECK(!order.has_verdict()) << order.verdict().summary();
    if (order.has_registered()) {
      job_id = order.registered().job_id();
      const std::lock_guard lock(mutex_);
      heartbeat_s_ = order.registered().heartbeat_s();
      last_beat_ = MonotonicSeconds();
    }
    if (order.wanted().placement().assignments().empty()) continue;
    job_.CheckPlacement(index_, order.wanted().placement());
    if (!addresses_.empty())
      LearnAddresses(std::move(*order.mutable_wanted()->mutable_spec()), job_id);
    return true;
  }
  return false;
}

void SimulatedAgent::LearnAddresses(v1::ClusterSpec spec, const std::string& job_id) {
  if (spec.roles().empty()) {  // It was too large to come with the order.
    v1::GetClusterSpecRequest request;
    request.set_job(job_id);
    request.set_whole(true);
    auto response = connection_.Call(rpc::kGetClusterSpec, request, absl::Seconds(10));
    Must(response.status());
    spec = std::move(*response->mutable_spec());
  }
  CHECK_EQ(spec.roles_size(), 1);
  const auto& learnt = spec.roles(0).addresses();
  CHECK(std::equal(learnt.begin(), learnt.end(), addresses_.begin(), addresses_.end()))
      << "agent " << index_ << " got a wrong spec of " << learnt.size() << " addresses";
}

void SimulatedAgent::ReportRunning() {
  const int64_t serial = Send(job_.Progress(v1::TaskState::RUNNING));
  for (v1::AgentOrder order; order.acknowledged() < serial;) {
    CHECK(stream_->Read(order)) << stream_->Finish();
  }
}

void SimulatedAgent::Stay() {
  for (v1::AgentOrder order; stream_->Read(order);) {
    CHECK(!order.has_verdict()) << order.verdict().summary();
  }
  LOG(FATAL) << "agent " << index_ << " lost its stream: " << stream_->Finish();
}

void SimulatedAgent::Beat(double now) {
  const std::lock_guard lock(mutex_);
  if (heartbeat_s_ == 0 || now < last_beat_ + heartbeat_s_) return;
  last_beat_ = now;
  v1::AgentReport report;
  report.set_serial(++serial_);
  stream_->Write(report);
}

int64_t SimulatedAgent::Send(v1::AgentReport report) {
  const std::lock_guard lock(mutex_);
  report.set_serial(++serial_);
  stream_->Write(report);
  return serial_;
}

}  // namespace muster::bench
