#pragma once

#include <map>
#include <optional>
#include <string>

#include "service/core/lifecycle/agent_handler.h"

namespace muster {

// The open Control streams of one live job. Reports go to the AgentHandler. For each agent, this
// class notes what it has not been told yet, and makes an order of that when its stream has room.
// So any number of changes cost one message. The launcher's stdin travels on these streams too.
class ControlStreams {
 public:
  ControlStreams(JobContext& context, const Roster& roster, const JobProgress& progress,
                 const Lifecycle& lifecycle, AgentHandler& agents)
      : context_(context),
        roster_(roster),
        progress_(progress),
        lifecycle_(lifecycle),
        agents_(agents) {}

  // Opens a stream with its first report. It replaces the member's older stream, if there is one.
  void Open(CallId call, const Member& member, const v1::AgentReport& report);
  // The answer to the member's registration.
  v1::RegisterResponse Greeting(const Member& member) const;

  // These have Lifecycle::WantedOf() sent anew.
  void WantsChanged(const Member& member);
  void AllWantsChanged();
  void PushNewNotices();
  // Sets the `waiting_for` that each acknowledgement carries while the job gathers.
  void SetWaitingFor(std::string text) { waiting_for_ = std::move(text); }
  // Sends it to every agent now.
  void PushWaitingFor();
  // Holds the launcher's call open until the task that reads stdin has taken the input.
  void SendInput(CallId call, const v1::Input& input);
  // Ends every stream with the verdict. Call it before destroying this object.
  void End(const v1::Verdict& verdict, Gate gate);

  void CheckInvariants() const;

 private:
  struct Stream {
    CallId call = 0;
    const Member* member = nullptr;
    // These say what the next order has to carry.
    bool greeting_due = true;
    bool wants_due = true;
    bool input_due = true;
    bool waiting_for_due = false;
    int64_t unacknowledged = 0;
    // The number of the last notice sent, and of the last attempt whose tasks were.
    int last_notice = 0;
    int last_attempt = -1;
  };

  void Receive(Stream& stream, const v1::AgentReport& report);
  // Starts an order with the greeting, the acknowledgement and the notices that are due.
  v1::AgentOrder BeginOrder(Stream& stream);
  // Returns the bytes that must follow the serialized order: the cluster spec, or none.
  absl::Cord AddWants(Stream& stream, v1::AgentOrder& order) const;
  OpenCalls::Next NextOrder(Stream& stream);
  // Returns null while no task reads stdin.
  const Member* StdinMember() const;

  JobContext& context_;
  const Roster& roster_;
  const JobProgress& progress_;
  const Lifecycle& lifecycle_;
  AgentHandler& agents_;
  // By member's number.
  std::map<int, Stream> streams_;
  std::string waiting_for_;
  int last_notice_ = 0;

  // The input that has not been taken yet, or else the end of stdin, which later attempts need too.
  std::optional<v1::Input> input_;
  // The launcher's open call, or 0.
  CallId input_call_ = 0;
  int64_t input_taken_ = 0;
};

// The fields of a RegisterResponse that are the same for every agent.
v1::RegisterResponse DescribeJobToAgent(const JobContext& context);

}  // namespace muster
