#include "proto/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/log_spool.h"
#include "tests/unit/logs/chunks.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class LogFileTest : public testing::Test {
 protected:
  // Returns the position after each record.
  std::vector<int64_t> Write(const std::vector<std::string>& texts) {
    LogFile file = *LogFile::Open(path_, O_RDWR | O_CREAT | O_TRUNC);
    std::vector<int64_t> ends;
    for (const std::string& text : texts) {
      const v1::LogChunk chunk = Chunk(0, text);
      file.Stage(chunk);
      EXPECT_TRUE(file.Commit().ok());
      ends.push_back(file.end());
    }
    return ends;
  }

  std::vector<std::string> Salvage() {
    LogFile file = *LogFile::Open(path_, O_RDONLY);
    std::vector<std::string> texts;
    LogRecord record;
    for (int64_t position = LogFile::kStart; position < file.end();) {
      const bool sound = file.ReadHead(position, record).ok();
      position = sound ? record.next : file.FindRecordAfter(position);
      if (sound && file.ReadData(record).ok()) texts.push_back(record.chunk.data());
    }
    return texts;
  }

  void Replace(absl::string_view bytes) {
    ASSERT_TRUE(WriteAll(OpenFile(path_, O_WRONLY | O_CREAT | O_TRUNC)->get(), bytes).ok());
  }

  ScratchDirectory scratch_;
  std::string path_ = scratch_ / "log";
};

TEST_F(LogFileTest, AFileCutAnywhereKeepsTheRecordsBeforeTheCut) {
  const std::vector<std::string> texts = {"one", "", "three"};
  const std::vector<int64_t> ends = Write(texts);
  for (int64_t size = ends.back(); size >= 0; --size) {
    std::filesystem::resize_file(path_, size);
    const auto whole = std::upper_bound(ends.begin(), ends.end(), size) - ends.begin();
    EXPECT_EQ(Salvage(), std::vector(texts.begin(), texts.begin() + whole)) << size;
  }
}

// The writer cuts a torn record off, so a read that comes up short must not look like one.
TEST_F(LogFileTest, AFailedReadIsNotTakenForATornRecord) {
  const std::vector<int64_t> ends = Write({"one", "two"});
  LogFile file = LogFile::Open(path_, O_RDONLY).value();
  std::filesystem::resize_file(path_, ends[0]);
  LogRecord record;
  EXPECT_TRUE(absl::IsDataLoss(file.ReadHead(ends[0], record)));
}

TEST_F(LogFileTest, ADamagedByteCostsOnlyItsRecord) {
  const std::vector<int64_t> ends = Write({"one", "two", "three"});
  const std::string sound = *ReadFile(path_);
  for (int64_t at = ends[0]; at < ends[1]; ++at) {
    std::string bytes = sound;
    bytes[at] ^= 0x10;
    Replace(bytes);
    EXPECT_THAT(Salvage(), ElementsAre("one", "three")) << at;
  }
}

TEST_F(LogFileTest, ALogInsideARecordIsNotTakenForRecords) {
  Write({"inner"});
  Write({*ReadFile(path_), "after"});
  std::string bytes = *ReadFile(path_);
  bytes[LogFile::kStart] = 0;
  Replace(bytes);
  EXPECT_THAT(Salvage(), ElementsAre("after"));
}

TEST_F(LogFileTest, AnotherVersionIsRefusedByName) {
  Replace("muster-log 3   \n");
  EXPECT_THAT(std::string(LogFile::Open(path_, O_RDONLY).status().message()),
              HasSubstr("'muster-log 3'"));
}

TEST_F(LogFileTest, ASpoolIsAQueueThatLeavesNoFile) {
  LogSpool spool(scratch_ / "");
  std::mt19937 random(1);
  int pushed = 0;
  int popped = 0;
  const auto nth = [](int n) { return Chunk(n, std::string(n * 37 % 9000, 'x'), n); };
  while (popped < 500) {
    if (random() % 2 == 0) {
      ASSERT_TRUE(spool.Push(nth(pushed++)).ok());
    } else if (const std::optional<v1::LogChunk> chunk = spool.Pop()) {
      ASSERT_EQ(chunk->SerializeAsString(), nth(popped++).SerializeAsString());
    }
    ASSERT_EQ(spool.empty(), pushed == popped);
  }
  EXPECT_TRUE(std::filesystem::is_empty(scratch_ / ""));
}

TEST_F(LogFileTest, ASpoolThatNeverEmptiesHoldsLittleMoreThanItsQueue) {
  LogSpool spool(scratch_ / "");
  const auto nth = [](int n) { return Chunk(0, std::string(300'000, 'x'), n); };
  ASSERT_TRUE(spool.Push(nth(0)).ok());
  for (int n = 0; n < 50; ++n) {
    ASSERT_TRUE(spool.Push(nth(n + 1)).ok());
    ASSERT_TRUE(spool.Pop().value_or(v1::LogChunk()).SerializeAsString() ==
                nth(n).SerializeAsString());
  }
  int64_t used = 0;
  for (const auto& fd : std::filesystem::directory_iterator("/proc/self/fd")) {
    struct stat file {};
    if (stat(fd.path().c_str(), &file) == 0 && file.st_nlink == 0 && file.st_size > 15'000'000) {
      used += file.st_blocks * 512;
    }
  }
  EXPECT_GT(used, 0);
  EXPECT_LT(used, 3'000'000);
}

}  // namespace
}  // namespace muster
