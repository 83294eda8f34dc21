#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/core/runtime/outbox.h"
#include "service/core/runtime/timers.h"
#include "service/core/turns.h"

namespace muster {

class Pager;

// Something that is in the database, and so need not stay in memory: a large value, or a part of an
// ended job. A new page is on disk, until its owner calls Changed().
class Page {
 public:
  // `size` is what the page takes in memory, in bytes. The pager must outlive the page.
  Page(Pager& pager, int64_t size);
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  virtual ~Page();

  int64_t size() const { return size_; }
  bool in_memory() const { return charge_ != nullptr && !loading_; }
  // A page is pinned in memory, and counts against the budget, while a copy of this exists.
  const std::shared_ptr<MemoryCharge>& pin() const { return charge_; }

  // The owner has the content in memory, and has just saved it.
  void Changed(int64_t size);

 private:
  friend class Pager;

  virtual RowRange rows() const = 0;
  // Takes the content from its rows, which are in order.
  virtual absl::Status Fill(std::vector<Row> rows) = 0;
  // Frees the content, unless it is in use. Returns whether it did.
  virtual bool Drop() = 0;

  Pager& pager_;
  const uint64_t id_;
  int64_t size_;
  // This is null while the page is only on disk.
  std::shared_ptr<MemoryCharge> charge_;
  bool loading_ = false;
  // The content is on disk once this gate is open.
  Gate saved_ = kNoGate;
  // Its place in Pager::by_use_, or 0.
  uint64_t use_ = 0;
  absl::Time used_at_;
};

// What it takes to answer a call.
struct MemoryNeed {
  int64_t bytes() const;

  std::vector<Page*> pages;
  // The bytes of the answer that are not shared with a page.
  int64_t copied = 0;
};

// Keeps pages and answers within their part of the budget. It drops the pages that were used
// longest ago, and those that nobody has used for a while. A call that needs a page from the disk,
// or more room than there is, waits here, and jobs take turns. A call with a small answer never
// waits for room.
class Pager {
 public:
  using Resume = std::function<void(const absl::Status& loaded)>;

  Pager(Timers& timers, Outbox& outbox, const MemoryBudget& budget);

  // Returns whether the call may be answered now. If not, call Await().
  bool Ready(CallId call, const MemoryNeed& need);
  // Runs `resume` from Step(), when the need is met or a page cannot be read. Anything may have
  // changed by then, so `resume` must work out its need again, and ask Ready().
  void Await(CallId call, const std::string& job_id, const MemoryNeed& need, Resume resume);
  bool IsWaiting(CallId call) const { return waiters_.contains(call); }
  // Forgets the call, if it waits.
  void Cancel(CallId call);

  // Takes the result of a RowRead.
  void Loaded(uint64_t read, absl::StatusOr<std::vector<Row>> rows);
  // Drops what does not fit, and resumes the calls that can go on. Returns whether there were any.
  bool Step();

  // Returns whether more is in memory than should be, and will leave once it is stored or sent.
  bool full() const { return full_; }
  // Returns whether any call waits for room.
  bool starved() const { return !turns_.empty(); }
  void CheckInvariants() const;

 private:
  friend class Page;
  using Pins = std::vector<std::shared_ptr<MemoryCharge>>;

  struct Waiter {
    std::vector<uint64_t> pages;
    int64_t copied = 0;
    Resume resume;
    // These are set once the call has been given its room.
    Pins pins;
    int pages_to_come = 0;
    absl::Status loaded;
  };

  int64_t used() const { return pages_account_.used() + outbox_.answers().used(); }
  void Touch(Page& page);
  bool TryToDrop(Page& page);
  void DropIdlePages();
  // Drops pages until `bytes` more fit under `limit`. Returns false if they do not fit yet, but
  // waiting will free some memory.
  bool MakeRoom(int64_t bytes, int64_t limit);
  // Gives the call its room, and asks for its pages. Returns false if there is no room yet.
  bool Admit(CallId call, bool needs_room);
  void ResumeCall(CallId call);

  Timers& timers_;
  Outbox& outbox_;
  // Pages are dropped above the first limit. The second leaves room for another job's answer while
  // one job's answers pin all below the first.
  const int64_t resting_limit_;
  const int64_t busy_limit_;
  MemoryAccount pages_account_;
  bool full_ = false;

  uint64_t counter_ = 0;
  absl::flat_hash_map<uint64_t, Page*> pages_;
  // The pages in memory that could be read again. The first was used longest ago.
  std::map<uint64_t, Page*> by_use_;
  Timer idle_timer_{timers_};

  std::map<CallId, Waiter> waiters_;
  // A waiter is in one of these three, which may also hold calls that were cancelled: it waits for
  // room, for the pages with these ids, or only for Step().
  Turns<CallId> turns_;
  absl::flat_hash_map<uint64_t, std::vector<CallId>> awaiting_page_;
  std::deque<CallId> ready_;
  // The call whose `resume` is running, which has its room already.
  CallId resumed_ = 0;
};

}  // namespace muster
