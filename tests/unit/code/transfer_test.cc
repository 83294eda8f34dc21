#include <csignal>

#include "absl/strings/str_cat.h"
#include "deploy/code/transfer/block_fetcher.h"
#include "tests/unit/code/scratch.h"

namespace muster {
namespace {

// A host that fetches three blocks, a peer that it is sent to, and a launcher.
class TransferTest : public ScratchTest {
 protected:
  void SetUp() override {
    ScratchTest::SetUp();
    signal(SIGPIPE, SIG_IGN);
    own_ = BlockDirectory(At("own"));
    peers_ = BlockDirectory(At("peer"));
    ASSERT_TRUE(MakeDirectories(own_.path()).ok() && MakeDirectories(peers_.path()).ok());
    plan_.set_peer_key(std::string(32, 'k'));
    for (const char* bytes : kBlocks) {
      plan_.mutable_snapshot()->add_parts()->add_block_digests(BlockDigest(bytes));
    }
  }

  void Answer(const CodeMessage& message) {
    CodeMessage answer;
    answer.set_source(peer_address_);
    if (message.has_fetching()) launcher_.Deliver(answer);
    for (const std::string& digest : message.wanted().digests()) {
      for (const char* bytes : kBlocks) {
        if (BlockDigest(bytes) != digest) continue;
        uploaded_.emplace_back(bytes);
        answer.set_block(CompressBlock(bytes));
        launcher_.Deliver(answer);
      }
    }
  }

  void GivePeer(const char* name, const char* bytes) const {
    ASSERT_EQ(peers_.Write(BlockDigest(name), CompressBlock(bytes)), absl::OkStatus());
  }

  // The peer gets its last block only after this host has got the first.
  void FetchAll(const std::string& peers_key) {
    BlockServer peer(peers_, peers_key);
    peer_address_ = absl::StrCat("127.0.0.1:", *peer.Start({BlockDigest("three")}));
    BlockServer unused(own_, plan_.peer_key());
    BlockFetcher fetcher(plan_, own_, launcher_, unused);
    ASSERT_EQ(fetcher.Start(""), absl::OkStatus());
    for (const char* bytes : kBlocks) {
      EXPECT_EQ(fetcher.Get(BlockDigest(bytes), /*needed=*/true).value_or(""), bytes);
      EXPECT_TRUE(own_.Read(BlockDigest(bytes)).ok());
      GivePeer("three", "three");
      peer.OnBlockCached(BlockDigest("three"));
    }
  }

  static constexpr const char* kBlocks[] = {"one", "two", "three"};
  BlockDirectory own_{""};
  BlockDirectory peers_{""};
  CodePlan plan_;
  std::string peer_address_;
  std::vector<std::string> uploaded_;
  LauncherMailbox launcher_{[this](const CodeMessage& message) { Answer(message); }};
};

TEST_F(TransferTest, APeerPassesBlocksOnAsTheyArrive) {
  GivePeer("one", "one");
  GivePeer("two", "two");
  FetchAll(plan_.peer_key());
  EXPECT_THAT(uploaded_, testing::IsEmpty());
}

TEST_F(TransferTest, APeerWithAnotherKeyIsNotUsed) {
  GivePeer("one", "one");
  FetchAll(std::string(32, 'x'));
  EXPECT_THAT(uploaded_, testing::ElementsAre("one", "two", "three"));
}

TEST_F(TransferTest, AfterAWrongBlockTheRestComeFromTheLauncher) {
  GivePeer("one", "one");
  GivePeer("two", "evil");
  FetchAll(plan_.peer_key());
  EXPECT_THAT(uploaded_, testing::ElementsAre("two", "three"));
}

TEST_F(TransferTest, ADamagedBlockInTheCacheIsFetchedAgain) {
  GivePeer("two", "two");
  ASSERT_EQ(own_.Write(BlockDigest("one"), "damaged"), absl::OkStatus());
  FetchAll(plan_.peer_key());
  EXPECT_THAT(uploaded_, testing::ElementsAre("one"));
}

}  // namespace
}  // namespace muster
