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

int64_t Footprint(const std::string& key, const record::Key& record) {
  // Without this, a flood of tiny keys would take many times the limit in memory.
  constexpr int64_t kBookkeeping = 128;
  return static_cast<int64_t>(key.size() + record.value().size()) + kBookkeeping;
}

// Makes `change` a plain SET or DELETE, given the key's `current` value, if it applies.
absl::Status Resolve(const std::string* current, v1::Change& change,
                     v1::BroadcastResponse::Outcome& outcome) {
  outcome.set_applied(true);
  switch (change.op()) {
    case v1::Change::SET:
      break;
    case v1::Change::SET_IF_ABSENT:
      outcome.set_applied(current == nullptr);
      break;
    case v1::Change::COMPARE_AND_SET:
      outcome.set_applied(current != nullptr && *current == change.expected());
      break;
    case v1::Change::DELETE:
      outcome.set_applied(current != nullptr);
      change.clear_value();
      break;
    case v1::Change::APPEND:
      if (current != nullptr) change.mutable_value()->insert(0, *current);
      break;
    case v1::Change::ADD: {
      int64_t sum = 0;
      if ((current != nullptr && !absl::SimpleAtoi(*current, &sum)) ||
          __builtin_add_overflow(sum, change.amount(), &sum)) {
        return absl::FailedPreconditionError(absl::StrCat("cannot add ", change.amount(), " to ",
                                                          Quoted(change.key()), ", which holds ",
                                                          Quoted(*current)));
      }
      outcome.set_sum(sum);
      change.set_value(absl::StrCat(sum));
      break;
    }
    default:
      return InvalidArgument("changes.op: ", change.op(), " is not an operation");
  }
  RETURN_IF_ERROR(CheckByteLimit("a key", change.key().size(), kMaxKeyBytes));
  return CheckByteLimit("a value", change.value().size(), kMaxValueBytes);
}

}  // namespace

absl::Status CheckByteLimit(absl::string_view what, size_t size, int64_t limit) {
  if (static_cast<int64_t>(size) <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(what, " has ", size, " bytes; the limit is ", HumanBytes(limit)));
}

absl::Status KeyStore::Restore(const JobRows& rows) {
  RETURN_IF_ERROR(ReadNamedRows<record::Key>(rows, kKeyRows, [&](std::string key, auto record) {
    revision_ = std::max(revision_, record.revision());
    bytes_ += Footprint(key, record);
    keys_.emplace(std::move(key), std::move(record));
  }));
  RETURN_IF_ERROR(
      ReadNamedRows<record::Request>(rows, kRequestRows, [&](std::string id, auto record) {
        request_ids_.push_back(id);
        requests_.emplace(std::move(id), std::move(record));
      }));
  std::stable_sort(request_ids_.begin(), request_ids_.end(), [&](const auto& a, const auto& b) {
    return requests_.at(a).at() < requests_.at(b).at();
  });
  // Callers could not retry while the server was away, so their time starts anew.
  for (auto& [id, record] : requests_) record.set_at(ToSeconds(context_.now()));
  return absl::OkStatus();
}

const record::Key* KeyStore::Find(const std::string& key) const {
  const auto found = keys_.find(key);
  return found == keys_.end() || found->second.deleted() ? nullptr : &found->second;
}

absl::StatusOr<KeyStore::Applied> KeyStore::Apply(v1::BroadcastRequest& request) {
  RETURN_IF_ERROR(CheckByteLimit("request_id", request.request_id().size(), kMaxIdBytes));
  Applied applied;
  if (const auto known = requests_.find(request.request_id()); known != requests_.end()) {
    applied.response = known->second.response();
    if (applied.response.outcomes_size() != request.changes_size()) {
      return InvalidArgument("request_id: ", Quoted(request.request_id()),
                             " was used for another batch");
    }
  } else {
    ASSIGN_OR_RETURN(applied, ApplyOnce(request));
    Remember(request.request_id(), applied.response);
  }
  int64_t room = kMaxMessageBytes - kMaxValueBytes;
  for (int i = 0; i < request.changes_size() && room > 0; ++i) {
    if (applied.response.outcomes(i).applied()) continue;
    if (const record::Key* current = Find(request.changes(i).key())) {
      applied.response.mutable_outcomes(i)->set_current(current->value());
      room -= static_cast<int64_t>(current->value().size());
    }
  }
  return applied;
}

absl::StatusOr<KeyStore::Applied> KeyStore::ApplyOnce(v1::BroadcastRequest& request) {
  Applied applied;
  Draft draft;
  int64_t revision = revision_;
  for (v1::Change& change : *request.mutable_changes()) {
    const auto drafted = draft.find(change.key());
    const record::Key* current = drafted == draft.end() ? Find(change.key()) : &drafted->second;
    // This appends in place, or a batch of appends to one key would take quadratic time.
    if (drafted != draft.end() && change.op() == v1::Change::APPEND) {
      drafted->second.mutable_value()->append(change.value()).swap(*change.mutable_value());
      change.set_op(v1::Change::SET);
    }
    v1::BroadcastResponse::Outcome& outcome = *applied.response.add_outcomes();
    RETURN_IF_ERROR(Resolve(current != nullptr && !current->deleted() ? &current->value() : nullptr,
                            change, outcome));
    if (!outcome.applied()) continue;
    record::Key& record = draft[change.key()];
    record.mutable_value()->swap(*change.mutable_value());
    record.set_revision(++revision);
    record.set_deleted(change.op() == v1::Change::DELETE);
  }
  const int64_t bytes = bytes_ + Growth(draft);
  RETURN_IF_ERROR(CheckByteLimit("with this batch, the job's key store", bytes, kMaxJobKeyBytes));

  bytes_ = bytes;
  revision_ = revision;
  applied.response.set_revision(revision);
  for (auto& [key, record] : draft) {
    if (context_.outbox.durable()) context_.Save(NamedRow(kKeyRows, key), record);
    applied.changed.push_back(key);
    keys_[key] = std::move(record);
  }
  return applied;
}

int64_t KeyStore::Growth(const Draft& draft) const {
  int64_t growth = 0;
  for (const auto& [key, record] : draft) {
    growth += Footprint(key, record);
    if (const auto old = keys_.find(key); old != keys_.end()) growth -= Footprint(key, old->second);
  }
  return growth;
}

void KeyStore::Remember(const std::string& request_id, const v1::BroadcastResponse& response) {
  if (request_id.empty()) return;
  const double oldest = ToSeconds(context_.now() - kRequestMemory);
  while (!request_ids_.empty() && (request_ids_.size() > kRememberedRequests ||
                                   requests_.at(request_ids_.front()).at() < oldest)) {
    context_.Erase(NamedRow(kRequestRows, request_ids_.front()));
    requests_.erase(request_ids_.front());
    request_ids_.pop_front();
  }
  record::Request& record = requests_[request_id];
  *record.mutable_response() = response;
  record.set_at(ToSeconds(context_.now()));
  request_ids_.push_back(request_id);
  context_.Save(NamedRow(kRequestRows, request_id), record);
}

void KeyStore::CheckInvariants() const {
  int64_t bytes = 0;
  for (const auto& [key, record] : keys_) {
    bytes += Footprint(key, record);
    CHECK_LE(record.revision(), revision_);
  }
  CHECK_EQ(bytes, bytes_);
  CHECK_EQ(request_ids_.size(), requests_.size());
}

}  // namespace muster
