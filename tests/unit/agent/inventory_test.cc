#include "client/agent/host/inventory.h"

#include "absl/strings/str_cat.h"
#include "base/random_id.h"
#include "client/agent/host/devices.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

// Returns a row of kGpuFields. `state` holds the cells from memory.used to pstate.
std::string GpuRowText(int index, const std::string& uuid,
                       const std::string& state = "4 MiB, 81559 MiB, Disabled, Disabled, P0") {
  return absl::StrCat(index, ", ", uuid, ", ", state, ", NVIDIA H100 80GB HBM3\n");
}

const std::string kGpuRows =
    GpuRowText(0, "GPU-aa11-0") + GpuRowText(1, "GPU-aa22-1") +
    "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n"
    "2, GPU-bb33-2, [N/A], [N/A], [N/A], [N/A], [N/A], Some, other model\r\n";

// Returns the GPUs' mask entries, with "!" for one that is unusable.
std::string MaskEntriesOf(const std::string& rows, const char* visible = nullptr,
                          const char* processes = "") {
  std::string entries;
  const std::vector<Gpu> gpus = ParseGpus(rows, processes, visible).value();
  for (const Gpu& gpu : gpus) entries += gpu.unusable ? "! " : gpu.mask_entry + " ";
  return entries;
}

std::string WhyBusy(const std::string& state, const char* processes = "") {
  return ParseGpus(GpuRowText(0, "GPU-a", state), processes, nullptr)->at(0).device.busy();
}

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
      ParseGpus(kGpuRows, "GPU-aa22-1, 4711, python\nGPU-aa22-1, 4712, [Not Found]\n", nullptr)
          .value();
  ASSERT_EQ(gpus.size(), 3);
  EXPECT_EQ(gpus[0].device.busy(), "");
  EXPECT_EQ(gpus[1].device.busy(), "in use by pid 4711 (4 MiB)");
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

TEST(ParseGpus, CountsMemoryWhoseProcessIsHidden) {
  EXPECT_EQ(WhyBusy("600 MiB, 81559 MiB, Disabled, Disabled, P0"), "");
  EXPECT_THAT(WhyBusy("2048 MiB, 81559 MiB, Disabled, Disabled, P0"),
              testing::HasSubstr("not visible here (2"));
  EXPECT_EQ(WhyBusy("2048 MiB, 24564 MiB, [N/A], Enabled, P8"), "") << "that is the desktop";
  EXPECT_NE(WhyBusy("20000 MiB, 24564 MiB, [N/A], Enabled, P2"), "");
}

TEST(ParseGpus, AnMpsServerAloneUsesNoGpu) {
  const std::string idle = "30 MiB, 81559 MiB, Disabled, Disabled, P0";
  constexpr char kServer[] = "GPU-a, 7, /usr/bin/nvidia-cuda-mps-server\n";
  EXPECT_EQ(WhyBusy(idle, kServer), "");
  EXPECT_THAT(WhyBusy(idle, "GPU-a, 7, nvidia-cuda-mps-server\nGPU-a, 8, python\n"),
              testing::HasSubstr("pid 8"));
  EXPECT_EQ(MaskEntriesOf(GpuRowText(0, "GPU-a"), nullptr, kServer), "GPU-a ");
}

TEST(ParseGpus, KeepsAnUnusableGpuInItsPlaceAndMasksTheOthersByUuid) {
  const std::string good = GpuRowText(0, "GPU-a") + GpuRowText(2, "GPU-c");
  for (const std::string& bad : std::vector<std::string>{
           "Unable to determine the device handle for GPU1: 0000:3B:00.0: Unknown Error\n",
           "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error\n",
           "Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.\n",
           GpuRowText(1, "[Unknown Error]"),
           GpuRowText(1, "GPU-b", "0 MiB, 81559 MiB, [N/A], [N/A], [GPU requires reset]"),
           GpuRowText(1, "GPU-b", "[N/A], [N/A], Enabled, Disabled, P0")}) {
    SCOPED_TRACE(bad);
    EXPECT_EQ(MaskEntriesOf(good + bad), "GPU-a ! GPU-c ");
    EXPECT_EQ(MaskEntriesOf(bad + good, "2,1"), "GPU-c ! ");
    EXPECT_EQ(MaskEntriesOf(bad + good, "GPU-b,GPU-c"), "! GPU-c ");
    EXPECT_EQ(MaskEntriesOf(bad + good, "MIG-1"), "MIG-1 ");
  }
  EXPECT_EQ(MaskEntriesOf(good), "GPU-a GPU-c ");
  EXPECT_EQ(MaskEntriesOf(kGpuRows), "0 1 2 ");
}

TEST(Devices, FollowsAGpuThatIsRenumbered) {
  const std::string uuid = "GPU-" + RandomId();
  Devices devices(
      ParseGpus(GpuRowText(0, uuid + "0") + GpuRowText(1, uuid + "1"), "", nullptr).value());
  devices.Update(ParseGpus(GpuRowText(0, uuid + "1"), "", nullptr), /*tasks_may_run=*/false);
  EXPECT_FALSE(devices.HoldGpus(PlacementOn({"0"})));
  EXPECT_TRUE(devices.HoldGpus(PlacementOn({"1"})));
  EXPECT_THAT(devices.MaskEntries(), testing::ElementsAre(testing::Pair("1", uuid + "1")));
}

TEST(Devices, ItsOwnTasksDoNotMakeAGpuBusy) {
  const std::string uuid = "GPU-" + RandomId();
  const auto in_use = ParseGpus(GpuRowText(0, uuid), uuid + ", 7, python\n", nullptr);
  Devices devices(ParseGpus(GpuRowText(0, uuid), "", nullptr).value());
  ASSERT_TRUE(devices.HoldGpus(PlacementOn({"0"})));
  devices.Update(in_use, /*tasks_may_run=*/true);
  EXPECT_EQ(devices.Inventory().devices(0).busy(), "");
  devices.Update(in_use, /*tasks_may_run=*/false);
  EXPECT_TRUE(devices.KeptGpuIsInUse(PlacementOn({"0"})));
  EXPECT_FALSE(devices.HoldGpus(PlacementOn({"0"})));
}

TEST(Devices, TwoJobsNeverHoldOneGpuHoweverTheyNameIt) {
  const std::string uuid = "GPU-" + RandomId();
  const std::string rows = GpuRowText(0, uuid + "0") + GpuRowText(1, uuid + "1");
  Devices first(ParseGpus(rows, "", nullptr).value());
  Devices second(ParseGpus(rows, "", ("0," + uuid + "1").c_str()).value());
  ASSERT_TRUE(first.HoldGpus(PlacementOn({"1"})));
  EXPECT_FALSE(second.HoldGpus(PlacementOn({"0", uuid + "1"})));
  EXPECT_NE(second.Inventory().devices(1).busy(), "");
  EXPECT_EQ(first.Inventory().devices(0).busy(), "") << "a refused job takes nothing";
  EXPECT_EQ(first.Inventory().devices(1).busy(), "") << "its own lock counts as free";
  ASSERT_TRUE(first.HoldGpus(PlacementOn({"0"})));
  EXPECT_TRUE(second.HoldGpus(PlacementOn({uuid + "1"})));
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
