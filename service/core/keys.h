#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "service/core/key_store.h"

namespace muster {

// Broadcast, Wait, Read and Watch on one attempt's keys.
class Keys {
 public:
  Keys(Context& context, std::string job_id, int attempt);

  KeyStore& store() { return store_; }
  const KeyStore& store() const { return store_; }

  // Returns the keys that changed.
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

 private:
  struct Waiting {
    v1::WaitRequest request;
    // The key on which it is blocked.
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

  // Moves `at` on to a key that is missing. False if none is.
  bool FindMissing(const v1::WaitRequest& request, int& at) const;
  std::string DescribeMissing(const v1::WaitRequest& request) const;
  void AnswerWait(CallId call, const v1::WaitRequest& request);
  void Unblock(const std::string& key);
  void TellWatchers(const std::string& key);
  Waiters::Next NextChanges(CallId call);

  Context& context_;
  const int attempt_;
  KeyStore store_;
  absl::Status aborted_;
  bool sealed_ = false;
  bool succeeded_ = false;

  std::map<CallId, Waiting> waiting_;
  absl::flat_hash_map<std::string, std::set<CallId>> blocked_on_;
  std::map<CallId, Watcher> watchers_;
  // By prefix length, then prefix, so that a change finds its watchers without
  // looking at the others.
  std::map<size_t, absl::flat_hash_map<std::string, std::set<CallId>>> watching_;
};

}  // namespace muster
