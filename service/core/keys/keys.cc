#include "service/core/keys/keys.h"

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A watcher's message stays under a stock client's limit, unless one value does not.
constexpr int64_t kWatchBatchBytes = 2 * kMiB;

// What an entry takes in an answer, beyond its key and value.
constexpr int64_t kEntryFramingBytes = 32;

absl::Status CheckAnswerSize(const MemoryNeed& need, const MemoryBudget& budget) {
  if (need.bytes() <= budget.answer()) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the answer would pass the limit of ", HumanBytes(budget.answer()),
                   "; ask for fewer keys at a time",
                   budget.answer() < kMaxMessageBytes ? "; " + budget.Advice() : ""));
}

// `Response` is a ReadResponse or a WatchResponse.
template <typename Response>
void AddEntry(const std::string& key, const StoredValue& value, bool with_value,
              SharingAnswer<Response>& answer) {
  v1::Entry entry;
  entry.set_key(key);
  entry.set_revision(value.revision);
  entry.set_deleted(value.deleted);
  if (with_value && value.large != nullptr) {
    answer.AddElement(Response::kEntriesFieldNumber, entry, entry.kValueFieldNumber, *value.large);
    return;
  }
  if (with_value) entry.set_value(value.small);
  *answer.response().add_entries() = std::move(entry);
}

void Unlist(absl::flat_hash_map<std::string, std::set<CallId>>& lists, const std::string& name,
            CallId call) {
  const auto list = lists.find(name);
  if (list != lists.end() && list->second.erase(call) > 0 && list->second.empty()) {
    lists.erase(list);
  }
}

}  // namespace

absl::StatusOr<MemoryNeed> Keys::NeedOf(const v1::BroadcastRequest& request) const {
  MemoryNeed need = store_.NeedOf(request);
  const int64_t limit = context_.budget.total / 2;
  if (need.bytes() <= limit) return need;
  return absl::OutOfRangeError(absl::StrCat("the batch depends on ", HumanBytes(need.bytes()),
                                            " of values, and the limit is ", HumanBytes(limit),
                                            "; split it; ", context_.budget.Advice()));
}

std::vector<std::string> Keys::Broadcast(CallId call, v1::BroadcastRequest request) {
  absl::StatusOr<KeyStore::Applied> applied =
      sealed_ && !store_.Remembers(request.request_id()) ? aborted_ : store_.Apply(request);
  if (!applied.ok()) {
    context_.outbox.Fail(call, applied.status(), context_.outbox.gate());
    return {};
  }
  for (const std::string& key : applied->changed) {
    Unblock(key);
    TellWatchers(key);
  }

  SharingAnswer<v1::BroadcastResponse> answer;
  int64_t room = context_.budget.answer() * 3 / 4;
  for (int i = 0; i < request.changes_size(); ++i) {
    v1::BroadcastResponse::Outcome& outcome = *applied->response.mutable_outcomes(i);
    const StoredValue* current =
        outcome.applied() || room <= 0 ? nullptr : store_.Find(request.changes(i).key());
    if (current != nullptr) room -= current->size();
    if (current != nullptr && current->large != nullptr) {
      answer.AddElement(v1::BroadcastResponse::kOutcomesFieldNumber, outcome,
                        outcome.kCurrentFieldNumber, *current->large);
      continue;
    }
    if (current != nullptr) outcome.set_current(current->small);
    *answer.response().add_outcomes() = std::move(outcome);
  }
  answer.response().set_revision(applied->response.revision());
  context_.outbox.Send(std::move(answer).Finish(call), context_.outbox.gate());
  return std::move(applied->changed);
}

bool Keys::FindMissing(const v1::WaitRequest& request, int& at) const {
  // This goes all the way round, since an earlier key may have been deleted meanwhile.
  for (int seen = 0; seen < request.keys_size(); ++seen, at = (at + 1) % request.keys_size()) {
    if (store_.Find(request.keys(at)) == nullptr) return true;
  }
  return false;
}

std::string Keys::DescribeMissing(const v1::WaitRequest& request) const {
  constexpr size_t kNamed = 10;
  std::vector<std::string> names;
  size_t missing = 0;
  for (const std::string& key : request.keys()) {
    if (store_.Find(key) == nullptr && ++missing <= kNamed) names.push_back(Quoted(key));
  }
  return (missing == 1 ? "key " : "keys ") + ListSome(names, kNamed, missing);
}

void Keys::Wait(CallId call, const v1::WaitRequest& request) {
  WaitUntil(call, request, context_.timers.After(request.timeout_s()));
}

void Keys::WaitUntil(CallId call, const v1::WaitRequest& request, absl::Time deadline) {
  int at = 0;
  if (!FindMissing(request, at)) {
    AnswerWait(call, request, deadline);
  } else if (!aborted_.ok()) {
    context_.outbox.Fail(call, Annotate(aborted_, "no " + DescribeMissing(request)),
                         context_.outbox.gate());
  } else if (absl::Status status = Block(call, {request, at, deadline}); !status.ok()) {
    context_.outbox.Fail(call, std::move(status));
  }
}

absl::Status Keys::Block(CallId call, Waiting blocked) {
  for (const std::string& key : blocked.request.keys()) {
    RETURN_IF_ERROR(CheckByteLimit("a key", key.size(), kMaxKeyBytes));
  }
  const Waiting& waiting = waiting_[call] = std::move(blocked);
  blocked_on_[waiting.request.keys(waiting.at)].insert(call);
  context_.calls.Hold(
      call, waiting.deadline, [this, &waiting] { return DescribeMissing(waiting.request); },
      [this, &waiting, call] {
        Unlist(blocked_on_, waiting.request.keys(waiting.at), call);
        waiting_.erase(call);
      });
  return absl::OkStatus();
}

void Keys::AnswerWait(CallId call, const v1::WaitRequest& request, absl::Time deadline) {
  MemoryNeed need = {.copied = request.keys_size() * kEntryFramingBytes};
  for (const std::string& key : request.keys()) store_.Find(key)->AddTo(need);
  if (absl::Status status = CheckAnswerSize(need, context_.budget); !status.ok()) {
    context_.calls.Fail(call, std::move(status));
    return;
  }
  if (!context_.pager.Ready(call, need)) {
    // The keys are there, so the time-out does not apply unless one is deleted meanwhile.
    Pager::Resume resume = [this, call, request, deadline](const absl::Status& loaded) {
      context_.calls.Remove(call);
      if (loaded.ok()) {
        WaitUntil(call, request, deadline);
      } else {
        context_.outbox.Fail(call, loaded);
      }
    };
    context_.calls.Remove(call);
    paged_.insert(call);
    context_.calls.Hold(call, absl::InfiniteFuture(), nullptr, [this, call] {
      paged_.erase(call);
      context_.pager.Cancel(call);
    });
    context_.pager.Await(call, context_.job.id(), need, std::move(resume));
    return;
  }
  SharingAnswer<v1::WaitResponse> answer;
  for (const std::string& key : request.keys()) {
    const StoredValue& value = *store_.Find(key);
    if (value.large != nullptr) {
      answer.AddValue(v1::WaitResponse::kValuesFieldNumber, *value.large);
    } else {
      answer.response().add_values(value.small);
    }
  }
  context_.outbox.Send(std::move(answer).Finish(call), context_.outbox.gate());
  context_.calls.Remove(call);
}

void Keys::Unblock(const std::string& key) {
  const auto blocked = blocked_on_.extract(key);
  if (!blocked) return;
  for (const CallId call : blocked.mapped()) {
    Waiting& waiting = waiting_.at(call);
    if (FindMissing(waiting.request, waiting.at)) {
      blocked_on_[waiting.request.keys(waiting.at)].insert(call);
    } else {
      AnswerWait(call, waiting.request, waiting.deadline);
    }
  }
}

template <typename Visit>
void Keys::ForEachRead(const v1::ReadRequest& request, Visit visit) const {
  for (const std::string& key : request.keys()) {
    if (const StoredValue* value = store_.Find(key)) visit(key, *value);
  }
  if (!request.has_prefix()) return;
  store_.Scan(request.prefix(), [&](const std::string& key, const StoredValue& value) {
    if (!value.deleted) visit(key, value);
    return true;
  });
}

absl::StatusOr<MemoryNeed> Keys::NeedOf(const v1::ReadRequest& request) const {
  MemoryNeed need;
  ForEachRead(request, [&](const std::string& key, const StoredValue& value) {
    need.copied += std::ssize(key) + kEntryFramingBytes;
    if (!request.keys_only()) value.AddTo(need);
  });
  RETURN_IF_ERROR(CheckAnswerSize(need, context_.budget));
  return need;
}

void Keys::Read(CallId call, const v1::ReadRequest& request) {
  SharingAnswer<v1::ReadResponse> answer;
  ForEachRead(request, [&](const std::string& key, const StoredValue& value) {
    AddEntry(key, value, !request.keys_only(), answer);
  });
  answer.response().set_revision(store_.revision());
  context_.outbox.Send(std::move(answer).Finish(call), context_.outbox.gate());
}

void Keys::Watcher::Note(int64_t revision) {
  first_unsent = first_unsent == 0 ? revision : std::min(first_unsent, revision);
  last_unsent = std::max(last_unsent, revision);
}

void Keys::Watch(CallId call, const v1::WatchRequest& request) {
  Watcher& watcher = watchers_[call];
  watcher.prefix = request.prefix();
  if (request.after_revision() == 0) watcher.started_at = store_.revision();
  store_.Scan(watcher.prefix, [&](const std::string& /*key*/, const StoredValue& value) {
    if (value.revision > request.after_revision()) watcher.Note(value.revision);
    return true;
  });
  watching_[watcher.prefix.size()][watcher.prefix].insert(call);
  context_.calls.Stream(
      call, [this, call] { return NextChanges(call); },
      [this, &watcher, call] {
        const auto lists = watching_.find(watcher.prefix.size());
        Unlist(lists->second, watcher.prefix, call);
        if (lists->second.empty()) watching_.erase(lists);
        watchers_.erase(call);
        context_.pager.Cancel(call);
      });
}

void Keys::TellWatchers(const std::string& key) {
  for (const auto& [length, lists] : watching_) {
    if (length > key.size()) break;
    const auto list = lists.find(absl::string_view(key).substr(0, length));
    if (list == lists.end()) continue;
    for (const CallId call : list->second) {
      watchers_.at(call).Note(store_.Latest(key).revision);
      context_.calls.Wake(call);
    }
  }
}

void Keys::AwaitRoomToWatch(CallId call, const MemoryNeed& need) {
  context_.pager.Await(call, context_.job.id(), need, [this, call](const absl::Status& loaded) {
    watchers_.at(call).prepared = loaded.ok() ? NextChanges(call) : OpenCalls::Next{.end = loaded};
    context_.calls.Wake(call);
  });
}

OpenCalls::Next Keys::NextChanges(CallId call) {
  Watcher& watcher = watchers_.at(call);
  if (watcher.prepared) {
    OpenCalls::Next next = *std::move(watcher.prepared);
    watcher.prepared.reset();
    context_.calls.Wake(call);
    return next;
  }
  if (context_.pager.IsWaiting(call)) return {};

  std::vector<std::pair<const std::string*, const StoredValue*>> batch;
  MemoryNeed need;
  int64_t bytes = 0;
  int64_t first_left = 0;
  const auto take = [&](const std::string& key, const StoredValue& value) {
    if (!key.starts_with(watcher.prefix)) return true;
    if (value.deleted && value.revision <= watcher.started_at) return true;
    bytes += std::ssize(key) + value.size() + kEntryFramingBytes;
    if (bytes > kWatchBatchBytes && !batch.empty()) {
      first_left = value.revision;
      return false;
    }
    batch.emplace_back(&key, &value);
    need.copied += std::ssize(key) + kEntryFramingBytes;
    value.AddTo(need);
    return true;
  };
  store_.ScanRevisions(watcher.first_unsent, watcher.last_unsent, take);
  if (!context_.pager.Ready(call, need)) {
    AwaitRoomToWatch(call, need);
    return {};
  }

  OpenCalls::Next next{.gate = context_.outbox.gate()};
  if (!watcher.greeted || !batch.empty()) {
    SharingAnswer<v1::WatchResponse> answer;
    for (const auto& [key, value] : batch) AddEntry(*key, *value, /*with_value=*/true, answer);
    answer.response().set_attempt(context_.attempt);
    answer.response().set_revision(first_left != 0 ? first_left - 1 : store_.revision());
    next.rest = std::move(answer).Finish(call);
    next.message = std::move(next.rest.message);
  }
  watcher.greeted = true;
  watcher.first_unsent = first_left;
  if (first_left != 0) {
    context_.calls.Wake(call);
    return next;
  }
  watcher.last_unsent = 0;
  if (!aborted_.ok()) next.end = succeeded_ ? absl::OkStatus() : aborted_;
  return next;
}

void Keys::Abort(const absl::Status& why) {
  aborted_ = why;
  while (!waiting_.empty()) {
    const auto& [call, waiting] = *waiting_.begin();
    context_.calls.Fail(call, Annotate(why, "no " + DescribeMissing(waiting.request)));
  }
  for (const auto& [call, watcher] : watchers_) context_.calls.Wake(call);
}

void Keys::Seal(const absl::Status& why, bool succeeded) {
  sealed_ = true;
  store_.Seal();
  succeeded_ = succeeded;
  Abort(why);
}

void Keys::Close(const absl::Status& why) {
  Abort(why);
  while (!paged_.empty()) context_.calls.Fail(*paged_.begin(), why);
  while (!watchers_.empty()) context_.calls.Fail(watchers_.begin()->first, why);
}

void Keys::CheckInvariants() const {
  store_.CheckInvariants();
  CHECK(aborted_.ok() || waiting_.empty());
  size_t blocked = 0;
  for (const auto& [key, calls] : blocked_on_) {
    CHECK(store_.Find(key) == nullptr) << "a call waits for a key that exists";
    blocked += calls.size();
  }
  CHECK_EQ(blocked, waiting_.size());
  for (const auto& [call, waiting] : waiting_) {
    CHECK(context_.calls.IsOpen(call));
    CHECK(blocked_on_.at(waiting.request.keys(waiting.at)).contains(call));
  }
  for (const auto& [call, watcher] : watchers_) {
    CHECK(context_.calls.IsOpen(call));
    CHECK(watching_.at(watcher.prefix.size()).at(watcher.prefix).contains(call));
    CHECK_LE(watcher.first_unsent, watcher.last_unsent);
  }
  for (const CallId call : paged_) CHECK(context_.pager.IsWaiting(call));
}

}  // namespace muster
