// The files of a snapshot on a host's disk: writing them, and telling later whether they changed.
#pragma once

#include <sys/stat.h>
#include <xxhash.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "deploy/code/code.pb.h"

namespace muster {

// Writes blocks into a directory. A block is untrusted: whatever it holds, and whatever is in the
// directory, nothing outside is touched, since no link is followed and no file is opened that was
// there before. Use it from one thread, and drop it after an error.
class TreeWriter {
 public:
  explicit TreeWriter(Fd root);

  // Writes the entries of a serialized Block, which is the next of the current part.
  absl::Status Write(const std::string& block_bytes);
  // Completes the part's last file, and returns its files.
  absl::StatusOr<TreeIndex::Part> EndPart();
  // Makes a directory and those above it, except where something else is in the way.
  absl::Status MakeDirectory(const std::string& path);

 private:
  // Returns a descriptor that is valid until the next call.
  absl::StatusOr<int> EnterDirectory(absl::string_view path);
  absl::Status Begin(const Block::Entry& entry);
  absl::Status EndFile();

  const Fd root_;
  // The directory that was entered last.
  std::string directory_path_;
  Fd directory_;
  TreeIndex::Part part_;
  // This is open while the last file of `part_` may go on.
  Fd file_;
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_;
};

// Returns whether a regular file's size and times are as they were written, so that it is intact.
bool HasSameStamp(const struct stat& info, const TreeIndex::File& file);
// Returns XXH3 of a regular file's content.
absl::StatusOr<uint64_t> HashFile(const std::string& path);
// Does the same, but for a link it hashes the target. `info` is from lstat().
absl::StatusOr<uint64_t> HashFileOrLink(const std::string& path, const struct stat& info);

}  // namespace muster
