#include "proto/shape.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "google/protobuf/util/message_differencer.h"
#include "proto/limits.h"

namespace muster {
namespace {

bool IsName(absl::string_view name, size_t longest, absl::string_view punctuation) {
  return !name.empty() && name.size() <= longest &&
         std::all_of(name.begin(), name.end(), [&](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
         });
}

// False for NaN too.
bool IsSeconds(double seconds) { return seconds >= 0 && seconds < 1e10; }

absl::Status CheckRole(const v1::Role& role) {
  const v1::Resources& wants = role.resources();
  if (!v1::Role::Kind_IsValid(role.kind())) return InvalidArgument("its kind is unknown");
  if (std::min({role.count(), role.min_count(), wants.devices(), wants.cpus()}) < 0 ||
      wants.memory() < 0 || !IsSeconds(role.linger_s())) {
    return InvalidArgument("a count, size or time is negative");
  }
  if (role.count() > 0 && role.min_count() > role.count()) {
    return InvalidArgument("its least count, ", role.min_count(), ", is above its most, ",
                           role.count());
  }
  constexpr int kMostTypes = 64;
  if (std::max(wants.device_types_size(), wants.shared_types_size()) > kMostTypes) {
    return absl::OutOfRangeError(absl::StrCat("it names more than ", kMostTypes, " device types"));
  }
  if (role.ranked() && role.kind() == v1::Role::SIDECAR) {
    return InvalidArgument("a sidecar cannot be ranked");
  }
  return absl::OkStatus();
}

v1::Shape WithLeastCounts(v1::Shape shape) {
  for (v1::Role& role : *shape.mutable_roles()) role.set_min_count(LeastCount(role));
  if (shape.min_nodes() == 0) shape.set_min_nodes(shape.max_nodes());
  return shape;
}

std::string DescribeCount(int least, int most) {
  if (most == 0) return absl::StrCat(std::max(least, 1), "+");
  return least == 0 || least == most ? absl::StrCat(most) : absl::StrCat(least, "-", most);
}

std::string DescribeRole(const v1::Role& role) {
  std::string text = absl::StrCat(role.name(), "=", DescribeCount(role.min_count(), role.count()));
  if (role.kind() != v1::Role::WORKER) {
    absl::StrAppend(&text, ":", absl::AsciiStrToLower(v1::Role::Kind_Name(role.kind())));
  }
  const v1::Resources& wants = role.resources();
  std::vector<std::string> extras;
  const auto add_list = [&](absl::string_view label, const auto& items) {
    if (!items.empty()) extras.push_back(absl::StrCat(label, " ", absl::StrJoin(items, ",")));
  };
  if (role.ranked()) extras.emplace_back("ranked");
  if (role.strategy() == v1::Role::SPREAD) extras.emplace_back("spread");
  if (role.linger_s() > 0) {
    extras.push_back("linger " + HumanDuration(absl::Seconds(role.linger_s())));
  }
  if (wants.devices() > 0) extras.push_back(Plural(wants.devices(), "device"));
  add_list("of type", wants.device_types());
  add_list("sharing", wants.shared_types());
  if (wants.cpus() > 0) extras.push_back(Plural(wants.cpus(), "CPU"));
  if (wants.memory() > 0) extras.push_back(HumanBytes(wants.memory()));
  add_list("on", role.hosts());
  if (!extras.empty()) absl::StrAppend(&text, " (", absl::StrJoin(extras, ", "), ")");
  return text;
}

}  // namespace

absl::Status CheckJobName(absl::string_view name) {
  if (IsName(name, kMaxIdBytes, kJobNamePunctuation) && name[0] != '-') return absl::OkStatus();
  return InvalidArgument(Quoted(name), " cannot name a job; use 1 to ", kMaxIdBytes,
                         " letters, digits and any of ", kJobNamePunctuation,
                         ", not starting with '-'");
}

absl::Status CheckJobId(absl::string_view id) {
  if (IsName(id, 32, "") && id.size() >= 8 && absl::AsciiStrToLower(id) == id) {
    return absl::OkStatus();
  }
  return InvalidArgument(Quoted(id), " is not a job id of 8 to 32 lower-case letters and digits");
}

absl::Status CheckRoleName(absl::string_view name) {
  if (IsName(name, 63, "_-") && absl::ascii_isalpha(name[0])) return absl::OkStatus();
  return InvalidArgument(Quoted(name),
                         " cannot name a role; use a letter, then up to 62 letters, digits, '_' "
                         "and '-'");
}

absl::Status CheckShape(const v1::Shape& shape) {
  if (shape.roles_size() > kMaxRoles) {
    return absl::OutOfRangeError(
        absl::StrCat("the job has ", shape.roles_size(), " roles; the limit is ", kMaxRoles));
  }
  int64_t tasks = 0;
  int uncounted = 0;
  bool has_worker = false;
  for (int i = 0; i < shape.roles_size(); ++i) {
    const v1::Role& role = shape.roles(i);
    RETURN_IF_ERROR(CheckRoleName(role.name()));
    RETURN_IF_ERROR(Annotate(CheckRole(role), "role " + role.name()));
    if (FindRole(shape, role.name()) != i) {
      return InvalidArgument("role ", role.name(), " is declared twice");
    }
    tasks += std::max(role.count(), role.min_count());
    uncounted += role.count() == 0 ? 1 : 0;
    has_worker |= role.kind() == v1::Role::WORKER;
  }
  if (tasks > kMaxTasks) {
    return absl::OutOfRangeError(
        absl::StrCat("the job has ", tasks, " tasks; the limit is ", kMaxTasks));
  }
  if (uncounted > 1) return InvalidArgument("only one role may go without a count");
  if (!has_worker && std::none_of(shape.roles().begin(), shape.roles().end(), [](const auto& role) {
        return role.kind() == v1::Role::SERVICE;
      })) {
    return InvalidArgument("the job has no worker or service role; add one, as in --role worker=2");
  }
  if (shape.min_nodes() < 0 || shape.max_nodes() < 0 ||
      (shape.max_nodes() > 0 && shape.min_nodes() > shape.max_nodes())) {
    return InvalidArgument(shape.min_nodes(), ":", shape.max_nodes(), " is not a range of nodes");
  }
  return absl::OkStatus();
}

absl::Status CheckPolicy(const v1::Policy& policy) {
  if (policy.max_restarts() < 0) return InvalidArgument("policy.max_restarts is negative");
  if (policy.log_limit() < 0) return InvalidArgument("policy.log_limit is negative");
  const std::pair<const char*, double> times[] = {
      {"grace_s", policy.grace_s()},
      {"register_timeout_s", policy.register_timeout_s()},
      {"heartbeat_timeout_s", policy.heartbeat_timeout_s()},
      {"stall_timeout_s", policy.stall_timeout_s()},
      {"hang_timeout_s", policy.hang_timeout_s()},
      {"settle_s", policy.settle_s()},
      {"wait_free_s", policy.wait_free_s()},
      {"restart_delay_s", policy.restart_delay_s()}};
  for (const auto& [field, seconds] : times) {
    if (!IsSeconds(seconds)) {
      return InvalidArgument("policy.", field, " is negative, or over 300 years");
    }
  }
  return absl::OkStatus();
}

v1::Policy WithDefaults(v1::Policy policy) {
  if (!policy.has_grace_s()) policy.set_grace_s(30);
  if (policy.register_timeout_s() == 0) policy.set_register_timeout_s(600);
  if (policy.heartbeat_timeout_s() == 0) policy.set_heartbeat_timeout_s(30);
  if (policy.settle_s() == 0) policy.set_settle_s(5);
  // The server checks these two at intervals of a part of their length, which must not round to 0.
  constexpr double kShortestSeconds = 0.001;
  policy.set_heartbeat_timeout_s(std::max(policy.heartbeat_timeout_s(), kShortestSeconds));
  if (policy.stall_timeout_s() > 0) {
    policy.set_stall_timeout_s(std::max(policy.stall_timeout_s(), kShortestSeconds));
  }
  return policy;
}

int FindRole(const v1::Shape& shape, absl::string_view name) {
  for (int i = 0; i < shape.roles_size(); ++i) {
    if (shape.roles(i).name() == name) return i;
  }
  return -1;
}

bool IsRanked(const v1::Role& role) { return role.kind() == v1::Role::WORKER || role.ranked(); }

std::vector<int> RankOrder(const v1::Shape& shape) {
  const auto precedence = [&](int i) {
    const v1::Role& role = shape.roles(i);
    if (!IsRanked(role)) return role.kind() == v1::Role::SIDECAR ? 3 : 2;
    return role.name() == "chief" || role.name() == "master" ? 0 : 1;
  };
  std::vector<int> order(shape.roles_size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return precedence(a) < precedence(b); });
  return order;
}

int LeastCount(const v1::Role& role) {
  return role.min_count() > 0 ? role.min_count() : std::max(role.count(), 1);
}

bool WantsDevices(const v1::Shape& shape) {
  return std::any_of(shape.roles().begin(), shape.roles().end(),
                     [](const v1::Role& role) { return role.resources().devices() > 0; });
}

bool WantsResources(const v1::Shape& shape) {
  return WantsDevices(shape) ||
         std::any_of(shape.roles().begin(), shape.roles().end(), [](const v1::Role& role) {
           return role.resources().cpus() > 0 || role.resources().memory() > 0;
         });
}

bool SameShape(const v1::Shape& a, const v1::Shape& b) {
  return google::protobuf::util::MessageDifferencer::Equivalent(WithLeastCounts(a),
                                                                WithLeastCounts(b));
}

std::string DescribeShape(const v1::Shape& shape) {
  std::string text = absl::StrJoin(shape.roles(), " ", [](std::string* out, const v1::Role& role) {
    out->append(DescribeRole(role));
  });
  if (shape.min_nodes() > 0 || shape.max_nodes() > 0) {
    const std::string nodes = DescribeCount(shape.min_nodes(), shape.max_nodes());
    absl::StrAppend(&text, " on ", nodes, nodes == "1" ? " node" : " nodes");
  }
  return text;
}

}  // namespace muster
