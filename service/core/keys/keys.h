#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/core/keys/key_store.h"

namespace muster {

// Serves Broadcast, Wait, Read and Watch on one attempt's keys. It owns the calls that block.
class Keys {
 public:
  explicit Keys(JobContext& context) : context_(context), store_(context) {}
  absl::Status Restore(const JobRows& rows) { return store_.Restore(rows); }

  const KeyStore& store() const { return store_; }

  // These return what the pager must have ready before Broadcast() or Read() is called, or why the
  // request is too large.
  absl::StatusOr<MemoryNeed> NeedOf(const v1::BroadcastRequest& request) const;
  absl::StatusOr<MemoryNeed> NeedOf(const v1::ReadRequest& request) const;

  // Each method that takes a call answers it, now or later. Broadcast returns the keys that
  // changed.
  std::vector<std::string> Broadcast(CallId call, v1::BroadcastRequest request);
  void Wait(CallId call, const v1::WaitRequest& request);
  void Read(CallId call, const v1::ReadRequest& request);
  void Watch(CallId call, const v1::WatchRequest& request);

  // The attempt has failed: from now on no call blocks. Finalizers may still
  // set and read keys.
  void Abort(const absl::Status& why);
  // The attempt has ended, and the keys can only be read.
  void Seal(const absl::Status& why, bool succeeded);
  // Ends every open call at once. Call it before destroying this object.
  void Close(const absl::Status& why);

  bool has_open_calls() const { return !(waiting_.empty() && paged_.empty() && watchers_.empty()); }
  void CheckInvariants() const;

 private:
  struct Waiting {
    v1::WaitRequest request;
    // The place in `request.keys` of the key on which it is blocked.
    int at = 0;
    absl::Time deadline;
  };
  struct Watcher {
    // The watcher has yet to be told of a key that changed at `revision`.
    void Note(int64_t revision);

    std::string prefix;
    // Every key that it has yet to be told of last changed in this range of revisions. They are 0
    // if there is no such key.
    int64_t first_unsent = 0;
    int64_t last_unsent = 0;
    // It is not told of deletions up to this revision.
    int64_t started_at = 0;
    bool greeted = false;
    // Its next message, if that was made when the pager gave it room.
    std::optional<OpenCalls::Next> prepared;
  };

  // Moves `at` on to a key that is missing. Returns false if none is.
  bool FindMissing(const v1::WaitRequest& request, int& at) const;
  std::string DescribeMissing(const v1::WaitRequest& request) const;
  void WaitUntil(CallId call, const v1::WaitRequest& request, absl::Time deadline);
  absl::Status Block(CallId call, Waiting blocked);
  void AnswerWait(CallId call, const v1::WaitRequest& request, absl::Time deadline);
  // Calls visit(key, value) for each key that the request reads.
  template <typename Visit>
  void ForEachRead(const v1::ReadRequest& request, Visit visit) const;
  void Unblock(const std::string& key);
  void TellWatchers(const std::string& key);
  OpenCalls::Next NextChanges(CallId call);
  void AwaitRoomToWatch(CallId call, const MemoryNeed& need);

  JobContext& context_;
  KeyStore store_;
  // Why no call may block any more. It is OK until Abort().
  absl::Status aborted_;
  bool sealed_ = false;
  bool succeeded_ = false;

  std::map<CallId, Waiting> waiting_;
  // By key: the calls in waiting_ that are blocked on it.
  absl::flat_hash_map<std::string, std::set<CallId>> blocked_on_;
  // The calls to Wait whose keys all exist, and that wait in the pager.
  std::set<CallId> paged_;
  std::map<CallId, Watcher> watchers_;
  // The watchers by prefix length and then prefix, so that a change finds its own without a search.
  std::map<size_t, absl::flat_hash_map<std::string, std::set<CallId>>> watching_;
};

}  // namespace muster
