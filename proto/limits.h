// The protocol's version, limits and exit statuses. docs/limits.md lists the
// limits for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace muster {

// A server also serves the earlier versions.
inline constexpr int kProtocolVersion = 2;

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

inline constexpr int kMaxTasks = 1 << 20;
inline constexpr int kMaxRoles = 256;
inline constexpr int kMaxSlots = 4096;
inline constexpr int kMaxIdBytes = 128;
inline constexpr int64_t kMaxKeyBytes = 4 * kKiB;
inline constexpr int64_t kMaxValueBytes = 64 * kMiB;
inline constexpr int64_t kMaxJobKeyBytes = kGiB;
inline constexpr int64_t kMaxMessageBytes = 256 * kMiB;
// From this size on, a message may have to wait for room in the server's memory.
inline constexpr int64_t kLargeMessageBytes = 64 * kKiB;
inline constexpr int64_t kMaxChunkBytes = kMiB;
inline constexpr int64_t kMaxUnacknowledgedLogBytes = 4 * kMiB;
inline constexpr int64_t kMaxInputBytes = 256 * kKiB;
inline constexpr int kMaxProbeSeconds = 600;
inline constexpr size_t kMaxOpenStackCalls = 16;
inline constexpr int64_t kMaxTailBytes = 4 * kKiB;
// Linux refuses to exec with a longer variable or argument.
inline constexpr int64_t kMaxVariableBytes = 128 * kKiB;

inline constexpr int kExitWrongCall = 2;
inline constexpr int kExitGaveUp = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;
inline constexpr int kExitSignalBase = 128;

}  // namespace muster
