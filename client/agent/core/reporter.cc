#include "client/agent/core/reporter.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "glog/logging.h"

namespace muster {
namespace {

// Changes that nobody waits for are held back this long, so that they share a report.
constexpr absl::Duration kBatchDelay = absl::Milliseconds(10);
// Tasks are measured this long before the heartbeat that carries the result.
constexpr absl::Duration kMeasureLead = absl::Milliseconds(200);

}  // namespace

Reporter::Reporter(AgentContext& context, SlotReconciler& slots, Lease& lease,
                   v1::RegisterRequest registration)
    : context_(context), slots_(slots), lease_(lease), registration_(std::move(registration)) {}

bool Reporter::settled() const {
  return !lease_.awaits_acknowledgement() && report_at_ == absl::InfiniteFuture();
}

void Reporter::StreamOpened(const std::string& own_host, const std::string& server_host) {
  CHECK(stream_ == StreamState::kClosed);
  stream_ = StreamState::kNew;
  inventory_due_ = inventory_.has_value();
  if (health_) *next_.mutable_health() = *health_;
  if (witness_report_) *next_.mutable_witnesses() = *witness_report_;
  if (registered_) return;
  v1::Offer& offer = *registration_.mutable_offer();
  if (offer.host().empty()) offer.set_host(own_host);
  if (offer.server_host().empty()) offer.set_server_host(server_host);
}

void Reporter::ReportWritten() {
  if (stream_ == StreamState::kWriting) stream_ = StreamState::kIdle;
}

void Reporter::StreamEnded() {
  stream_ = StreamState::kClosed;
  lease_.ForgetReports();
}

void Reporter::Registered(const v1::RegisterResponse& job) {
  registered_ = true;
  registration_.set_job(job.job_id());
  // With a shape, a server that no longer has the job would make a new one.
  registration_.clear_shape();
  heartbeat_interval_ = absl::Seconds(job.heartbeat_s());
  ScheduleHeartbeat();
}

void Reporter::PortsRenewed(const std::vector<int>& ports) {
  v1::Offer& offer = *registration_.mutable_offer();
  bool changed = offer.master_port() != ports.back();
  offer.set_master_port(ports.back());
  for (int i = 0; i < offer.slots_size(); ++i) {
    changed |= offer.slots(i).port() != ports[i];
    offer.mutable_slots(i)->set_port(ports[i]);
  }
  // Only a stream's first report carries the offer. The server must have the new ports before it
  // learns that the tasks have ended, so nothing more is written to this stream.
  if (!changed || stream_ == StreamState::kClosed || stream_ == StreamState::kNew) return;
  VLOG(1) << "cancelling the control stream, to register new ports";
  stream_ = StreamState::kClosed;
  context_.effects.cancel_stream = true;
}

void Reporter::InputPassedOn(int64_t offset) {
  if (offset == next_.input_offset()) return;
  next_.set_input_offset(offset);
  report_at_ = context_.now;
}

void Reporter::InventoryChanged(const v1::Inventory& inventory) {
  inventory_ = inventory;
  inventory_due_ = true;
  report_at_ = context_.now;
}

void Reporter::HealthChecked(v1::Health health) {
  *next_.mutable_health() = health;
  health_ = std::move(health);
  report_at_ = context_.now;
}

void Reporter::AnswerProposal(int64_t proposal, const v1::Inventory* inventory) {
  next_.set_proposal(proposal);
  next_.clear_inventory();
  if (inventory != nullptr) {
    *next_.mutable_inventory() = *inventory;
    // The server ignores the answer to a proposal that it has withdrawn.
    InventoryChanged(*inventory);
  }
  report_at_ = context_.now;
}

void Reporter::SetWitnessReport(v1::WitnessReport report) {
  *next_.mutable_witnesses() = report;
  witness_report_ = std::move(report);
  report_at_ = context_.now;
}

void Reporter::AnswerProbe(v1::ProbeAnswer answer) {
  *next_.add_probe_answers() = std::move(answer);
  report_at_ = context_.now;
}

void Reporter::AnnounceLeaving(int signal) {
  next_.set_leaving_signal(signal);
  next_.set_stop_job(signal == SIGINT);
  report_at_ = context_.now;
}

void Reporter::ScheduleHeartbeat() {
  heartbeat_at_ = context_.now + heartbeat_interval_;
  measures_next_ = !measures_next_;
  if (measures_next_) measure_at_ = heartbeat_at_ - std::min(kMeasureLead, heartbeat_interval_ / 2);
}

void Reporter::Advance() {
  const absl::Time now = context_.now;
  if (now >= measure_at_) {
    measure_at_ = absl::InfiniteFuture();
    for (Slot& slot : slots_.slots()) slot.Measure();
  }
  const Urgency urgency = slots_.urgency();
  if (urgency == Urgency::kNow) report_at_ = now;
  if (urgency == Urgency::kSoon) report_at_ = std::min(report_at_, now + kBatchDelay);

  // The shell's answer to one of these effects belongs in the same report.
  const AgentEffects& effects = context_.effects;
  if (effects.renew_ports || !effects.end_output.empty()) return;
  const bool due = now >= std::min(report_at_, heartbeat_at_);
  if (stream_ == StreamState::kNew || (stream_ == StreamState::kIdle && due)) Send();
}

absl::Time Reporter::NextDeadline() const {
  if (stream_ != StreamState::kIdle) return measure_at_;
  return std::min({measure_at_, report_at_, heartbeat_at_});
}

void Reporter::Send() {
  const bool first = stream_ == StreamState::kNew;
  const bool heartbeat = context_.now >= heartbeat_at_;
  v1::AgentReport& report = context_.effects.report.emplace(next_);
  slots_.FillReport(/*all=*/first, report);
  if (first || heartbeat || report.leaving_signal() != 0) {
    report.set_serial(lease_.NoteReport());
  }
  if (first) {
    *report.mutable_register_() = registration_;
    first_serial_ = report.serial();
  }
  if (heartbeat) ScheduleHeartbeat();
  next_.clear_proposal();
  next_.clear_inventory();
  next_.clear_probe_answers();
  next_.clear_health();
  next_.clear_witnesses();
  // Beside the answer to a proposal, an inventory would be a refusal. It then goes in the next
  // report.
  if (inventory_due_ && report.proposal() == 0) {
    *report.mutable_inventory() = *inventory_;
    inventory_due_ = false;
  }
  report_at_ = inventory_due_ ? context_.now : absl::InfiniteFuture();
  stream_ = StreamState::kWriting;
}

}  // namespace muster
