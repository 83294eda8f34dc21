#include "client/logs/display.h"

#include <sys/stat.h>

#include "client/logs/line_format.h"

namespace muster {

Display::Display(const RenderOptions& options)
    : options_(options),
      out_(options.out),
      folder_(/*names_hosts=*/options.prefix != RenderOptions::kTask) {
  struct stat out {};
  struct stat err {};
  const bool one_file = fstat(options.out, &out) == 0 && fstat(options.err, &err) == 0 &&
                        out.st_dev == err.st_dev && out.st_ino == err.st_ino;
  if (!one_file) separate_err_.emplace(options.err);
}

Screen& Display::ScreenFor(v1::LogChunk::Stream stream) {
  const bool merged = options_.merge_streams || options_.format == RenderOptions::kJson;
  return merged || stream == v1::LogChunk::STDOUT ? out_ : err();
}

void Display::ReleaseFolded(absl::Time before) {
  folder_.Release(before, [&](const LineFolder::Line& line) {
    Screen& screen = ScreenFor(line.stream);
    screen.BeginLine(
        LinePrefix(LineSource(options_.prefix, line.tasks, line.hosts), screen.colour()));
    if (options_.timestamps) screen.Append(LineTime(line.time));
    screen.EndLine(line.text);
  });
}

void Display::Print(absl::string_view lines) {
  // This keeps the order for one who reads both descriptors through pipes.
  out_.Flush();
  err().BeginLine(lines);
  err().Flush();
}

void Display::PrintJson(absl::string_view label, absl::string_view text, bool partial) {
  json_.clear();
  AppendJsonText(text, json_);
  out_.BeginLine(label);
  out_.Append(json_);
  out_.EndLine(partial ? R"(,"partial":true})" : "}");
}

}  // namespace muster
