// Any read of any log, resumed anywhere, gives what a plain model gives.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/limits.h"
#include "tests/unit/logs/store_fixture.h"

namespace muster {
namespace {

class ReadPropertyTest : public StoreTest, public testing::WithParamInterface<int> {
 protected:
  using Streams = std::map<std::pair<int, int>, std::string>;

  void PrintAtRandom() {
    // Some logs take several responses, so that resumes fall within them.
    const bool large = GetParam() % 4 == 0;
    for (int i = 0; i < 60; ++i) {
      const size_t size = 1 + random_() % 9;
      std::string text = RandomText(random_, "abc\n", size);
      if (large) text.insert(random_() % size, 100 * kKiB, '.');
      chunks_.push_back(Next(static_cast<int>(random_() % 3), text, random_() % 2 ? kOut : kErr));
      Send({random_() % 2 ? Compressed(chunks_.back()) : chunks_.back()});
    }
  }

  // A line counts where it ends, and an unfinished one at its stream's last chunk.
  Streams Model(int tasks, size_t tail, bool grep) const {
    Streams expected;
    for (int task = 0; task < tasks; ++task) {
      std::multimap<size_t, std::pair<int, std::string>> lines;
      for (const int stream : {kOut, kErr}) {
        std::string line;
        size_t last = 0;
        const auto finish = [&] {
          if (!line.empty() && (!grep || absl::StrContains(line, "ab"))) {
            if (grep && line.back() != '\n') line += '\n';
            lines.insert({last, {stream, line}});
          }
          line.clear();
        };
        for (size_t i = 0; i < chunks_.size(); ++i) {
          if (chunks_[i].task().index() != task || chunks_[i].stream() != stream) continue;
          last = i;
          for (const char letter : chunks_[i].data()) {
            line += letter;
            if (letter == '\n') finish();
          }
        }
        finish();
      }
      while (lines.size() > tail) lines.erase(lines.begin());
      for (const auto& [end, line] : lines) expected[{task, line.first}] += line.second;
    }
    return expected;
  }

  Streams ReadWithResumes(const std::string& request, bool restart) {
    Got got;
    while (!got.end) {
      if (restart) Restart();
      const auto reader = Open(request, got.cursor).value();
      for (size_t pulls = 2 + random_() % 2; pulls > 0 && !got.end; --pulls) Pull(*reader, got);
    }
    return got.streams;
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  std::vector<v1::LogChunk> chunks_;
};

TEST_P(ReadPropertyTest, MatchesTheModel) {
  // Some logs lie partly in memory.
  const bool limited = GetParam() % 3 == 0;
  if (limited) job_.mutable_policy()->set_log_limit(1 + GetParam() * 5);
  PrintAtRandom();
  for (int round = 0; round < 12; ++round) {
    const int tasks = 1 + static_cast<int>(random_() % 3);
    const bool grep = random_() % 2 == 0;
    const size_t tail = random_() % 3 == 0 ? 1000 : random_() % 12;
    const std::string request =
        absl::StrCat("tasks {role: 'worker' last: ", tasks - 1, "}", grep ? " grep: 'ab'" : "",
                     tail < 1000 ? absl::StrCat(" tail: ", tail) : "",
                     round % 2 ? " accept_compressed: true" : "");
    // The limit may split a chunk, but that moves no line's end past another's.
    ASSERT_TRUE(ReadWithResumes(request, !limited) == Model(tasks, tail, grep)) << request;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, ReadPropertyTest, testing::Range(0, 24));

}  // namespace
}  // namespace muster
