#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "glog/logging.h"
#include "service/core/core.h"

namespace muster {

// The real core on a clock and a disk that the test controls.
class TestServer {
 public:
  explicit TestServer(bool durable) : durable_(durable) { Start(); }

  Core& core() { return *core_; }
  absl::Time now() const { return now_; }
  CallId NewCall() { return ++calls_; }
  bool has_uncommitted() const { return !uncommitted_.empty(); }

  void SetTime(absl::Time now) {
    now_ = now;
    if (core_) core_->Advance(now);
  }

  // Writes wait for Commit().
  Effects TakeEffects() {
    Effects effects = core_->TakeEffects();
    if (!effects.writes.empty()) uncommitted_.emplace_back(effects.serial, effects.writes);
    return effects;
  }

  // Puts the oldest batch on disk. Without `tell`, the core does not hear of it.
  void Commit(bool tell = true) {
    for (const Write& write : uncommitted_.front().second) {
      if (write.kind == Write::kPut) {
        disk_[write.row.key] = write.row.value;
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
    core_ = std::make_unique<Core>(Core::Options{durable_, new_job_id}, now_);
    std::vector<Row> rows;
    rows.reserve(disk_.size());
    for (const auto& [key, value] : disk_) rows.push_back({key, value});
    const absl::Status restored = core_->Restore(std::move(rows));
    CHECK(restored.ok()) << restored;
  }

  bool up() const { return core_ != nullptr; }
  const std::map<std::string, std::string>& disk() const { return disk_; }

 private:
  const bool durable_;
  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  CallId calls_ = 0;
  int jobs_ = 0;
  std::unique_ptr<Core> core_;
  std::deque<std::pair<uint64_t, std::vector<Write>>> uncommitted_;
  std::map<std::string, std::string> disk_;
};

}  // namespace muster
