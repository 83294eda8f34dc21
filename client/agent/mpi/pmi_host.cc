#include "client/agent/mpi/pmi_host.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/mpi/mpi_variables.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr char kPmiMappingKey[] = "PMI_process_mapping";
// This bounds an agent's copy of the world's keys, where each takes some bytes beside its text.
constexpr int64_t kMaxPmiStoreBytes = 256 * kMiB;
constexpr int64_t kPmiBytesPerKey = 128;

}  // namespace

PmiHost::PmiHost(std::string name, int world_size, const std::map<int, Rank>& ranks)
    : name_(std::move(name)), world_size_(world_size) {
  for (const auto& [slot, rank] : ranks) members_.emplace(slot, Member{rank});
}

bool PmiHost::Connected(int slot) {
  Member& member = members_.at(slot);
  if (member.exited || member.failure) return false;
  if (member.initialized) {
    Fail(slot, 1,
         absl::StrCat("a second process of the task called MPI_Init before the first had called "
                      "MPI_Finalize, but a task is one rank; ",
                      kHowToKeepMpiApart));
    return false;
  }
  member.connected = member.initialized = true;
  member.passed_barrier = false;
  effects_.find_mapping |= !mapping_asked_;
  mapping_asked_ = true;
  Reply(slot, absl::StrCat("cmd=initack\ncmd=set size=", world_size_,
                           "\ncmd=set rank=", member.rank, "\ncmd=set debug=0"));
  return true;
}

void PmiHost::LineReceived(int slot, absl::string_view line) {
  if (members_.at(slot).failure) return;
  const absl::StatusOr<PmiRequest> request = ParsePmiRequest(line);
  const absl::Status handled = request.ok() ? Handle(slot, *request) : request.status();
  if (!handled.ok()) FailUnserved(slot, handled);
}

void PmiHost::FailUnserved(int slot, const absl::Status& why) {
  Fail(slot, 1, absl::StrCat("Muster cannot serve its MPI library: ", why.message()));
}

absl::Status PmiHost::Handle(int slot, const PmiRequest& request) {
  Member& member = members_.at(slot);
  const std::string& command = request.command;
  if (command == "abort") {
    // An exit status has 8 bits, and must not read as success.
    const int code = request.Number("exitcode").value_or(1);
    Fail(slot, std::max(code & 0xff, 1), absl::StrCat("it called MPI_Abort with code ", code));
    return absl::OkStatus();
  }
  if (member.awaits != Awaits::kNothing) {
    return InvalidArgument(Quoted(command), " came before the answer to the last request");
  }
  if (command == "init") {
    if (request.Number("pmi_version") != 1) {
      return InvalidArgument("it asks for PMI version ", Quoted(request.Text("pmi_version")),
                             ", and Muster speaks version 1; start it with its own mpiexec");
    }
    Reply(slot, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  } else if (command == "get_maxes") {
    Reply(slot, absl::StrCat("cmd=maxes kvsname_max=", kPmiMaxNameBytes,
                             " keylen_max=", kPmiMaxKeyBytes, " vallen_max=", kPmiMaxValueBytes));
  } else if (command == "get_appnum") {
    Reply(slot, absl::StrCat("cmd=appnum appnum=", member.application));
  } else if (command == "get_universe_size") {
    Reply(slot, absl::StrCat("cmd=universe_size size=", world_size_));
  } else if (command == "get_my_kvsname") {
    Reply(slot, absl::StrCat("cmd=my_kvsname kvsname=", name_));
  } else if (command == "put") {
    return Put(slot, request.Text("key"), request.Text("value"));
  } else if (command == "get") {
    Get(slot, request.Text("key"));
  } else if (command == "barrier_in") {
    member.awaits = Awaits::kBarrier;
    AdvanceBarrier();
  } else if (command == "finalize") {
    member.initialized = false;
    Reply(slot, "cmd=finalize_ack");
  } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    Reply(slot, absl::StrCat("cmd=", command.substr(0, command.find('_')),
                             "_result rc=1 msg=Muster_has_no_name_service"));
  } else if (command == "spawn") {
    return InvalidArgument("MPI_Comm_spawn is not supported; start the program with mpiexec");
  } else {
    return InvalidArgument(Quoted(command), " is not a request of PMI-1");
  }
  return absl::OkStatus();
}

absl::Status PmiHost::Put(int slot, absl::string_view key, absl::string_view value) {
  if (key.empty() || key.size() > kPmiMaxKeyBytes || value.size() > kPmiMaxValueBytes) {
    return InvalidArgument("a key has 1 to ", kPmiMaxKeyBytes, " bytes, and a value at most ",
                           kPmiMaxValueBytes);
  }
  if (new_puts_.size() + kPmiMaxLineBytes > kMaxValueBytes) {
    return InvalidArgument("a host's ranks may put at most ", kMaxValueBytes / kMiB,
                           " MiB between two barriers");
  }
  RETURN_IF_ERROR(Store(key, value));
  absl::StrAppend(&new_puts_, key, " ", value, "\n");
  Reply(slot, "cmd=put_result rc=0 msg=success");
  return absl::OkStatus();
}

absl::Status PmiHost::Store(absl::string_view key, absl::string_view value) {
  const auto old = keys_.find(key);
  const int64_t added = std::ssize(value) + (old == keys_.end() ? std::ssize(key) + kPmiBytesPerKey
                                                                : -std::ssize(old->second));
  if (stored_bytes_ + added > kMaxPmiStoreBytes) {
    return InvalidArgument("a job's ranks may put at most ", kMaxPmiStoreBytes / kMiB,
                           " MiB in all");
  }
  stored_bytes_ += added;
  keys_[key] = std::string(value);
  return absl::OkStatus();
}

void PmiHost::Get(int slot, absl::string_view key) {
  if (key == kPmiMappingKey && !mapping_known_) {
    members_.at(slot).awaits = Awaits::kMapping;
    return;
  }
  const auto entry = keys_.find(key);
  Reply(slot, entry == keys_.end()
                  ? "cmd=get_result rc=-1 msg=no_such_key value=unknown"
                  : absl::StrCat("cmd=get_result rc=0 msg=success value=", entry->second));
}

void PmiHost::MappingFound(const absl::StatusOr<std::optional<std::string>>& mapping) {
  mapping_known_ = true;
  if (!mapping.ok()) {
    FailThoseThatAwait(Awaits::kMapping, mapping.status());
    return;
  }
  if (*mapping) keys_[kPmiMappingKey] = **mapping;
  for (auto& [slot, member] : members_) {
    if (member.awaits != Awaits::kMapping) continue;
    member.awaits = Awaits::kNothing;
    Get(slot, kPmiMappingKey);
  }
}

void PmiHost::AdvanceBarrier() {
  std::vector<const Member*> waiting;
  const Member* exited = nullptr;
  for (const auto& [slot, member] : members_) {
    if (member.awaits == Awaits::kBarrier) waiting.push_back(&member);
    if (member.exited) exited = &member;
  }
  if (barrier_under_way_ || waiting.empty()) return;
  if (exited != nullptr) {
    effects_.broken_barrier.emplace(waiting.front()->task, exited->task);
  } else if (waiting.size() == members_.size()) {
    effects_.puts = std::exchange(new_puts_, "");
  } else {
    return;
  }
  barrier_under_way_ = true;
}

void PmiHost::BarrierEnded(const absl::StatusOr<std::string>& puts) {
  barrier_under_way_ = false;
  // The server passes no barrier once the attempt is being stopped. Ranks that use their grace to
  // save and leave meet one in MPI_Finalize, and must get through it.
  const bool let_through = absl::IsAborted(puts.status()) && WaitingInInit().empty();
  if (!puts.ok() && !let_through) {
    FailThoseThatAwait(Awaits::kBarrier, puts.status());
    return;
  }
  const absl::string_view lines = puts.ok() ? absl::string_view(*puts) : "";
  absl::Status stored;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> put =
        absl::StrSplit(line, absl::MaxSplits(' ', 1));
    stored = Store(put.first, put.second);
    if (!stored.ok()) break;
  }
  for (auto& [slot, member] : members_) {
    if (member.awaits != Awaits::kBarrier) continue;
    if (!stored.ok()) {
      FailUnserved(slot, stored);
      continue;
    }
    member.awaits = Awaits::kNothing;
    member.passed_barrier = true;
    Reply(slot, "cmd=barrier_out");
  }
}

std::vector<v1::TaskId> PmiHost::WaitingInInit() const {
  std::vector<v1::TaskId> tasks;
  for (const auto& [slot, member] : members_) {
    if (member.awaits == Awaits::kBarrier && !member.passed_barrier) tasks.push_back(member.task);
  }
  return tasks;
}

void PmiHost::Exited(int slot, v1::Exit& exit) {
  Member& member = members_.at(slot);
  member.exited = true;
  member.awaits = Awaits::kNothing;
  AdvanceBarrier();
  if (exit.induced()) return;
  if (member.failure) {
    exit.set_code(member.failure->code());
    exit.clear_signal();
    exit.set_detail(member.failure->detail());
    if (member.failure->has_error()) *exit.mutable_error() = member.failure->error();
  } else if (member.initialized && exit.code() == 0) {
    // Its peers would wait for it for ever.
    exit.set_code(1);
    exit.set_detail("it exited with 0, but its MPI program never called MPI_Finalize");
  }
}

void PmiHost::Reply(int slot, absl::string_view line) {
  if (members_.at(slot).connected) effects_.replies.emplace_back(slot, absl::StrCat(line, "\n"));
}

void PmiHost::Fail(int slot, int code, absl::string_view detail, absl::string_view peer_error) {
  Member& member = members_.at(slot);
  member.awaits = Awaits::kNothing;
  if (member.failure || member.exited) return;
  v1::Exit& failure = member.failure.emplace();
  failure.set_code(code);
  failure.set_detail(Printable(detail));
  if (!peer_error.empty()) {
    // The verdict then blames the peer.
    failure.mutable_error()->set_kind(v1::TaskError::LOST_PEER);
    failure.mutable_error()->set_message(Printable(peer_error));
  }
  effects_.aborts.push_back({slot, code, std::string(peer_error)});
}

void PmiHost::FailThoseThatAwait(Awaits what, const absl::Status& why) {
  for (const auto& [slot, member] : members_) {
    if (member.awaits != what) continue;
    Fail(slot, 1, "it waited for all the job's ranks to call MPI_Init",
         absl::StrCat("MPI needs every rank: ", why.message(), "; ", kHowToKeepMpiApart));
  }
}

}  // namespace muster
