#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "base/diagnostics.h"
#include "base/file.h"
#include "deploy/code/blocks.h"
#include "deploy/code/paths.h"
#include "deploy/code/tree/tree_files.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

// Random bytes would seldom name the same link twice, so most paths are made of a few words. None
// leads above `base`, even for a writer that is broken.
std::string HostilePath(Pieces& pieces, const std::string& base) {
  const std::string words[] = {"a", "b", "outside", "victim", ".", "", std::string("a\0b", 3)};
  const std::string starts[] = {"", "", "../", base + "/"};
  std::string path = starts[pieces.Below(std::size(starts))] + words[pieces.Below(5)];
  for (int left = pieces.Below(3); left > 0; --left) {
    path += "/" + words[pieces.Below(std::size(words))];
  }
  return path;
}

}  // namespace

void SnapshotBlocks(const std::string& input) {
  CHECK(!DecompressBlock(input, BlockDigest("other")).ok() || input == CompressBlock("other"));
  std::string base = std::filesystem::temp_directory_path() / "muster-fuzz-XXXXXX";
  PCHECK(mkdtemp(base.data()) != nullptr);
  CHECK(MakeDirectories(base + "/tree").ok() && MakeDirectories(base + "/outside").ok());
  CHECK(ReplaceFile(base + "/outside/victim", "mine").ok());
  const auto open_tree = [&] { return TreeWriter(*OpenFile(base + "/tree", O_PATH)); };

  // An error is a right answer. Each writer meets what the earlier ones have left.
  for (Pieces pieces(input); !pieces.empty();) {
    Block block;
    for (int left = 1 + pieces.Below(3); left > 0; --left) {
      Block::Entry& entry = *block.add_entries();
      if (pieces.Below(8) > 0) entry.set_path(HostilePath(pieces, base));
      entry.set_is_link(pieces.Below(2) == 1);
      entry.set_mode(pieces.Below(256) << 4);
      entry.set_data(HostilePath(pieces, base));
    }
    TreeWriter writer = open_tree();
    if (writer.Write(block.SerializeAsString()).ok()) CHECK(writer.EndPart().ok());
    open_tree().MakeDirectory(HostilePath(pieces, base)).IgnoreError();
  }
  open_tree().Write(input).IgnoreError();

  CHECK_EQ(ListDirectory(base).size(), 2U);
  CHECK_EQ(ListDirectory(base + "/outside").size(), 1U);
  CHECK(ReadFile(base + "/outside/victim").value_or("") == "mine");
  CHECK(RemoveAll(base).ok());
}

}  // namespace muster::fuzz
