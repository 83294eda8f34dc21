#pragma once

#include <map>
#include <optional>
#include <string>

#include "service/core/lifecycle.h"

namespace muster {

// The open Control streams of one live job. It keeps what each agent has not been
// told yet, and makes an order of that when the stream has room, so any number of
// changes cost one message. The launcher's stdin travels here too.
class ControlStreams {
 public:
  ControlStreams(Context& context, const record::Job& job, Lifecycle& lifecycle)
      : context_(context), job_(job), lifecycle_(lifecycle) {}

  // Replaces the member's older stream, if it has one.
  void Open(CallId call, Member& member);
  v1::RegisterResponse Greeting(const Member& member) const;

  // Of every member if null.
  void WantsChanged(const Member* member);
  void NoticesChanged();
  // Acknowledgements carry the text. With `push` it is also sent now.
  void SetWaitingFor(std::string text, bool push);
  void SendInput(CallId call, const v1::Input& input);
  // Ends every stream with the verdict. Call it before destroying this object.
  void End(const v1::Verdict& verdict, Gate gate);

 private:
  struct Link {
    CallId call = 0;
    Member* member = nullptr;
    bool greeted = false;
    bool wants_due = true;
    bool input_due = true;
    bool waiting_for_due = false;
    int64_t unacknowledged = 0;
    int notices_sent = 0;
    int spec_attempt = -1;
  };

  void Receive(Member& member, const v1::AgentReport& report);
  v1::AgentOrder TakeNews(Link& link);
  // Returns what must follow the serialized order: the spec, or nothing.
  std::string AddWants(Link& link, v1::AgentOrder& order) const;
  Waiters::Next NextOrder(Link& link);
  // Null while no task reads stdin.
  const Member* StdinMember() const;

  Context& context_;
  const record::Job& job_;
  Lifecycle& lifecycle_;
  // By member.
  std::map<int, Link> links_;
  std::string waiting_for_;
  int last_notice_ = 0;

  // What has not been taken yet, or else the end of stdin.
  std::optional<v1::Input> input_;
  CallId input_call_ = 0;
  int64_t input_taken_ = 0;
};

}  // namespace muster
