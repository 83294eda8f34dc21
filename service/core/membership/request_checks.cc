#include "service/core/membership/request_checks.h"

#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"
#include "proto/shape.h"

namespace muster {
namespace {

constexpr size_t kLongestName = 1024;

absl::Status CheckLength(absl::string_view field, const std::string& text, size_t longest) {
  if (text.size() <= longest) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(field, " has ", text.size(), " bytes; the limit is ", longest));
}

absl::Status CheckSlotCount(int slots) {
  if (slots >= 0 && slots <= kMaxSlots) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("a host has ", slots, " slots; the limit is ", kMaxSlots));
}

bool IsPort(int port) { return port >= 0 && port <= 65535; }

absl::Status CheckOffer(const v1::Offer& offer) {
  RETURN_IF_ERROR(CheckLength("offer.name", offer.name(), kLongestName));
  RETURN_IF_ERROR(CheckLength("offer.host", offer.host(), kLongestName));
  RETURN_IF_ERROR(CheckSlotCount(offer.slots_size()));
  if (offer.node_rank() < 0) return InvalidArgument("offer.node_rank is negative");
  if (!IsPort(offer.master_port())) return InvalidArgument("offer.master_port is not a port");
  std::set<std::pair<std::string, int>> claims;
  for (const v1::Slot& slot : offer.slots()) {
    if (!IsPort(slot.port())) return InvalidArgument("offer.slots.port is not a port");
    if (slot.has_index() && !claims.emplace(slot.role(), slot.index()).second) {
      return InvalidArgument("task ", slot.role(), ":", slot.index(), " is claimed twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckClaim(const v1::Slot& slot, const record::Job& job) {
  if (slot.role().empty() && !slot.has_index()) return absl::OkStatus();
  const int role = FindRole(job.shape(), slot.role());
  if (role >= 0) {
    const int count = job.shape().roles(role).count();
    if (slot.index() >= 0 && slot.index() < (count > 0 ? count : kMaxTasks)) {
      return absl::OkStatus();
    }
  }
  const std::string task =
      slot.has_index() ? absl::StrCat(slot.role(), ":", slot.index()) : slot.role();
  return InvalidArgument("job ", job.name(), " has no task ", Quoted(task), "; it has ",
                         DescribeShape(job.shape()));
}

}  // namespace

absl::Status CheckCreation(const v1::CreateJobRequest& request) {
  RETURN_IF_ERROR(CheckJobId(request.id()));
  RETURN_IF_ERROR(CheckJobName(request.name()));
  RETURN_IF_ERROR(CheckLength("run_id", request.run_id(), kLongestName));
  RETURN_IF_ERROR(CheckLength("user", request.user(), kMaxIdBytes));
  RETURN_IF_ERROR(CheckLength("launcher_id", request.launcher_id(), kMaxIdBytes));
  RETURN_IF_ERROR(CheckShape(request.shape()));
  RETURN_IF_ERROR(CheckPolicy(request.policy()));
  if (request.hosts_size() > kMaxTasks) {
    return absl::OutOfRangeError(
        absl::StrCat("the job has ", request.hosts_size(), " hosts; the limit is ", kMaxTasks));
  }
  int64_t slots = 0;
  for (const v1::ExpectedHost& host : request.hosts()) {
    RETURN_IF_ERROR(CheckLength("hosts.name", host.name(), kLongestName));
    RETURN_IF_ERROR(CheckSlotCount(host.slots()));
    slots += std::max(host.slots(), 1);
  }
  constexpr int64_t kMostSlots = int64_t{16} * kMaxTasks;
  if (slots <= kMostSlots) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the hosts have ", slots, " slots; the limit is ", kMostSlots));
}

absl::Status CheckRegistration(const v1::RegisterRequest& request) {
  if (request.protocol() < 0 || request.protocol() > kProtocolVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the agent speaks protocol version ", request.protocol(), " and the server version ",
        kProtocolVersion, "; upgrade Muster on the server"));
  }
  if (!request.job().empty()) RETURN_IF_ERROR(CheckJobName(request.job()));
  if (request.agent_id().empty()) return InvalidArgument("agent_id is empty; choose one at random");
  RETURN_IF_ERROR(CheckLength("user", request.user(), kMaxIdBytes));
  RETURN_IF_ERROR(CheckLength("agent_id", request.agent_id(), kMaxIdBytes));
  RETURN_IF_ERROR(CheckLength("run_id", request.run_id(), kLongestName));
  if (!(request.lease_s() >= 0 && request.window_s() >= 0)) {
    return InvalidArgument("lease_s or window_s is not a duration");
  }
  if (!(request.health_timeout_s() >= 0)) return InvalidArgument("health_timeout_s is negative");
  RETURN_IF_ERROR(CheckLength("witness.key", request.witness().key(), kMaxIdBytes));
  if (request.witness().port() < 0 || request.witness().port() > UINT16_MAX) {
    return InvalidArgument("witness.port: ", request.witness().port(), " is not a port");
  }
  if (!request.shape().roles().empty()) RETURN_IF_ERROR(CheckShape(request.shape()));
  RETURN_IF_ERROR(CheckPolicy(request.policy()));
  return CheckOffer(request.offer());
}

absl::Status CheckFit(const v1::RegisterRequest& request, const record::Job& job) {
  if (!request.shape().roles().empty() && !SameShape(request.shape(), job.shape())) {
    const std::string declared = DescribeShape(job.shape());
    std::string asked = DescribeShape(request.shape());
    if (asked == declared) asked = "otherwise, in a size or time that is rounded here";
    return absl::FailedPreconditionError(
        absl::StrCat("job ", job.name(), " has ", declared, ", but the agent on ",
                     request.offer().name().empty() ? "another host" : request.offer().name(),
                     " says ", asked, "; give every agent the same sizes, or use a new job"));
  }
  for (const v1::Slot& slot : request.offer().slots()) RETURN_IF_ERROR(CheckClaim(slot, job));
  return absl::OkStatus();
}

std::string DescribeOverride(const v1::Policy& asked, const record::Job& job) {
  std::vector<std::string> theirs;
  std::vector<std::string> ours;
  const auto compare = [&](const char* option, auto field, auto show, bool may_be_zero = false) {
    const auto wish = (asked.*field)();
    const auto kept = (job.policy().*field)();
    if (wish == kept || (wish == 0 && !may_be_zero)) return;
    theirs.push_back(absl::StrCat(option, " ", show(wish)));
    ours.push_back(absl::StrCat(option, " ", show(kept)));
  };
  const auto time = [](double seconds) { return HumanDuration(absl::Seconds(seconds)); };
  const auto size = [](int64_t bytes) { return bytes == 0 ? "0" : HumanBytes(bytes); };
  compare("--max-restarts", &v1::Policy::max_restarts, [](int count) { return count; });
  compare("--grace", &v1::Policy::grace_s, time, asked.has_grace_s());
  if (job.policy().has_restart_delay_s()) {
    compare("--restart-delay", &v1::Policy::restart_delay_s, time, asked.has_restart_delay_s());
  } else if (asked.has_restart_delay_s()) {
    theirs.push_back("--restart-delay " + time(asked.restart_delay_s()));
    ours.emplace_back("no --restart-delay");
  }
  compare("--register-timeout", &v1::Policy::register_timeout_s, time);
  compare("--heartbeat-timeout", &v1::Policy::heartbeat_timeout_s, time);
  compare("--hang-timeout", &v1::Policy::hang_timeout_s, time);
  compare("--stall-timeout", &v1::Policy::stall_timeout_s, time);
  compare("--wait-free", &v1::Policy::wait_free_s, time);
  compare("--log-limit", &v1::Policy::log_limit, size);
  if (theirs.empty()) return "";
  return absl::StrCat("an agent asked for ", absl::StrJoin(theirs, " "), ", but the job keeps ",
                      absl::StrJoin(ours, " "), ", with which it began");
}

}  // namespace muster
