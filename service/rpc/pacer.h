// Internal to the call loop.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/core/turns.h"
#include "service/rpc/call_loop.h"
#include "service/rpc/lent_socket.h"
#include "service/rpc/memory_gauge.h"

namespace muster {

class GrpcCall;

// Keeps what gRPC holds for calls within the memory budget. Only the loop's thread uses it.
//
// gRPC buffers a whole request before it tells its size, and TLS copies as much of a reply as the
// peer's window takes. Neither can be counted from outside, so the pacer measures the process:
//
// - A large message waits until there is room for it. Owners take turns, as do the two directions.
//   The room is reserved in full only for a while, so a peer that is slow holds little more than it
//   uses.
// - While others wait, a transfer that does not move is cut.
// - If memory grows all the same, as by requests that were not announced, transfers are cut.
// - When memory is short, an owner with very many open calls gets no more.
//
// A call that is cut gets UNAVAILABLE, so its caller repeats it.
class Pacer {
 public:
  enum Direction : uint8_t { kRead, kWrite };
  using Calls = absl::flat_hash_map<CallId, std::unique_ptr<GrpcCall>>;

  // `calls` are the loop's. Call Forget() before one is destroyed.
  Pacer(MemoryBudget budget, const Calls& calls) : budget_(budget), calls_(calls) {}

  // Any thread may call this one, before gRPC gets the connection.
  void AddConnection(int fd) { sockets_.Add(fd); }

  // These count a call against its owner's quota, and return why it is refused. Sizes are in bytes.
  absl::Status CheckNewCall(const GrpcCall& call, int64_t announced_bytes);
  absl::Status CheckRequest(const GrpcCall& call, int64_t bytes, int64_t entries);
  absl::Status CheckRoomForJob() const;

  // These return true if the call's first request, or its next reply, must wait. Step() then calls
  // BeginRead() or BeginWrite() when its turn has come.
  bool HoldRead(const GrpcCall& call, int64_t announced_bytes);
  bool HoldWrite(const GrpcCall& call, const Reply& reply);
  void Finished(const GrpcCall& call, Direction direction);
  // The call no longer waits for a turn.
  void Withdraw(const GrpcCall& call);
  void Forget(const GrpcCall& call);

  // Follows each batch. Returns how soon it must be called again.
  absl::Duration Step(MemoryPressure pressure);

 private:
  using Key = std::pair<CallId, Direction>;
  struct Transfer {
    int64_t reserved = 0;
    absl::Time began_at;
    // When its connection was last looked at, and how many bytes that had moved by then.
    absl::Time checked_at = absl::InfinitePast();
    int64_t moved = 0;
  };

  void Enqueue(const GrpcCall& call, Direction direction, int64_t bytes);
  void SetWeight(const GrpcCall& call, int64_t bytes);
  absl::Status CheckQuota(const GrpcCall& call) const;
  // Renews used_. If that is above `mark`, it first gives the heap's free pages back.
  void Measure(int64_t mark, absl::Time now);
  void NoteLastingUse(absl::Time now);
  // Begins the transfers for which there is room. Returns false if one is left that has none.
  bool BeginTransfers(absl::Time now);
  void CutStalledTransfers(absl::Time now);
  void StopGrowth(absl::Time now);
  void Cut(Key transfer, absl::string_view why);

  const MemoryBudget budget_;
  const Calls& calls_;
  const MemoryGauge gauge_;
  SocketsByPeer sockets_;
  MemoryPressure pressure_;

  // The process's anonymous memory, in bytes.
  int64_t used_ = 0;
  // The least that has lately been in use apart from transfers. Refusals go by this, so that a
  // burst of large messages fails no call.
  int64_t lasting_use_ = 0;
  int64_t least_use_in_period_ = 0;
  absl::Time period_ends_at_ = absl::InfinitePast();
  // What was in use after the last cut. Only growth beyond it leads to another.
  int64_t used_after_cut_ = 0;
  absl::Time next_measurement_ = absl::InfinitePast();
  absl::Time next_trim_ = absl::InfinitePast();
  absl::Time next_stall_check_ = absl::InfinitePast();

  // Large messages by direction, and small requests that wait only for the disk.
  std::array<Turns<CallId>, 2> waiting_;
  Turns<CallId> waiting_for_disk_;
  absl::flat_hash_map<Key, int64_t> waiting_bytes_;
  Direction next_direction_ = kWrite;
  std::map<Key, Transfer> transfers_;

  // Roughly what each open call takes, and the sums by owner, in bytes.
  absl::flat_hash_map<CallId, int64_t> weights_;
  absl::flat_hash_map<std::string, int64_t> owner_weights_;
};

}  // namespace muster
