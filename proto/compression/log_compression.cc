#include "proto/compression/log_compression.h"

#include <zstd.h>

#include <memory>
#include <string>
#include <utility>

#include "proto/limits.h"

namespace muster {

void CompressChunk(v1::LogChunk& chunk) {
  // A line or two has too little that repeats.
  constexpr size_t kLeastBytes = 256;
  // This is the fastest level that also gives short codes to common bytes, such as digits.
  constexpr int kLevel = 1;
  const std::string& text = chunk.data();
  if (text.size() < kLeastBytes) return;
  const size_t capacity = text.size() - 1;
  const auto frame = std::make_unique_for_overwrite<char[]>(capacity);
  // A new context asks for the CPU's features, which is slow in a virtual machine.
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  const size_t size =
      ZSTD_compressCCtx(context.get(), frame.get(), capacity, text.data(), text.size(), kLevel);
  if (ZSTD_isError(size)) return;  // It would not shrink.
  chunk.set_uncompressed_size(static_cast<int>(text.size()));
  // Assigning in place would keep the text's larger buffer.
  std::string(frame.get(), size).swap(*chunk.mutable_data());
}

absl::Status DecompressChunk(v1::LogChunk& chunk) {
  const int size = chunk.uncompressed_size();
  if (size == 0) return absl::OkStatus();
  chunk.clear_uncompressed_size();
  const std::string frame = std::exchange(*chunk.mutable_data(), {});
  if (size < 0 || size > kMaxChunkBytes) return absl::DataLossError("a chunk has a wrong size");
  std::string text(size, '\0');
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (ZSTD_decompressDCtx(context.get(), text.data(), text.size(), frame.data(), frame.size()) !=
      text.size()) {
    chunk.set_offset(chunk.offset() + size);
    chunk.set_dropped(chunk.dropped() + size);
    return absl::DataLossError("a chunk of compressed output is damaged");
  }
  chunk.set_data(std::move(text));
  return absl::OkStatus();
}

}  // namespace muster
