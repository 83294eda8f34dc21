#include "proto/event.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/shape.h"

namespace muster {
namespace {

std::string DescribeCreation(const v1::Event::JobCreated& job) {
  std::string text = absl::StrCat("created job ", job.name());
  if (!job.run_id().empty()) absl::StrAppend(&text, " (run ", job.run_id(), ")");
  absl::StrAppend(&text, ": ", DescribeShape(job.shape()));
  if (job.expected_hosts() > 0) {
    absl::StrAppend(&text, ", launched on ", Plural(job.expected_hosts(), "host"));
  }
  return text;
}

std::string DescribeRegistration(const v1::Event::AgentRegistered& agent) {
  return absl::StrCat(agent.host().name(), " registered from ", agent.address(), " with ",
                      Plural(agent.slots(), "slot"),
                      agent.pid() != 0 ? absl::StrCat(", pid ", agent.pid()) : "",
                      agent.has_control_stream() ? "" : ", without a control stream");
}

std::string DescribeLoss(const v1::Event::HostLost& lost, double at) {
  const std::string silence =
      absl::StrCat("it was last heard ", HumanDuration(absl::Seconds(at - lost.last_heard_at())),
                   " ago (time-out ", HumanDuration(absl::Seconds(lost.timeout_s())), ")");
  switch (lost.cause()) {
    case v1::Event::HostLost::SILENT:
      return "its control stream is open, but " + silence;
    case v1::Event::HostLost::DISCONNECTED:
      return "its control stream closed, and " + silence;
    case v1::Event::HostLost::NOT_RENEWED:
      return "it did not register again, and " + silence;
    default:
      return "the launcher reported: " + lost.error();
  }
}

std::string DescribeExits(const v1::Event::TasksExited& exited) {
  std::string text = exited.count() == 1
                         ? absl::StrCat(exited.tasks(), " on ", exited.host().name())
                         : absl::StrCat(exited.tasks(), " (", exited.count(), " tasks)");
  if (!exited.has_exit()) return text + " stopped before the command began";
  const v1::Exit& exit = exited.exit();
  absl::StrAppend(&text, exit.signal() != 0 ? " died of " + SignalName(exit.signal())
                                            : absl::StrCat(" exited with code ", exit.code()));
  if (exit.step() == v1::Exit::INIT) text += " in init";
  if (exit.induced() && exited.ordered_signal() != 0) {
    absl::StrAppend(&text, ", after Muster ordered ", SignalName(exited.ordered_signal()));
  } else if (exit.induced()) {
    text += ", stopped by the agent";
  }
  if (!exit.detail().empty()) absl::StrAppend(&text, ": ", exit.detail());
  if (!exit.out_of_memory().empty()) absl::StrAppend(&text, ": ", exit.out_of_memory());
  return text;
}

std::string DescribeResult(const v1::Verdict& verdict) {
  if (verdict.result() == v1::Verdict::SUCCEEDED) {
    return verdict.summary() == "succeeded" ? "succeeded" : "succeeded: " + verdict.summary();
  }
  return absl::StrCat(absl::AsciiStrToLower(v1::Verdict::Result_Name(verdict.result())),
                      " with status ", verdict.exit_code(), ": ", verdict.summary());
}

std::string DescribeKind(const v1::Event& event) {
  switch (event.kind_case()) {
    case v1::Event::kJobCreated:
      return DescribeCreation(event.job_created());
    case v1::Event::kJobRestored:
      return "restored from disk, " +
             absl::AsciiStrToLower(v1::JobStatus::Phase_Name(event.job_restored().phase()));
    case v1::Event::kAgentRegistered:
      return DescribeRegistration(event.agent_registered());
    case v1::Event::kAgentReconnected:
      return absl::StrCat(event.agent_reconnected().host().name(), " reconnected",
                          event.agent_reconnected().was_lost() ? " after it was lost" : "");
    case v1::Event::kAgentDisconnected:
      return "the control stream of " + event.agent_disconnected().host().name() + " closed";
    case v1::Event::kAgentRefused:
      return absl::StrCat("refused ", event.agent_refused().name(), ": ",
                          event.agent_refused().reason());
    case v1::Event::kAgentLeft:
      return absl::StrCat(event.agent_left().host().name(), " left: ", event.agent_left().reason());
    case v1::Event::kHostLost:
      return absl::StrCat("lost host ", event.host_lost().host().name(), ": ",
                          DescribeLoss(event.host_lost(), event.at()));
    case v1::Event::kStillGathering:
      return absl::StrCat("still gathering: ", event.still_gathering().waiting_for(),
                          event.still_gathering().obstacle().empty() ? "" : "; ",
                          event.still_gathering().obstacle());
    case v1::Event::kDevicesRequested:
      return absl::StrCat("asked ", Plural(event.devices_requested().agents(), "agent"),
                          " to reserve devices");
    case v1::Event::kDevicesRefused:
      return event.devices_refused().host().name() + " could not reserve its devices";
    case v1::Event::kPlaced:
      return absl::StrCat("placed ", Plural(event.placed().tasks(), "task"), " on ",
                          Plural(event.placed().hosts(), "host"));
    case v1::Event::kAttemptStarted:
      return "starting the commands";
    case v1::Event::kTasksExited:
      return DescribeExits(event.tasks_exited());
    case v1::Event::kStopRequested:
      return absl::StrCat(
          "asked to stop with ",
          SignalName(event.stop_requested().kill() ? SIGKILL : event.stop_requested().signal()),
          ": ", event.stop_requested().reason());
    case v1::Event::kSignalRequested: {
      const v1::Event::SignalRequested& request = event.signal_requested();
      return absl::StrCat("asked to send ", SignalName(request.signal()), " to ",
                          request.tasks().empty() ? "all tasks" : request.tasks());
    }
    case v1::Event::kAttemptStopping:
      return "stopping the tasks: " + event.attempt_stopping().reason();
    case v1::Event::kAttemptEnded: {
      const v1::Event::AttemptEnded& ended = event.attempt_ended();
      if (ended.verdict().result() == v1::Verdict::SUCCEEDED) {
        return DescribeResult(ended.verdict());
      }
      return absl::StrCat(DescribeResult(ended.verdict()),
                          ended.restart() ? "; restarting: " : "; no restart: ", ended.reason());
    }
    case v1::Event::kNotice:
      return "notice: " + event.notice().text();
    case v1::Event::kJobEnded:
      return "the job " + DescribeResult(event.job_ended().verdict());
    case v1::Event::kJobRemoved:
      return "the job was removed";
    case v1::Event::kOmitted:
      return absl::StrCat("left out ", Plural(event.omitted().count(), "more event"),
                          " of the kind ", event.omitted().kind());
    case v1::Event::KIND_NOT_SET:
      break;
  }
  return "an event of a kind that this version does not know";
}

}  // namespace

std::string DescribeEvent(const v1::Event& event) {
  const std::string text = absl::StrCat("attempt ", event.attempt(), ": ", DescribeKind(event));
  return absl::StrReplaceAll(Printable(text), {{"\n", "\\n"}, {"\t", " "}});
}

}  // namespace muster
