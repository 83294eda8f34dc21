#include "proto/json.h"

#include "absl/strings/match.h"
#include "google/protobuf/util/json_util.h"

namespace muster {

absl::StatusOr<std::string> MessageJson(const google::protobuf::Message& message, bool indented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError("cannot write JSON: " + status.ToString());
  if (!absl::EndsWith(json, "\n")) json += '\n';
  return json;
}

}  // namespace muster
