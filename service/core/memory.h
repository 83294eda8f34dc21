// A server's memory budget: how it is divided, and how its use is counted.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {

// The parts of the budget, in bytes. They are seldom all in use at once, and the shell also
// measures the whole process. docs/limits.md has the same table.
struct MemoryBudget {
  // What can be read from the disk again, and answers that are on their way.
  int64_t cache() const { return total / 4; }
  // What all running jobs' keys keep in memory. A server with no database keeps all values there.
  int64_t keys(bool durable) const { return durable ? total / 4 : total / 2; }
  // Writes that are not on disk yet. The same amount again is for output that is not, and for
  // output that cannot be stored.
  int64_t backlog() const { return total / 8; }
  // The largest request, and the largest answer.
  int64_t request() const { return std::min(total / 4, kMaxMessageBytes); }
  int64_t answer() const { return std::min(total / 2, kMaxMessageBytes); }

  // Returns the end of a message that refuses something.
  std::string Advice() const {
    return absl::StrCat("the server's memory budget is ", HumanBytes(total),
                        ", which 'muster serve --memory' sets");
  }

  int64_t total = 1024 * kGiB;
};

// A sum of bytes in use. It is not thread-safe, and neither are its charges.
class MemoryAccount {
 public:
  int64_t used() const { return *used_; }

 private:
  friend class MemoryCharge;
  std::shared_ptr<int64_t> used_ = std::make_shared<int64_t>(0);
};

// Counts some bytes in an account for as long as it exists. It may outlive the account.
class MemoryCharge {
 public:
  explicit MemoryCharge(MemoryAccount& account, int64_t bytes = 0) : used_(account.used_) {
    Set(bytes);
  }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { Set(0); }

  int64_t bytes() const { return bytes_; }
  void Set(int64_t bytes) {
    *used_ += bytes - bytes_;
    bytes_ = bytes;
  }

 private:
  const std::shared_ptr<int64_t> used_;
  int64_t bytes_ = 0;
};

}  // namespace muster
