#include "client/agent/shell/agent_shell.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/diagnostics.h"
#include "base/random_id.h"
#include "base/status.h"
#include "base/user.h"
#include "client/agent/task/launcher_variables.h"
#include "proto/limits.h"
#include "proto/policy.h"
#include "proto/tasks.h"

namespace muster {
namespace {

// An agent that was asked to stop waits this long at most for a slow reader of its output.
constexpr absl::Duration kConsoleTimeout = absl::Seconds(5);
// So many of the agent's work queues may first be needed after a task has begun.
constexpr int kLateAgentThreads = 11;

v1::RegisterRequest MakeRegistration(const AgentPlan& plan, const HostResources& host,
                                     int witness_port) {
  const v1::Offer& offer = host.offer;
  v1::RegisterRequest request;
  request.set_protocol(kProtocolVersion);
  request.set_job(plan.job());
  request.set_run_id(plan.run_id());
  request.set_agent_id(RandomId());
  // A launcher, which gives the name apart from the id, has made the job already.
  if (plan.job_name().empty()) request.set_user(OwnUserName());
  if (!plan.shape().roles().empty()) *request.mutable_shape() = plan.shape();
  *request.mutable_policy() = plan.policy();
  *request.mutable_offer() = offer;
  if (offer.host().empty()) request.mutable_offer()->set_host(plan.advertise_host());
  request.mutable_offer()->set_server_host(plan.server_host());
  request.set_window_s(plan.reconnect_window_s());
  request.set_has_init(std::ranges::any_of(
      plan.programs(), [](const Program& program) { return !program.init().empty(); }));
  request.set_wants_spec(NeedsClusterSpec(plan));
  request.set_wants_node_list(IsUnderSlurm(host.facts.inherited));
  request.set_pid(getpid());
  request.set_health_timeout_s(absl::ToDoubleSeconds(LongestHealthCheck(plan)));
  request.set_has_health_command(!plan.health_check().empty());
  request.set_login(plan.login());
  request.mutable_witness()->set_port(witness_port);
  request.mutable_witness()->set_key(RandomId());
  return request;
}

// The connection lives until the process exits, since gRPC takes milliseconds to join the threads
// that its last channel keeps. A process has only one agent.
Connection& ConnectionOfProcess(const Ticket& ticket) {
  static auto* const connection = new Connection(ticket);
  return *connection;
}

}  // namespace

AgentShell::AgentShell(AgentPlan plan, AgentOptions options, Ticket ticket,
                       std::unique_ptr<HostResources> host)
    : plan_(std::move(plan)),
      options_(std::move(options)),
      ticket_(std::move(ticket)),
      host_(std::move(host)),
      core_(plan_, MakeRegistration(plan_, *host_, witness_port_.port), ticket_.address,
            MonotonicNow()),
      signals_(loop_, core_.signal_policy().HeededSignals(IsIgnored),
               [this](int signal) { CoreForEvent().SignalReceived(signal); }),
      timer_(loop_, [this] { CoreForEvent(); }),
      connection_(ConnectionOfProcess(ticket_)),
      control_(loop_, core_access_, connection_, ticket_.address),
      uploader_(connection_, host_->facts.name, host_->facts.scratch_root,
                [this](const StoredStream& stream) {
                  loop_.Post([this, stream] {
                    CoreForEvent().StreamStored(stream.attempt, stream.task, stream.dropped_bytes);
                  });
                }),
      console_(loop_, options_.echo_output, host_->facts.scratch_root),
      devices_(loop_, core_access_, *host_,
               [this](const std::string& text) { console_.Call(options_.on_notice, text); }),
      input_(loop_, core_access_, options_.own_stdin),
      pmi_(loop_, connection_,
           {.abort_task = [this](const PmiAbort& abort) { keepers_[abort.slot].Abort(abort); },
            .on_notice =
                [this](const std::string& text) { console_.Call(options_.on_notice, text); }}),
      watcher_(loop_, {.on_progress =
                           [this](int slot, bool no_progress, const v1::WaitHistory& history) {
                             CoreForEvent().ProgressChanged(slot, no_progress, history);
                           },
                       .on_answer =
                           [this](v1::ProbeAnswer answer) {
                             CoreForEvent().ProbeAnswered(std::move(answer));
                           },
                       .on_lingering_exception =
                           [this](int slot, const std::string& type) {
                             keepers_[slot].ReportUncaught(type);
                           }}) {
  for (int slot = 0; slot < host_->offer.slots_size(); ++slot) {
    keepers_.emplace_back(slot, loop_, core_access_, *host_, sink_, plan_.error_patterns(), pmi_);
  }
}

absl::StatusOr<v1::Verdict> AgentShell::Run() {
  for (const std::string& notice : host_->notices) {
    console_.Call(options_.on_notice, absl::StrCat(host_->facts.name, " ", notice));
  }
  control_.Open();
  ReserveThreads(kLateAgentThreads);
  if (options_.set_stop_handler) {
    options_.set_stop_handler([this](const v1::StopJobRequest& request) {
      loop_.Post([this, request] { CoreForEvent().LauncherOrderedStop(request); });
    });
  }
  loop_.RunUntil([this] {
    ApplyEffects();
    return core_.finished();
  });
  if (options_.set_stop_handler) options_.set_stop_handler(nullptr);
  absl::StatusOr<v1::Verdict> result = core_.Result();
  if (core_.job_ended() && options_.on_job_end) options_.on_job_end();
  devices_.Stop();
  health_.Stop();
  upkeep_.Stop();
  pmi_.EndWorld();
  keepers_.clear();
  console_.EndEcho();
  if (const absl::Status released = host_->Release(); !released.ok()) {
    console_.Call(options_.on_notice, std::string(released.message()));
  }
  AwaitConsole();
  if (const absl::Status echo = console_.echo_status(); !echo.ok() && result.ok()) {
    result->add_notes(absl::StrCat("not all of the output was shown (", echo.message(), ")"));
    if (result->exit_code() == 0) result->set_exit_code(kExitGaveUp);
  }
  return result;
}

AgentCore& AgentShell::CoreForEvent() {
  core_.SetTime(MonotonicNow());
  const absl::Duration suspended = timer_.TakeSuspendedTime();
  if (suspended > absl::ZeroDuration()) core_.HostWasSuspended(suspended);
  effects_due_ = true;
  return core_;
}

void AgentShell::ApplyEffects() {
  if (!effects_due_) return;
  while (effects_due_) {
    CoreForEvent().UploadProgressed(uploader_.progress_at());
    effects_due_ = false;
    Apply(core_.TakeEffects());
  }
  timer_.Set(core_.NextDeadline());
  host_->oom.ForgetOldKills();
}

void AgentShell::Apply(AgentEffects effects) {
  if (effects.registered) OnRegistered();
  for (std::string& text : effects.waiting_for) console_.Call(options_.on_waiting, std::move(text));
  for (std::string& text : effects.notices) console_.Call(options_.on_notice, std::move(text));
  for (const v1::Input& input : effects.input) input_.Add(input);

  if (effects.renew_ports) CoreForEvent().PortsRenewed(host_->RenewPorts(plan_));
  for (const int port : effects.release_ports) host_->ports[port].Release();
  if (effects.lock_devices) devices_.LockDevices();
  if (effects.check_gpus) devices_.CheckGpus();
  if (effects.check_health != 0) health_.Check(effects.check_health);

  for (SlotOrder& order : effects.orders) {
    if (!order.start) {
      keepers_[order.slot].Send(order.order);
    } else if (absl::Status started = StartTask(*order.start, order.order); !started.ok()) {
      CoreForEvent().TaskFailedToStart(order.slot, started);
    }
  }
  for (const int slot : effects.overdue_keepers) keepers_[slot].DropIfSilent();
  if (effects.kill_orphans) {
    const std::vector<Process> found = host_->KillOrphans();
    CoreForEvent().OrphansKilled(found.empty() ? "" : DescribeSurvivors(found));
  }
  for (const int slot : effects.end_output) {
    watcher_.Forget(slot);
    gpu_meter_.Forget(slot);
    CoreForEvent().OutputEnded(slot, keepers_[slot].EndOutput());
  }
  for (const v1::Probe& probe : effects.probes) watcher_.Probe(probe);

  for (const Datagram& datagram : effects.datagrams) witness_socket_.Send(datagram);
  if (effects.try_server_port) control_.TryServerPort();
  if (effects.redial) control_.Redial();
  if (effects.cancel_stream) control_.Cancel();
  if (effects.reconnect) control_.Open();
  if (effects.report) SendReport(*std::move(effects.report));
}

void AgentShell::SendReport(v1::AgentReport report) {
  for (int slot = 0; slot < std::ssize(keepers_); ++slot) {
    if (keepers_[slot].TakePrinted() && core_.job().policy().stall_timeout_s() > 0) {
      report.add_printing_slots(slot);
    }
  }
  control_.Write(std::move(report));
}

void AgentShell::OnRegistered() {
  const HostFacts& host = host_->facts;
  devices_.Start();
  uploader_.SetJob(core_.job().job_id(), absl::Seconds(core_.job().heartbeat_s()));
  // Tasks get a ticket for their job alone. That of an embedded server is one already, which spares
  // a local job the milliseconds that OpenSSL takes to start. So is one that cannot be narrowed.
  const Ticket narrow = plan_.embedded_server()
                            ? ticket_
                            : Narrow(ticket_, {.job = core_.job().job_id()}).value_or(ticket_);
  host_->facts.ticket = FormatTicket(narrow) + "\n";
  upkeep_.Start(AgentFilesOf(host));
  host_->ProvideFiles(AgentFilesOf(host));
  if (options_.on_registered) options_.on_registered(core_.job());
}

absl::Status AgentShell::StartTask(const v1::Assignment& assignment, KeeperOrder order) {
  RETURN_IF_ERROR(host_->CheckAllGpus());
  host_->SetAdvertisedAddress(core_.wanted().placement().host());
  if (options_.on_task_start) options_.on_task_start(core_.wanted().attempt());
  TaskContext context = {plan_, host_->facts, core_.job(), core_.wanted(), assignment};
  context.pmi = pmi_.Admit(context);
  ASSIGN_OR_RETURN(PreparedTask task, PrepareTask(context));
  KeeperLink& keeper = keepers_[assignment.slot()];
  RETURN_IF_ERROR(keeper.Start(std::move(order), std::move(task), context,
                               assignment.reads_stdin() ? input_.TaskEnd() : -1));
  gpu_meter_.Watch(assignment.slot(), {keeper.keeper_pid(), host_->devices.UuidsOf(assignment)});
  watcher_.Watch({.slot = assignment.slot(),
                  .name = TaskName(assignment.task()),
                  .ranked = assignment.has_rank(),
                  .keeper = keeper.keeper_pid(),
                  .standby_group = keeper.keeper_pid()},
                 NoProgressAfter(core_.job().policy()));
  return absl::OkStatus();
}

// Like any program, the agent waits for a slow reader of its output until a signal tells it not to.
void AgentShell::AwaitConsole() {
  const int requests = core_.stop_requests();
  loop_.RunUntil([&] { return console_.idle() || core_.stop_requests() > requests; },
                 requests > 0 ? kConsoleTimeout : absl::InfiniteDuration());
  if (!console_.idle()) console_.Abandon();
}

}  // namespace muster
