#include "client/report/status.h"

#include "absl/strings/str_split.h"
#include "client/report/allocation.h"
#include "client/report/live_view.h"
#include "client/report/task_table.h"
#include "client/report/timeline.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/unit/report/sample_job.h"

namespace muster {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(StatusTest, ListsEachTaskOfASmallJob) {
  v1::JobStatus job = RunningJob(2, 1);
  (*job.mutable_urls())["board"] = "http://n1:6006";
  EXPECT_EQ(FormatStatus(job, {}),
            "job resnet (0123456789ab): running, started 1m40s ago\n"
            "2 tasks on 2 hosts: 2 running\n"
            "url board: http://n1:6006\n"
            "\n"
            "TASK      HOST  ADDRESS        PID  STATE    OUTPUT  CPU  MEMORY\n"
            "worker:0  n1    10.0.0.1:7000  100  running  1s ago  98%  1 GiB\n"
            "worker:1  n2    10.0.0.1:7001  101  running  1s ago  98%  1 GiB\n");
}

TEST(StatusTest, ALargeJobPutsTheOddTasksFirst) {
  v1::JobStatus job = RunningJob(1250, 8);
  job.mutable_tasks(17)->set_last_output_at(1040);
  job.mutable_tasks(4000)->mutable_state()->set_cpu_percent(0);
  job.mutable_tasks(5000)->mutable_state()->set_phase(v1::TaskState::INITIALIZING);
  EndTask(job, 9999, 7);
  const std::string text = FormatStatus(job, {});
  EXPECT_THAT(text, ContainsRegex("NOTE\n"
                                  "worker:9999 +n1250 [^\n]*exit 7[^\n]*\n"
                                  "worker:17 +n3 [^\n]*silent for 1m\n"
                                  "worker:4000 [^\n]*idle\n"
                                  "worker:5000 [^\n]*behind its peers\n"
                                  "9996 x worker +1250 hosts [^\n]*running"));
  EXPECT_LT(CountLines(text), 12);
}

TEST(StatusTest, TasksAreNotOddWhereOnlyRankZeroPrints) {
  v1::JobStatus job = RunningJob(2, 2);
  for (int i = 1; i < 4; ++i) job.mutable_tasks(i)->clear_last_output_at();
  EXPECT_THAT(FormatStatus(job, {}), Not(HasSubstr("silent")));
}

TEST(StatusTest, ALiveViewFitsTheTerminalHoweverManyFail) {
  v1::JobStatus job = RunningJob(100, 8);
  for (int i = 0; i < 300; ++i) EndTask(job, i, 1 + i % 3);
  const std::string text = FormatStatus(job, {.fit = true}, {.columns = 80, .rows = 20});
  EXPECT_LT(CountLines(text), 20) << text;
  EXPECT_THAT(text, HasSubstr("500 x worker"));
}

TEST(StatusTest, ANarrowTerminalKeepsTheNoteAndLosesTheAddress) {
  v1::JobStatus job = RunningJob(2, 2);
  job.mutable_tasks(3)->set_last_output_at(1040);
  EXPECT_THAT(FormatStatus(job, {}, {.columns = 70}),
              HasSubstr("worker:3  n2    103  running  1m ago  98%  1 GiB   silent for 1m\n"));
  EXPECT_THAT(FormatStatus(job, {.all = true}, {.columns = 70}), HasSubstr("10.0.0.1:7003"));
}

TEST(StatusTest, TablesFitAnyUsualTerminal) {
  v1::JobStatus job = RunningJob(2, 2);
  job.mutable_tasks(3)->set_last_output_at(1040);
  job.set_name("resnet-with-warm-up");
  job.set_waiting_for(std::string(200, 'w'));
  for (int columns = 56; columns <= 120; ++columns) {
    const Style style = {.columns = columns};
    const std::string text = FormatJobs({job}, style) + FormatTaskTable(job, {}, 32, style);
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      EXPECT_LE(TextWidth(line), columns) << line;
    }
  }
}

TEST(StatusTest, AllAndASelectorAreNeverSummarised) {
  const v1::JobStatus job = RunningJob(10, 10);
  EXPECT_EQ(CountLines(FormatStatus(job, {.all = true})), 104);
  EXPECT_EQ(CountLines(FormatStatus(job, {.tasks = *ParseSelector("worker:10-59")})), 54);
}

TEST(StatusTest, NamesTheHostsThatAreNotAtWork) {
  v1::JobStatus job = RunningJob(20, 1);
  job.clear_tasks();
  for (int h = 0; h < 10; ++h) job.mutable_hosts(h)->set_state(v1::HostStatus::EXPECTED);
  job.mutable_hosts(19)->set_state(v1::HostStatus::LOST);
  job.mutable_hosts(19)->set_error("ssh: \x1b[2Jrefused\n");
  EXPECT_THAT(FormatStatus(job, {}),
              HasSubstr("hosts not heard from: n1, n2, n3, n4, n5, n6 and 4 more\n"
                        "lost hosts: n20\n  n20: ssh: \\x1b[2Jrefused\n"));
}

TEST(TimelineTest, AStragglerStandsOutBesideHoursOfTraining) {
  v1::JobStatus job = RunningJob(3, 1);
  job.set_now_at(1000 + 7200);
  job.mutable_tasks(1)->mutable_state()->set_ready_s(9);
  for (v1::TaskStatus& task : *job.mutable_tasks()) task.mutable_state()->set_running_s(9);
  EXPECT_THAT(
      FormatTimeline(job, false, {.columns = 80}),
      HasSubstr(
          "HOST  LAUNCH  RENDEZVOUS  INIT  COMMAND  FINALIZER  TIMELINE\n"
          "n1    500ms   500ms       1s    1h59m    0          L.ii.................###~###\n"
          "n2    500ms   500ms       9s    1h59m    0          L.iiiiiiiiiiiiiiiiiii###~###\n"));
  EXPECT_THAT(FormatTimeline(job, false),
              HasSubstr("slowest: n2 spent 9s in init, 8s more than the median host"));
}

TEST(TimelineTest, OfManyHostsTheSlowestComeFirst) {
  v1::JobStatus job = RunningJob(500, 1);
  job.mutable_hosts(321)->set_registered_at(1001);
  const std::string text = FormatTimeline(job, false);
  EXPECT_THAT(text, HasSubstr("TIMELINE\nn322 "));
  EXPECT_LT(CountLines(text), 24);
  EXPECT_GT(CountLines(FormatTimeline(job, true)), 500);
}

TEST(TimelineTest, AHostThatHasNotRegisteredIsStillLaunching) {
  v1::JobStatus job = RunningJob(3, 1);
  job.clear_tasks();
  job.clear_placed_at();
  job.mutable_hosts(2)->clear_registered_at();
  EXPECT_THAT(FormatTimeline(job, false), HasSubstr("slowest: n3 spent 1m40s in launch"));
}

TEST(AllocationTest, EachDeviceHasItsTasksOrIsFreeOrBusy) {
  v1::JobStatus job = RunningJob(2, 2);
  for (const char* id : {"0", "1", "2"}) {
    v1::Device& device = *job.mutable_hosts(0)->mutable_inventory()->add_devices();
    device.set_type("gpu");
    device.set_id(id);
  }
  job.mutable_hosts(0)->mutable_inventory()->mutable_devices(0)->set_busy("in use by pid 4711");
  job.mutable_tasks(0)->add_devices("1");
  job.mutable_tasks(1)->add_devices("1");
  job.add_hosts()->set_name("spare");
  EXPECT_EQ(FormatAllocation(job),
            "HOST   DEVICE  RANK  TASK\n"
            "n1     gpu 0   -     in use by pid 4711\n"
            "n1     gpu 1   0-1   worker:0-1\n"
            "n1     gpu 2   -     free\n"
            "n2     -       2-3   worker:2-3\n"
            "spare  -       -     free\n");
}

TEST(LiveViewTest, OffATerminalThereAreNoEscapes) {
  LiveView view;
  EXPECT_EQ(view.Replace("a\n", {}, false), "a\n");
  EXPECT_EQ(view.Replace("b\n", {}, true), "\nb\n");
}

TEST(LiveViewTest, ALongLineIsCutAndKeepsItsColourCodes) {
  EXPECT_THAT(LiveView().Replace("gr\x1b[1mößere\x1b[0m\n", {.columns = 4, .rows = 9}, false),
              HasSubstr("gr\x1b[1möß\x1b[0m\n"));
}

TEST(StyleTest, ShortenCutsBetweenCharacters) {
  EXPECT_EQ(Shorten("größere", 7), "größere");
  EXPECT_EQ(Shorten("größere", 6), "grö...");
}

}  // namespace
}  // namespace muster
