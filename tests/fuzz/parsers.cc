#include <fcntl.h>
#include <sys/mman.h>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/address.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "client/agent/host/inventory.h"
#include "client/agent/mpi/pmi_host.h"
#include "client/agent/output/recent_output.h"
#include "client/agent/task/frameworks.h"
#include "client/agent/task/placeholders.h"
#include "client/logs/renderer.h"
#include "client/logs/since.h"
#include "deploy/launch/session/bootstrap.h"
#include "deploy/launch/transport/frames.h"
#include "deploy/plan/allocation.h"
#include "deploy/plan/command_words.h"
#include "deploy/plan/host_list.h"
#include "deploy/plan/job_file.h"
#include "glog/logging.h"
#include "proto/limits.h"
#include "proto/log_file.h"
#include "proto/tasks.h"
#include "proto/ticket.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

void CheckFitForMessages(const std::string& text) {
  v1::Notice notice;
  notice.set_text(text);
  CHECK(notice.ParseFromString(notice.SerializeAsString()));
}

void Values(const std::string& input) {
  ParseDuration(input).IgnoreError();
  ParseBytes(input).IgnoreError();
  ParseSignal(input).IgnoreError();
  SplitHostPort(input).IgnoreError();
  ParseTask(input).IgnoreError();
  ParseSelector(input).IgnoreError();
  ParseSince(input, absl::UnixEpoch(), absl::UTCTimeZone()).IgnoreError();
  CheckFitForMessages(Printable(input));
  CheckFitForMessages(ErrorFileMessage(input));
}

void Hosts(const std::string& input) {
  HostList list;
  if (!list.AddFile(input, "hosts").ok() && !list.Add(input).ok()) return;
  for (const Host& host : list.Hosts()) {
    CHECK(!host.name.empty() && host.name[0] != '-');
    CHECK(!host.gateways.starts_with('-') &&
          host.gateways.find_first_of(" %$`;'\"") == std::string::npos);
  }
}

void JobFile(const std::string& input) {
  JobSettings job;
  ParseJobFile(input, "job.yaml", job).IgnoreError();
}

void SlurmVariables(const std::string& input) {
  Pieces pieces(input);
  LauncherEnv environment{.variables = {"SLURM_JOB_ID=1", "SLURM_NTASKS=4"}};
  for (const char* name : {"SLURM_JOB_NODELIST=", "SLURM_TASKS_PER_NODE="}) {
    environment.variables.push_back(name + pieces.Text());
  }
  FindAllocation(environment).IgnoreError();
}

void Scontrol(const std::string& input) {
  LauncherEnv environment{.variables = {"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=n1"}};
  // The input's lines come first where they can, and so they win.
  environment.show_slurm_job = [&](const std::string&) {
    return absl::StrCat("JobId=1\n JobState=RUNNING\n", input,
                        "\n NumTasks=5\n Nodes=n1 CPU_IDs=0-3 GRES=gpu:2(IDX:0-1)\n");
  };
  const absl::StatusOr<Allocation> allocation = FindAllocation(environment);
  if (!allocation.ok()) return;
  for (const Host& host : allocation->hosts) CHECK(host.slots >= 0 && host.name[0] != '-');
}

void TicketLine(const std::string& input) {
  const absl::StatusOr<Ticket> ticket = ParseTicket("muster1 " + input);
  if (!ticket.ok()) return;
  CHECK(ParseTicket(FormatTicket(*ticket)).ok());
  Narrow(*ticket, {.job = "j", .read_only = true}).IgnoreError();
}

void Frames(const std::string& input) {
  FrameDecoder decoder;
  for (const std::string& payload : decoder.Feed(input)) {
    if (!ParseBootstrapFrame(payload)) ParseFrame<AgentMessage>(payload);
  }
  CHECK(decoder.Feed("\n" + EncodeFrame(input)).back() == input);
}

void Placeholders(const std::string& input) {
  const AgentPlan plan;
  const HostFacts host;
  v1::RegisterResponse job;
  job.mutable_shape()->add_roles()->set_name("ps");
  v1::Wanted wanted;
  v1::ClusterSpec::Entry& role = *wanted.mutable_spec()->add_roles();
  role.set_role("ps");
  role.add_addresses("[::1]:7000");
  const v1::Assignment assignment;
  for (const TextKind kind : {TextKind::kArgument, TextKind::kShell}) {
    FillPlaceholders(input, kind, {plan, host, job, wanted, assignment}).IgnoreError();
  }
}

void Gpus(const std::string& input) {
  Pieces pieces(input);
  const std::string gpus = pieces.Text();
  const std::string visible = pieces.Text();
  ParseGpus(gpus, pieces.Text(), visible.c_str()).IgnoreError();
}

// Random bytes would never get past a checksum, so the input damages a sound file.
void DamagedLog(const std::string& input) {
  Pieces pieces(input);
  const Fd memory(memfd_create("log", MFD_CLOEXEC));
  const std::string path = absl::StrCat("/proc/self/fd/", memory.get());
  LogFile written = *LogFile::Open(path, O_RDWR);
  v1::LogChunk chunk;
  for (int i = 0; i < 3; ++i) {
    chunk.set_data(pieces.Text());
    written.Stage(chunk);
    CHECK(written.Commit().ok());
  }
  const int64_t position = pieces.Below(256) * written.end() / 256;
  const std::string damage = pieces.Text();
  CHECK_GE(pwrite(memory.get(), damage.data(), damage.size(), position), 0);

  absl::StatusOr<LogFile> file = LogFile::Open(path, O_RDONLY);
  for (int64_t at = LogFile::kStart; file.ok() && at < file->end();) {
    LogRecord record;
    const bool sound = file->ReadHead(at, record).ok();
    if (sound) file->ReadData(record).IgnoreError();
    const int64_t next = sound ? record.next : file->FindRecordAfter(at);
    CHECK_GT(next, at);
    at = next;
  }
}

void Output(const std::string& input) {
  static const Fd null = *OpenFile("/dev/null", O_WRONLY);
  Pieces pieces(input);
  Renderer renderer({.format = pieces.Below(2) == 0 ? RenderOptions::kText : RenderOptions::kJson,
                     .timestamps = pieces.Below(2) == 0,
                     .fold = pieces.Below(2) == 0,
                     .out = null.get(),
                     .err = null.get()});
  std::array<int64_t, 3> offsets{};
  while (!pieces.empty()) {
    const int index = pieces.Below(3);
    google::protobuf::RepeatedPtrField<v1::LogChunk> chunks;
    v1::LogChunk& chunk = *chunks.Add();
    *chunk.mutable_task() = MakeTaskId("worker", index);
    chunk.set_offset(offsets[index]);
    chunk.set_data(pieces.Text());
    offsets[index] += static_cast<int64_t>(chunk.data().size());
    renderer.Write(chunks);
  }
}

// The pieces are the input's own, and parts of real errors, which random bytes would seldom hit.
void Errors(const std::string& input) {
  constexpr absl::string_view kParts[] = {"Traceback (most recent call last):\n",
                                          "  File \"a.py\", line 1, in <module>\n",
                                          "ValueError: ",
                                          "[rank1]: ",
                                          "\n",
                                          "During handling of the above exception\n",
                                          "Original ",
                                          "Fatal Python error: ",
                                          "Current thread \n",
                                          "terminate called after throwing",
                                          "]: Rank 7 failed to pass monitoredBarrier",
                                          "async fatal event",
                                          "errors.ChildFailedError"};
  Pieces pieces(input);
  UserPatterns patterns;
  patterns[pieces.Text()] = v1::TaskError::LOST_PEER;
  RecentOutput output;
  for (absl::Time now = absl::Now(); !pieces.empty();
       now += absl::Milliseconds(20) * pieces.Below(200)) {
    const auto stream = pieces.Below(4) == 0 ? v1::LogChunk::STDOUT : v1::LogChunk::STDERR;
    const size_t part = pieces.Below(std::size(kParts) + 2);
    output.Add(stream, part < std::size(kParts) ? std::string(kParts[part]) : pieces.Text(), now);
  }
  for (v1::TaskError error : {output.FirstError(patterns), FindFirstError(input)}) {
    CHECK_LE(std::ssize(error.excerpt()), kMaxTailBytes);
    CHECK(error.ParseFromString(error.SerializeAsString()));
  }
}

// Two ranks take turns with the lines.
void PmiLines(const std::string& input) {
  PmiHost host("world", 2, {{0, {MakeTaskId("worker", 0), 0}}, {1, {MakeTaskId("worker", 1), 1}}});
  CHECK(host.Connected(0) && host.Connected(1));
  int slot = 0;
  for (const absl::string_view line : absl::StrSplit(input, '\n')) {
    slot = 1 - slot;
    host.LineReceived(slot, line);
    const PmiEffects effects = host.TakeEffects();
    for (const auto& [to, text] : effects.replies) CHECK_LT(text.size(), kPmiMaxLineBytes);
    if (effects.puts) host.BarrierEnded(*effects.puts);
  }
  v1::Exit exit;
  host.Exited(0, exit);
  CheckFitForMessages(exit.detail());
}

void ShellCommands(const std::string& input) {
  for (const CommandWords& all_words : UnconditionalCommands(input)) {
    const CommandWords words = WithoutWrappers(all_words);
    CHECK(!ShellTextOf(words) || !LauncherCommand::Parse(words));
    CHECK(!ScriptOf(words) || words.size() > 1);
  }
}

}  // namespace

const std::map<std::string, Target>& Parsers() {
  static const std::map<std::string, Target> parsers = {{"values", Values},
                                                        {"hosts", Hosts},
                                                        {"job_file", JobFile},
                                                        {"slurm", SlurmVariables},
                                                        {"scontrol", Scontrol},
                                                        {"ticket", TicketLine},
                                                        {"frames", Frames},
                                                        {"placeholders", Placeholders},
                                                        {"gpus", Gpus},
                                                        {"log_file", DamagedLog},
                                                        {"errors", Errors},
                                                        {"pmi", PmiLines},
                                                        {"shell_commands", ShellCommands},
                                                        {"output", Output}};
  return parsers;
}

}  // namespace muster::fuzz
