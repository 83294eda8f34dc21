// A key's value, and how it is put into an answer.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "service/core/runtime/context.h"
#include "service/core/runtime/wire.h"

namespace muster {

// A value of more than kLargestInlineValue bytes. It has rows of its own, so it can leave memory,
// and an append writes only what is new. Answers share its bytes.
class LargeValue final : public Page {
 public:
  // Makes the value that `key`'s rows hold, or with a `size` of 0 an empty one.
  LargeValue(JobContext& context, const std::string& key, int64_t size, int appends);

  // The value must be in memory.
  const absl::Cord& bytes() const { return bytes_; }
  int appends() const { return appends_; }
  // Saves `bytes`, which begin with the present ones, as the value. It must be in memory or empty.
  void Extend(absl::Cord bytes);
  // Erases its rows.
  void Erase() { context_.ErasePrefix(rows_); }

 private:
  RowRange rows() const override { return context_.RowsUnder(rows_); }
  absl::Status Fill(std::vector<Row> rows) override;
  bool Drop() override;

  JobContext& context_;
  const std::string rows_;
  absl::Cord bytes_;
  int appends_;
};

// What a key holds. A deleted key has an empty value.
struct StoredValue {
  int64_t size() const { return large != nullptr ? large->size() : std::ssize(small); }
  // Adds what it takes to put the value into an answer.
  void AddTo(MemoryNeed& need) const;

  // At most one of these two is set.
  std::string small;
  std::unique_ptr<LargeValue> large;
  int64_t revision = 0;
  bool deleted = false;
};

// Builds an answer that copies small values and shares large ones, which must be in memory.
template <typename Response>
class SharingAnswer {
 public:
  // Returns the message to which the answer's next parts are to be added.
  Response& response() { return response_; }

  // Adds a large value to the repeated field number `field`.
  void AddValue(int field, const LargeValue& value) { Share(AsField(field, value.bytes()), value); }
  // Adds `element` to that field, with the large value as its field number `value_field`.
  void AddElement(int field, const google::protobuf::MessageLite& element, int value_field,
                  const LargeValue& value) {
    absl::Cord bytes(element.SerializeAsString());
    bytes.Append(AsField(value_field, value.bytes()));
    Share(AsField(field, std::move(bytes)), value);
  }

  Reply Finish(CallId call) && {
    reply_.call = call;
    reply_.message = response_.SerializeAsString();
    if (!reply_.shared.empty()) {
      copied_ += std::ssize(*reply_.message);
      reply_.shared.Append(std::exchange(*reply_.message, ""));
    }
    reply_.copied_into_shared = copied_;
    return std::move(reply_);
  }

 private:
  void Share(absl::Cord field, const LargeValue& value) {
    std::string before = response_.SerializeAsString();
    response_.Clear();
    copied_ += std::ssize(before);
    reply_.shared.Append(std::move(before));
    reply_.shared.Append(std::move(field));
    reply_.charges.push_back(value.pin());
  }

  Response response_;
  Reply reply_;
  int64_t copied_ = 0;
};

}  // namespace muster
