#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "deploy/code/snapshot/take_snapshot.h"
#include "deploy/code/tree/job_tree.h"
#include "deploy/code/tree/tree_files.h"
#include "tests/unit/code/scratch.h"

namespace muster {
namespace {

namespace fs = std::filesystem;
// For each path, the content.
using Files = std::map<std::string, std::string>;

// Returns the regular files, and follows no link.
Files FilesUnder(const std::string& directory) {
  Files files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
    if (!fs::is_regular_file(entry.symlink_status())) continue;
    files[entry.path().string().substr(directory.size() + 1)] = *ReadFile(entry.path());
  }
  return files;
}

class TreeTest : public ScratchTest {
 protected:
  Snapshot Take(const Files& files) {
    EXPECT_EQ(RemoveAll(At("source")), absl::OkStatus());
    ProjectFiles project;
    for (const auto& [path, text] : files) {
      Put(At("source/" + path), text);
      project.files.push_back({path, std::ssize(text), S_IFREG | 0644});
    }
    return TakeSnapshot(At("source"), project, Blocks(), BlockDirectory(At("shared")))->snapshot;
  }

  BlockDirectory Blocks() const { return BlockDirectory(At("blocks")); }
  std::string Host() const { return At("host/project"); }

  // Returns the tree in use, and counts the blocks that it has read.
  JobTree Enter(const Snapshot& snapshot, const std::string& job) {
    SweepAbandonedTrees(Host(), [](const std::string&) {});
    JobTree tree = *JobTree::Open(Host(), job, [](const std::string&) {});
    blocks_read_ = 0;
    const auto read = [&](const std::string& digest, bool needed) {
      blocks_read_ += needed ? 1 : 0;
      return Blocks().Read(digest);
    };
    EXPECT_EQ(tree.built() ? absl::OkStatus() : tree.Build(snapshot, read), absl::OkStatus());
    EXPECT_EQ(tree.Use(), absl::OkStatus());
    return tree;
  }

  int blocks_read_ = 0;
};

TEST_F(TreeTest, AnEditCostsOneBlockAndALargeFileHasSeveral) {
  Files files = {{"large", std::string(3 * kBlockPayloadBytes + 1, 'x')}, {"void", ""}};
  for (int i = 0; i < 400; ++i) files[absl::StrCat("d", i % 7, "/f", i)] = std::string(20000, 'a');
  Enter(Take(files), "abcdef012340").Leave(/*job_ended=*/false);
  EXPECT_GT(blocks_read_, 12);
  files["d3/f10"][5] = 'b';
  const JobTree tree = Enter(Take(files), "abcdef012341");
  EXPECT_EQ(blocks_read_, 1);
  EXPECT_TRUE(FilesUnder(JobTreePath(Host(), "abcdef012341")) == files);
}

TEST_F(TreeTest, TheLastUserToLeaveMovesTheOutputs) {
  const Snapshot snapshot = Take({{"a", "1"}});
  JobTree first = Enter(snapshot, "abcdef01234");
  JobTree second = Enter(snapshot, "abcdef01234");
  EXPECT_TRUE(second.built());
  Put(JobTreePath(Host(), "abcdef01234") + "/out", "2");
  first.Leave(/*job_ended=*/false);
  SweepAbandonedTrees(Host(), [](const std::string&) {});
  EXPECT_FALSE(PathExists(Host() + "/out"));
  second.Leave(/*job_ended=*/false);
  EXPECT_EQ(*ReadFile(Host() + "/out"), "2");
}

TEST_F(TreeTest, ALostHostDoesNotKeepTheOutputsOfAnEndedJobBack) {
  const Snapshot snapshot = Take({{"a", "1"}});
  JobTree lost = Enter(snapshot, "abcdef01234");
  Put(JobTreePath(Host(), "abcdef01234") + "/out", "2");
  Enter(snapshot, "abcdef01234").Leave(/*job_ended=*/true);
  EXPECT_EQ(*ReadFile(Host() + "/out"), "2");
  EXPECT_FALSE(PathExists(Host() + "/.muster/idle"));
  lost.Leave(/*job_ended=*/false);
  EXPECT_EQ(*ReadFile(JobTreePath(Host(), "abcdef01234") + "/out"), "2");
}

TEST_F(TreeTest, AHostThatIsTakenBackResumesFromTheShippedFileThatItRewrote) {
  const Snapshot snapshot = Take({{"step", "1"}});
  const std::string step = JobTreePath(Host(), "abcdef01234") + "/step";
  Put(Host() + "/step", "1");
  for (const char* next : {"2", "3"}) {
    const JobTree lost = Enter(snapshot, "abcdef01234");
    EXPECT_EQ(*ReadFile(step), absl::StrCat(std::stoi(next) - 1));
    ASSERT_EQ(ReplaceFile(step, next), absl::OkStatus());
  }
  const JobTree tree = Enter(snapshot, "abcdef01234");
  EXPECT_EQ(*ReadFile(step), "3");
}

TEST_F(TreeTest, ATreeThatCannotBeListedIsNotTakenForEmpty) {
  const TreePlace place = {Host(), At("root")};
  Put(place.InTree("out"), "1");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit none = {0, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const bool is_clean = SweepTree(place, TreeIndex(), "abcdef01234").is_clean;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
  EXPECT_FALSE(is_clean);
}

TEST_F(TreeTest, ABuildThatIsCutShortLeavesNoTree) {
  const Snapshot snapshot = Take({{"a", "1"}, {"b", std::string(2 * kBlockPayloadBytes, 'x')}});
  for (int allowed = 0; allowed < 3; ++allowed) {
    const JobTree tree = *JobTree::Open(Host(), "abcdef01234", [](const std::string&) {});
    int left = allowed;
    const auto read = [&](const std::string& digest, bool) -> absl::StatusOr<std::string> {
      return left-- > 0 ? Blocks().Read(digest) : absl::CancelledError("");
    };
    EXPECT_FALSE(tree.Build(snapshot, read).ok());
    EXPECT_FALSE(PathExists(JobTreePath(Host(), "abcdef01234")));
  }
}

// Jobs of changing versions, their user and their tasks all write to a few paths, and some jobs are
// killed. Each tree must start as its snapshot, and whatever was written must still exist.
TEST_F(TreeTest, NoSeriesOfJobsAndConflictsLosesAFile) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    std::mt19937 random(seed);
    ASSERT_EQ(RemoveAll(At("host")), absl::OkStatus());
    const auto any_path = [&] {
      std::string path(1, "abc"[random() % 3]);
      while (random() % 2 == 0) path += {'/', "abc"[random() % 3]};
      return path;
    };
    std::set<std::string> written;
    // It may fail, as where a directory is in the way. What it replaces is lost by the writer's
    // will.
    const auto write = [&](const std::string& path) {
      const std::string text = absl::StrCat("written ", random());
      const std::string before = ReadFile(path).value_or("");
      const bool replaces = random() % 2 == 0 && !fs::is_symlink(path);
      if (!MakeDirectories(std::string(ParentPath(path))).ok()) return;
      const absl::StatusOr<Fd> file = OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC);
      if (!file.ok()) return;
      ASSERT_TRUE((replaces ? ReplaceFile(path, text) : WriteAll(file->get(), text)).ok());
      written.erase(before);
      written.insert(text);
    };
    for (int round = 0; round < 6; ++round) {
      Files files;
      PathSet taken;
      for (int i = 0; i < 4; ++i) {
        const std::string path = any_path();
        PathSet own;
        for (const auto& [other, text] : files) own.insert(other);
        if (taken.contains(path) || HasPathOrParent(own, path)) continue;
        AddParents(path, taken);
        files[path] = absl::StrCat("version ", random() % 2);
      }
      const std::string job = absl::StrCat("abcdef01234", round);
      JobTree tree = Enter(Take(files), job);
      const std::string root = JobTreePath(Host(), job);
      ASSERT_EQ(FilesUnder(root), files);
      for (int i = 0; i < 6; ++i) {
        const std::string path = JoinPath(random() % 3 == 0 ? Host() : root, any_path());
        // A program that saves by a rename replaces a link to the host's file, and not that file.
        if (fs::is_symlink(path) && random() % 2 == 0) unlink(path.c_str());
        write(path);
      }
      if (random() % 3 > 0) tree.Leave(/*job_ended=*/false);
    }
    SweepAbandonedTrees(Host(), [](const std::string&) {});
    for (const auto& [path, text] : FilesUnder(Host())) {
      const bool in_a_tree = path.starts_with(".muster/") &&
                             !path.starts_with(".muster/replaced/") &&
                             !path.starts_with(".muster/unplaced/");
      if (!in_a_tree) written.erase(text);
    }
    ASSERT_THAT(written, testing::IsEmpty());
  }
}

TEST_F(TreeTest, ABlockCannotWriteOutsideItsDirectory) {
  Put(At("outside/victim"), "mine");
  const auto write = [&](const std::vector<std::pair<std::string, std::string>>& files_and_links) {
    Block block;
    for (const auto& [path, target] : files_and_links) {
      Block::Entry& entry = *block.add_entries();
      entry.set_path(path);
      entry.set_is_link(!target.empty());
      entry.set_data(target.empty() ? "evil" : target);
    }
    EXPECT_TRUE(RemoveAll(At("tree")).ok() && MakeDirectories(At("tree")).ok());
    return TreeWriter(*OpenFile(At("tree"), O_PATH)).Write(block.SerializeAsString());
  };
  EXPECT_EQ(write({{"link", "../outside"}, {"a/b", ""}}), absl::OkStatus());
  for (const std::string& path :
       {std::string("../outside/new"), At("outside/new"), std::string("a/../../outside/new"),
        std::string(".muster/x"), std::string("..\0/x", 5), std::string()}) {
    EXPECT_FALSE(write({{path, ""}}).ok()) << path;
  }
  EXPECT_FALSE(write({{"link", "../outside"}, {"link/new", ""}}).ok());
  EXPECT_FALSE(write({{"link", At("outside/victim")}, {"link", ""}}).ok());
  EXPECT_FALSE(write({{"link", At("outside/victim")}, {"", ""}}).ok());
  EXPECT_EQ(FilesUnder(At("outside")), (Files{{"victim", "mine"}}));
}

TEST_F(TreeTest, ACacheKeepsWhatWasUsedLast) {
  const BlockDirectory cache(At(""));
  for (const char* digest : {"a", "b", "c"}) {
    ASSERT_EQ(cache.Write(digest, "1234"), absl::OkStatus());
    fs::last_write_time(cache.PathOf(digest),
                        fs::file_time_type::clock::now() - std::chrono::hours('z' - *digest));
  }
  EXPECT_TRUE(cache.Touch("a"));
  cache.Trim(9);
  EXPECT_TRUE(cache.Touch("a") && cache.Touch("c"));
  EXPECT_FALSE(cache.Touch("b"));
}

}  // namespace
}  // namespace muster
