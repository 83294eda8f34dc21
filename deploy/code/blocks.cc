#include "deploy/code/blocks.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <functional>
#include <tuple>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/time/time.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/status.h"
#include "deploy/code/paths.h"

namespace muster {

std::string BlockDigest(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
               reinterpret_cast<unsigned char*>(digest.data())) != nullptr);
  return digest;
}

std::string CompressBlock(absl::string_view bytes) {
  std::string compressed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(compressed.data(), compressed.size(), bytes.data(),
                                    bytes.size(), ZSTD_CLEVEL_DEFAULT);
  CHECK(!ZSTD_isError(size)) << ZSTD_getErrorName(size);
  compressed.resize(size);
  return compressed;
}

absl::StatusOr<std::string> DecompressBlock(absl::string_view compressed,
                                            absl::string_view digest) {
  // The values that mean "unknown" and "invalid" are larger than any size.
  const uint64_t size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
  if (size <= kMostBlockBytes) {
    std::string bytes(size, '\0');
    if (ZSTD_decompress(bytes.data(), size, compressed.data(), compressed.size()) == size &&
        BlockDigest(bytes) == digest) {
      return bytes;
    }
  }
  return absl::DataLossError("a block of the snapshot is damaged");
}

std::string BlockDirectory::PathOf(absl::string_view digest) const {
  return JoinPath(path_, absl::BytesToHexString(digest));
}

absl::StatusOr<std::string> BlockDirectory::ReadCompressed(absl::string_view digest) const {
  return ReadFile(PathOf(digest), kMostBlockBytes);
}

absl::StatusOr<std::string> BlockDirectory::Read(absl::string_view digest) const {
  ASSIGN_OR_RETURN(const std::string compressed, ReadCompressed(digest));
  return DecompressBlock(compressed, digest);
}

absl::Status BlockDirectory::Write(absl::string_view digest, absl::string_view compressed) const {
  return ReplaceFile(PathOf(digest), compressed);
}

bool BlockDirectory::Touch(absl::string_view digest) const {
  return utimensat(AT_FDCWD, PathOf(digest).c_str(), nullptr, 0) == 0;
}

void BlockDirectory::Trim(int64_t most_bytes) const {
  // Each is the time of the last use, the size and the path.
  std::vector<std::tuple<absl::Time, int64_t, std::string>> blocks;
  for (const DirectoryEntry& entry : ListDirectory(path_)) {
    const std::string path = JoinPath(path_, entry.name);
    if (struct stat info{}; lstat(path.c_str(), &info) == 0) {
      blocks.emplace_back(absl::TimeFromTimespec(info.st_mtim), info.st_size, path);
    }
  }
  std::ranges::sort(blocks, std::greater());
  for (const auto& [used_at, size, path] : blocks) {
    most_bytes -= size;
    // This fails if another job has deleted the block first.
    if (most_bytes < 0) unlink(path.c_str());
  }
}

}  // namespace muster
