#include <array>
#include <set>

#include "tests/fuzz/targets.h"
#include "tests/unit/core/test_server.h"

namespace muster::fuzz {
namespace {

// The input is laid over a valid request, so that it gets past the first checks.
v1::RegisterRequest ValidRegistration(int agent) {
  v1::RegisterRequest request;
  request.set_job("j");
  request.set_agent_id(absl::StrCat(agent));
  request.mutable_policy()->set_max_restarts(1);
  v1::Role& role = *request.mutable_shape()->add_roles();
  role.set_name("w");
  role.set_count(2);
  request.mutable_offer()->add_slots();
  return request;
}

template <typename Request>
void Send(TestServer& server, const std::string& bytes, Request request = {}) {
  if (request.MergeFromString(bytes)) server.core().Handle({.id = server.NewCall()}, request);
}

template <typename Request>
void SendPlain(TestServer& server, const std::string& bytes) {
  Send<Request>(server, bytes);
}

constexpr std::array kPlainCalls = {
    SendPlain<v1::LeaveRequest>,     SendPlain<v1::GetClusterSpecRequest>,
    SendPlain<v1::BroadcastRequest>, SendPlain<v1::WaitRequest>,
    SendPlain<v1::ReadRequest>,      SendPlain<v1::BarrierRequest>,
    SendPlain<v1::WatchRequest>,     SendPlain<v1::ReportHostRequest>,
    SendPlain<v1::SendInputRequest>, SendPlain<v1::GetJobRequest>,
    SendPlain<v1::WatchJobRequest>,  SendPlain<v1::StopJobRequest>,
    SendPlain<v1::SignalJobRequest>, SendPlain<v1::RemoveJobRequest>,
    SendPlain<v1::GetStacksRequest>};

class Conversation {
 public:
  void Step(Pieces& pieces) {
    const int kind = pieces.Below(6 + kPlainCalls.size());
    const int agent = pieces.Below(streams_.size());
    const std::string bytes = pieces.Text();
    if (kind == 0) {
      Send(server_, bytes, ValidRegistration(agent));
    } else if (kind == 1) {
      v1::CreateJobRequest request;
      request.set_id("launched");
      request.set_name("j");
      *request.mutable_shape() = ValidRegistration(0).shape();
      Send(server_, bytes, request);
    } else if (kind == 2) {
      Report(agent, bytes);
    } else if (kind == 3) {
      server_.core().Cancel(std::exchange(streams_[agent], 0));
    } else if (kind == 4) {
      server_.SetTime(server_.now() + absl::Seconds(bytes.size()));
    } else if (kind == 5) {
      Restart();
    } else {
      kPlainCalls[kind - 6](server_, bytes);
    }
    Settle();
  }

  // Whatever the core has stored, it must be able to read.
  void Restart() {
    server_.Crash();
    server_.Start();
    streams_ = {};
  }

 private:
  void Report(int agent, const std::string& bytes) {
    v1::AgentReport report;
    if (streams_[agent] == 0 || ended_.contains(streams_[agent])) {
      streams_[agent] = server_.NewCall();
      *report.mutable_register_() = ValidRegistration(agent);
    }
    if (report.MergeFromString(bytes)) server_.core().Handle({.id = streams_[agent]}, report);
  }

  void Settle() {
    for (int round = 0; round < 2; ++round) {
      server_.core().CheckInvariants();
      for (const Reply& reply : server_.TakeEffects().replies) {
        CHECK(!ended_.contains(reply.call));
        if (reply.last) ended_.insert(reply.call);
        server_.core().Drained(reply.call);
      }
      while (round == 0 && server_.has_uncommitted()) server_.Commit();
    }
    server_.core().CheckInvariants();
  }

  TestServer server_{true};
  std::array<CallId, 3> streams_{};
  std::set<CallId> ended_;
};

}  // namespace

void Requests(const std::string& input) {
  Pieces pieces(input);
  Conversation conversation;
  while (!pieces.empty()) conversation.Step(pieces);
  conversation.Restart();
}

}  // namespace muster::fuzz
