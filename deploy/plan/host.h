#pragma once

#include <string>

namespace muster {

// One entry of a host list.
struct Host {
  // As typed, without brackets around an IPv6 address. Never empty, never starts
  // with '-', and has no space or control character. It may be an ssh alias.
  std::string name;
  // For ssh. Empty and 0 leave them to its own configuration.
  std::string user;
  int port = 0;
  // 0: the list gives no count.
  int slots = 0;

  bool operator==(const Host&) const = default;
};

}  // namespace muster
