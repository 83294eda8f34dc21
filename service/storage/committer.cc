#include "service/storage/committer.h"

#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/console.h"

namespace muster {

Committer::Committer(std::function<absl::Status(const std::vector<Write>&)> commit,
                     std::function<void(uint64_t)> on_committed)
    : commit_(std::move(commit)), on_committed_(std::move(on_committed)) {}

Committer::~Committer() { ending_.Notify(); }

void Committer::Submit(std::vector<Write> writes, uint64_t serial) {
  if (writes.empty()) return;
  const absl::MutexLock lock(&mutex_);
  if (waiting_.empty()) thread_.Post([this] { CommitWaiting(); });
  waiting_.insert(waiting_.end(), std::make_move_iterator(writes.begin()),
                  std::make_move_iterator(writes.end()));
  serial_ = serial;
}

void Committer::CommitWaiting() {
  std::vector<Write> batch;
  uint64_t serial = 0;
  {
    const absl::MutexLock lock(&mutex_);
    batch.swap(waiting_);
    serial = serial_;
  }
  if (gave_up_) return;
  if (const absl::Status status = commit_(batch); !status.ok()) {
    Say(absl::StrCat("cannot store the server's state: ", status.message(),
                     "; tasks run on, and calls that change a job wait until it can be stored"));
    do {
      gave_up_ = ending_.WaitForNotificationWithTimeout(absl::Milliseconds(250));
      if (gave_up_) return;
    } while (!commit_(batch).ok());
    Say("the server's state is being stored again");
  }
  on_committed_(serial);
}

}  // namespace muster
