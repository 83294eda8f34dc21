#include "service/core/control_streams.h"

#include <algorithm>
#include <utility>

#include "proto/limits.h"
#include "service/core/wire.h"

namespace muster {
namespace {

int64_t EndOf(const v1::Input& input) {
  return input.offset() + static_cast<int64_t>(input.data().size()) + (input.end() ? 1 : 0);
}

}  // namespace

void ControlStreams::Open(CallId call, Member& member) {
  Link& link = links_[member.number()];
  const CallId older = link.call;
  link = {.call = call, .member = &member};
  if (older != 0) {
    context_.waiters.Fail(older, absl::CancelledError("the agent has opened a newer stream"));
  }
  context_.waiters.Stream(
      call, [this, &link] { return NextOrder(link); },
      [this, &member, call] {
        if (links_.at(member.number()).call != call) return;
        links_.erase(member.number());
        lifecycle_.Disconnected(member);
      },
      [this, &member](const v1::AgentReport& report) { Receive(member, report); });
}

void ControlStreams::Receive(Member& member, const v1::AgentReport& report) {
  if (report.serial() != 0) {
    Link& link = links_.at(member.number());
    link.unacknowledged = report.serial();
    context_.waiters.Wake(link.call);
  }
  if (input_ && input_call_ != 0 && report.input_offset() >= EndOf(*input_)) {
    input_taken_ = EndOf(*input_);
    if (!input_->end()) input_.reset();
    context_.waiters.Answer(input_call_, v1::SendInputResponse(), kNoGate);
  }
  lifecycle_.Report(member, report);
}

v1::RegisterResponse ControlStreams::Greeting(const Member& member) const {
  v1::RegisterResponse response;
  response.set_job_id(job_.id());
  response.set_job_name(job_.name());
  response.set_attempt(lifecycle_.journal()->attempt());
  *response.mutable_shape() = job_.shape();
  *response.mutable_policy() = job_.policy();
  response.set_durable(context_.outbox.durable());
  response.set_window_s(absl::ToDoubleSeconds(lifecycle_.roster().Window(member)));
  response.set_heartbeat_s(absl::ToDoubleSeconds(lifecycle_.roster().Heartbeat(member)));
  return response;
}

void ControlStreams::WantsChanged(const Member* member) {
  const auto [first, last] = member == nullptr ? std::pair(links_.begin(), links_.end())
                                               : links_.equal_range(member->number());
  for (auto at = first; at != last; ++at) {
    at->second.wants_due = true;
    context_.waiters.Wake(at->second.call);
  }
}

void ControlStreams::NoticesChanged() {
  const auto& notices = lifecycle_.journal()->notices();
  if (notices.empty() || notices.rbegin()->number() == last_notice_) return;
  last_notice_ = notices.rbegin()->number();
  for (const auto& [number, link] : links_) context_.waiters.Wake(link.call);
}

void ControlStreams::SetWaitingFor(std::string text, bool push) {
  waiting_for_ = std::move(text);
  if (!push) return;
  for (auto& [number, link] : links_) {
    link.waiting_for_due = true;
    context_.waiters.Wake(link.call);
  }
}

const Member* ControlStreams::StdinMember() const {
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt == nullptr || attempt->StdinTask() == nullptr) return nullptr;
  return &attempt->MemberOf(*attempt->StdinTask());
}

void ControlStreams::SendInput(CallId call, const v1::Input& input) {
  if (EndOf(input) <= input_taken_) {
    return context_.outbox.Answer(call, v1::SendInputResponse(), kNoGate);
  }
  if (input_call_ != 0) {
    context_.waiters.Fail(input_call_, absl::CancelledError("the launcher has called again"));
  }
  input_ = input;
  input_call_ = call;
  context_.waiters.Hold(call, absl::InfiniteFuture(), nullptr, [this] { input_call_ = 0; });
  const Member* reader = StdinMember();
  if (const auto link = links_.find(reader != nullptr ? reader->number() : -1);
      link != links_.end()) {
    link->second.input_due = true;
    context_.waiters.Wake(link->second.call);
  }
}

v1::AgentOrder ControlStreams::TakeNews(Link& link) {
  v1::AgentOrder order;
  if (!std::exchange(link.greeted, true)) *order.mutable_registered() = Greeting(*link.member);
  order.set_acknowledged(std::exchange(link.unacknowledged, 0));
  for (const v1::Notice& notice : lifecycle_.journal()->notices()) {
    if (notice.number() <= link.notices_sent) continue;
    *order.add_notices() = notice;
    link.notices_sent = notice.number();
  }
  return order;
}

std::string ControlStreams::AddWants(Link& link, v1::AgentOrder& order) const {
  std::optional<v1::Wanted> wanted = lifecycle_.WantedOf(*link.member);
  if (!wanted) return "";
  std::string spec;
  const Attempt* attempt = lifecycle_.attempt();
  if (attempt != nullptr && !wanted->placement().assignments().empty() &&
      std::exchange(link.spec_attempt, wanted->attempt()) != wanted->attempt()) {
    link.input_due = true;
    if (link.member->record.request().wants_spec()) {
      spec = AsField(v1::AgentOrder::kWantedFieldNumber,
                     AsField(v1::Wanted::kSpecFieldNumber, attempt->short_spec()));
    }
  }
  *order.mutable_wanted() = *std::move(wanted);
  return spec;
}

Waiters::Next ControlStreams::NextOrder(Link& link) {
  v1::AgentOrder order = TakeNews(link);
  const std::string spec = std::exchange(link.wants_due, false) ? AddWants(link, order) : "";
  if ((std::exchange(link.waiting_for_due, false) || order.acknowledged() != 0) &&
      lifecycle_.gatherer() != nullptr) {
    order.set_waiting_for(waiting_for_);
  }
  if (input_ && link.member == StdinMember() && std::exchange(link.input_due, false)) {
    *order.mutable_input() = *input_;
  }
  std::string message = order.SerializeAsString() + spec;
  if (message.empty()) return {};
  // The gate was opened before these tasks began, so it never holds up their stop.
  const bool reveals = order.has_wanted() || order.has_registered();
  return {.message = std::move(message),
          .gate = reveals ? std::max(link.member->stored, lifecycle_.wants_gate()) : kNoGate};
}

void ControlStreams::End(const v1::Verdict& verdict, Gate gate) {
  if (input_call_ != 0) context_.waiters.Fail(input_call_, absl::AbortedError("the job has ended"));
  for (auto& [number, link] : links_) {
    v1::AgentOrder order = TakeNews(link);
    *order.mutable_verdict() = verdict;
    context_.waiters.EndWith(link.call, order, gate);
  }
}

}  // namespace muster
