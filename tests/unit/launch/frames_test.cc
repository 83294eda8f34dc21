#include "deploy/launch/frames.h"

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

namespace muster {
namespace {

using Frames = std::vector<std::pair<FrameKind, std::string>>;

Frames DecodeInPieces(absl::string_view bytes, size_t piece) {
  Frames frames;
  FrameDecoder decoder;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    decoder.Feed(bytes.substr(at, piece),
                 [&](FrameKind kind, const std::string& text) { frames.emplace_back(kind, text); });
  }
  return frames;
}

TEST(Frames, AnyPayloadSurvivesAnyCutAndAnyNoiseBetween) {
  std::mt19937 random(1);
  const auto compose = [&](const std::vector<std::string>& parts) {
    std::string text;
    for (size_t n = random() % 12; n > 0; --n) text += parts[random() % parts.size()];
    return text;
  };
  for (int round = 0; round < 500; ++round) {
    Frames sent;
    std::string stream;
    for (int i = 0; i < 5; ++i) {
      sent.emplace_back(FrameKind::kData, compose({"\n", "\020", "n", "e", {'\0'}, kFrameMark}));
      stream += compose({"Welcome ", "\n", "@mus ", "\r"});
      stream += EncodeFrame(FrameKind::kData, sent.back().second);
    }
    ASSERT_EQ(DecodeInPieces(stream, 1 + random() % 40), sent) << "round " << round;
  }
}

TEST(Frames, AWriterThatDiesInAFrameDoesNotHideTheNext) {
  const std::string cut = EncodeFrame(FrameKind::kData, "abcdef").substr(0, 11);
  EXPECT_EQ(DecodeInPieces(cut + "\n" + EncodeFrame(FrameKind::kExited, "137"), 100).back(),
            std::pair(FrameKind::kExited, std::string("137")));
}

}  // namespace
}  // namespace muster
