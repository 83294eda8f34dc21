#include "client/keeper/launch_advice.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace muster {
namespace {

std::string AdviceOnAFile(int error, const std::string& program, const std::string& path) {
  if (absl::EndsWith(program, ".yaml") || absl::EndsWith(program, ".yml")) {
    return "a job file goes after -f";
  }
  if (access(path.c_str(), X_OK) != 0) {
    if (absl::EndsWith(program, ".py")) return "write " + Quoted("python " + program);
    return "put its interpreter before it, or make it executable with chmod +x";
  }
  if (!absl::StrContains(program, '/')) return "it is not on PATH, so put ./ before it";
  return error == ENOENT ? "the file is there, so check its #! line, which Windows line ends break"
                         : "";
}

}  // namespace

std::string LaunchAdvice(int error, const std::string& program, const std::string& cwd) {
  if (error == E2BIG) return "no argument or variable may exceed 128 KiB";
  if (error != ENOENT && error != EACCES) return "";
  const std::string path =
      cwd.empty() || absl::StartsWith(program, "/") ? program : absl::StrCat(cwd, "/", program);
  if (struct stat file{}; !program.empty() && stat(path.c_str(), &file) == 0) {
    return S_ISDIR(file.st_mode) ? "that is a directory" : AdviceOnAFile(error, program, path);
  }
  if (absl::StrContains(program, ' ')) return "a command runs with no shell, so use sh -c";
  if (program.find('=') < program.find('/')) return "set a variable with --env NAME=VALUE";
  if (absl::StrContains(program, '/')) return "check that it is on that host, and --cwd";
  return "check its name and PATH, or activate its environment with --init";
}

}  // namespace muster
