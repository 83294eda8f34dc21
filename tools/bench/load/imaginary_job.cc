#include "tools/bench/load/imaginary_job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "glog/logging.h"
#include "proto/limits.h"

namespace muster::bench {
namespace {

constexpr int kFirstPort = 20000;

// 198.18.0.0/15 has room for 131,072 agents.
std::string HostOf(int agent) {
  return absl::StrCat("198.", 18 + (agent >> 16), ".", (agent >> 8) & 255, ".", agent & 255);
}

}  // namespace

ImaginaryJob::ImaginaryJob(std::string name, int agents, int slots)
    : name_(std::move(name)), agents_(agents), slots_(slots) {}

v1::AgentReport ImaginaryJob::Registration(int agent, bool wants_spec) const {
  v1::AgentReport report;
  report.set_serial(1);
  v1::RegisterRequest& request = *report.mutable_register_();
  request.set_protocol(kProtocolVersion);
  request.set_job(name_);
  request.set_agent_id(absl::StrCat(name_, "-agent", agent));
  request.set_wants_spec(wants_spec);
  v1::Role& role = *request.mutable_shape()->add_roles();
  role.set_name("worker");
  role.set_count(agents_ * slots_);
  v1::Offer& offer = *request.mutable_offer();
  offer.set_name(absl::StrCat("n", agent));
  offer.set_host(HostOf(agent));
  offer.set_node_rank(agent);
  offer.set_master_port(kFirstPort + slots_);
  for (int slot = 0; slot < slots_; ++slot) offer.add_slots()->set_port(kFirstPort + slot);
  return report;
}

v1::AgentReport ImaginaryJob::Progress(v1::TaskState::Phase phase) const {
  v1::AgentReport report;
  for (int slot = 0; slot < slots_; ++slot) {
    v1::SlotReport& entry = *report.add_slots();
    entry.set_slot(slot);
    entry.mutable_state()->set_phase(phase);
    if (phase == v1::TaskState::ENDED) entry.mutable_state()->mutable_exit()->set_code(0);
  }
  return report;
}

void ImaginaryJob::CheckPlacement(int agent, const v1::Placement& placement) const {
  CHECK_EQ(placement.master_host(), HostOf(0));
  CHECK_EQ(placement.master_port(), kFirstPort + slots_);
  CHECK_EQ(placement.world_size(), agents_ * slots_);
  CHECK_EQ(placement.assignments_size(), slots_);
  for (const v1::Assignment& assignment : placement.assignments()) {
    CHECK_EQ(assignment.rank(), agent * slots_ + assignment.slot());
  }
}

std::vector<std::string> ImaginaryJob::Addresses() const {
  std::vector<std::string> addresses;
  for (int agent = 0; agent < agents_; ++agent) {
    for (int slot = 0; slot < slots_; ++slot) {
      addresses.push_back(absl::StrCat(HostOf(agent), ":", kFirstPort + slot));
    }
  }
  return addresses;
}

}  // namespace muster::bench
