#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "muster/v1/keys.pb.h"
#include "service/core/runtime/context.h"

namespace muster {

// One attempt's keys, and the memory of recent requests that makes a retry
// harmless. A deleted key stays as a marker, for watchers who resume. This class saves both.
class KeyStore {
 public:
  explicit KeyStore(JobContext& context) : context_(context) {}
  absl::Status Restore(const JobRows& rows);

  struct Applied {
    v1::BroadcastResponse response;
    std::vector<std::string> changed;
  };
  // Applies all of the batch, or none. Values are moved out of `request`.
  absl::StatusOr<Applied> Apply(v1::BroadcastRequest& request);
  bool Remembers(const std::string& request_id) const { return requests_.contains(request_id); }

  // Returns null if there is no such key.
  const record::Key* Find(const std::string& key) const;
  // The key must exist, or have been deleted.
  const record::Key& Latest(const std::string& key) const { return keys_.at(key); }
  int64_t revision() const { return revision_; }

  // Calls visit(key, record) in byte order while it returns true, for deleted keys too.
  template <typename Visit>
  void Scan(const std::string& prefix, Visit visit) const {
    for (auto at = keys_.lower_bound(prefix);
         at != keys_.end() && absl::StartsWith(at->first, prefix) && visit(at->first, at->second);
         ++at) {
    }
  }

  void CheckInvariants() const;

 private:
  // The changes that a batch has made so far. They hide the same keys in keys_.
  using Draft = absl::btree_map<std::string, record::Key>;

  absl::StatusOr<Applied> ApplyOnce(v1::BroadcastRequest& request);
  int64_t Growth(const Draft& draft) const;
  void Remember(const std::string& request_id, const v1::BroadcastResponse& response);

  JobContext& context_;
  absl::btree_map<std::string, record::Key> keys_;
  int64_t revision_ = 0;
  // What the keys count for against kMaxJobKeyBytes.
  int64_t bytes_ = 0;
  absl::flat_hash_map<std::string, record::Request> requests_;
  // The keys of requests_, oldest first.
  std::deque<std::string> request_ids_;
};

// Fails with OUT_OF_RANGE if `what`, such as "a key", has more than `limit` bytes.
absl::Status CheckByteLimit(absl::string_view what, size_t size, int64_t limit);

}  // namespace muster
