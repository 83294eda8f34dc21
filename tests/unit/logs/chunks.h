// What the tests of logs share: chunks, a scratch directory, and random text.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "glog/logging.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "muster/v1/logs.pb.h"
#include "proto/tasks.h"

namespace muster {

inline constexpr auto kOut = v1::LogChunk::STDOUT;
inline constexpr auto kErr = v1::LogChunk::STDERR;

inline v1::LogChunk Chunk(int index, absl::string_view data, int64_t offset = 0,
                          v1::LogChunk::Stream stream = kOut) {
  v1::LogChunk chunk;
  *chunk.mutable_task() = MakeTaskId("worker", index);
  chunk.set_stream(stream);
  chunk.set_offset(offset);
  chunk.set_data(std::string(data));
  return chunk;
}

class ScratchDirectory {
 public:
  ScratchDirectory() { PCHECK(mkdtemp(path_.data()) != nullptr); }
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = testing::TempDir() + "muster-logs-XXXXXX";
};

inline std::string RandomText(std::mt19937& random, absl::string_view letters, size_t size) {
  std::string text(size, '\0');
  for (char& letter : text) letter = letters[random() % letters.size()];
  return text;
}

}  // namespace muster
