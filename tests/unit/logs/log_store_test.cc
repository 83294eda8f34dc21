#include <fcntl.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "proto/limits.h"
#include "tests/unit/logs/store_fixture.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

// The bytes that this process has read so far, from any file.
int64_t BytesRead() {
  std::string name;
  int64_t bytes = 0;
  std::ifstream("/proc/self/io") >> name >> bytes;
  return bytes;
}

int64_t EntriesIn(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

TEST_F(StoreTest, AJobThatPrintsNothingCostsNoFile) {
  const auto reader = *Open("follow: true");
  Got got;
  Pull(*reader, got);
  auto last = Ask(*reader);
  End();
  EXPECT_TRUE(last.get()->end());
  EXPECT_TRUE(std::filesystem::is_empty(scratch_ / ""));
}

TEST_F(StoreTest, BytesSentTwiceAreStoredOnceEvenAcrossARestart) {
  Send({Chunk(0, "abc"), Chunk(0, "abc"), Chunk(0, "cde", 2)});
  Restart();
  Send({Chunk(0, "abc"), Chunk(0, "defg", 3)});
  EXPECT_EQ(Read().text, "abcdefg");
}

TEST_F(StoreTest, BytesThatNeverCameAreMarked) {
  Send({Chunk(0, "abc"), Chunk(0, "z", 10)});
  EXPECT_EQ(Read().text, "abc<7>z");
}

TEST_F(StoreTest, AMalformedChunkIsRefused) {
  for (const v1::LogChunk& chunk :
       {Chunk(-1, "a"), Chunk(0, "a", -1), Chunk(0, std::string(kMiB + 1, 'a')), v1::LogChunk()}) {
    v1::UploadLogsRequest request;
    *request.add_chunks() = chunk;
    EXPECT_FALSE(store_->Upload(job_)->Append(request, [] { ADD_FAILURE(); }).ok());
  }
}

TEST_F(StoreTest, SelectorsApplyTogether) {
  Print(0, "a");
  Print(0, "b", kErr);
  Send({Next(1, "c")}, "n2");
  job_.set_attempt(1);
  time_ = 200;
  Print(0, "d");
  job_.add_hosts()->set_name("n2");
  EXPECT_EQ(Read("tasks {role: 'worker' last: 0}").text, "abd");
  EXPECT_EQ(Read("tasks {role: 'worker' last: 0} stream: STDOUT attempt: 0").text, "a");
  EXPECT_EQ(Read("hosts: 'n2'").text, "c");
  EXPECT_EQ(Read("attempt: -1").text, "d");
  EXPECT_EQ(Read("since: 150").text, "d");
  EXPECT_EQ(Read("tail: 2").text, "bcd");
}

TEST_F(StoreTest, ASelectorThatNamesNothingListsWhatThereIs) {
  job_.add_hosts()->set_name("n1");
  const auto refusal = [&](const char* request) { return Open(request).status().ToString(); };
  EXPECT_THAT(refusal("tasks {role: 'wroker'}"), HasSubstr("its tasks are worker:0-19999"));
  EXPECT_THAT(refusal("tasks {role: 'worker' first: 20000}"), HasSubstr("no task worker:20000"));
  EXPECT_THAT(refusal("hosts: 'n9'"), HasSubstr("its hosts are n1"));
  EXPECT_THAT(refusal("attempt: 1"), HasSubstr("its latest is 0"));
  EXPECT_THAT(refusal("grep: '('"), HasSubstr("missing )"));
  EXPECT_FALSE(Open("", "1 2").ok());
}

TEST_F(StoreTest, AFollowerOfTailZeroGetsOnlyWhatIsNew) {
  Print(0, "old\n");
  const auto reader = *Open("follow: true tail: 0");
  Got got;
  Pull(*reader, got);
  Print(0, "new\n");
  Print(1, "other\n");
  End();
  Drain(*reader, got);
  EXPECT_EQ(got.text, "new\nother\n");
}

TEST_F(StoreTest, ALineOfManyChunksIsOneLineForGrepAndTail) {
  const std::string block(700 * kKiB, 'x');
  const std::string line = absl::StrCat("<", block, block, "needle", block, block, ">\n");
  const std::string all = absl::StrCat("before\n", line, "after");
  for (size_t at = 0; at < all.size(); at += 300'001) Print(0, all.substr(at, 300'001));
  EXPECT_TRUE(Read("grep: 'xneedlex'").text == line);
  EXPECT_TRUE(Read("grep: '^<'").text == line);
  EXPECT_TRUE(Read("grep: '>$' tail: 1").text == line);
  EXPECT_EQ(Read("grep: '^x|x$'").text, "");
  EXPECT_EQ(Read("grep: 'after'").text, "after\n");
  EXPECT_TRUE(Read("tail: 2").text == line + "after");
}

TEST_F(StoreTest, APatternSeesEachLineAlone) {
  Print(0, "first\nloss 1\nno loss\n");
  Print(0, "first\ndos loss\r\n");
  for (const char* pattern : {"^loss", "\\\\Aloss", "(?-m:^loss)", "(?i)^LOSS"}) {
    EXPECT_EQ(Read(absl::StrCat("grep: '", pattern, "'")).text, "loss 1\n") << pattern;
  }
  EXPECT_EQ(Read("grep: 'loss$'").text, "no loss\ndos loss\r\n");
  EXPECT_EQ(Read("grep: '(?s)1.no'").text, "");
}

TEST_F(StoreTest, ATailAndAQuietTaskReadLittleOfALargeLog) {
  Print(1, "quiet\n");
  for (int batch = 0; batch < 100; ++batch) {
    std::vector<v1::LogChunk> chunks;
    chunks.reserve(1000);
    for (int i = 0; i < 1000; ++i) chunks.push_back(Next(0, std::string(99, 'x') + "\n"));
    Send(chunks);
  }
  const auto expect_cheap = [&] {
    const int64_t before = BytesRead();
    EXPECT_EQ(Read("tail: 10").text.size(), 1006);
    EXPECT_EQ(Read("tasks {role: 'worker' first: 1}").text, "quiet\n");
    EXPECT_LT(BytesRead() - before, std::filesystem::file_size(path_) / 15);
  };
  expect_cheap();
  Restart(/*read_only=*/true);
  expect_cheap();
  Restart();
  End();
  Restart(/*read_only=*/true);
  expect_cheap();
}

TEST_F(StoreTest, TwentyThousandTasksNeedNoDescriptors) {
  const int64_t descriptors = EntriesIn("/proc/self/fd");
  for (const char* line : {"a\n", "b\n"}) {
    std::vector<v1::LogChunk> chunks;
    chunks.reserve(20000);
    for (int task = 0; task < 20000; ++task) chunks.push_back(Next(task, line));
    Send(chunks);
  }
  EXPECT_EQ(EntriesIn("/proc/self/fd"), descriptors);
  End();
  Restart();
  const Got got = Read("tail: 1");
  EXPECT_EQ(got.streams.size(), 20000);
  EXPECT_EQ(got.text.size(), 40000);
  EXPECT_EQ(got.text.find('a'), std::string::npos);
}

TEST_F(StoreTest, AfterATornEndTheAgentsResendCompletesTheLog) {
  const std::vector<v1::LogChunk> chunks = {Next(0, "one\n"), Next(0, "two\n")};
  Send(chunks);
  for (auto size = static_cast<int64_t>(std::filesystem::file_size(path_)); size >= 0; size -= 3) {
    std::filesystem::resize_file(path_, size);
    Restart();
    Send(chunks);
    const Got got = Read();
    ASSERT_EQ(got.text, "one\ntwo\n") << size;
    ASSERT_EQ(got.warnings, 0);
  }
}

TEST_F(StoreTest, DamageInTheMiddleIsReportedAndSkipped) {
  for (int i = 0; i < 300; ++i) Print(i % 2, absl::StrCat("line ", i, "\n"));
  End();
  const std::string sound = *ReadFile(path_);
  // In a record's data and in its head; with the index, and then without.
  for (const int before : {0, 40, 0, 40}) {
    std::string bytes = sound;
    bytes[bytes.find("line 100\n") - before] ^= 1;
    ASSERT_TRUE(ReplaceFile(path_, bytes).ok());
    Restart(/*read_only=*/true);
    const Got got = Read("tasks {role: 'worker' last: 0}");
    EXPECT_THAT(got.text, HasSubstr("line 98\n<9>line 102\n"));
    EXPECT_THAT(got.text, testing::StartsWith("line 0\n"));
    EXPECT_EQ(got.warnings, 1);
    if (before > 0) std::filesystem::remove(path_ + ".index");
  }
}

TEST_F(StoreTest, ADamagedOrStaleIndexIsIgnored) {
  for (int i = 0; i < 300; ++i) Print(0, absl::StrCat(i, "\n"));
  End();
  const std::string index = *ReadFile(path_ + ".index");
  for (size_t size = 0; size < index.size(); size += 7) {
    ASSERT_TRUE(ReplaceFile(path_ + ".index", index.substr(0, size)).ok());
    Restart(/*read_only=*/true);
    ASSERT_EQ(Read("tail: 1").text, "299\n");
  }
  ASSERT_TRUE(ReplaceFile(path_ + ".index", index).ok());
  std::filesystem::resize_file(path_, ReadFile(path_)->find("299\n"));
  Restart(/*read_only=*/true);
  EXPECT_EQ(Read("tail: 1").text, "298\n");
}

TEST_F(StoreTest, PastTheLimitFollowersSeeAllAndTheFileMarksTheGap) {
  job_.mutable_policy()->set_log_limit(6);
  const auto reader = *Open("follow: true");
  for (const char* line : {"one\n", "two\n", "three\n"}) Print(0, line);
  EXPECT_EQ(Read("tail: 2").text, "two\nthree\n");
  End();
  Got got;
  Drain(*reader, got);
  EXPECT_EQ(got.text, "one\ntwo\nthree\n");
  EXPECT_EQ(Read().text, "one\ntw<8>");
  EXPECT_THAT(notices_, ElementsAre(HasSubstr("--log-limit of 6 B")));
}

TEST_F(StoreTest, TheTailInMemoryIsBoundedAndALateViewerIsToldOfTheGap) {
  job_.mutable_policy()->set_log_limit(1);
  for (int i = 0; i < 40; ++i) Print(0, std::string(kMiB, 'x'));
  Print(0, "last");
  const Got got = Read();
  EXPECT_THAT(got.text.substr(got.text.size() - 5), EndsWith("xlast"));
  EXPECT_GT(got.dropped, 20 * kMiB);
  EXPECT_EQ(std::ssize(got.streams.at({0, kOut})) + got.dropped, 40 * kMiB + 4);
}

TEST_F(StoreTest, WhenTheDiskIsBackTheTailIsStoredAndNobodySeesItTwice) {
  ASSERT_TRUE(ReplaceFile(scratch_ / "job", "in the way").ok());
  const auto reader = *Open("follow: true");
  Print(0, "one\n");
  Got got;
  Pull(*reader, got);
  EXPECT_EQ(got.text, "one\n");
  std::filesystem::remove(scratch_ / "job");
  Print(0, "two\n");
  End();
  Drain(*reader, got);
  EXPECT_EQ(got.text, "one\ntwo\n");
  Restart();
  EXPECT_EQ(Read().text, "one\ntwo\n");
  EXPECT_EQ(notices_.size(), 1);
}

TEST_F(StoreTest, RemovalFailsReadersAndDeletesTheFiles) {
  Print(0, "one\n");
  const auto reader = *Open("follow: true");
  Got got;
  Pull(*reader, got);
  auto answer = Ask(*reader);
  store_->Remove(job_.id());
  EXPECT_TRUE(absl::IsNotFound(answer.get().status()));
  Restart();
  EXPECT_TRUE(std::filesystem::is_empty(scratch_ / "job"));
}

}  // namespace
}  // namespace muster
