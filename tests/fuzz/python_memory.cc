#include <cstring>

#include "tests/fuzz/targets.h"
#include "tests/unit/inspect/image.h"

namespace muster::fuzz {

void PythonMemory(const std::string& input) {
  static auto& image = *new inspect::Image;
  struct __attribute__((packed)) {
    uint16_t which;
    uint8_t how;
    uint64_t value;
  } damage;
  for (size_t i = 0; i + sizeof damage <= input.size(); i += sizeof damage) {
    std::memcpy(&damage, &input[i], sizeof damage);
    image.Corrupt(damage.which, damage.how, damage.value);
  }
  image.ReadEverything();
  image.Restore();
}

}  // namespace muster::fuzz
