#include "service/core/keys/stored_value.h"

#include "proto/limits.h"

namespace muster {
namespace {

// Each append costs a row, and a node in memory. So after one for every so many of its bytes, a
// value is written whole again, which on average costs an append no more than this.
constexpr int64_t kBytesPerAppend = 16 * kKiB;

}  // namespace

LargeValue::LargeValue(JobContext& context, const std::string& key, int64_t size, int appends)
    : Page(context.pager, size), context_(context), rows_(ValueRows(key)), appends_(appends) {}

void LargeValue::Extend(absl::Cord bytes) {
  const auto new_size = static_cast<int64_t>(bytes.size());
  int64_t saved = size();
  if (saved > 0 && ++appends_ > new_size / kBytesPerAppend) {
    bytes.Flatten();
    Erase();
    saved = 0;
    appends_ = 0;
  }
  bytes_ = std::move(bytes);
  if (context_.outbox.durable()) {
    for (Write& write : ValueWrites(context_.RowKey(rows_), bytes_, saved)) {
      context_.outbox.AddWrite(std::move(write));
    }
  }
  Changed(new_size);
}

absl::Status LargeValue::Fill(std::vector<Row> rows) {
  absl::Cord bytes;
  for (Row& row : rows) bytes.Append(std::move(row.value));
  if (std::cmp_not_equal(bytes.size(), size())) return DamagedRow(rows_);
  bytes_ = std::move(bytes);
  return absl::OkStatus();
}

bool LargeValue::Drop() {
  bytes_.Clear();
  return true;
}

void StoredValue::AddTo(MemoryNeed& need) const {
  if (large != nullptr) need.pages.push_back(large.get());
  need.copied += std::ssize(small);
}

}  // namespace muster
