// Compresses output. An agent does so once, and the chunk then travels and is stored as it is. Only
// what needs the text decompresses it.
#pragma once

#include "absl/status/status.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// Compresses the chunk's data, unless it is short or would not shrink.
void CompressChunk(v1::LogChunk& chunk);

// Does nothing to a chunk that is not compressed. If the data is damaged, it fails with DATA_LOSS
// and leaves a chunk that counts those bytes as dropped.
absl::Status DecompressChunk(v1::LogChunk& chunk);

}  // namespace muster
