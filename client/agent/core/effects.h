// What the agent's core asks of its shell.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/keeper/keeper.pb.h"
#include "muster/v1/agent.pb.h"

namespace muster {

// An order for one slot's keeper.
struct SlotOrder {
  int slot = 0;
  KeeperOrder order;
  // If this is set, the order begins that task. The shell makes sure that the slot has a keeper and
  // fills in `order.start`, or else calls AgentCore::TaskFailedToStart().
  std::optional<v1::Assignment> start;
};

// A UDP datagram to or from another agent. The address is `host:port`.
struct Datagram {
  std::string address;
  std::string bytes;
};

// The shell applies the fields in this order. Where a comment names a method of AgentCore, the
// shell answers with it before it takes effects again.
struct AgentEffects {
  // The server has accepted the agent for the first time, so AgentCore::job() is known.
  bool registered = false;
  // Lines for the user.
  std::vector<std::string> waiting_for;
  std::vector<std::string> notices;
  // Bytes for the task that reads the job's stdin.
  std::vector<v1::Input> input;

  // Hold the released ports again, or others in their place. Answer with PortsRenewed().
  bool renew_ports = false;
  // Release these ports to their tasks. A slot's port has the slot's number, and the master port
  // comes after the last of them.
  std::vector<int> release_ports;
  // Hold exactly the devices that AgentCore::wanted() names. If that is a proposal,
  // DevicesLocked() follows, perhaps later, unless another Wanted has come by then.
  bool lock_devices = false;
  // Look at the GPUs, all of which the next tasks will use. GpusChecked() follows, perhaps later.
  bool check_gpus = false;
  // Unless this is 0, check the host. HealthChecked() follows with this number, unless another
  // comes first.
  int64_t check_health = 0;

  std::vector<SlotOrder> orders;
  // These slots' keepers have not obeyed in time. Answer with KeeperReported() if a report is
  // waiting, and otherwise with KeeperLost().
  std::vector<int> overdue_keepers;
  // Kill what lost keepers have left behind. Answer with OrphansKilled().
  bool kill_orphans = false;
  // These slots' trees are gone, so end their output. Answer with OutputEnded().
  std::vector<int> end_output;
  // Look at the tasks. ProbeAnswered() follows later.
  std::vector<v1::Probe> probes;

  // Send these from the port of the agent's WitnessEndpoint.
  std::vector<Datagram> datagrams;
  // Begin a plain connection to the server's port. ServerPortReached() follows if it is made.
  bool try_server_port = false;
  // Break the connection to the server, and hurry with the next. An open stream ends.
  bool redial = false;
  // Cancel the control stream. StreamEnded() follows later.
  bool cancel_stream = false;
  // Open a new control stream after a pause. StreamOpened() follows later.
  bool reconnect = false;
  // Write this to the control stream. ReportWritten() follows later, unless the stream ends.
  std::optional<v1::AgentReport> report;
};

// What all parts of the agent's core share.
struct AgentContext {
  absl::Time now;
  AgentEffects effects;
};

}  // namespace muster
