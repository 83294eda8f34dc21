// Compressed output is stored as it came, and reads like any other.
#include <fstream>

#include "proto/limits.h"
#include "tests/unit/logs/store_fixture.h"

namespace muster {
namespace {

class CompressedLogTest : public StoreTest {
 protected:
  static std::string Steps(int first, int count) {
    std::string text;
    for (int i = first; i < first + count; ++i) text += "step " + std::to_string(i) + " is done\n";
    return text;
  }
  v1::LogChunk NextDamaged(absl::string_view data) {
    v1::LogChunk chunk = Compressed(Next(0, data));
    chunk.mutable_data()->pop_back();
    return chunk;
  }
  std::string Signature() const {
    std::string line;
    std::ifstream file(path_);
    std::getline(file, line);
    return line;
  }
};

TEST_F(CompressedLogTest, AnyBytesComeBackAndNeverGrow) {
  std::mt19937 random(1);
  std::string every_byte(256, '\0');
  for (size_t i = 0; i < every_byte.size(); ++i) every_byte[i] = static_cast<char>(i);
  for (int round = 0; round < 200; ++round) {
    const std::string letters = every_byte.substr(0, size_t{1} << (random() % 9));
    const std::string text = RandomText(random, letters, random() % (size_t{2} << (round % 16)));
    v1::LogChunk chunk = Compressed(Chunk(0, text));
    EXPECT_LE(chunk.data().size(), text.size());
    EXPECT_EQ(OutputSize(chunk), std::ssize(text));
    ASSERT_TRUE(DecompressChunk(chunk).ok());
    EXPECT_EQ(chunk.data(), text);
  }
}

TEST_F(CompressedLogTest, OnlyAReaderThatAsksGetsItCompressed) {
  const std::string text = Steps(0, 10000);
  Send({Compressed(Next(0, text))});
  EXPECT_LT(std::filesystem::file_size(path_), text.size() / 4);
  EXPECT_EQ(Read().text, text);
  EXPECT_EQ(Read().compressed_chunks, 0);
  EXPECT_EQ(Read("accept_compressed: true").text, text);
  EXPECT_EQ(Read("accept_compressed: true").compressed_chunks, 1);
}

TEST_F(CompressedLogTest, BytesThatAreSentAgainAreStoredOnce) {
  Print(0, Steps(0, 50));
  Send({Compressed(Chunk(0, Steps(0, 100)))});
  Restart();
  Send({Compressed(Chunk(0, Steps(0, 100)))});
  EXPECT_EQ(Read().text, Steps(0, 100));
}

TEST_F(CompressedLogTest, TheLimitCountsOutputAndNotWhatIsStored) {
  job_.mutable_policy()->set_log_limit(std::ssize(Steps(0, 150)));
  Send({Compressed(Next(0, Steps(0, 100))), Compressed(Next(0, Steps(100, 100)))});
  End();
  EXPECT_EQ(Read().text, Steps(0, 150) + "<" + std::to_string(Steps(150, 50).size()) + ">");
}

TEST_F(CompressedLogTest, ADamagedFrameLeavesAGapOfItsSize) {
  Print(0, "before\n");
  Send({NextDamaged(Steps(0, 100))});
  Print(0, "after\n");
  const std::string expected = "before\n<" + std::to_string(Steps(0, 100).size()) + ">after\n";
  EXPECT_EQ(Read().text, expected);
  EXPECT_EQ(Read().warnings, 1);
  EXPECT_EQ(Read("accept_compressed: true").text, expected);
}

TEST_F(CompressedLogTest, ASizeOutOfRangeIsRefused) {
  for (const int size : {-1, static_cast<int>(kMaxChunkBytes) + 1}) {
    v1::UploadLogsRequest request;
    *request.add_chunks() = Compressed(Chunk(0, Steps(0, 100)));
    request.mutable_chunks(0)->set_uncompressed_size(size);
    EXPECT_FALSE(store_->Upload(job_)->Append(request, [] {}).ok());
  }
}

TEST_F(CompressedLogTest, ALogOfVersion1IsReadAndRaisedWhenItGrows) {
  Print(0, Steps(0, 100));
  std::fstream(path_, std::ios::in | std::ios::out) << "muster-log 1";
  Restart();
  EXPECT_EQ(Read().text, Steps(0, 100));
  EXPECT_EQ(Signature(), "muster-log 1   ");
  Send({Compressed(Next(0, Steps(100, 100)))});
  EXPECT_EQ(Read().text, Steps(0, 200));
  EXPECT_EQ(Signature(), "muster-log 2   ");
}

}  // namespace
}  // namespace muster
