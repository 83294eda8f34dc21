#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "service/core/keys/key_store.h"

namespace muster {

// Serves Broadcast, Wait, Read and Watch on one attempt's keys. It owns the calls that block.
class Keys {
 public:
  explicit Keys(JobContext& context) : context_(context), store_(context) {}
  absl::Status Restore(const JobRows& rows) { return store_.Restore(rows); }

  const KeyStore& store() const { return store_; }

  // Each method that takes a call answers it, now or later. Broadcast returns the keys that
  // changed.
  std::vector<std::string> Broadcast(CallId call, v1::BroadcastRequest request);
  // If Wait returns an error, it has left the call to the caller to fail.
  absl::Status Wait(CallId call, const v1::WaitRequest& request);
  absl::StatusOr<v1::ReadResponse> Read(const v1::ReadRequest& request) const;
  void Watch(CallId call, const v1::WatchRequest& request);

  // The attempt has failed: from now on no call blocks. Finalizers may still
  // set and read keys.
  void Abort(const absl::Status& why);
  // The attempt has ended, and the keys can only be read.
  void Seal(const absl::Status& why, bool succeeded);
  // Ends every open call at once. Call it before destroying this object.
  void Close(const absl::Status& why);

  void CheckInvariants() const;

 private:
  struct Waiting {
    v1::WaitRequest request;
    // The place in `request.keys` of the key on which it is blocked.
    int at = 0;
  };
  struct Watcher {
    // Lists the key as changed at `revision`, and no longer at an earlier one.
    void Note(const std::string& key, int64_t revision);

    std::string prefix;
    // The keys that it has yet to be told of, by revision, and the reverse.
    absl::btree_map<int64_t, std::string> unsent;
    absl::flat_hash_map<std::string, int64_t> revisions;
    bool greeted = false;
  };

  // Moves `at` on to a key that is missing. Returns false if none is.
  bool FindMissing(const v1::WaitRequest& request, int& at) const;
  std::string DescribeMissing(const v1::WaitRequest& request) const;
  void AnswerWait(CallId call, const v1::WaitRequest& request);
  void Unblock(const std::string& key);
  void TellWatchers(const std::string& key);
  OpenCalls::Next NextChanges(CallId call);

  JobContext& context_;
  KeyStore store_;
  // Why no call may block any more. It is OK until Abort().
  absl::Status aborted_;
  bool sealed_ = false;
  bool succeeded_ = false;

  std::map<CallId, Waiting> waiting_;
  // By key: the calls in waiting_ that are blocked on it.
  absl::flat_hash_map<std::string, std::set<CallId>> blocked_on_;
  std::map<CallId, Watcher> watchers_;
  // The watchers by prefix length and then prefix, so that a change finds its own without a search.
  std::map<size_t, absl::flat_hash_map<std::string, std::set<CallId>>> watching_;
};

}  // namespace muster
