// Muster's C++ library, for training programs and for schedulers. It adds types,
// request ids and retries to the RPCs of muster/v1/service.proto, which gives
// each call's limits and status codes.
//
//   absl::StatusOr<muster::Client> client = muster::Client::FromEnvironment();
//   absl::StatusOr<std::string> seed = client->Wait("seed");
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "client/connection.h"
#include "muster/v1/agent.pb.h"
#include "muster/v1/control.pb.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/keys.pb.h"
#include "proto/tasks.h"
#include "proto/ticket.h"

namespace muster {

// Says on whose behalf a Client calls.
struct Caller {
  // The job's name or id. If it is empty, calls go to the latest job that the ticket may see.
  std::string job;
  // Once this attempt is over, calls fail with ABORTED. If it is unset, calls go to the current
  // attempt.
  std::optional<int> attempt;
  // The calling task, which only Barrier() needs.
  std::optional<v1::TaskId> task;
  // How long a call waits for a server that cannot be reached.
  absl::Duration patience = absl::Seconds(10);

  // Returns the task that this process belongs to, from the MUSTER_ variables. Its `patience` is
  // the agent's reconnect window, so it rides out a restart of the server. Outside a task, it
  // returns the defaults.
  static absl::StatusOr<Caller> FromEnvironment();
};

// A handle on one job. Copies are cheap and share one connection, and the const
// methods are thread-safe. Where a method takes a request message, it fills in
// the job, the attempt and the ids that are left empty.
class Client {
 public:
  explicit Client(const Ticket& ticket, Caller caller = {});
  Client(std::shared_ptr<Connection> connection, Caller caller);
  // Inside a task, returns a client of MUSTER_TICKET's server for Caller::FromEnvironment().
  static absl::StatusOr<Client> FromEnvironment();

  const Caller& caller() const { return caller_; }
  const std::shared_ptr<Connection>& connection() const { return connection_; }
  // Returns a handle on another job, with the same connection and `patience`.
  Client ForJob(std::string job) const;

  // Taking part without an agent.

  // Offers slots. Afterwards this handle stands for that agent in that run of
  // the job; a second call counts as a heartbeat.
  absl::StatusOr<v1::RegisterResponse> Register(v1::RegisterRequest request);
  // Blocks until the spec is complete, and returns where the registered slots
  // were placed. Afterwards this handle stands for that attempt, and for the
  // first task placed.
  absl::StatusOr<v1::Placement> AwaitPlacement(absl::Duration timeout = kForever);
  // Ends the registered tasks. Any code but 0 fails the attempt.
  absl::Status Leave(int exit_code = 0, absl::string_view message = "") const;

  // The spec, keys and barriers.

  // Blocks until the spec is complete, and returns every task's address.
  absl::StatusOr<v1::GetClusterSpecResponse> Spec(absl::Duration timeout = kForever) const;
  absl::Status Broadcast(absl::string_view key, std::string value) const;
  // Applies the changes in order, with no other call in between.
  absl::StatusOr<v1::BroadcastResponse> Broadcast(std::vector<v1::Change> changes) const;
  // Blocks until the key exists, or all the keys do.
  absl::StatusOr<std::string> Wait(absl::string_view key, absl::Duration timeout = kForever) const;
  absl::StatusOr<std::vector<std::string>> WaitAll(const std::vector<std::string>& keys,
                                                   absl::Duration timeout = kForever) const;
  // Returns the keys that exist now, without waiting for any.
  absl::StatusOr<v1::ReadResponse> Read(v1::ReadRequest request) const;
  // Blocks until the participants wait too. If none are given, they are all the workers.
  absl::Status Barrier(absl::string_view name, absl::Duration timeout = kForever,
                       const TaskRanges& participants = {}) const;
  // Passes every key under `prefix`, and then each change, to `on_entry` until
  // it returns false or the attempt ends. Resumes after a lost connection.
  absl::Status Watch(absl::string_view prefix,
                     const std::function<bool(const v1::Entry&)>& on_entry) const;

  // Job control.

  // Returns the job's id.
  absl::StatusOr<std::string> CreateJob(v1::CreateJobRequest request) const;
  absl::Status ReportHost(v1::ReportHostRequest request) const;
  absl::Status SendInput(v1::SendInputRequest request) const;
  absl::StatusOr<v1::JobStatus> GetJob(bool brief = false) const;
  // Reads the running tasks' stacks, with equal ones merged. Blocks until the hosts have answered.
  absl::StatusOr<v1::Stacks> Stacks(v1::GetStacksRequest request = {}) const;
  absl::StatusOr<std::vector<v1::JobStatus>> ListJobs(bool only_live = false) const;
  absl::StatusOr<v1::ServerStats> ServerStats() const;
  // Blocks until the job has ended, and returns its last brief status. Each
  // status on the way, the last too, goes to `on_change`. Resumes after a lost
  // connection.
  absl::StatusOr<v1::JobStatus> AwaitEnd(
      const std::function<void(const v1::JobStatus&)>& on_change = nullptr) const;
  // Asks the job to stop, and returns its id without waiting for the end.
  absl::StatusOr<std::string> Stop(v1::StopJobRequest request = {}) const;
  absl::Status Signal(int signal, const TaskRanges& tasks = {}) const;
  absl::Status Remove() const;

  static constexpr absl::Duration kForever = absl::InfiniteDuration();

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(rpc::Unary<Request, Response> method, Request request,
                                absl::Duration timeout = kForever) const;

  std::shared_ptr<Connection> connection_;
  Caller caller_;
  std::string agent_id_;
};

}  // namespace muster
