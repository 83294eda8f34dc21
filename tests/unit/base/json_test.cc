#include "base/json.h"

#include <random>

#include "base/text.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

TEST(JsonString, EscapesOnlyWhatItMust) {
  EXPECT_EQ(JsonString("a\"b\\c\n\x7f é"), R"("a\"b\\c\u000a\u007f é")");
  EXPECT_EQ(JsonString("\xff\xc3"), R"("\\xff\\xc3")");
}

TEST(JsonString, ParsesWhateverTheBytesAndSaysWhetherItIsExact) {
  const std::vector<std::string> pieces = {"a", "\"", "\\", "\n", {'\0'}, "é", "😀", "\xc3", "\x80"};
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string bytes;
    while (random() % 6 != 0) bytes += pieces[random() % pieces.size()];
    std::string json;
    const bool exact = AppendJsonString(bytes, json);
    google::protobuf::Value parsed;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json, &parsed).ok()) << json;
    ASSERT_EQ(parsed.string_value() == bytes, exact) << Printable(bytes);
  }
}

}  // namespace
}  // namespace muster
