#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "muster/v1/keys.pb.h"
#include "service/core/keys/stored_value.h"

namespace muster {

// One attempt's keys, and the memory of recent requests that makes a retry
// harmless. A deleted key stays as a marker, for watchers who resume. This class saves both.
class KeyStore {
 public:
  explicit KeyStore(JobContext& context) : context_(context), charge_(context.keys_account) {}
  absl::Status Restore(const JobRows& rows);
  // The keys will not change again, and their memory is counted elsewhere from now on.
  void Seal() { charge_.Set(0); }

  struct Applied {
    // The outcomes have no `current`.
    v1::BroadcastResponse response;
    std::vector<std::string> changed;
  };
  // Returns what it takes to apply the batch, and to answer it.
  MemoryNeed NeedOf(const v1::BroadcastRequest& request) const;
  // Applies all of the batch, or none. Its need must be met. Values are moved out of `request`.
  absl::StatusOr<Applied> Apply(v1::BroadcastRequest& request);
  bool Remembers(const std::string& request_id) const { return requests_.contains(request_id); }

  // Returns null if there is no such key.
  const StoredValue* Find(const std::string& key) const;
  // The key must exist, or have been deleted.
  const StoredValue& Latest(const std::string& key) const { return keys_.at(key); }
  int64_t revision() const { return revision_; }
  // Returns the bytes that cannot leave memory one by one: all but the large values.
  int64_t fixed_bytes() const { return sizes_.fixed + request_bytes_; }

  // Both call visit(key, value) while it returns true, for deleted keys too. The first goes in byte
  // order, and the second in the order of the keys' last changes, from `first` to `last`.
  template <typename Visit>
  void Scan(const std::string& prefix, Visit visit) const {
    for (auto at = keys_.lower_bound(prefix);
         at != keys_.end() && absl::StartsWith(at->first, prefix) && visit(at->first, at->second);
         ++at) {
    }
  }
  template <typename Visit>
  void ScanRevisions(int64_t first, int64_t last, Visit visit) const {
    for (auto at = by_revision_.lower_bound(first); at != by_revision_.end() && at->first <= last &&
                                                    visit(at->second->first, at->second->second);
         ++at) {
    }
  }

  void CheckInvariants() const;

 private:
  using Map = std::map<std::string, StoredValue>;
  // A change that a batch has made so far. It hides the same key in keys_.
  struct Drafted {
    absl::Cord value;
    int64_t revision = 0;
    bool deleted = false;
    // The value is the stored one, with more at its end.
    bool extends = false;
  };
  using Draft = absl::btree_map<std::string, Drafted>;
  struct Sizes {
    void Add(int sign, const std::string& key, int64_t value_bytes, bool large);

    // What the keys count for against kMaxJobKeyBytes, and what they always take in memory.
    int64_t counted = 0;
    int64_t fixed = 0;
  };

  absl::StatusOr<Applied> ApplyOnce(v1::BroadcastRequest& request);
  // Returns how much memory the job's keys may take, given what other jobs' keys take.
  int64_t Allowance() const;
  absl::Status CheckSizes(const Sizes& sizes) const;
  void Store(const std::string& key, Drafted drafted);
  void Remember(const std::string& request_id, const v1::BroadcastResponse& response);

  JobContext& context_;
  Map keys_;
  absl::btree_map<int64_t, const Map::value_type*> by_revision_;
  int64_t revision_ = 0;
  Sizes sizes_;
  absl::flat_hash_map<std::string, record::Request> requests_;
  // The keys of requests_, oldest first, and the memory that both take.
  std::deque<std::string> request_ids_;
  int64_t request_bytes_ = 0;
  MemoryCharge charge_;
};

// Fails with OUT_OF_RANGE if `what`, such as "a key", has more than `limit` bytes.
absl::Status CheckByteLimit(absl::string_view what, size_t size, int64_t limit);

}  // namespace muster
