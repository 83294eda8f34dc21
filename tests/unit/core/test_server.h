#pragma once

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "glog/logging.h"
#include "service/core/core.h"

namespace muster {

// The real core on a clock and a disk that the test controls.
class TestServer : private StoredRows {
 public:
  explicit TestServer(bool durable, MemoryBudget budget = {}) : durable_(durable), budget_(budget) {
    Start();
  }

  Core& core() { return *core_; }
  absl::Time now() const { return now_; }
  CallId NewCall() { return ++calls_; }
  bool has_uncommitted() const { return !uncommitted_.empty(); }

  void SetTime(absl::Time now) {
    now_ = now;
    if (core_) core_->Advance(now);
  }

  // Writes wait for Commit(). Reads are served at once, and each reply is all in its `message`.
  Effects TakeEffects() {
    Effects all;
    for (bool more = true; more;) {
      Effects effects = TakeRawEffects();
      more = !effects.reads.empty();
      for (const RowRead& read : effects.reads) Serve(read);
      all.serial = effects.serial;
      std::ranges::move(effects.writes, std::back_inserter(all.writes));
      std::ranges::move(effects.events, std::back_inserter(all.events));
      std::ranges::move(effects.replies, std::back_inserter(all.replies));
    }
    for (Reply& reply : all.replies) {
      if (reply.message) *reply.message += std::string(std::exchange(reply.shared, {}));
      reply.charges.clear();
    }
    return all;
  }

  // Leaves the reads to the caller, who passes each to Serve().
  Effects TakeRawEffects() {
    Effects effects = core_->TakeEffects();
    if (!effects.writes.empty()) uncommitted_.emplace_back(effects.serial, effects.writes);
    return effects;
  }
  void Serve(const RowRead& read) { core_->Loaded(read.id, Read(read.rows)); }

  // Returns the status of the job with this name, as far as it is in memory.
  absl::StatusOr<v1::JobStatus> Status(const std::string& job, bool brief) const {
    absl::StatusOr<v1::JobStatus> found = core_->Resolve({}, job);
    return found.ok() ? core_->Status(found->id(), brief).value_or(*found) : found;
  }

  // Puts the oldest batch on disk. Without `tell`, the core does not hear of it.
  void Commit(bool tell = true) {
    for (const Write& write : uncommitted_.front().second) {
      if (write.kind == Write::kPut) {
        disk_[write.row.key] = write.row.value + std::string(write.shared);
      } else if (write.kind == Write::kErase) {
        disk_.erase(write.row.key);
      } else {
        std::erase_if(disk_, [&](auto& row) { return absl::StartsWith(row.first, write.row.key); });
      }
    }
    if (tell) core_->Committed(uncommitted_.front().first);
    uncommitted_.pop_front();
  }

  void Crash() {
    core_.reset();
    uncommitted_.clear();
  }

  void Start() {
    const auto new_job_id = [this] { return absl::StrCat("job0000", ++jobs_); };
    core_ = std::make_unique<Core>(Core::Options{durable_, new_job_id, budget_}, now_);
    const absl::Status restored = core_->Restore(*this);
    CHECK(restored.ok()) << restored;
  }

  bool up() const { return core_ != nullptr; }
  const std::map<std::string, std::string>& disk() const { return disk_; }

 private:
  std::vector<std::string> JobIds() override {
    std::set<std::string> ids;
    for (const auto& [key, value] : disk_) ids.insert(key.substr(0, key.find('/')));
    return {ids.begin(), ids.end()};
  }

  absl::StatusOr<std::vector<Row>> Read(const RowRange& range) override {
    std::vector<Row> rows;
    for (auto row = disk_.lower_bound(range.begin); row != disk_.end() && row->first < range.end;
         ++row) {
      rows.push_back({row->first, row->second});
    }
    return rows;
  }

  absl::StatusOr<int64_t> Measure(const RowRange& range) override {
    const std::vector<Row> rows = *Read(range);
    int64_t bytes = 0;
    for (const Row& row : rows) {
      bytes += std::ssize(row.key) + std::ssize(row.value) + kRowOverheadBytes;
    }
    return bytes;
  }

  const bool durable_;
  const MemoryBudget budget_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  CallId calls_ = 0;
  int jobs_ = 0;
  std::unique_ptr<Core> core_;
  std::deque<std::pair<uint64_t, std::vector<Write>>> uncommitted_;
  std::map<std::string, std::string> disk_;
};

}  // namespace muster
