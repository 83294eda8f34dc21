#include "base/random_id.h"

#include <unistd.h>

#include "absl/strings/escaping.h"
#include "glog/logging.h"

namespace muster {

std::string RandomId(int bytes) {
  std::string random(bytes, '\0');
  PCHECK(getentropy(random.data(), random.size()) == 0);
  return absl::BytesToHexString(random);
}

}  // namespace muster
