#include "service/rpc/pacer.h"

#include <malloc.h>

#include <algorithm>
#include <vector>

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/status.h"
#include "service/rpc/grpc_call.h"

namespace muster {
namespace {

// These marks are in sixteenths of the budget. The rest is for parsing one request.
constexpr int kBeginTransfersBelow = 12;
constexpr int kCutReadsAbove = 13;
constexpr int kRefuseJobsAbove = 14;
constexpr int kCutAnythingAbove = 15;

// The loop's thread does the encryption. To begin more than this at once would gain no speed, and
// would delay heartbeats.
constexpr int64_t kMostBegunAtOnce = 96 * kMiB;
// A client's window seldom grows beyond this, and TLS copies no more than a window.
constexpr int64_t kMostReservedForWrite = 32 * kMiB;
// By then a transfer has taken most of what it will take, or is slow. It keeps a quarter of its
// reservation, since its window may still grow.
constexpr std::array<absl::Duration, 2> kReservationTime = {absl::Seconds(3), absl::Seconds(1)};
// A transfer has stalled if its connection moves less than kLargeMessageBytes in this time.
constexpr absl::Duration kStallTime = absl::Seconds(3);
constexpr absl::Duration kLastingTime = absl::Milliseconds(500);
constexpr absl::Duration kPollWhileBlocked = absl::Milliseconds(50);
constexpr absl::Duration kTrimInterval = absl::Milliseconds(100);
// Requests are taken to arrive no faster than this, in bytes a second.
constexpr double kFastestGrowth = 2.0 * kGiB;
constexpr absl::Duration kShortestPoll = absl::Milliseconds(2);

// What gRPC takes for an open call, and what an entry of a request takes while it is handled.
constexpr int64_t kBytesPerCall = 32 * kKiB;
constexpr int64_t kBytesPerEntry = 512;

int64_t Mark(const MemoryBudget& budget, int sixteenths) { return budget.total / 16 * sixteenths; }

absl::Status CheckRequestSize(const MemoryBudget& budget, int64_t bytes) {
  if (bytes <= budget.request()) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("a call of ", HumanBytes(bytes),
                                            " is over the limit of ", HumanBytes(budget.request()),
                                            "; ", budget.Advice()));
}

}  // namespace

void Pacer::SetWeight(const GrpcCall& call, int64_t bytes) {
  int64_t& weight = weights_[call.id()];
  int64_t& of_owner = owner_weights_[call.owner()];
  of_owner += bytes - weight;
  weight = bytes;
  if (of_owner == 0) owner_weights_.erase(call.owner());
  if (bytes == 0) weights_.erase(call.id());
}

absl::Status Pacer::CheckQuota(const GrpcCall& call) const {
  if (used_ <= Mark(budget_, kBeginTransfersBelow)) return absl::OkStatus();
  int64_t quota = budget_.total / 4;
  if (lasting_use_ > Mark(budget_, kBeginTransfersBelow)) quota = budget_.total / 8;
  if (lasting_use_ > Mark(budget_, kCutAnythingAbove)) quota = budget_.total / 64;
  if (owner_weights_.at(call.owner()) <= quota) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the server is short of memory, and this caller's open calls take more than their limit of ",
      HumanBytes(quota), "; ", budget_.Advice()));
}

absl::Status Pacer::CheckNewCall(const GrpcCall& call, int64_t announced_bytes) {
  RETURN_IF_ERROR(CheckRequestSize(budget_, announced_bytes));
  SetWeight(call, kBytesPerCall);
  return CheckQuota(call);
}

absl::Status Pacer::CheckRequest(const GrpcCall& call, int64_t bytes, int64_t entries) {
  RETURN_IF_ERROR(CheckRequestSize(budget_, bytes));
  const int64_t most_entries = budget_.total / 4 / kBytesPerEntry;
  if (entries > most_entries) {
    return absl::OutOfRangeError(absl::StrCat("a call has ", entries, " entries; the limit is ",
                                              most_entries, "; split it; ", budget_.Advice()));
  }
  // The other kinds of request are not kept while their calls are open.
  if (call.traffic() != Traffic::kOrdinary) return absl::OkStatus();
  SetWeight(call, kBytesPerCall + bytes + entries * kBytesPerEntry / 8);
  return CheckQuota(call);
}

absl::Status Pacer::CheckRoomForJob() const {
  if (lasting_use_ <= Mark(budget_, kRefuseJobsAbove)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the server uses ", HumanBytes(used_), " and has no room for more jobs or agents; ",
      "remove ended ones with 'muster rm', or try later; ", budget_.Advice()));
}

void Pacer::Enqueue(const GrpcCall& call, Direction direction, int64_t bytes) {
  waiting_[direction].Push(call.owner(), call.id());
  waiting_bytes_[{call.id(), direction}] = bytes;
}

bool Pacer::HoldRead(const GrpcCall& call, int64_t announced_bytes) {
  if (call.traffic() == Traffic::kUrgent) return false;
  if (announced_bytes >= kLargeMessageBytes) {
    Enqueue(call, kRead, announced_bytes);
    return true;
  }
  if (call.traffic() != Traffic::kStored || !pressure_.disk_is_behind) return false;
  waiting_for_disk_.Push(call.owner(), call.id());
  return true;
}

bool Pacer::HoldWrite(const GrpcCall& call, const Reply& reply) {
  if (reply.size() < kLargeMessageBytes || call.traffic() == Traffic::kUrgent) return false;
  // The core has counted its own replies. Others, such as output, count against their owner.
  if (reply.charges.empty()) SetWeight(call, kBytesPerCall + reply.size());
  Enqueue(call, kWrite, std::min(reply.size(), kMostReservedForWrite));
  return true;
}

void Pacer::Finished(const GrpcCall& call, Direction direction) {
  transfers_.erase({call.id(), direction});
}

void Pacer::Withdraw(const GrpcCall& call) {
  waiting_for_disk_.Erase(call.id());
  for (const Direction direction : {kRead, kWrite}) {
    if (waiting_bytes_.erase({call.id(), direction}) > 0) waiting_[direction].Erase(call.id());
  }
}

void Pacer::Forget(const GrpcCall& call) {
  Withdraw(call);
  for (const Direction direction : {kRead, kWrite}) Finished(call, direction);
  SetWeight(call, 0);
}

void Pacer::Measure(int64_t mark, absl::Time now) {
  // Without /proc, the reservations and the core's own counts still hold.
  const auto read = [this] { return gauge_.Read().value_or(MemoryUse()).anonymous; };
  used_ = read();
  if (used_ <= mark || now < next_trim_) return;
  malloc_trim(0);
  used_ = read();
  next_trim_ = MonotonicNow() + kTrimInterval;
}

void Pacer::NoteLastingUse(absl::Time now) {
  int64_t at_rest = used_;
  for (const auto& [key, transfer] : transfers_) at_rest -= transfer.reserved;
  lasting_use_ = std::min(lasting_use_, at_rest);
  least_use_in_period_ = std::min(least_use_in_period_, at_rest);
  if (now < period_ends_at_) return;
  lasting_use_ = least_use_in_period_;
  least_use_in_period_ = at_rest;
  period_ends_at_ = now + kLastingTime;
}

bool Pacer::BeginTransfers(absl::Time now) {
  const int64_t mark = Mark(budget_, kBeginTransfersBelow);
  const bool reads_wait = pressure_.disk_is_behind || pressure_.cache_is_full;
  const auto may_go = [&](Direction direction) {
    return !waiting_[direction].empty() && (direction == kWrite || !reads_wait);
  };
  int64_t reserved = 0;
  int64_t begun = 0;
  for (const auto& [key, transfer] : transfers_) {
    const bool lapsed = now >= transfer.began_at + kReservationTime[key.second];
    reserved += lapsed ? transfer.reserved / 4 : transfer.reserved;
    if (!lapsed) begun += transfer.reserved;
  }
  while (may_go(kRead) || may_go(kWrite)) {
    const Direction other = next_direction_ == kRead ? kWrite : kRead;
    const Key key = {may_go(next_direction_) ? waiting_[next_direction_].front() : 0,
                     next_direction_};
    if (key.first == 0) {
      next_direction_ = other;
      continue;
    }
    const int64_t bytes = waiting_bytes_.at(key);
    if (transfers_.empty()) next_trim_ = absl::InfinitePast();
    Measure(mark - reserved - bytes, now);
    const bool fits = used_ + reserved + bytes <= mark;
    if (!fits && !transfers_.empty()) return false;
    if (begun > 0 && begun + bytes > kMostBegunAtOnce) break;
    next_direction_ = other;
    // Nothing is in transit, so waiting would free nothing. A request is in memory twice at first.
    const bool too_large = !fits && key.second == kRead && used_ + 2 * bytes > budget_.total;
    if (too_large && may_go(kWrite)) continue;

    waiting_[key.second].Pop();
    waiting_bytes_.erase(key);
    GrpcCall& call = *calls_.at(key.first);
    if (too_large) {
      call.Abort(absl::ResourceExhaustedError(
          absl::StrCat("the server uses ", HumanBytes(used_), " and has no room for a call of ",
                       HumanBytes(bytes), "; ", budget_.Advice())));
      continue;
    }
    transfers_[key] = {.reserved = bytes, .began_at = now};
    reserved += bytes;
    begun += bytes;
    if (key.second == kRead) {
      call.BeginRead();
    } else {
      call.BeginWrite();
    }
  }
  return waiting_[kRead].empty() || !pressure_.cache_is_full;
}

void Pacer::Cut(Key transfer, absl::string_view why) {
  GrpcCall& call = *calls_.at(transfer.first);
  const HostPort peer = call.Describe().peer;
  VLOG(1) << "cutting a call from " << JoinHostPort(peer.host, peer.port) << ": " << why;
  transfers_.erase(transfer);
  // The encrypted copy of a reply is freed only with its connection.
  const LentSocket socket = sockets_.Find(peer);
  if (transfer.second == kWrite && socket.HasUnsentBytes()) socket.ShutDown();
  call.Interrupt(absl::UnavailableError(
      absl::StrCat("the server is short of memory, and ", why, "; ", budget_.Advice())));
}

void Pacer::CutStalledTransfers(absl::Time now) {
  if (now < next_stall_check_) return;
  next_stall_check_ = now + kStallTime / 10;
  std::vector<Key> stalled;
  for (auto& [key, transfer] : transfers_) {
    if (now < transfer.checked_at + kStallTime) continue;
    const int64_t moved = sockets_.Find(calls_.at(key.first)->Describe().peer).BytesMoved();
    if (transfer.checked_at != absl::InfinitePast() &&
        moved < transfer.moved + kLargeMessageBytes) {
      stalled.push_back(key);
    }
    transfer.checked_at = now;
    transfer.moved = moved;
  }
  for (const Key& key : stalled) Cut(key, "this call has stalled");
}

// Each step cuts the first of these that there are: first requests, uploads, and replies.
void Pacer::StopGrowth(absl::Time now) {
  const int64_t mark = Mark(budget_, kCutReadsAbove);
  Measure(Mark(budget_, kBeginTransfersBelow), now);
  if (used_ <= mark) used_after_cut_ = 0;
  if (used_ <= std::max(mark, used_after_cut_ + budget_.total / 64)) return;
  used_after_cut_ = used_;

  const bool severe = used_ > Mark(budget_, kCutAnythingAbove);
  std::vector<Key> victims;
  std::vector<Key> uploads;
  for (const auto& [id, call] : calls_) {
    if (!call->reading()) continue;
    if (!call->has_read()) victims.emplace_back(id, kRead);
    if (call->has_read() && call->traffic() == Traffic::kResumable) uploads.emplace_back(id, kRead);
  }
  // The oldest request is spared, so that one always gets through.
  if (!severe && !victims.empty()) victims.erase(std::ranges::min_element(victims));
  if (victims.empty()) victims = std::move(uploads);
  if (victims.empty() && severe) {
    for (const auto& [key, transfer] : transfers_) victims.push_back(key);
    victims.erase(victims.begin(), victims.begin() + std::ssize(victims) / 2);
  }
  for (const Key& key : victims) {
    Cut(key, absl::StrCat("takes calls of at most ", HumanBytes(budget_.request()), " in turn"));
  }
  next_trim_ = absl::InfinitePast();
}

absl::Duration Pacer::Step(MemoryPressure pressure) {
  pressure_ = pressure;
  while (!pressure.disk_is_behind && !waiting_for_disk_.empty()) {
    const CallId call = waiting_for_disk_.front();
    waiting_for_disk_.Pop();
    calls_.at(call)->BeginRead();
  }
  const absl::Time now = MonotonicNow();
  if (now >= next_measurement_) {
    StopGrowth(now);
    NoteLastingUse(now);
    const auto room = static_cast<double>(Mark(budget_, kCutReadsAbove) - used_);
    next_measurement_ = now + std::max(absl::Seconds(room / kFastestGrowth), kShortestPoll);
  }
  const bool blocked = !waiting_bytes_.empty() && !BeginTransfers(now);
  // Bytes that arrive inside gRPC are no event, and neither is a transfer that stands still.
  const absl::Duration wait = calls_.empty() ? absl::InfiniteDuration() : next_measurement_ - now;
  const bool starved = blocked || pressure.answers_wait;
  if (starved) CutStalledTransfers(now);
  return starved || !waiting_bytes_.empty() ? std::min(wait, kPollWhileBlocked) : wait;
}

}  // namespace muster
