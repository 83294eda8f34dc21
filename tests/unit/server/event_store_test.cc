#include "service/storage/event_store.h"

#include <filesystem>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/random_id.h"
#include "gmock/gmock.h"
#include "google/protobuf/util/json_util.h"
#include "gtest/gtest.h"
#include "service/storage/stored_event.pb.h"

namespace muster {
namespace {

class EventStoreTest : public testing::Test {
 protected:
  ~EventStoreTest() override { std::filesystem::remove_all(state_.path()); }

  // The events are numbered by their attempt.
  static v1::Event Numbered(int number, const std::string& text = "") {
    v1::Event event;
    event.set_job_id("abcdef12");
    event.set_attempt(number);
    event.mutable_notice()->set_text(text);
    return event;
  }

  // Returns each line's number, or minus the size of its gap.
  std::vector<int> Stored() const {
    const std::string text = ReadFile(path_).value();
    EXPECT_TRUE(absl::EndsWith(text, "\n"));
    std::vector<int> numbers;
    for (const absl::string_view json : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      StoredEvent line;
      EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(std::string(json), &line).ok());
      EXPECT_EQ(line.version(), 1);
      EXPECT_FALSE(line.text().empty());
      numbers.push_back(line.has_event() ? line.event().attempt() : -line.omitted());
    }
    return numbers;
  }

  const StateDir state_ = *StateDir::Make(testing::TempDir() + "muster-test-" + RandomId(6));
  const std::string path_ = state_.JobFile("abcdef12", "events");
};

TEST_F(EventStoreTest, AFullFileKeepsItsStartAndItsEndAndCountsTheRest) {
  constexpr int kMaxBytes = 4000;
  std::mt19937 random(3);
  EventStore store(state_, kMaxBytes);
  int count = 0;
  for (int round = 0; round < 60; ++round) {
    for (int burst = 1 + static_cast<int>(random() % 25); burst > 0; --burst) {
      store.Append(Numbered(count++, "\"omitted\":7\n" + std::string(random() % 200, 'x')));
    }
    store.Flush();
    EXPECT_LE(std::filesystem::file_size(path_), kMaxBytes);
    const std::vector<int> numbers = Stored();
    EXPECT_EQ(numbers.front(), 0);
    EXPECT_EQ(numbers.back(), count - 1);
    int next = 0;
    for (const int number : numbers) {
      ASSERT_TRUE(number < 0 || number == next) << testing::PrintToString(numbers);
      next += number < 0 ? -number : 1;
    }
  }
}

TEST_F(EventStoreTest, ATornLastLineIsDroppedByTheNextWrite) {
  EventStore(state_).Append(Numbered(0));
  const size_t first_size = std::filesystem::file_size(path_);
  EventStore(state_).Append(Numbered(1));
  const std::string whole = *ReadFile(path_);
  for (size_t size = 0; size < whole.size(); size += 7) {
    ASSERT_TRUE(ReplaceFile(path_, whole.substr(0, size)).ok());
    EventStore(state_).Append(Numbered(2));
    EXPECT_EQ(Stored(), (size < first_size ? std::vector{2} : std::vector{0, 2})) << size;
  }
}

TEST_F(EventStoreTest, EventsThatCannotBeWrittenAreCountedLater) {
  ASSERT_TRUE(MakeDirectories(path_).ok());
  EventStore store(state_);
  for (const int number : {0, 1, 2}) {
    store.Append(Numbered(number));
    store.Flush();
  }
  std::filesystem::remove(path_);
  store.Append(Numbered(3));
  store.Flush();
  EXPECT_THAT(Stored(), testing::ElementsAre(-3, 3));
}

}  // namespace
}  // namespace muster
