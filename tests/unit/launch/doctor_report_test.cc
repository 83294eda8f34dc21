#include <string>
#include <vector>

#include "deploy/launch/doctor/report.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

using ::testing::HasSubstr;

HostResult HealthyHost(const std::string& name, int gpus = 0) {
  HostResult host = {.name = name, .findings = HostFindings()};
  host.findings->set_open_files(1024);
  host.findings->set_locked_memory(65536);
  for (int i = 0; i < gpus; ++i) host.findings->add_gpus("H100");
  return host;
}

TEST(DoctorReport, OddHostsGetWarningsThatFailNothing) {
  std::vector<HostResult> hosts = {HealthyHost("a", 8), HealthyHost("b", 7), HealthyHost("c", 8)};
  hosts[0].clock_skew = absl::Seconds(-90);
  hosts[2].findings->set_has_infiniband(true);
  const DoctorReport report = MakeDoctorReport(hosts, {});
  EXPECT_FALSE(report.has_fault);
  for (const char* part : {"-1m30s", "warning: a: its clock", "7 x H100",
                           "warning: b: has fewer GPUs than the 8", "warning: c: InfiniBand"}) {
    EXPECT_THAT(report.text, HasSubstr(part));
  }
}

TEST(DoctorReport, AFaultOfManyHostsIsOneShortLine) {
  std::vector<HostResult> hosts(100, HealthyHost("n"));
  for (HostResult& host : hosts) host.findings->set_gpu_error("no driver");
  const DoctorReport report = MakeDoctorReport(hosts, {});
  EXPECT_TRUE(report.has_fault);
  EXPECT_THAT(report.text, HasSubstr("n, n and 92 more: no driver; run nvidia-smi"));
}

}  // namespace
}  // namespace muster
