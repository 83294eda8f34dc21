// The gRPC settings on which client and server must agree.
#pragma once

namespace muster {

// An RPC's path is this and its name.
inline constexpr char kServicePath[] = "/muster.v1.Muster/";

// Every call but a health check carries `authorization: Bearer SECRET`.
inline constexpr char kSecretHeader[] = "authorization";
inline constexpr char kSecretPrefix[] = "Bearer ";

// A call whose request has kLargeMessageBytes or more may give its size in this header.
inline constexpr char kRequestSizeHeader[] = "muster-request-bytes";

// The only name in a server's certificate. Clients expect it whatever the
// address, since the ticket's certificate is their only root.
inline constexpr char kTlsName[] = "muster";

// A side that has heard nothing for kKeepaliveMs pings, and closes the connection if no answer
// comes in kKeepaliveTimeoutMs. Both sides allow pings without a call, and without data in between.
inline constexpr int kKeepaliveMs = 20'000;
inline constexpr int kKeepaliveTimeoutMs = 60'000;
// The server drops a client that keeps pinging more often than this.
inline constexpr int kMinPingIntervalMs = 1'000;

// gRPC sends status text percent-encoded, in metadata that ends at 8 KiB.
inline constexpr int kMaxStatusTextBytes = 2'400;

}  // namespace muster
