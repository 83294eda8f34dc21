#include "client/report/verdict.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/diagnostics.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/text.h"
#include "client/report/stacks.h"
#include "client/report/table.h"
#include "proto/limits.h"
#include "proto/tasks.h"

namespace muster {
namespace {

using Lines = std::vector<std::string>;

constexpr int kLongestQuotedLine = 400;
constexpr int kFewestQuotedRows = 5;
constexpr int kMostVerdictRows = 32;
constexpr int kEveryQuotedRow = 10000;
constexpr int kMostNotes = 5;

// Returns `line` as a terminal would have shown it: a progress bar's last state, without
// colours. Printable() has spelled the control characters out.
std::string AsOnTerminal(absl::string_view line) {
  constexpr absl::string_view kReturn = "\\x0d";
  constexpr absl::string_view kEscape = "\\x1b[";
  while (absl::ConsumeSuffix(&line, kReturn)) {
  }
  if (const size_t last = line.rfind(kReturn); last != absl::string_view::npos) {
    line.remove_prefix(last + kReturn.size());
  }
  std::string shown;
  for (size_t at = 0; (at = line.find(kEscape)) != absl::string_view::npos;) {
    absl::StrAppend(&shown, line.substr(0, at));
    const size_t last = line.find_first_not_of("0123456789;?", at + kEscape.size());
    line.remove_prefix(last == absl::string_view::npos ? line.size() : last + 1);
  }
  absl::StrAppend(&shown, absl::StripTrailingAsciiWhitespace(line));
  return Shorten(shown, kLongestQuotedLine);
}

Lines ShownLines(absl::string_view bytes) {
  Lines lines;
  const std::string text = Printable(bytes);
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (std::string shown = AsOnTerminal(line); !shown.empty()) lines.push_back(std::move(shown));
  }
  return lines;
}

int ScreenRows(absl::string_view line, const Style& style) {
  return 1 + TextWidth(line) / (style.columns > 0 ? style.columns : 80);
}

// Returns a heading and as many of the last lines as fit `rows`, but at least one.
std::string QuoteTail(absl::string_view heading, const Lines& lines, int rows, const Style& style) {
  std::string quoted;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    rows -= ScreenRows("  | " + *line, style);
    if (rows < 1 && !quoted.empty()) break;
    quoted = absl::StrCat(style.Paint(Tone::kFaint, "  | "), *line, "\n", quoted);
  }
  return lines.empty() ? "" : absl::StrCat("  ", heading, ":\n", quoted);
}

const v1::TaskError& ErrorOf(const v1::TaskStatus& task) {
  return task.state().has_exit() ? task.state().exit().error() : task.state().uncaught_error();
}

// Quotes the end of the error's excerpt, and its message too if that is cut off.
std::string QuoteError(absl::string_view heading, const v1::TaskError& error, int rows,
                       const Style& style) {
  Lines lines = ShownLines(error.excerpt());
  const std::string message = AsOnTerminal(Printable(error.message()));
  std::string quoted = QuoteTail(heading, lines, rows, style);
  if (absl::StrContains(quoted, message)) return quoted;
  return QuoteTail(heading, {message}, rows, style);
}

// An error that ended the task is quoted itself, since much may have been printed after it.
std::string QuoteErrorOutput(const v1::TaskId& task, const v1::Exit& exit, int rows,
                             const Style& style) {
  const v1::TaskError& error = exit.error();
  if (!error.excerpt().empty() && !error.caught()) {
    return QuoteTail("first error of " + TaskName(task), ShownLines(error.excerpt()), rows, style);
  }
  const bool on_stdout = !exit.stdout_tail().empty();
  const Lines errors = ShownLines(on_stdout ? exit.stdout_tail() : exit.stderr_tail());
  const Lines file = ShownLines(exit.error_file());
  const std::string heading =
      absl::StrCat(on_stdout ? "last stdout of " : "last stderr of ", TaskName(task));
  std::string quoted = QuoteTail(heading, errors, rows, style);
  // torch's @record writes the same traceback to both.
  if (file.empty() || absl::StrContains(quoted, file.back())) return quoted;
  const int file_rows =
      std::min(static_cast<int>(file.size()) + 1, errors.empty() ? rows : rows / 2);
  return QuoteTail(heading, errors, rows - file_rows, style) +
         QuoteTail("its error file", file, file_rows, style);
}

std::string Headline(const v1::Verdict& verdict, const Style& style) {
  const std::string summary = OneLine(verdict.summary());
  if (verdict.result() == v1::Verdict::SUCCEEDED) return "muster: the job succeeded, but:\n";
  if (verdict.result() == v1::Verdict::STOPPED) {
    return absl::StrCat("muster: ", style.Paint(Tone::kStrong, summary), "\n");
  }
  Lines lines = ShownLines(verdict.summary());
  if (lines.empty()) lines.emplace_back();
  const std::string attempt =
      verdict.attempt() > 0 ? absl::StrCat(" in attempt ", verdict.attempt()) : "";
  lines[0] = style.Paint(Tone::kBad, absl::StrCat("the job failed", attempt, ": ", lines[0]));
  return absl::StrCat("muster: ", absl::StrJoin(lines, "\n  "), "\n");
}

const v1::Exit& ExitAtFault(const v1::Verdict& verdict) {
  const v1::TaskState& state = verdict.culprits(0).state();
  return verdict.cause() == v1::Verdict::FINALIZER_FAILED ? state.finalizer() : state.exit();
}

// Returns what is known of the first culprit, less what the summary has said.
Lines CulpritFacts(const v1::Verdict& verdict) {
  const v1::TaskStatus& task = verdict.culprits(0);
  const v1::Exit& exit = ExitAtFault(verdict);
  std::string who = absl::StrCat("at fault: ", TaskName(task.task()));
  if (!task.host().empty()) absl::StrAppend(&who, " on ", OneLine(task.host()));
  if (task.has_rank()) absl::StrAppend(&who, ", rank ", task.rank());
  if (task.state().pid() != 0) absl::StrAppend(&who, ", pid ", task.state().pid());
  Lines facts = {who};
  if (!task.evidence().empty()) {
    facts.push_back("evidence: " + Shorten(OneLine(task.evidence()), kLongestQuotedLine));
  }
  // A task that hung or lingered is at fault for that, and not for how it was ended.
  const bool ended_for_fault =
      verdict.cause() != v1::Verdict::TASK_FAILED || exit.error().kind() != v1::TaskError::NONE;
  if (exit.signal_relayed()) {
    facts.push_back(absl::StrCat("Muster forwarded ", SignalName(exit.code() - kExitSignalBase),
                                 " to the task, because someone ran 'muster signal' or sent that "
                                 "signal to Muster"));
  } else if (exit.signal() != 0 && !(exit.induced() && ended_for_fault)) {
    const std::string name = SignalName(exit.signal());
    facts.push_back(exit.induced() ? absl::StrCat("Muster was already stopping the task when ",
                                                  name, " ended it")
                                   : absl::StrCat(name, " was not sent by Muster"));
  }
  if (!absl::StrContains(verdict.summary(), exit.out_of_memory())) {
    facts.push_back("out of memory: " + OneLine(exit.out_of_memory()));
  }
  if (!absl::StrContains(verdict.summary(), exit.detail())) facts.push_back(OneLine(exit.detail()));
  return facts;
}

// Suspects of which the same is known share a line.
Lines SuspectLines(const v1::Verdict& verdict) {
  if (verdict.suspects().empty()) return {};
  Lines lines = {"suspects:"};
  std::set<std::string> said;
  for (const v1::TaskStatus& suspect : verdict.suspects()) {
    if (!said.insert(suspect.evidence()).second) continue;
    std::vector<v1::TaskId> alike;
    bool one_host = true;
    for (const v1::TaskStatus& other : verdict.suspects()) {
      if (other.evidence() != suspect.evidence()) continue;
      alike.push_back(other.task());
      one_host &= other.host() == suspect.host();
    }
    lines.push_back(
        "  " + OneLine(absl::StrCat(FormatTasks(alike), one_host ? " on " + suspect.host() : "",
                                    ": ", Shorten(suspect.evidence(), kLongestQuotedLine))));
  }
  return lines;
}

// Quotes the task at fault, or the task that first noticed it, or both in a few rows each.
std::string QuoteErrors(const v1::Verdict& verdict, int rows, const Style& style) {
  constexpr int kWitnessRows = 5;
  const v1::TaskStatus& witness = verdict.witness();
  const std::string heading = "first error, from " + TaskName(witness.task());
  if (verdict.culprits().empty()) return QuoteError(heading, ErrorOf(witness), rows, style);

  const v1::TaskId& culprit = verdict.culprits(0).task();
  const v1::Exit& exit = ExitAtFault(verdict);
  if (verdict.has_witness()) rows = std::max(rows - kWitnessRows, 2);
  const bool exited_with_error = exit.code() == 0 && !exit.error().message().empty();
  const std::string own = exited_with_error ? QuoteError("error printed by " + TaskName(culprit),
                                                         exit.error(), rows, style)
                                            : QuoteErrorOutput(culprit, exit, rows, style);
  return own + QuoteError(heading, ErrorOf(witness), kWitnessRows, style);
}

Lines ConsequencesAndNotes(const v1::Verdict& verdict) {
  Lines lines;
  std::vector<v1::TaskId> others;
  for (int i = 1; i < verdict.culprits_size(); ++i) others.push_back(verdict.culprits(i).task());
  if (!others.empty()) lines.push_back("also at fault: " + FormatTasks(others));
  if (verdict.result() == v1::Verdict::FAILED && verdict.fallen_count() > 0) {
    const bool blames = !verdict.culprits().empty();
    lines.push_back(absl::StrCat(Plural(verdict.fallen_count(), blames ? "other task" : "task"),
                                 " failed or had to be stopped", blames ? " as a result: " : ": ",
                                 OneLine(verdict.fallen())));
  }
  const int notes = std::min(verdict.notes_size(), kMostNotes);
  for (int i = 0; i < notes; ++i) lines.push_back("note: " + OneLine(verdict.notes(i)));
  if (verdict.notes_size() > notes) {
    lines.push_back(AndMore(verdict.notes_size() - notes, "note") +
                    ", which 'muster status --json' lists");
  }
  return lines;
}

std::string MoreCommand(const v1::Verdict& verdict, const JobReference& reference) {
  const bool has_culprit = !verdict.culprits().empty();
  std::string command = absl::StrCat("muster ", has_culprit ? "logs " : "status ", reference.job);
  if (has_culprit) absl::StrAppend(&command, " --task ", TaskName(verdict.culprits(0).task()));
  if (!reference.options.empty()) absl::StrAppend(&command, " ", Printable(reference.options));
  return command;
}

// Returns the lines below the headline. They are to fit `rows` rows of the screen.
std::string FormatBody(const v1::Verdict& verdict, const JobReference& reference, int rows,
                       const Style& style) {
  const bool blames = verdict.result() == v1::Verdict::FAILED && !verdict.culprits().empty();
  const Lines before = blames ? CulpritFacts(verdict) : SuspectLines(verdict);
  Lines after = ConsequencesAndNotes(verdict);
  if (verdict.result() == v1::Verdict::FAILED && !reference.job.empty()) {
    after.push_back("more: " + MoreCommand(verdict, reference));
  }

  std::string head;
  std::string foot;
  for (const std::string& line : before) absl::StrAppend(&head, "  ", line, "\n");
  const std::string stacks = FormatStackSummary(verdict.stacks(), style);
  for (const absl::string_view line : absl::StrSplit(stacks, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&head, "  ", line, "\n");
  }
  for (const std::string& line : after) absl::StrAppend(&foot, "  ", line, "\n");
  if (!blames && !verdict.has_witness()) return head + foot;

  // The two empty pieces after the last newlines leave room for the shell's prompt.
  const Lines printed = absl::StrSplit(absl::StrCat(head, "\n", foot), '\n');
  for (const std::string& line : printed) rows -= ScreenRows(line, style);
  rows = std::max(rows, kFewestQuotedRows);
  return head + QuoteErrors(verdict, rows, style) + foot;
}

}  // namespace

std::string FormatVerdict(const v1::Verdict& verdict, const JobReference& reference,
                          const Style& style) {
  if (verdict.result() == v1::Verdict::SUCCEEDED && verdict.notes().empty()) return "";
  const std::string headline = Headline(verdict, style);
  int rows = std::min(style.rows > 0 ? style.rows : 24, kMostVerdictRows);
  for (const absl::string_view line : absl::StrSplit(headline, '\n', absl::SkipEmpty())) {
    rows -= ScreenRows(line, style);
  }
  return headline + FormatBody(verdict, reference, rows, style);
}

std::string FormatAttempt(const v1::Verdict& verdict, JobReference reference, const Style& style) {
  reference.options = absl::StrCat("--attempt ", verdict.attempt(),
                                   reference.options.empty() ? "" : " ", reference.options);
  const std::string title = absl::StrCat("attempt ", verdict.attempt());
  if (verdict.result() == v1::Verdict::SUCCEEDED && verdict.notes().empty()) {
    return title + " succeeded\n";
  }
  // The summary of the stacks is left to FormatStacks(), which begins with it.
  v1::Verdict without_stacks = verdict;
  without_stacks.clear_stacks();
  const std::string text = FormatBody(without_stacks, reference, kEveryQuotedRow, style);
  const std::string stacks = FormatStacks(verdict.stacks(), style);
  const std::string outcome = verdict.result() == v1::Verdict::FAILED ? " failed: " : ": ";
  return absl::StrCat(title, outcome, OneLine(verdict.summary()), "\n", text,
                      stacks.empty() ? "" : "\n", stacks);
}

std::string FormatTaskError(const v1::TaskStatus& task, const Style& style) {
  const v1::Exit& exit = task.state().exit();
  if (exit.code() != 0 && !exit.induced()) {
    return QuoteErrorOutput(task.task(), exit, kEveryQuotedRow, style);
  }
  return QuoteError("first error of " + TaskName(task.task()), ErrorOf(task), kEveryQuotedRow,
                    style);
}

void PrintVerdict(const v1::Verdict& verdict, const JobReference& reference) {
  LOG_IF_ERROR(
      WriteAll(STDERR_FILENO, FormatVerdict(verdict, reference, Style::Of(STDERR_FILENO))));
}

}  // namespace muster
