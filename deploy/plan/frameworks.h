// All that planning knows about training frameworks. The variables that each framework reads are
// set by the agent.
#pragma once

#include "absl/strings/string_view.h"
#include "muster/v1/job.pb.h"

namespace muster {

// The names that --framework takes, and those that apply without it.
inline constexpr absl::string_view kFrameworkChoices[] = {"torch", "tf",     "jax",
                                                          "mpi",   "no-mpi", "none"};
inline constexpr const char* kDefaultFrameworks[] = {"torch", "tf"};

// What a role's name implies where the user says nothing else.
struct RoleDefaults {
  absl::string_view name;
  v1::Role::Kind kind = v1::Role::WORKER;
  // Whether the role has one task, and does not fill the slots.
  bool single = false;
  // Whether the devices that are asked for the whole job are meant for this role too.
  bool uses_devices = true;
};

// The special names are TensorFlow's.
inline RoleDefaults DefaultsOfRole(absl::string_view name) {
  constexpr RoleDefaults kSpecialRoles[] = {
      {.name = "ps", .kind = v1::Role::SERVICE, .uses_devices = false},
      {.name = "tensorboard", .kind = v1::Role::SIDECAR},
      {.name = "chief", .single = true},
      {.name = "master", .single = true},
      {.name = "evaluator", .single = true},
  };
  for (const RoleDefaults& role : kSpecialRoles) {
    if (role.name == name) return role;
  }
  return {};
}

}  // namespace muster
