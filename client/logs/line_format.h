// What is put around a line of output, as text and as JSON.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/logs/render_options.h"
#include "muster/v1/logs.pb.h"

namespace muster {

// Returns "stdout" or "stderr".
absl::string_view StreamName(v1::LogChunk::Stream stream);

// Returns the tasks, their hosts, or both: "n[1-2] worker:0-7".
std::string LineSource(RenderOptions::Prefix prefix, absl::string_view tasks,
                       absl::string_view hosts);
// Returns "[tasks] ". A task always has the same colour.
std::string LinePrefix(absl::string_view tasks, bool colour);
// Returns the time as RFC 3339 in the local zone, to the millisecond, and a space.
std::string LineTime(double time);

// Returns the start of a line's JSON object, up to and with the comma after its label.
std::string JsonLabel(const v1::LogChunk& label);
// Appends the member "text". If the bytes are not UTF-8, it is a readable
// form of them, and "base64" follows with the bytes themselves.
void AppendJsonText(absl::string_view bytes, std::string& json);

}  // namespace muster
