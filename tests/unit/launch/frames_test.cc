#include "deploy/launch/transport/frames.h"

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "deploy/launch/session/bootstrap.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using Frames = std::vector<std::string>;

Frames DecodeInPieces(absl::string_view bytes, size_t piece) {
  Frames frames;
  FrameDecoder decoder;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    for (std::string& frame : decoder.Feed(bytes.substr(at, piece)))
      frames.push_back(std::move(frame));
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
      sent.push_back(compose({"\n", "\020", "n", "e", {'\0'}, std::string(kFrameMark)}));
      stream += compose({"Welcome ", "\n", "@mus ", "\r"});
      stream += EncodeFrame(sent.back());
    }
    ASSERT_EQ(DecodeInPieces(stream, 1 + random() % 40), sent) << "round " << round;
  }
}

TEST(Frames, AWriterThatDiesInAFrameDoesNotHideTheNext) {
  AgentMessage notice;
  notice.set_notice("abcdef");
  const std::string cut = EncodeFrame(notice.SerializeAsString()).substr(0, kFrameMark.size() + 5);
  const Frames frames = DecodeInPieces(cut + "\n" + EncodeFrame("sh exited 137"), 100);
  ASSERT_EQ(frames.size(), 2);
  EXPECT_EQ(ParseFrame<AgentMessage>(frames[0]).kind_case(), AgentMessage::KIND_NOT_SET);
  EXPECT_EQ(ParseBootstrapFrame(frames[1]).value().exited(), 137);
}

TEST(Frames, TheScriptsFramesAndTheAgentsAreNotConfused) {
  AgentMessage notice;
  notice.set_notice("sh exited 1");
  EXPECT_FALSE(ParseBootstrapFrame(notice.SerializeAsString()).has_value());
  EXPECT_TRUE(ParseBootstrapFrame("sh send_binary").value().send_binary());
  EXPECT_EQ(
      ParseBootstrapFrame("sh unusable_directory /a b: \"full\"").value().unusable_directory(),
      "/a b: \"full\"");
}

}  // namespace
}  // namespace muster
