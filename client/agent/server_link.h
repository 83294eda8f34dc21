// The agent's control stream, kept open across reconnects.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/agent/wakeup.h"
#include "client/connection.h"
#include "muster/v1/agent.pb.h"

namespace muster {

struct LinkEvent {
  v1::AgentOrder order;
  // When the report that `order` acknowledges was sent. 0: it acknowledges none.
  double sent_at = 0;
  // Set in place of an order when a stream has ended, or could not be opened.
  std::optional<absl::Status> ended;
};

// It keeps the sum of all reports, sends that first on each stream, and after that
// what has changed, in as few messages as the stream's pace allows. It tries again
// until it has had a verdict. No method blocks. Its threads may run until the
// process ends, so it must never be destroyed.
class ServerLink {
 public:
  // The offer's addresses, where empty, are taken from the route to `server_address`.
  ServerLink(Connection& connection, const Wakeup& wakeup, std::string server_address,
             v1::RegisterRequest registration);

  // `news` has the slots that changed, and the other fields as they are now. With
  // `new_ports`, as Crew::TakeNewPorts() gives them, it goes out on a new stream that
  // registers those.
  void Send(v1::AgentReport news, bool acknowledge, const std::vector<int>& new_ports = {});
  // Whether every acknowledgement that was asked for has come.
  bool settled() const;

  std::vector<LinkEvent> TakeEvents();

 private:
  void Run();
  void FindRoute();
  // Returns whether it had the verdict.
  bool ReadOrders(Stream<v1::AgentReport, v1::AgentOrder>& stream);
  void WriteReports(Stream<v1::AgentReport, v1::AgentOrder>& stream);
  v1::AgentReport TakeReport();
  void Publish(LinkEvent event);

  Connection& connection_;
  const Wakeup& wakeup_;
  const std::string server_address_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  v1::RegisterRequest registration_;
  // The latest report, without its slots.
  v1::AgentReport head_;
  std::map<int, v1::TaskState> slots_;
  std::set<int> unsent_slots_;
  bool unsent_ = false;
  bool acknowledge_ = false;
  int64_t serial_ = 0;
  // Of the serials not yet acknowledged.
  std::map<int64_t, double> sent_at_;
  bool stream_over_ = false;
  bool reopen_ = false;
  bool registered_ = false;
  std::vector<LinkEvent> events_;
};

}  // namespace muster
