#include "service/core/keys/keys.h"

#include <utility>

#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

// A watcher's message stays under a stock client's limit, unless one value does not.
constexpr int64_t kWatchBatchBytes = 2 * kMiB;

// Counts an answer's size before its values are copied.
class AnswerRoom {
 public:
  bool Take(size_t bytes) {
    constexpr int64_t kFraming = 32;
    left_ -= static_cast<int64_t>(bytes) + kFraming;
    return left_ >= 0;
  }
  absl::Status status() const {
    if (left_ >= 0) return absl::OkStatus();
    return absl::OutOfRangeError(absl::StrCat("the answer would pass the limit of ",
                                              HumanBytes(kMaxMessageBytes),
                                              "; ask for fewer keys at a time"));
  }

 private:
  int64_t left_ = kMaxMessageBytes;
};

void FillEntry(const std::string& key, const record::Key& record, bool with_value,
               v1::Entry& entry) {
  entry.set_key(key);
  if (with_value) entry.set_value(record.value());
  entry.set_revision(record.revision());
  entry.set_deleted(record.deleted());
}

void Unlist(absl::flat_hash_map<std::string, std::set<CallId>>& lists, const std::string& name,
            CallId call) {
  const auto list = lists.find(name);
  if (list != lists.end() && list->second.erase(call) > 0 && list->second.empty()) {
    lists.erase(list);
  }
}

}  // namespace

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
  context_.outbox.Answer(call, applied->response, context_.outbox.gate());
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

absl::Status Keys::Wait(CallId call, const v1::WaitRequest& request) {
  int at = 0;
  if (!FindMissing(request, at)) {
    AnswerWait(call, request);
    return absl::OkStatus();
  }
  if (!aborted_.ok()) return Annotate(aborted_, "no " + DescribeMissing(request));
  for (const std::string& key : request.keys()) {
    RETURN_IF_ERROR(CheckByteLimit("a key", key.size(), kMaxKeyBytes));
  }
  const Waiting& waiting = waiting_[call] = {request, at};
  blocked_on_[request.keys(at)].insert(call);
  context_.calls.Hold(
      call, context_.timers.After(request.timeout_s()),
      [this, &waiting] { return DescribeMissing(waiting.request); },
      [this, &waiting, call] {
        Unlist(blocked_on_, waiting.request.keys(waiting.at), call);
        waiting_.erase(call);
      });
  return absl::OkStatus();
}

void Keys::AnswerWait(CallId call, const v1::WaitRequest& request) {
  v1::WaitResponse response;
  AnswerRoom room;
  for (const std::string& key : request.keys()) {
    const std::string& value = store_.Find(key)->value();
    if (!room.Take(value.size())) {
      context_.calls.Fail(call, room.status());
      return;
    }
    response.add_values(value);
  }
  context_.calls.Answer(call, response, context_.outbox.gate());
}

void Keys::Unblock(const std::string& key) {
  const auto blocked = blocked_on_.extract(key);
  if (!blocked) return;
  for (const CallId call : blocked.mapped()) {
    Waiting& waiting = waiting_.at(call);
    if (FindMissing(waiting.request, waiting.at)) {
      blocked_on_[waiting.request.keys(waiting.at)].insert(call);
    } else {
      AnswerWait(call, waiting.request);
    }
  }
}

absl::StatusOr<v1::ReadResponse> Keys::Read(const v1::ReadRequest& request) const {
  v1::ReadResponse response;
  AnswerRoom room;
  const auto add = [&](const std::string& key, const record::Key& record) {
    if (record.deleted()) return true;
    if (!room.Take(key.size() + (request.keys_only() ? 0 : record.value().size()))) return false;
    FillEntry(key, record, !request.keys_only(), *response.add_entries());
    return true;
  };
  for (const std::string& key : request.keys()) {
    if (const record::Key* record = store_.Find(key)) add(key, *record);
  }
  if (request.has_prefix()) store_.Scan(request.prefix(), add);
  RETURN_IF_ERROR(room.status());
  response.set_revision(store_.revision());
  return response;
}

void Keys::Watcher::Note(const std::string& key, int64_t revision) {
  unsent.erase(std::exchange(revisions[key], revision));
  unsent.emplace(revision, key);
}

void Keys::Watch(CallId call, const v1::WatchRequest& request) {
  Watcher& watcher = watchers_[call];
  watcher.prefix = request.prefix();
  store_.Scan(watcher.prefix, [&](const std::string& key, const record::Key& record) {
    const bool fresh_start = request.after_revision() == 0;
    if (record.revision() > request.after_revision() && !(fresh_start && record.deleted())) {
      watcher.Note(key, record.revision());
    }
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
      });
}

void Keys::TellWatchers(const std::string& key) {
  for (const auto& [length, lists] : watching_) {
    if (length > key.size()) break;
    const auto list = lists.find(absl::string_view(key).substr(0, length));
    if (list == lists.end()) continue;
    for (const CallId call : list->second) {
      watchers_.at(call).Note(key, store_.Latest(key).revision());
      context_.calls.Wake(call);
    }
  }
}

OpenCalls::Next Keys::NextChanges(CallId call) {
  Watcher& watcher = watchers_.at(call);
  v1::WatchResponse response;
  response.set_attempt(context_.attempt);
  response.set_revision(store_.revision());
  int64_t bytes = 0;
  for (auto& unsent = watcher.unsent; !unsent.empty(); unsent.erase(unsent.begin())) {
    const auto& [revision, key] = *unsent.begin();
    const record::Key& record = store_.Latest(key);
    bytes += static_cast<int64_t>(key.size() + record.ByteSizeLong()) + 8;
    if (bytes > kWatchBatchBytes && !response.entries().empty()) {
      response.set_revision(revision - 1);
      break;
    }
    FillEntry(key, record, true, *response.add_entries());
    watcher.revisions.erase(key);
  }

  OpenCalls::Next next{.gate = context_.outbox.gate()};
  if (!watcher.greeted || !response.entries().empty()) next.message = response.SerializeAsString();
  watcher.greeted = true;
  if (!watcher.unsent.empty()) {
    context_.calls.Wake(call);
  } else if (!aborted_.ok()) {
    next.end = succeeded_ ? absl::OkStatus() : aborted_;
  }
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
  succeeded_ = succeeded;
  Abort(why);
}

void Keys::Close(const absl::Status& why) {
  Abort(why);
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
    CHECK_EQ(watcher.unsent.size(), watcher.revisions.size());
  }
}

}  // namespace muster
