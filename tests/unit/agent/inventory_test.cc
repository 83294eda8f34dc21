#include "client/agent/host/inventory.h"

#include "base/random_id.h"
#include "client/agent/host/devices.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

constexpr char kGpuRows[] =
    "0, GPU-aa11-0, NVIDIA H100 80GB HBM3\n"
    "1, GPU-aa22-1, NVIDIA H100 80GB HBM3\n"
    "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n"
    "2, GPU-bb33-2, Some, other model\r\n";

std::string VisibleIds(const char* visible) {
  std::string ids;
  const std::vector<Gpu> gpus = ParseGpus(kGpuRows, "", visible).value();
  for (const Gpu& gpu : gpus) ids += gpu.device.id() + " ";
  return ids;
}

v1::Placement PlacementOn(const std::vector<std::string>& devices) {
  v1::Placement placement;
  for (const std::string& device : devices) placement.add_assignments()->add_devices(device);
  return placement;
}

TEST(ParseGpus, ReadsModelsAndWhoUsesEach) {
  const std::vector<Gpu> gpus =
      ParseGpus(kGpuRows, "GPU-aa22-1, 4711\nGPU-aa22-1, 4712\n", nullptr).value();
  ASSERT_EQ(gpus.size(), 3);
  EXPECT_EQ(gpus[0].device.busy(), "");
  EXPECT_EQ(gpus[1].device.busy(), "in use by pid 4711");
  EXPECT_EQ(gpus[2].device.model(), "Some, other model");
}

TEST(ParseGpus, KeepsToTheMaskInEveryLegalForm) {
  EXPECT_EQ(VisibleIds(nullptr), "0 1 2 ");
  EXPECT_EQ(VisibleIds("2, 0"), "2 0 ");
  EXPECT_EQ(VisibleIds("GPU-bb,GPU-aa11-0"), "GPU-bb GPU-aa11-0 ");
  EXPECT_EQ(VisibleIds("MIG-1234,MIG-GPU-aa11-0/1/0"), "MIG-1234 MIG-GPU-aa11-0/1/0 ");
  EXPECT_EQ(VisibleIds("1,-1,2"), "1 ");
  EXPECT_EQ(VisibleIds("1,GPU-aa22"), "1 ");
  for (const char* none : {"", "-1", "NoDevFiles", "7,0", "GPU-aa"})
    EXPECT_EQ(VisibleIds(none), "");
}

TEST(ParseGpus, QuotesOutputThatIsNoList) {
  EXPECT_THAT(std::string(ParseGpus("Failed to initialize NVML\n", "", nullptr).status().message()),
              testing::HasSubstr("Failed to initialize NVML"));
}

TEST(Devices, TwoJobsNeverHoldOneGpuHoweverTheyNameIt) {
  const std::string uuid = "GPU-" + RandomId();
  const std::string rows = "0, " + uuid + "0, x\n1, " + uuid + "1, x\n";
  Devices first(ParseGpus(rows, "", nullptr).value());
  Devices second(ParseGpus(rows, "", ("0," + uuid + "1").c_str()).value());
  ASSERT_TRUE(first.Hold(PlacementOn({"1"})));
  EXPECT_FALSE(second.Hold(PlacementOn({"0", uuid + "1"})));
  EXPECT_NE(second.Inventory().devices(1).busy(), "");
  EXPECT_EQ(first.Inventory().devices(0).busy(), "") << "a refused job takes nothing";
  EXPECT_EQ(first.Inventory().devices(1).busy(), "") << "its own lock counts as free";
  ASSERT_TRUE(first.Hold(PlacementOn({"0"})));
  EXPECT_TRUE(second.Hold(PlacementOn({uuid + "1"})));
}

TEST(MostTasks, IsBoundByTheScarcestResource) {
  v1::Inventory inventory;
  for (int i = 0; i < 8; ++i) inventory.add_devices();
  inventory.set_memory(100);
  v1::Shape shape;
  v1::Resources& needs = *shape.add_roles()->mutable_resources();
  needs.set_devices(2);
  EXPECT_EQ(MostTasks(shape, inventory), 4);
  needs.set_memory(30);
  EXPECT_EQ(MostTasks(shape, inventory), 3);
  shape.add_roles()->set_count(2);
  EXPECT_EQ(MostTasks(shape, inventory), 5);
}

}  // namespace
}  // namespace muster
