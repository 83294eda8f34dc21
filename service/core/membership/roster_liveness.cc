// The part of Roster that times its members: leases, heartbeats, and when silence means loss.
#include <algorithm>

#include "base/units.h"
#include "proto/liveness.h"
#include "service/core/membership/roster.h"

namespace muster {
namespace {

constexpr absl::Duration kDefaultLease = absl::Minutes(5);
// A silence is checked at intervals of a part of its length, which must not round to 0.
constexpr absl::Duration kShortestSilence = absl::Milliseconds(1);
constexpr absl::Duration kSlowestHeartbeat = absl::Seconds(5);
// An outage may begin just before a heartbeat is due. With this many, one of nine tenths of the
// time-out still ends within it.
constexpr int kHeartbeatsPerTimeout = 12;
constexpr absl::Duration kHeartbeatJitter = absl::Milliseconds(250);

// Whether the member keeps its tasks running while the server is cut off.
bool OutlastsOutages(const Member& member) {
  return member.record.request().has_witness() && member.remote() && !member.gone();
}

v1::Event::HostLost::Cause TimeoutCause(const Member& member) {
  if (!member.record.managed()) return v1::Event::HostLost::NOT_RENEWED;
  return member.record.state() == record::Member::PRESENT ? v1::Event::HostLost::SILENT
                                                          : v1::Event::HostLost::DISCONNECTED;
}

}  // namespace

absl::Duration Roster::LeaseDuration(const Member& member) const {
  const double asked = member.record.request().window_s();
  const absl::Duration lease = asked > 0 ? absl::Seconds(asked) : kDefaultLease;
  // Without witnesses, a long lease would only make the takeover slow. It is worth that if it lets
  // tasks outlast a restart of the server, which only a durable one survives.
  if (context_.outbox.durable() || member.record.request().has_witness()) return lease;
  return std::min(lease, absl::Seconds(context_.job.policy().heartbeat_timeout_s()));
}

absl::Duration Roster::HeartbeatInterval(const Member& member) const {
  absl::Duration shortest = std::min(LeaseDuration(member), SilenceTimeout(member));
  // Heartbeats also say which tasks print.
  const double stall_s = context_.job.policy().stall_timeout_s();
  if (stall_s > 0) shortest = std::min(shortest, 2 * absl::Seconds(stall_s));
  return std::min(kSlowestHeartbeat, shortest / kHeartbeatsPerTimeout);
}

bool Roster::IsOverdue(const Member& member) const {
  return member.record.managed() && !member.lost() && member.heartbeat_timer.pending() &&
         context_.now() - member.last_heard > 2 * HeartbeatInterval(member) + kHeartbeatJitter;
}

absl::Time Roster::LostAt(const Member& member) const {
  return std::max(context_.now() + member.silence.Left(context_.now()), AwaitedUntil(member));
}

absl::Duration Roster::SilenceTimeout(const Member& member) const {
  if (member.record.managed()) return absl::Seconds(context_.job.policy().heartbeat_timeout_s());
  const double asked = member.record.request().lease_s();
  return asked > 0 ? std::max(absl::Seconds(asked), kShortestSilence) : absl::InfiniteDuration();
}

bool Roster::ServerSeemsCutOff() const {
  const absl::Duration timeout = absl::Seconds(context_.job.policy().heartbeat_timeout_s());
  if (context_.now() - last_remote_word_ < timeout / 2) return false;
  const auto first = std::ranges::find_if(members_, OutlastsOutages);
  return std::any_of(first, members_.end(), [&](const Member& other) {
    return OutlastsOutages(other) && other.offer().host() != first->offer().host();
  });
}

absl::Time Roster::AwaitedUntil(const Member& member) const {
  const bool awaited = may_await_hosts_ && OutlastsOutages(member) && ServerSeemsCutOff();
  return awaited ? member.last_heard + LeaseDuration(member) : absl::InfinitePast();
}

// When the server's network is back, the other hosts need their time to find that out too.
void Roster::NoteRemoteWord() {
  if (ServerSeemsCutOff() || awaits_hosts_) {
    for (Member& member : members_) {
      if (!OutlastsOutages(member)) continue;
      member.heartbeat_timer.Clear();
      RestartSilence(member);
    }
  }
  last_remote_word_ = context_.now();
  if (!awaits_hosts_) return;
  awaits_hosts_ = false;
  notices_.emplace_back("the server is in touch with its hosts again");
  context_.RequestStep();
}

void Roster::StopAwaitingHosts() {
  may_await_hosts_ = false;
  if (!awaits_hosts_) return;
  for (Member& member : members_) {
    if (!OutlastsOutages(member)) continue;
    member.silence.Start(context_.now(), kReconnectTime);
    ArmHeartbeatTimer(member);
  }
}

void Roster::RestartSilence(Member& member) {
  member.silence.Start(context_.now(), member.record.managed()
                                           ? LongestSilence(context_.job.policy())
                                           : SilenceTimeout(member));
  // The timer is not moved for each heartbeat. If it fires early, it is set again.
  if (!member.heartbeat_timer.pending()) ArmHeartbeatTimer(member);
}

void Roster::ArmHeartbeatTimer(Member& member) {
  const absl::Time check_at =
      member.silence.expired() ? context_.now() : member.silence.next_check();
  member.heartbeat_timer.Set(check_at, [this, &member] {
    if (member.silence.Expired(context_.now())) {
      OnSilence(member);
    } else {
      ArmHeartbeatTimer(member);
    }
  });
}

void Roster::OnSilence(Member& member) {
  const absl::Duration left = AwaitedUntil(member) - context_.now();
  if (left <= absl::ZeroDuration()) {
    const absl::Duration waited = awaits_hosts_ && may_await_hosts_ && member.remote()
                                      ? LeaseDuration(member)
                                      : SilenceTimeout(member);
    const char* missing = member.record.managed() ? "no heartbeat from its agent for "
                                                  : "it has not renewed its registration for ";
    Lose(member, TimeoutCause(member), missing + HumanDuration(waited), /*dead=*/false);
    timed_out_.push_back(&member);
    context_.RequestStep();
    return;
  }
  member.silence.Start(context_.now(), left);
  ArmHeartbeatTimer(member);
  if (awaits_hosts_) return;
  awaits_hosts_ = true;
  notices_.push_back(absl::StrCat(
      "no remote host is sending heartbeats, so the server's own network may be down; the job "
      "waits for them for up to ",
      HumanDuration(absl::Ceil(left, absl::Seconds(1))), " more (--reconnect-window)"));
  context_.RequestStep();
}

}  // namespace muster
