#include "service/storage/group_committer.h"

#include <iterator>

#include "absl/strings/str_cat.h"

namespace muster {
namespace {

int64_t BytesOfWrites(const std::vector<Write>& writes) {
  size_t bytes = 0;
  for (const Write& write : writes) {
    bytes += write.row.key.size() + write.row.value.size() + write.shared.size();
  }
  return static_cast<int64_t>(bytes) + std::ssize(writes) * kRowOverheadBytes;
}

}  // namespace

GroupCommitter::GroupCommitter(std::function<absl::Status(const std::vector<Write>&)> commit,
                               std::function<void(uint64_t)> on_committed,
                               std::function<void(const std::string&)> warn)
    : commit_(std::move(commit)), on_committed_(std::move(on_committed)), warn_(std::move(warn)) {}

GroupCommitter::~GroupCommitter() {
  const MutexLock lock(mutex_);
  closing_ = true;
  closed_.NotifyAll();
}

void GroupCommitter::Submit(std::vector<Write> writes, uint64_t serial) {
  if (writes.empty()) return;
  backlog_bytes_ += BytesOfWrites(writes);
  const MutexLock lock(mutex_);
  if (waiting_.empty()) thread_.Post([this] { CommitWaiting(); });
  std::ranges::move(writes, std::back_inserter(waiting_));
  serial_ = serial;
}

void GroupCommitter::BetweenCommits(std::function<void()> read) {
  const MutexLock lock(mutex_);
  if (reads_.empty()) thread_.Post([this] { RunReads(); });
  reads_.push_back(std::move(read));
}

void GroupCommitter::RunReads() {
  std::vector<std::function<void()>> reads;
  {
    const MutexLock lock(mutex_);
    reads.swap(reads_);
  }
  for (const std::function<void()>& read : reads) read();
}

void GroupCommitter::CommitWaiting() {
  std::vector<Write> batch;
  uint64_t serial = 0;
  {
    const MutexLock lock(mutex_);
    batch.swap(waiting_);
    serial = serial_;
  }
  if (gave_up_) return;
  if (const absl::Status status = commit_(batch); !status.ok()) {
    warn_(absl::StrCat("cannot store the server's state: ", status.message(),
                       "; tasks run on, and calls that change a job wait until it can be stored"));
    do {
      gave_up_ = !WaitToRetry();
      if (gave_up_) return;
      RunReads();
    } while (!commit_(batch).ok());
    warn_("the server's state is being stored again");
  }
  backlog_bytes_ -= BytesOfWrites(batch);
  batch.clear();
  on_committed_(serial);
}

bool GroupCommitter::WaitToRetry() {
  const MutexLock lock(mutex_);
  if (!closing_) closed_.Wait(mutex_, absl::Milliseconds(250));
  return !closing_;
}

}  // namespace muster
