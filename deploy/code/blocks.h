// Blocks as they are stored and sent: a serialized Block, compressed by zstd, and named by the
// SHA-256 of its bytes before compression.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// The most bytes of files in one block, and the most that any block may have, compressed or not.
inline constexpr size_t kBlockPayloadBytes = size_t{1} << 20;
inline constexpr size_t kMostBlockBytes = 2 * kBlockPayloadBytes;

std::string BlockDigest(absl::string_view bytes);
std::string CompressBlock(absl::string_view bytes);
// Fails with DATA_LOSS unless the result has that digest, so `compressed` need not be trusted.
absl::StatusOr<std::string> DecompressBlock(absl::string_view compressed, absl::string_view digest);

// A directory with one file for each compressed block. Any number of threads, processes and hosts
// may use it at once.
class BlockDirectory {
 public:
  explicit BlockDirectory(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string PathOf(absl::string_view digest) const;

  absl::StatusOr<std::string> ReadCompressed(absl::string_view digest) const;
  // Also decompresses and checks it.
  absl::StatusOr<std::string> Read(absl::string_view digest) const;
  absl::Status Write(absl::string_view digest, absl::string_view compressed) const;

  // Marks the block as used now. Returns whether it is there.
  bool Touch(absl::string_view digest) const;
  // Deletes the blocks that were used longest ago, until the rest have at most `most_bytes`.
  void Trim(int64_t most_bytes) const;

 private:
  std::string path_;
};

}  // namespace muster
