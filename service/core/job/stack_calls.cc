#include "service/core/job/stack_calls.h"

#include "base/status.h"
#include "proto/limits.h"
#include "service/core/job/hang_watch.h"

namespace muster {

absl::Status StackCalls::Begin(const Call& call, const v1::GetStacksRequest& request,
                               AttemptRunner& runner, const Barriers& barriers) {
  if (request.native() && call.read_only) {
    return absl::PermissionDeniedError(
        "the ticket is read-only, and native frames need one that is not, since reading them stops "
        "each thread for a moment");
  }
  for (const double seconds : {request.sample_s(), request.answer_within_s()}) {
    if (seconds >= 0 && seconds <= kMaxProbeSeconds) continue;
    return absl::OutOfRangeError(
        absl::StrCat("a sample and a time-out last from 0 to ", kMaxProbeSeconds, " seconds"));
  }
  if (calls_.size() >= kMaxOpenStackCalls) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the job's stacks are being read ", kMaxOpenStackCalls,
                     " times at once, which is the limit; try again"));
  }
  const Attempt& attempt = runner.attempt();
  Prober::Question question = AskAboutAll(attempt, barriers, context_.now());
  if (!request.tasks().empty()) {
    ASSIGN_OR_RETURN(const TaskSpans spans, attempt.Select(request.tasks()));
    question.tasks = attempt.TasksIn(spans);
  }
  if (request.native()) question.kind = v1::Probe::NATIVE_STACKS;
  question.sample = absl::Seconds(request.sample_s());
  question.timeout = absl::Seconds(request.answer_within_s());
  calls_[call.id] = {.probe = runner.prober().Start(question),
                     .whole_job = request.tasks().empty()};
  context_.calls.Hold(call.id, absl::InfiniteFuture(), nullptr, [this, &runner, id = call.id] {
    runner.prober().Cancel(calls_.extract(id).mapped().probe);
  });
  return absl::OkStatus();
}

void StackCalls::Step(AttemptRunner& runner) {
  // Answering a call takes it out of `calls_`, so this goes through a copy.
  for (const auto& [call, waiting] : std::map(calls_)) {
    std::optional<v1::Stacks> stacks = runner.prober().Take(waiting.probe);
    if (!stacks) continue;
    if (waiting.whole_job) JudgeHang(*stacks, ExitedRanks(runner.attempt()));
    context_.calls.Answer(call, *stacks, kNoGate);
  }
}

void StackCalls::Abort(const absl::Status& why) {
  while (!calls_.empty()) context_.calls.Fail(calls_.begin()->first, why);
}

}  // namespace muster
