#include "service/core/runtime/pager.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"

namespace muster {
namespace {

constexpr absl::Duration kPageIdleTime = absl::Seconds(30);

bool IsLarge(const MemoryNeed& need) { return need.bytes() >= kLargeMessageBytes; }

}  // namespace

int64_t MemoryNeed::bytes() const {
  int64_t bytes = copied;
  for (const Page* page : pages) bytes += page->size();
  return bytes;
}

Page::Page(Pager& pager, int64_t size) : pager_(pager), id_(++pager.counter_), size_(size) {
  pager_.pages_[id_] = this;
}

Page::~Page() {
  pager_.pages_.erase(id_);
  pager_.by_use_.erase(use_);
}

void Page::Changed(int64_t size) {
  CHECK(!loading_);
  if (charge_ == nullptr) charge_ = std::make_shared<MemoryCharge>(pager_.pages_account_);
  size_ = size;
  charge_->Set(size);
  saved_ = pager_.outbox_.gate();
  pager_.Touch(*this);
}

Pager::Pager(Timers& timers, Outbox& outbox, const MemoryBudget& budget)
    : timers_(timers),
      outbox_(outbox),
      resting_limit_(outbox.durable() ? budget.cache() : budget.keys(/*durable=*/false)),
      busy_limit_(resting_limit_ + budget.cache() / 2) {}

void Pager::Touch(Page& page) {
  if (!outbox_.durable()) return;
  by_use_.erase(page.use_);
  page.use_ = ++counter_;
  page.used_at_ = timers_.now();
  by_use_[page.use_] = &page;
  if (!idle_timer_.pending()) {
    idle_timer_.Set(timers_.now() + kPageIdleTime, [this] { DropIdlePages(); });
  }
}

bool Pager::TryToDrop(Page& page) {
  if (!outbox_.IsOpen(page.saved_) || page.charge_.use_count() > 1 || !page.Drop()) return false;
  by_use_.erase(std::exchange(page.use_, 0));
  page.charge_.reset();
  return true;
}

void Pager::DropIdlePages() {
  while (!by_use_.empty() && by_use_.begin()->second->used_at_ + kPageIdleTime <= timers_.now()) {
    Page& page = *by_use_.begin()->second;
    if (!TryToDrop(page)) Touch(page);
  }
  if (by_use_.empty()) return;
  idle_timer_.Set(timers_.now() + kPageIdleTime, [this] { DropIdlePages(); });
}

bool Pager::MakeRoom(int64_t bytes, int64_t limit) {
  bool will_free = outbox_.answers().used() > 0 || !awaiting_page_.empty() || !ready_.empty();
  // Dropping one page may destroy others, so no iterator is kept across it.
  for (uint64_t use = 0; used() + bytes > resting_limit_;) {
    const auto next = by_use_.upper_bound(use);
    if (next == by_use_.end()) break;
    use = next->first;
    will_free |= !outbox_.IsOpen(next->second->saved_);
    TryToDrop(*next->second);
  }
  return used() + bytes <= limit || !will_free;
}

bool Pager::Ready(CallId call, const MemoryNeed& need) {
  Pins pins;
  pins.reserve(need.pages.size());
  for (Page* page : need.pages) {
    if (!page->in_memory()) return false;
    Touch(*page);
    pins.push_back(page->charge_);
  }
  if (call == resumed_ || !IsLarge(need)) return true;
  // Newcomers queue too, or they could keep the pages pinned whose room others wait for.
  if (starved()) return false;
  return need.copied < kLargeMessageBytes || MakeRoom(need.copied, busy_limit_);
}

void Pager::Await(CallId call, const std::string& job_id, const MemoryNeed& need, Resume resume) {
  CHECK(!IsWaiting(call));
  Waiter& waiter = waiters_[call];
  waiter.pages.reserve(need.pages.size());
  for (const Page* page : need.pages) waiter.pages.push_back(page->id_);
  std::ranges::sort(waiter.pages);
  waiter.pages.erase(std::unique(waiter.pages.begin(), waiter.pages.end()), waiter.pages.end());
  waiter.copied = need.copied;
  waiter.resume = std::move(resume);
  if (IsLarge(need)) {
    turns_.Push(job_id, call);
  } else {
    Admit(call, /*needs_room=*/false);
  }
}

void Pager::Cancel(CallId call) {
  if (waiters_.erase(call) > 0) turns_.Erase(call);
}

bool Pager::Admit(CallId call, bool needs_room) {
  Waiter& waiter = waiters_.at(call);
  Pins pins;
  int64_t missing = waiter.copied;
  for (const uint64_t id : waiter.pages) {
    const auto page = pages_.find(id);
    if (page == pages_.end()) continue;
    if (page->second->charge_ != nullptr) {
      pins.push_back(page->second->charge_);
    } else {
      missing += page->second->size_;
    }
  }
  if (needs_room && missing >= kLargeMessageBytes && !MakeRoom(missing, busy_limit_)) return false;

  pins.push_back(std::make_shared<MemoryCharge>(pages_account_, waiter.copied));
  for (const uint64_t id : waiter.pages) {
    const auto found = pages_.find(id);
    if (found == pages_.end() || found->second->in_memory()) continue;
    Page& page = *found->second;
    if (!page.loading_) {
      page.loading_ = true;
      page.charge_ = std::make_shared<MemoryCharge>(pages_account_, page.size_);
      pins.push_back(page.charge_);
      outbox_.AddRead({id, page.rows()});
    }
    awaiting_page_[id].push_back(call);
    ++waiter.pages_to_come;
  }
  waiter.pins = std::move(pins);
  if (waiter.pages_to_come == 0) ready_.push_back(call);
  return true;
}

void Pager::Loaded(uint64_t read, absl::StatusOr<std::vector<Row>> rows) {
  // A page that is gone was replaced or removed, so its rows may be another's by now.
  absl::Status loaded;
  if (const auto found = pages_.find(read); found != pages_.end()) {
    Page& page = *found->second;
    loaded = rows.ok() ? page.Fill(*std::move(rows)) : rows.status();
    page.loading_ = false;
    if (loaded.ok()) {
      Touch(page);
    } else {
      page.charge_.reset();
    }
  }
  const auto calls = awaiting_page_.extract(read);
  for (const CallId call : calls.mapped()) {
    const auto waiter = waiters_.find(call);
    if (waiter == waiters_.end()) continue;
    waiter->second.loaded.Update(loaded);
    if (--waiter->second.pages_to_come == 0) ready_.push_back(call);
  }
}

void Pager::ResumeCall(CallId call) {
  auto node = waiters_.extract(call);
  if (!node) return;
  resumed_ = call;
  node.mapped().resume(node.mapped().loaded);
  resumed_ = 0;
}

bool Pager::Step() {
  bool resumed = false;
  while (true) {
    if (!ready_.empty()) {
      const CallId call = ready_.front();
      ready_.pop_front();
      ResumeCall(call);
      resumed = true;
    } else if (!turns_.empty() && Admit(turns_.front(), /*needs_room=*/true)) {
      turns_.Pop();
    } else {
      break;
    }
  }
  full_ = used() > resting_limit_ && !MakeRoom(0, resting_limit_);
  return resumed;
}

void Pager::CheckInvariants() const {
  int64_t bytes = 0;
  for (const auto& [id, page] : pages_) {
    CHECK_EQ(page->use_ != 0, page->in_memory() && outbox_.durable());
    CHECK_EQ(page->loading_, awaiting_page_.contains(id));
    if (page->charge_ != nullptr) bytes += page->size_;
  }
  // Pages that were replaced still count while an answer holds them.
  CHECK_LE(bytes, pages_account_.used());
}

}  // namespace muster
