#include "client/agent/mpi/pmi_wire.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"

namespace muster {

absl::string_view PmiRequest::Text(const std::string& name) const {
  const auto field = fields.find(name);
  return field == fields.end() ? absl::string_view() : field->second;
}

std::optional<int> PmiRequest::Number(const std::string& name) const {
  int number = 0;
  return absl::SimpleAtoi(Text(name), &number) ? std::optional(number) : std::nullopt;
}

absl::StatusOr<PmiRequest> ParsePmiRequest(absl::string_view line) {
  constexpr char kBlanks[] = " \t";
  if (line.size() > kPmiMaxLineBytes) {
    return InvalidArgument("a request is longer than ", kPmiMaxLineBytes, " bytes");
  }
  PmiRequest request;
  for (size_t start = line.find_first_not_of(kBlanks); start < line.size();) {
    size_t end = std::min(line.find_first_of(kBlanks, start), line.size());
    const size_t equals = line.find('=', start);
    if (equals >= end || equals == start) {
      return InvalidArgument(Quoted(line.substr(start, end - start)), " is not NAME=VALUE");
    }
    const std::string name(line.substr(start, equals - start));
    if (name == "value" || name == "message") end = line.size();
    request.fields[name] = std::string(line.substr(equals + 1, end - equals - 1));
    start = line.find_first_not_of(kBlanks, end);
  }
  // A request of several lines begins with `mcmd`.
  request.command = std::string(request.Text(request.fields.contains("cmd") ? "cmd" : "mcmd"));
  if (request.command.empty()) return InvalidArgument(Quoted(line), " names no command");
  return request;
}

std::optional<std::string> PmiProcessMapping(const std::vector<int>& node_of_rank) {
  // Old clients read lines of 1,024 bytes, and take the sizes of a name and a key off that.
  constexpr size_t kMostBytes = 640;
  // A block gives each of some consecutive nodes the same number of consecutive ranks.
  struct Block {
    int first_node;
    int nodes;
    int64_t ranks_each;
  };
  std::vector<Block> blocks;
  for (auto run = node_of_rank.begin(); run != node_of_rank.end();) {
    const int node = *run;
    const auto end = std::find_if(run, node_of_rank.end(), [&](int next) { return next != node; });
    const int64_t ranks = end - run;
    run = end;
    Block* const last = blocks.empty() ? nullptr : &blocks.back();
    if (last != nullptr && last->first_node + last->nodes == node && last->ranks_each == ranks) {
      ++last->nodes;
    } else {
      blocks.push_back({node, 1, ranks});
    }
  }
  std::string text = "(vector";
  for (const Block& block : blocks) {
    absl::StrAppend(&text, ",(", block.first_node, ",", block.nodes, ",", block.ranks_each, ")");
    if (text.size() >= kMostBytes) return std::nullopt;
  }
  return text + ")";
}

}  // namespace muster
