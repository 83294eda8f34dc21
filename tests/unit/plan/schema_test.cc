// Keeps the schema and the manual in step with the table of options.
#include <map>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "base/file.h"
#include "deploy/plan/option_table.h"
#include "deploy/plan/yaml.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

const YamlValue& Member(const YamlValue& object, absl::string_view key) {
  static const YamlValue kAbsent;
  const auto found = absl::c_find_if(object.items, [&](auto& item) { return item.key == key; });
  return found == object.items.end() ? kAbsent : *found;
}

// Which of the schema's definitions describes the YAML that the option takes.
std::string DefinitionOf(const Option& option) {
  if (option.value_name.empty()) return "flag";
  if (option.repeatable && absl::StrContains(option.value_name, '=')) return "pairs";
  return option.repeatable || option.value_name == "LIST" ? "list" : "value";
}

void ExpectInStep(const YamlValue& object, const std::vector<Option>& table) {
  std::map<std::string, std::string> expected;
  std::map<std::string, std::string> actual;
  for (const Option& option : table) {
    expected[option.Key()] = "#/$defs/" + DefinitionOf(option) + " " + option.help;
  }
  for (const YamlValue& property : Member(object, "properties").items) {
    if (property.key == "command" || property.key == "roles") continue;
    actual[property.key] =
        Member(property, "$ref").text + " " + Member(property, "description").text;
  }
  EXPECT_THAT(actual, ::testing::ContainerEq(expected));
  EXPECT_EQ(Member(object, "additionalProperties").text, "false");
}

TEST(Schema, HasEveryKeyAndNoOther) {
  const auto schema = ParseYaml(ReadFile("deploy/plan/job.schema.json").value_or(""), "schema");
  ASSERT_EQ(schema.status(), absl::OkStatus());
  JobSettings job;
  RoleSettings role;
  ExpectInStep(*schema, JobKeyTable(job));
  ExpectInStep(Member(Member(*schema, "$defs"), "role"), RoleKeyTable(role));
}

TEST(Manual, NamesEveryKey) {
  const std::string page = ReadFile("docs/job-files.md").value_or("");
  JobSettings job;
  RoleSettings role;
  for (const std::vector<Option>& table : {JobKeyTable(job), RoleKeyTable(role)}) {
    for (const Option& option : table) {
      EXPECT_TRUE(absl::StrContains(page, "`" + option.Key() + "`")) << option.Key();
    }
  }
}

}  // namespace
}  // namespace muster
