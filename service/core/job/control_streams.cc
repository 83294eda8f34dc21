#include "service/core/job/control_streams.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "service/core/runtime/wire.h"

namespace muster {
namespace {

// The offset after the input. The end of stdin counts as one byte.
int64_t EndOf(const v1::Input& input) {
  return input.offset() + static_cast<int64_t>(input.data().size()) + (input.end() ? 1 : 0);
}

}  // namespace

v1::RegisterResponse DescribeJobToAgent(const JobContext& context) {
  v1::RegisterResponse response;
  response.set_job_id(context.job.id());
  response.set_job_name(context.job.name());
  response.set_attempt(context.attempt);
  *response.mutable_shape() = context.job.shape();
  *response.mutable_policy() = context.job.policy();
  return response;
}

v1::RegisterResponse ControlStreams::Greeting(const Member& member) const {
  v1::RegisterResponse response = DescribeJobToAgent(context_);
  response.set_durable(context_.outbox.durable());
  response.set_window_s(absl::ToDoubleSeconds(roster_.LeaseDuration(member)));
  response.set_heartbeat_s(absl::ToDoubleSeconds(roster_.HeartbeatInterval(member)));
  return response;
}

void ControlStreams::Open(CallId call, const Member& member, const v1::AgentReport& report) {
  Stream& stream = streams_[member.number()];
  const CallId older = stream.call;
  stream = {.call = call, .member = &member};
  if (older != 0) {
    context_.calls.Fail(older, absl::CancelledError("the agent has opened a newer stream"));
  }
  const auto on_gone = [this, &member, call] {
    if (streams_.at(member.number()).call != call) return;
    streams_.erase(member.number());
    agents_.Disconnected(member);
  };
  context_.calls.Stream(
      call, [this, &stream] { return NextOrder(stream); }, on_gone,
      [this, &stream](const v1::AgentReport& next) { Receive(stream, next); });
  Receive(stream, report);
}

void ControlStreams::Receive(Stream& stream, const v1::AgentReport& report) {
  if (report.serial() != 0) {
    stream.unacknowledged = report.serial();
    context_.calls.Wake(stream.call);
  }
  if (input_ && input_call_ != 0 && report.input_offset() >= EndOf(*input_)) {
    input_taken_ = EndOf(*input_);
    if (!input_->end()) input_.reset();
    context_.calls.Answer(input_call_, v1::SendInputResponse(), kNoGate);
  }
  agents_.Report(*stream.member, report);
}

void ControlStreams::WantsChanged(const Member& member) {
  const auto found = streams_.find(member.number());
  if (found == streams_.end()) return;
  found->second.wants_due = true;
  context_.calls.Wake(found->second.call);
}

void ControlStreams::AllWantsChanged() {
  for (auto& [number, stream] : streams_) {
    stream.wants_due = true;
    context_.calls.Wake(stream.call);
  }
}

void ControlStreams::PushNewNotices() {
  const auto& notices = progress_->notices();
  if (notices.empty() || notices.rbegin()->number() == last_notice_) return;
  last_notice_ = notices.rbegin()->number();
  for (const auto& [number, stream] : streams_) context_.calls.Wake(stream.call);
}

void ControlStreams::PushWaitingFor() {
  for (auto& [number, stream] : streams_) {
    stream.waiting_for_due = true;
    context_.calls.Wake(stream.call);
  }
}

const Member* ControlStreams::StdinMember() const {
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt == nullptr || attempt->StdinTask() == nullptr) return nullptr;
  return &attempt->MemberOf(*attempt->StdinTask());
}

void ControlStreams::SendInput(CallId call, const v1::Input& input) {
  if (EndOf(input) <= input_taken_) {
    context_.outbox.Answer(call, v1::SendInputResponse(), kNoGate);
    return;
  }
  if (input_call_ != 0) {
    context_.calls.Fail(input_call_, absl::CancelledError("the launcher has called again"));
  }
  input_ = input;
  input_call_ = call;
  context_.calls.Hold(call, absl::InfiniteFuture(), nullptr, [this] { input_call_ = 0; });
  const Member* reader = StdinMember();
  if (reader == nullptr || !streams_.contains(reader->number())) return;
  Stream& stream = streams_.at(reader->number());
  stream.input_due = true;
  context_.calls.Wake(stream.call);
}

v1::AgentOrder ControlStreams::BeginOrder(Stream& stream) {
  v1::AgentOrder order;
  if (stream.greeting_due) *order.mutable_registered() = Greeting(*stream.member);
  stream.greeting_due = false;
  order.set_acknowledged(std::exchange(stream.unacknowledged, 0));
  if (order.acknowledged() != 0) order.set_attempt(context_.attempt);
  // Most orders only acknowledge a heartbeat, so the search for new notices begins at the end.
  const auto& notices = progress_->notices();
  int first = notices.size();
  while (first > 0 && notices[first - 1].number() > stream.last_notice) --first;
  for (int i = first; i < notices.size(); ++i) {
    *order.add_notices() = notices[i];
    stream.last_notice = notices[i].number();
  }
  return order;
}

absl::Cord ControlStreams::AddWants(Stream& stream, v1::AgentOrder& order) const {
  std::optional<v1::Wanted> wanted = lifecycle_.WantedOf(*stream.member);
  if (!wanted) return {};
  *order.mutable_wanted() = *std::move(wanted);
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt == nullptr || order.wanted().placement().assignments().empty() ||
      stream.last_attempt == context_.attempt) {
    return {};
  }
  stream.last_attempt = context_.attempt;
  stream.input_due = true;
  if (!stream.member->record.request().wants_spec()) return {};
  return AsField(v1::AgentOrder::kWantedFieldNumber,
                 AsField(v1::Wanted::kSpecFieldNumber, attempt->short_spec()));
}

OpenCalls::Next ControlStreams::NextOrder(Stream& stream) {
  v1::AgentOrder order = BeginOrder(stream);
  absl::Cord spec = stream.wants_due ? AddWants(stream, order) : absl::Cord();
  if (stream.wants_due) order.set_health_check(lifecycle_.health().OpenCheck(*stream.member));
  if ((stream.waiting_for_due || order.acknowledged() != 0) && lifecycle_.gatherer() != nullptr) {
    order.set_waiting_for(waiting_for_);
  }
  stream.wants_due = stream.waiting_for_due = false;
  if (input_ && stream.input_due && stream.member == StdinMember()) {
    *order.mutable_input() = *input_;
    stream.input_due = false;
  }
  std::string message = order.SerializeAsString();
  if (message.empty()) return {};
  // These gates opened before the tasks began, so a slow disk never holds up an order to stop.
  const bool reveals = order.has_wanted() || order.has_registered();
  return {.message = std::move(message),
          .gate = reveals ? std::max(stream.member->gate, progress_.attempt_gate()) : kNoGate,
          .rest = {.shared = std::move(spec)}};
}

void ControlStreams::End(const v1::Verdict& verdict, Gate gate) {
  if (input_call_ != 0) context_.calls.Fail(input_call_, absl::AbortedError("the job has ended"));
  for (auto& [number, stream] : streams_) {
    v1::AgentOrder order = BeginOrder(stream);
    *order.mutable_verdict() = verdict;
    context_.calls.EndWith(stream.call, order, gate);
  }
}

void ControlStreams::CheckInvariants() const {
  for (const auto& [number, stream] : streams_) {
    CHECK(context_.calls.IsOpen(stream.call));
    CHECK_EQ(stream.member, &roster_.members()[number]);
    CHECK(stream.member->record.managed());
    CHECK_NE(stream.member->record.state(), record::Member::DISCONNECTED);
  }
  if (input_call_ != 0) CHECK(input_ && context_.calls.IsOpen(input_call_));
}

}  // namespace muster
