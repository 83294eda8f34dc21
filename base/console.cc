#include "base/console.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/text.h"

namespace muster {

void Say(absl::string_view text) {
  // There is nowhere left to report that this failed.
  WriteAll(STDERR_FILENO, absl::StrCat("muster: ", Printable(text), "\n")).IgnoreError();
}

}  // namespace muster
