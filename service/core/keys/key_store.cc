#include "service/core/keys/key_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/diagnostics.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/limits.h"

namespace muster {
namespace {

constexpr absl::Duration kRequestMemory = absl::Minutes(15);
constexpr size_t kRememberedRequests = 1 << 18;
// However little memory is left, a job remembers this many bytes of requests.
constexpr int64_t kLeastRequestBytes = 256 * kKiB;

int64_t RequestFootprint(const std::string& id, const record::Request& record) {
  constexpr int64_t kBytesPerOutcome = 64;
  return kRowOverheadBytes + 2 * std::ssize(id) +
         kBytesPerOutcome * record.response().outcomes_size();
}

bool IsLargeValue(const absl::Cord& value) {
  return std::cmp_greater(value.size(), kLargestInlineValue);
}

// Turns `value` into the key's value after `change`, if that applies. `exists` says whether the key
// does. `value` need hold its bytes only if the operation depends on them.
absl::Status ApplyChange(v1::Change& change, bool exists, absl::Cord& value,
                         v1::BroadcastResponse::Outcome& outcome) {
  outcome.set_applied(true);
  switch (change.op()) {
    case v1::Change::SET:
    case v1::Change::APPEND:
      break;
    case v1::Change::SET_IF_ABSENT:
      outcome.set_applied(!exists);
      break;
    case v1::Change::COMPARE_AND_SET:
      outcome.set_applied(exists && value == change.expected());
      break;
    case v1::Change::DELETE:
      outcome.set_applied(exists);
      change.clear_value();
      break;
    case v1::Change::ADD: {
      const std::string text(value.Subcord(0, kLargestInlineValue));
      int64_t sum = 0;
      if ((exists && (IsLargeValue(value) || !absl::SimpleAtoi(text, &sum))) ||
          __builtin_add_overflow(sum, change.amount(), &sum)) {
        return absl::FailedPreconditionError(absl::StrCat("cannot add ", change.amount(), " to ",
                                                          Quoted(change.key()), ", which holds ",
                                                          Quoted(text)));
      }
      outcome.set_sum(sum);
      change.set_value(absl::StrCat(sum));
      break;
    }
    default:
      return InvalidArgument("changes.op: ", change.op(), " is not an operation");
  }
  if (change.op() != v1::Change::APPEND) value.Clear();
  value.Append(std::move(*change.mutable_value()));
  RETURN_IF_ERROR(CheckByteLimit("a key", change.key().size(), kMaxKeyBytes));
  return CheckByteLimit("a value", value.size(), kMaxValueBytes);
}

}  // namespace

absl::Status CheckByteLimit(absl::string_view what, size_t size, int64_t limit) {
  if (static_cast<int64_t>(size) <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(what, " has ", size, " bytes; the limit is ", HumanBytes(limit)));
}

void KeyStore::Sizes::Add(int sign, const std::string& key, int64_t value_bytes, bool large) {
  // The protocol states this figure.
  constexpr int64_t kCountedPerKey = 128;
  counted += sign * (std::ssize(key) + value_bytes + kCountedPerKey);
  // A large value has the name of its rows, which holds the key in hex.
  const int64_t beside_key = large ? kRowOverheadBytes + 2 * std::ssize(key) : value_bytes;
  fixed += sign * (std::ssize(key) + beside_key + kRowOverheadBytes);
}

absl::Status KeyStore::Restore(const JobRows& rows) {
  RETURN_IF_ERROR(ReadNamedRows<record::Key>(rows, kKeyRows, [&](std::string name, auto record) {
    Map::value_type& entry = *keys_.try_emplace(std::move(name)).first;
    auto& [key, value] = entry;
    value.small = std::move(*record.mutable_value());
    if (record.large_size() > 0) {
      value.large =
          std::make_unique<LargeValue>(context_, key, record.large_size(), record.appends());
    }
    value.revision = record.revision();
    value.deleted = record.deleted();
    by_revision_[value.revision] = &entry;
    revision_ = std::max(revision_, value.revision);
    sizes_.Add(1, key, value.size(), value.large != nullptr);
  }));
  RETURN_IF_ERROR(
      ReadNamedRows<record::Request>(rows, kRequestRows, [&](std::string id, auto record) {
        request_bytes_ += RequestFootprint(id, record);
        request_ids_.push_back(id);
        requests_.emplace(std::move(id), std::move(record));
      }));
  std::stable_sort(request_ids_.begin(), request_ids_.end(), [&](const auto& a, const auto& b) {
    return requests_.at(a).at() < requests_.at(b).at();
  });
  // Callers could not retry while the server was away, so their time starts anew.
  for (auto& [id, record] : requests_) record.set_at(ToSeconds(context_.now()));
  charge_.Set(fixed_bytes());
  return absl::OkStatus();
}

const StoredValue* KeyStore::Find(const std::string& key) const {
  const auto found = keys_.find(key);
  return found == keys_.end() || found->second.deleted ? nullptr : &found->second;
}

MemoryNeed KeyStore::NeedOf(const v1::BroadcastRequest& request) const {
  MemoryNeed need;
  for (const v1::Change& change : request.changes()) {
    if (change.op() == v1::Change::SET) continue;
    // Only a repeat can find a value where a deletion did not apply.
    if (change.op() == v1::Change::DELETE && !Remembers(request.request_id())) continue;
    if (const StoredValue* value = Find(change.key())) value->AddTo(need);
  }
  // A batch may change one key many times, and its answer leaves out the values that do not fit.
  need.copied = std::min(need.copied, context_.budget.answer() / 2);
  std::ranges::sort(need.pages);
  need.pages.erase(std::unique(need.pages.begin(), need.pages.end()), need.pages.end());
  return need;
}

absl::StatusOr<KeyStore::Applied> KeyStore::Apply(v1::BroadcastRequest& request) {
  RETURN_IF_ERROR(CheckByteLimit("request_id", request.request_id().size(), kMaxIdBytes));
  if (const auto known = requests_.find(request.request_id()); known != requests_.end()) {
    if (known->second.response().outcomes_size() != request.changes_size()) {
      return InvalidArgument("request_id: ", Quoted(request.request_id()),
                             " was used for another batch");
    }
    return Applied{.response = known->second.response()};
  }
  ASSIGN_OR_RETURN(Applied applied, ApplyOnce(request));
  Remember(request.request_id(), applied.response);
  charge_.Set(fixed_bytes());
  return applied;
}

absl::StatusOr<KeyStore::Applied> KeyStore::ApplyOnce(v1::BroadcastRequest& request) {
  Applied applied;
  Draft draft;
  int64_t revision = revision_;
  for (v1::Change& change : *request.mutable_changes()) {
    Drafted next = {.deleted = true};
    if (const auto drafted = draft.find(change.key()); drafted != draft.end()) {
      // An append takes the value, and so can fill its last node. It always applies.
      next = change.op() == v1::Change::APPEND ? std::move(drafted->second) : drafted->second;
    } else if (const StoredValue* stored = Find(change.key())) {
      next = {
          .value = stored->large != nullptr ? stored->large->bytes() : absl::Cord(stored->small),
          .extends = stored->large != nullptr};
    }
    v1::BroadcastResponse::Outcome& outcome = *applied.response.add_outcomes();
    RETURN_IF_ERROR(ApplyChange(change, !next.deleted, next.value, outcome));
    if (!outcome.applied()) continue;
    next.revision = ++revision;
    next.deleted = change.op() == v1::Change::DELETE;
    next.extends &= change.op() == v1::Change::APPEND;
    draft[change.key()] = std::move(next);
  }

  Sizes sizes = sizes_;
  for (const auto& [key, drafted] : draft) {
    sizes.Add(1, key, static_cast<int64_t>(drafted.value.size()), IsLargeValue(drafted.value));
    const auto old = keys_.find(key);
    if (old != keys_.end()) sizes.Add(-1, key, old->second.size(), old->second.large != nullptr);
  }
  RETURN_IF_ERROR(CheckSizes(sizes));

  sizes_ = sizes;
  revision_ = revision;
  applied.response.set_revision(revision);
  applied.changed.reserve(draft.size());
  for (auto& [key, drafted] : draft) {
    Store(key, std::move(drafted));
    applied.changed.push_back(key);
  }
  return applied;
}

int64_t KeyStore::Allowance() const {
  const bool durable = context_.outbox.durable();
  const int64_t left =
      context_.budget.keys(durable) - context_.keys_account.used() + charge_.bytes();
  // A job on a shared server takes at most half, which leaves room for the next.
  return std::max<int64_t>(durable ? left / 2 : left, 0);
}

absl::Status KeyStore::CheckSizes(const Sizes& sizes) const {
  RETURN_IF_ERROR(
      CheckByteLimit("with this batch, the job's key store", sizes.counted, kMaxJobKeyBytes));
  const bool durable = context_.outbox.durable();
  const auto in_memory = [durable](const Sizes& of) {
    return durable ? of.fixed : std::max(of.fixed, of.counted);
  };
  if (in_memory(sizes) <= std::max(Allowance(), in_memory(sizes_))) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("with this batch, the job's keys", durable ? " and small values" : "",
                   " would take ", HumanBytes(in_memory(sizes)), " of memory, and its limit is ",
                   HumanBytes(Allowance()), "; ", context_.budget.Advice()));
}

void KeyStore::Store(const std::string& key, Drafted drafted) {
  Map::value_type& entry = *keys_.try_emplace(key).first;
  StoredValue& value = entry.second;
  by_revision_.erase(value.revision);
  by_revision_[drafted.revision] = &entry;
  value.revision = drafted.revision;
  value.deleted = drafted.deleted;
  if (value.large != nullptr && !drafted.extends) {
    value.large->Erase();
    value.large.reset();
  }
  std::string small;
  if (IsLargeValue(drafted.value)) {
    if (value.large == nullptr) value.large = std::make_unique<LargeValue>(context_, key, 0, 0);
    value.large->Extend(std::move(drafted.value));
  } else {
    small = std::string(drafted.value);
  }
  value.small.swap(small);
  if (!context_.outbox.durable()) return;

  record::Key record;
  record.set_value(value.small);
  record.set_revision(value.revision);
  record.set_deleted(value.deleted);
  if (value.large != nullptr) {
    record.set_large_size(value.large->size());
    record.set_appends(value.large->appends());
  }
  context_.Save(NamedRow(kKeyRows, key), record);
}

void KeyStore::Remember(const std::string& request_id, const v1::BroadcastResponse& response) {
  if (request_id.empty()) return;
  const double oldest = ToSeconds(context_.now() - kRequestMemory);
  const int64_t most_bytes = std::max(Allowance() / 4, kLeastRequestBytes);
  while (!request_ids_.empty() &&
         (request_ids_.size() > kRememberedRequests || request_bytes_ > most_bytes ||
          requests_.at(request_ids_.front()).at() < oldest)) {
    const auto forgotten = requests_.extract(request_ids_.front());
    context_.Erase(NamedRow(kRequestRows, forgotten.key()));
    request_bytes_ -= RequestFootprint(forgotten.key(), forgotten.mapped());
    request_ids_.pop_front();
  }
  record::Request& record = requests_[request_id];
  *record.mutable_response() = response;
  record.set_at(ToSeconds(context_.now()));
  request_ids_.push_back(request_id);
  request_bytes_ += RequestFootprint(request_id, record);
  context_.Save(NamedRow(kRequestRows, request_id), record);
}

void KeyStore::CheckInvariants() const {
  Sizes sizes;
  for (const auto& [key, value] : keys_) {
    sizes.Add(1, key, value.size(), value.large != nullptr);
    CHECK_LE(value.revision, revision_);
    CHECK_EQ(&by_revision_.at(value.revision)->second, &value);
  }
  CHECK_EQ(sizes.counted, sizes_.counted);
  CHECK_EQ(sizes.fixed, sizes_.fixed);
  CHECK_EQ(by_revision_.size(), keys_.size());
  CHECK_EQ(request_ids_.size(), requests_.size());
}

}  // namespace muster
