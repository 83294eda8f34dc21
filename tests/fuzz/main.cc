// MUSTER_FUZZ names the target. Without it, the names are listed.
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

muster::fuzz::Target ChosenTarget() {
  auto targets = muster::fuzz::Parsers();
  targets["requests"] = muster::fuzz::Requests;
  targets["python_memory"] = muster::fuzz::PythonMemory;
  targets["snapshot"] = muster::fuzz::SnapshotBlocks;
  if (const char* name = std::getenv("MUSTER_FUZZ")) return targets.at(name);
  for (const auto& [name, target] : targets) std::cout << name << std::endl;
  std::_Exit(0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const muster::fuzz::Target target = ChosenTarget();
  target(std::string(data, data + size));
  return 0;
}
