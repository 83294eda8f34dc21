#include <atomic>
#include <filesystem>
#include <map>
#include <random>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "base/file.h"
#include "base/random_id.h"
#include "base/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "service/storage/database.h"
#include "service/storage/group_committer.h"
#include "service/storage/job_files.h"
#include "service/storage/lock.h"

namespace muster {
namespace {

using RowMap = std::map<std::string, std::string>;

class Storage : public testing::Test {
 protected:
  ~Storage() override { std::filesystem::remove_all(state_.path()); }

  absl::StatusOr<RowMap> Reopen() {
    database_.reset();
    auto database = Database::Open(state_.File("state.db"));
    if (!database.ok()) return database.status();
    database_ = *std::move(database);
    ASSIGN_OR_RETURN(const std::vector<Row> rows, database_->Read({"\1", "\xff"}));
    RowMap map;
    for (const Row& row : rows) map[row.key] = row.value;
    return map;
  }

  const StateDir state_ = *StateDir::Make(testing::TempDir() + "muster-test-" + RandomId(6));
  std::unique_ptr<Database> database_;
};

TEST_F(Storage, TheDatabaseAgreesWithAMap) {
  std::mt19937 random(1);
  const auto bytes = [&](size_t most) {
    std::string text(random() % (most + 1), '\0');
    for (char& byte : text) byte = "\0a%\xff"[random() % 4];
    return text;
  };
  RowMap model;
  for (int round = 0; round < 12; ++round) {
    ASSERT_EQ(Reopen().value(), model);
    std::vector<Write> writes;
    for (int i = 0; i < 100; ++i) {
      const auto kind =
          random() % 10 < 8 ? Write::kPut : static_cast<Write::Kind>(1 + random() % 2);
      const Row& row = writes.emplace_back(Write{kind, {"k" + bytes(4), bytes(3)}}).row;
      std::erase_if(model, [&](const auto& held) {
        return kind == Write::kErasePrefix ? absl::StartsWith(held.first, row.key)
                                           : held.first == row.key;
      });
      if (kind == Write::kPut) model[row.key] = row.value;
    }
    ASSERT_TRUE(database_->Commit(writes).ok());
  }
}

TEST_F(Storage, AFailedCommitAppliesNothing) {
  ASSERT_TRUE(Reopen().ok());
  EXPECT_FALSE(database_->Commit({{Write::kPut, {"a", "1"}}, {Write::kErasePrefix, {}}}).ok());
  EXPECT_TRUE(database_->Commit({{Write::kPut, {"b", "2"}}}).ok());
  EXPECT_EQ(Reopen().value(), (RowMap{{"b", "2"}}));
}

TEST_F(Storage, DamageToTheDatabaseIsHarmlessOrReported) {
  ASSERT_TRUE(Reopen().ok());
  RowMap model;
  std::vector<Write> writes;
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    const Row row{{letter}, std::string(700, letter)};
    writes.push_back({Write::kPut, row});
    model[row.key] = row.value;
  }
  ASSERT_TRUE(database_->Commit(writes).ok());
  database_.reset();
  const std::string whole = *ReadFile(state_.File("state.db"));
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    std::string damaged = whole;
    const size_t place = random() % whole.size();
    damaged[place] = static_cast<char>(~damaged[place]);
    if (round % 4 == 0) damaged.resize(place);
    database_.reset();
    ASSERT_TRUE(ReplaceFile(state_.File("state.db"), damaged).ok());
    const absl::StatusOr<RowMap> rows = Reopen();
    EXPECT_TRUE(rows.ok() ? *rows == model : absl::IsDataLoss(rows.status())) << place;
  }
}

TEST_F(Storage, DamageToAStatusFileIsAlwaysReported) {
  StoredJob job{.standing = true};
  job.status.set_id("abcdef12");
  job.status.add_tasks()->set_host("n1");
  ASSERT_TRUE(WriteStoredJob(state_, job).ok());
  EXPECT_TRUE(ReadStoredJob(state_, "abcdef12", /*brief=*/true)->standing);
  EXPECT_EQ(ReadStoredJob(state_, "abcdef12", /*brief=*/true)->status.tasks_size(), 0);
  EXPECT_EQ(ReadStoredJob(state_, "abcdef12", /*brief=*/false)->status.tasks(0).host(), "n1");

  const std::string path = state_.JobFile("abcdef12", "status");
  const std::string whole = *ReadFile(path);
  for (size_t place = 0; place < whole.size(); ++place) {
    std::string flipped = whole;
    flipped[place] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, place)}) {
      ASSERT_TRUE(ReplaceFile(path, damaged).ok());
      EXPECT_TRUE(absl::IsDataLoss(ReadStoredJob(state_, "abcdef12", false).status())) << place;
    }
  }
}

TEST_F(Storage, ALockHasOneHolderAndEndsWithItsDescriptor) {
  const std::string path = state_.File("lock");
  EXPECT_FALSE(IsLocked(path));
  absl::StatusOr<Fd> lock = LockFile(path, /*wait=*/false);
  EXPECT_TRUE(absl::IsAlreadyExists(LockFile(path, /*wait=*/false).status()));
  EXPECT_TRUE(IsLocked(path));
  lock->Reset();
  EXPECT_FALSE(IsLocked(path));
}

TEST(GroupCommitter, GroupsWhatArrivesDuringACommit) {
  absl::Notification began;
  absl::Notification go_on;
  std::vector<size_t> sizes;
  std::vector<uint64_t> serials;
  {
    GroupCommitter committer(
        [&](const std::vector<Write>& writes) {
          if (sizes.empty()) began.Notify();
          go_on.WaitForNotification();
          sizes.push_back(writes.size());
          return absl::OkStatus();
        },
        [&](uint64_t serial) { serials.push_back(serial); },
        [](const std::string& warning) { ADD_FAILURE() << warning; });
    committer.Submit({Write{}}, 1);
    began.WaitForNotification();
    for (uint64_t serial = 2; serial <= 4; ++serial) committer.Submit({Write{}}, serial);
    go_on.Notify();
  }
  EXPECT_THAT(sizes, testing::ElementsAre(1, 3));
  EXPECT_THAT(serials, testing::ElementsAre(1, 4));
}

TEST(GroupCommitter, CommitsNothingAfterABatchThatItGaveUp) {
  absl::Notification failed;
  bool later_committed = false;
  {
    GroupCommitter committer(
        [&](const std::vector<Write>& writes) {
          later_committed |= writes[0].row.key == "later";
          if (!failed.HasBeenNotified()) failed.Notify();
          return absl::UnavailableError("the disk is full");
        },
        [](uint64_t) { ADD_FAILURE(); },
        [](const std::string& warning) { EXPECT_THAT(warning, testing::HasSubstr("is full")); });
    committer.Submit({Write{}}, 1);
    failed.WaitForNotification();
    committer.Submit({{Write::kPut, {"later"}}}, 2);
  }
  EXPECT_FALSE(later_committed);
}

}  // namespace
}  // namespace muster
