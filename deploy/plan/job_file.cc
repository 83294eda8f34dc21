#include "deploy/plan/job_file.h"

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/nearest.h"
#include "base/text.h"
#include "deploy/plan/option_table.h"
#include "deploy/plan/yaml.h"
#include "proto/limits.h"

namespace muster {
namespace {

std::vector<std::string> KeysOf(const std::vector<Option>& table, bool of_role) {
  std::vector<std::string> keys = {"command"};
  if (!of_role) keys.emplace_back("roles");
  for (const Option& option : table) keys.push_back(option.Key());
  return keys;
}

absl::Status UnknownKey(const std::string& key, bool in_role) {
  JobSettings job;
  RoleSettings role;
  const std::vector<std::string> job_keys = KeysOf(JobKeyTable(job), false);
  const std::vector<std::string> role_keys = KeysOf(RoleKeyTable(role), true);
  if (absl::c_linear_search(in_role ? job_keys : role_keys, key)) {
    return InvalidArgument(Quoted(key),
                           in_role ? " is a key of the job, not of a role; move it to "
                                     "the top level"
                                   : " is a key of a role; move it under roles",
                           key == "count" ? ", or write n" : "");
  }
  const std::vector<std::string>& known = in_role ? role_keys : job_keys;
  std::string nearest = Nearest(key.substr(0, 100), known);
  // A key may have been spelled out, as `environment`.
  for (const std::string& right : known) {
    if (nearest.empty() && right.size() > 1 && absl::StartsWith(key, right)) nearest = right;
  }
  return InvalidArgument("unknown key ", Quoted(key),
                         nearest.empty() ? "; the keys are " + absl::StrJoin(known, ", ")
                                         : "; did you mean '" + nearest + "'?");
}

absl::StatusOr<std::string> TextOf(const YamlValue& value) {
  if (value.form == YamlValue::kText) return value.text;
  if (value.form == YamlValue::kNothing) {
    return InvalidArgument("the value is missing; write \"\" for an empty one");
  }
  // To YAML, a placeholder such as {task_port} is a map with one empty key.
  if (value.form == YamlValue::kMap && value.items.size() == 1 &&
      value.items[0].form == YamlValue::kNothing) {
    return absl::StrCat("{", value.items[0].key, "}");
  }
  return InvalidArgument("expected text, but YAML reads this as a ",
                         value.form == YamlValue::kList ? "list" : "map",
                         "; if it is one value, put it in quotes");
}

class JobFileReader {
 public:
  explicit JobFileReader(absl::string_view file_name) : file_name_(file_name) {}

  absl::Status ReadJob(const YamlValue& root, JobSettings& job) const {
    if (root.form != YamlValue::kMap) {
      return InvalidArgument(file_name_,
                             root.form == YamlValue::kNothing ? " is empty" : " has no keys",
                             "; a job file has lines like 'command: python train.py'");
    }
    const std::vector<Option> table = JobKeyTable(job);
    for (const YamlValue& entry : root.items) {
      RETURN_IF_ERROR(entry.key == "roles" ? ReadRoles(entry, job)
                                           : ReadKey(entry, table, job.task, /*in_role=*/false));
    }
    return absl::OkStatus();
  }

 private:
  // Puts the file, the line and the key before an error.
  absl::Status At(const YamlValue& place, absl::string_view key, const absl::Status& status) const {
    if (status.ok()) return status;
    return Annotate(key.empty() ? status : Annotate(status, Printable(key)),
                    absl::StrCat(file_name_, ":", place.line));
  }

  absl::Status ReadRoles(const YamlValue& roles, JobSettings& job) const {
    if (roles.form != YamlValue::kMap) {
      return At(roles, "roles",
                InvalidArgument("expected the names of roles, as in 'worker: {count: 4}'"));
    }
    HostListSize hosts_of_all_roles;
    for (const YamlValue& entry : roles.items) {
      const absl::StatusOr<RoleSettings*> role = DeclareRole(job, entry.key);
      RETURN_IF_ERROR(At(entry, "", role.status()));
      const std::vector<Option> table = RoleKeyTable(**role);
      if (entry.form == YamlValue::kText || entry.form == YamlValue::kList) {
        const bool is_key = absl::c_linear_search(KeysOf(table, /*of_role=*/true), entry.key);
        return At(
            entry, entry.key,
            InvalidArgument(is_key ? "this is a key of a role; indent it under the role's name"
                                   : "expected a role's keys, as in {count: 4}"));
      }
      for (const YamlValue& setting : entry.items) {
        RETURN_IF_ERROR(ReadKey(setting, table, (*role)->task, /*in_role=*/true));
      }
      RETURN_IF_ERROR(At(entry, "the hosts of all roles together",
                         hosts_of_all_roles.Add((*role)->hosts.size())));
    }
    return absl::OkStatus();
  }

  absl::Status ReadKey(const YamlValue& entry, const std::vector<Option>& table, TaskSettings& task,
                       bool in_role) const {
    if (entry.key == "command") return ReadCommand(entry, task.command.emplace());
    const auto option = std::ranges::find(table, entry.key, &Option::Key);
    if (option == table.end()) return At(entry, "", UnknownKey(entry.key, in_role));

    const bool takes_pairs = absl::StrContains(option->value_name, '=');
    const bool is_many =
        entry.form == YamlValue::kList || (entry.form == YamlValue::kMap && takes_pairs);
    // An empty list of hosts must not turn into a run on this host.
    const bool names_hosts = entry.key == "hosts" || entry.key == "hostfile";
    if (entry.form != YamlValue::kText && entry.items.empty() && option->repeatable) {
      return names_hosts ? At(entry, entry.key, InvalidArgument("the list is empty"))
                         : absl::OkStatus();
    }
    if (!is_many || !option->repeatable) return At(entry, entry.key, Set(*option, entry, ""));
    for (const YamlValue& item : entry.items) {
      const std::string name = entry.form == YamlValue::kMap ? item.key : "";
      RETURN_IF_ERROR(
          At(item, name.empty() ? entry.key : entry.key + ": " + name, Set(*option, item, name)));
    }
    return absl::OkStatus();
  }

  // With a `name`, the option is given NAME=VALUE.
  static absl::Status Set(const Option& option, const YamlValue& value, const std::string& name) {
    if (value.form == YamlValue::kList && option.value_name == "LIST") {
      std::vector<std::string> words;
      for (const YamlValue& item : value.items) {
        ASSIGN_OR_RETURN(words.emplace_back(), TextOf(item));
      }
      return option.set(absl::StrJoin(words, ","));
    }
    if (absl::StrContains(name, '=')) return InvalidArgument("write it like NAME: VALUE");
    ASSIGN_OR_RETURN(const std::string text, TextOf(value));
    if (!option.value_name.empty()) return option.set(name.empty() ? text : name + "=" + text);
    ASSIGN_OR_RETURN(const int choice,
                     ParseChoice(text, {"true", "false", "yes", "no", "on", "off"}));
    return option.set(choice % 2 == 0 ? "true" : "false");
  }

  absl::Status ReadCommand(const YamlValue& entry, TaskCommand& command) const {
    const auto read = [&](const YamlValue& value, std::string& word) {
      const absl::StatusOr<std::string> text = TextOf(value);
      if (text.ok()) word = *text;
      return At(value, "command", text.status());
    };
    if (entry.form == YamlValue::kList) {
      for (const YamlValue& item : entry.items) {
        RETURN_IF_ERROR(read(item, command.argv.emplace_back()));
      }
    } else if (entry.form != YamlValue::kNothing) {
      RETURN_IF_ERROR(read(entry, command.shell));
    }
    return At(entry, "command",
              ParseText(command.argv.empty() ? command.shell : command.argv[0]).status());
  }

  absl::string_view file_name_;
};

}  // namespace

absl::Status LoadJobFile(const std::string& path, JobSettings& job) {
  const absl::StatusOr<std::string> text = ReadFile(path, 16 * kMiB);
  if (!text.ok()) return InvalidArgument("-f: ", Printable(text.status().message()));
  return ParseJobFile(*text, Printable(path), job);
}

absl::Status ParseJobFile(const std::string& text, absl::string_view file_name, JobSettings& job) {
  job.file_text = text;
  ASSIGN_OR_RETURN(const YamlValue root, ParseYaml(text, file_name));
  return JobFileReader(file_name).ReadJob(root, job);
}

}  // namespace muster
