#include <random>

#include "client/inspect/python/line_table.h"
#include "gtest/gtest.h"
#include "tests/unit/inspect/image.h"

namespace muster::inspect {
namespace {

TEST(Corruption, DamagedCopiesOfARealProcessAreReadWithoutHarm) {
  Image image;
  const std::string intact = image.intact().SerializeAsString();
  ASSERT_EQ(image.intact().threads_size(), 4);
  ASSERT_EQ(image.intact().threads(3).frames(0).function(), "générateur");
  int changed = 0;
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    for (int i = 0; i <= seed % 60; ++i) {
      const uint64_t choice = random();
      image.Corrupt(choice >> 8, choice & 0xff, random());
    }
    changed += image.ReadEverything().SerializeAsString() != intact ? 1 : 0;
    image.Restore();
  }
  EXPECT_GT(changed, 30) << "the damage does not reach the reader";
  EXPECT_EQ(image.ReadEverything().SerializeAsString(), intact);
}

// The script prints its own tables, each with the line that Python gives to each offset.
TEST(LineTable, AgreesWithPythonOnEveryInstruction) {
  Target target;
  target.StartScript(R"(
import argparse, ctypes, inspect, sys
line_of = ctypes.pythonapi.PyCode_Addr2Line
def show(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    lines = [max(0, line_of(ctypes.py_object(code), i)) for i in range(0, len(code.co_code), 2)]
    print(sys.version_info[1], code.co_firstlineno, len(table), *table, *lines)
    for inner in filter(inspect.iscode, code.co_consts): show(inner)
show(compile(inspect.getsource(argparse.HelpFormatter), "", "exec"))
show(compile("while a:" + "\n" * 5000 + " f(" + "b," * 200 + "\n" * 300 + 'c)', "", "exec"))
)");
  int checked = 0;
  std::string text;
  while (!(text = target.ReadLine()).empty() && !text.starts_with("exit")) {
    std::istringstream numbers(text);
    int minor = 0, first_line = 0, size = 0, number = 0;
    numbers >> minor >> first_line >> size;
    std::string table;
    while (std::ssize(table) < size && numbers >> number)
      table.push_back(static_cast<char>(number));
    for (int offset = 0; numbers >> number; offset += 2, ++checked) {
      ASSERT_EQ(LineOfInstruction(minor, table, first_line, offset), number) << text;
    }
  }
  EXPECT_EQ(text, "exit 0");
  EXPECT_GT(checked, 1000);
}

}  // namespace
}  // namespace muster::inspect
