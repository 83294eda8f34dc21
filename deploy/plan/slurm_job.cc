#include "deploy/plan/slurm_job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "deploy/plan/host_pattern.h"
#include "deploy/plan/values.h"
#include "proto/limits.h"

namespace muster {
namespace {

using SlurmFields = std::map<std::string, std::string>;

int LeadingCount(absl::string_view text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  // Slurm writes "N/A" or "*" for a count that was not asked for.
  return ParseNumber(digits, 0, kMaxTasks).value_or(0);
}

// A name that is repeated keeps its first value.
void AddSlurmFields(absl::string_view line, SlurmFields& fields) {
  for (const absl::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> field = absl::StrSplit(word, absl::MaxSplits('=', 1));
    // The rest of the line is the user's own text.
    if (field.first == "JobName" || field.first == "Comment" || field.first == "Command" ||
        field.first == "SubmitLine") {
      return;
    }
    fields.insert(field);
  }
}

// Counts the numbers in a list such as "0-3,8".
absl::StatusOr<int> CountIndices(absl::string_view list) {
  ASSIGN_OR_RETURN(const auto indices, ExpandHostPattern(absl::StrCat("[", list, "]"), 1 << 16));
  return static_cast<int>(indices.size());
}

// Reads "gpu:h100:2(IDX:0,3)", "shard:4(0/4,4/4)", "gpu(IDX:0-1)" or "bandwidth(CNT:5)".
absl::Status AddGres(absl::string_view entry, SlurmComponent::Node& node) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(entry, '(');
  absl::string_view detail = absl::StripSuffix(parts.second, ")");
  const std::vector<absl::string_view> words = absl::StrSplit(parts.first, ':');
  int64_t count = 0;
  bool counted = false;
  if (absl::ConsumePrefix(&detail, "CNT:")) {
    counted = absl::SimpleAtoi(detail, &count);
  } else if (words.size() > 1 && absl::SimpleAtoi(words.back(), &count)) {
    counted = true;
  } else if (absl::ConsumePrefix(&detail, "IDX:")) {
    ASSIGN_OR_RETURN(count, CountIndices(detail));
    counted = true;
  }
  // A resource that is only a node's property has no count, and no step has to ask for it.
  if (!counted || count <= 0) return absl::OkStatus();
  int64_t& total = node.gres[std::string(words.front())];
  total += std::min(count, INT64_MAX - total);
  return absl::OkStatus();
}

// Reads a line such as "Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:4(IDX:0-3)". `room` is the number
// of nodes that may still be added.
absl::Status AddSlurmNodes(absl::string_view line, SlurmComponent& component, int64_t& room) {
  SlurmFields fields;
  AddSlurmFields(line, fields);
  SlurmComponent::Node node;
  ASSIGN_OR_RETURN(node.cpus, CountIndices(fields["CPU_IDs"]));
  for (const absl::string_view entry : SplitOutsideBrackets(fields["GRES"], ",", "()")) {
    RETURN_IF_ERROR(AddGres(entry, node));
  }
  for (const absl::string_view pattern : SplitOutsideBrackets(fields["Nodes"], ",")) {
    ASSIGN_OR_RETURN(std::vector<std::string> names, ExpandHostPattern(pattern, room));
    room -= std::ssize(names);
    for (std::string& name : names) component.nodes.emplace_back(node).name = std::move(name);
  }
  return absl::OkStatus();
}

}  // namespace

int SlurmComponent::Node::gpus() const {
  return gres.contains("gpu") ? static_cast<int>(std::min<int64_t>(gres.at("gpu"), kMaxSlots)) : 0;
}

absl::string_view SlurmComponent::Field(const std::string& name) const {
  const auto field = fields.find(name);
  return field == fields.end() ? absl::string_view() : field->second;
}

int SlurmComponent::Count(const std::string& name) const { return LeadingCount(Field(name)); }

int SlurmComponent::GpusIn(const std::string& name) const {
  int gpus = 0;
  // Releases write "gpu:2", "gres:gpu:h100:2", "gres/gpu:2" or "cpu=4,gres/gpu=2".
  for (absl::string_view entry : absl::StrSplit(Field(name), ',')) {
    if (!absl::ConsumePrefix(&entry, "gres:")) absl::ConsumePrefix(&entry, "gres/");
    const std::vector<absl::string_view> words = absl::StrSplit(entry, absl::ByAnyChar(":="));
    // An entry without a count means one.
    if (words.front() == "gpu") gpus += ParseNumber(words.back(), 0, kMaxSlots).value_or(1);
    gpus = std::min(gpus, kMaxSlots);
  }
  return gpus;
}

absl::StatusOr<std::vector<SlurmComponent>> ParseSlurmJob(absl::string_view text,
                                                          absl::string_view id) {
  std::vector<SlurmComponent> components;
  int64_t room = kMaxTasks;
  bool wanted = false;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "JobId=")) {
      SlurmComponent next;
      AddSlurmFields(line, next.fields);
      wanted = !id.empty() && (next.Field("JobId") == id || next.Field("HetJobId") == id);
      if (wanted) components.push_back(std::move(next));
    } else if (wanted && absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "Nodes=")) {
      RETURN_IF_ERROR(Annotate(AddSlurmNodes(line, components.back(), room), Quoted(line)));
    } else if (wanted) {
      AddSlurmFields(line, components.back().fields);
    }
  }
  if (components.empty()) return InvalidArgument("it says ", Quoted(text));
  std::ranges::stable_sort(components, {}, [](auto& one) { return one.Count("HetJobOffset"); });
  return components;
}

}  // namespace muster
