#include "service/core/lifecycle/report_limits.h"

#include <cmath>
#include <string>

#include "base/text.h"
#include "proto/errors/first_error.h"
#include "proto/limits.h"

namespace muster {
namespace {

// Keeps the end of `text`.
void Clip(std::string& text) {
  if (std::ssize(text) <= kMaxTailBytes) return;
  size_t start = text.size() - kMaxTailBytes;
  while (start < text.size() && !StartsCharacter(text[start])) ++start;
  text = text.substr(start);
}

void Clip(v1::TaskError& error) {
  constexpr int kMostRanks = 16;
  for (std::string* text :
       {error.mutable_message(), error.mutable_excerpt(), error.mutable_host_fault()}) {
    Clip(*text);
  }
  while (error.named_ranks_size() > kMostRanks) error.mutable_named_ranks()->RemoveLast();
  if (!std::isfinite(error.printed_at())) error.clear_printed_at();
}

void Clip(v1::Exit& exit) {
  if (exit.has_error()) Clip(*exit.mutable_error());
  if (static_cast<int64_t>(exit.ByteSizeLong()) <= kMaxTailBytes) return;
  for (std::string* text :
       {exit.mutable_detail(), exit.mutable_out_of_memory(), exit.mutable_stderr_tail(),
        exit.mutable_stdout_tail(), exit.mutable_error_file()}) {
    Clip(*text);
  }
}

}  // namespace

void ClipReport(v1::TaskState& state) {
  constexpr int kMostProblems = 20;
  constexpr int kMostPeriods = 64;
  if (state.has_exit()) Clip(*state.mutable_exit());
  if (state.has_uncaught_error()) Clip(*state.mutable_uncaught_error());
  if (state.has_finalizer()) Clip(*state.mutable_finalizer());
  while (state.problems_size() > kMostProblems) state.mutable_problems()->RemoveLast();
  if (state.wait_history().shares_size() > kMostPeriods) state.clear_wait_history();
  for (std::string& problem : *state.mutable_problems()) Clip(problem);
}

void LastWordsBudget::Charge(v1::Exit& exit) {
  if (exit.code() == 0 && !exit.induced()) exit.clear_stderr_tail();
  if (exit.stderr_tail().empty() && exit.stdout_tail().empty() && exit.error().message().empty()) {
    return;
  }
  const bool failed_alone =
      exit.induced() ? exit.error().kind() == v1::TaskError::OWN : exit.code() != 0;
  int& left = left_[ConcernsPeer(exit.error()) ? 0 : failed_alone ? 1 : 2];
  if (left > 0) {
    --left;
    return;
  }
  exit.clear_stderr_tail();
  exit.clear_stdout_tail();
  if (!exit.has_error()) return;
  exit.mutable_error()->clear_message();
  exit.mutable_error()->clear_excerpt();
}

}  // namespace muster
