// A YAML document as plain data, in which every scalar is the text that was typed.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

struct YamlValue {
  // kNothing is a key with no value after it. A typed `null` or `~` is text.
  enum Form { kNothing, kText, kList, kMap };

  Form form = kNothing;
  std::string text;
  // A list's items, or a map's values in order, with `<<` merged in.
  std::vector<YamlValue> items;
  // Only a map's values have a key.
  std::string key;
  // Lines count from 1. A map's value has the line of its key.
  int line = 0;
};

// An error starts with "FILE:LINE: ". Repeated keys, tags and a second document
// are errors, and so is a file that aliases would blow up.
absl::StatusOr<YamlValue> ParseYaml(const std::string& source, absl::string_view file_name);

}  // namespace muster
