// A copy of those bytes of a real Python process that the reader looks at, to be corrupted.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "client/inspect/python/python_reader.h"
#include "tests/unit/inspect/target.h"

namespace muster::inspect {

class Image : public Memory {
 public:
  Image() {
    Target target;
    target.StartScript(R"(
import os, threading, time
def générateur(count, rate):
    try: raise ValueError
    except ValueError: print(os.getpid()); yield time.sleep(600)
def recurse(depth):
    for _ in range(3): return recurse(depth - 1) if depth else next(générateur(1000, 0.5))
threading.Thread(target=threading.Event().wait).start()
recurse(3)
)");
    const pid_t pid = std::stoi(target.ReadLine());
    CHECK(Eventually([&] {
      const std::optional<KernelEntry> entry = ReadKernelEntry(pid, pid);
      const std::string call = entry ? SystemCallName(entry->system_call) : "";
      return call == "clock_nanosleep" || call == "pselect6" || call == "select";
    }));
    mappings_ = ReadMappings(pid);
    program_code_ = ReadThreadStat(pid, pid).value().program.code_start;
    ProcessMemory live(pid);
    live_ = &live;
    intact_ = ReadEverything();
    live_ = nullptr;
    std::sort(words_.begin(), words_.end());
    words_.erase(std::unique(words_.begin(), words_.end()), words_.end());
  }

  // What the reader made of the living process.
  const v1::ProcessStack& intact() const { return intact_; }

  // Changes one word that the reader has read. All numbers are valid.
  void Corrupt(uint32_t which, uint8_t how, uint64_t value) {
    const Address address = words_[which % words_.size()];
    uint64_t& word = WordAt(address);
    undo_.emplace_back(address, word);
    const Address other = words_[value % words_.size()];
    const uint64_t choices[] = {value,
                                0,
                                ~uint64_t{0},
                                value % 256,
                                WordAt(other),
                                other,
                                address - value % 16 * 8,
                                word ^ (uint64_t{1} << value % 64)};
    word = choices[how % std::size(choices)];
  }

  void Restore() {
    for (; !undo_.empty(); undo_.pop_back()) WordAt(undo_.back().first) = undo_.back().second;
  }

  // Makes every call that reads a process's memory, and checks that the result fits a message.
  v1::ProcessStack ReadEverything() {
    v1::ProcessStack process;
    RuntimeSearch search = FindRuntime(*this, mappings_, program_code_);
    process.set_python_version(search.version);
    if (!search.runtime.ok()) return process;
    PythonReader reader(*this, *search.runtime);
    if (const auto threads = reader.ReadThreads(); threads.ok()) {
      for (const PythonThread& thread : *threads) *process.add_threads() = thread.stack;
    }
    for (int i = 0; i < 2; ++i) {
      if (const auto sample = reader.SampleMainThread(); sample.ok()) {
        *process.add_threads() = sample->thread.stack;
      }
    }
    reader.DescribeExit({}, process);
    for (const v1::ThreadStack& thread : process.threads()) CHECK_LE(thread.frames_size(), 257);
    CHECK(v1::ProcessStack().ParseFromString(process.SerializeAsString()));
    return process;
  }

  size_t ReadRanges(absl::Span<const Range> ranges) override {
    size_t done = 0;
    while (done < ranges.size() && CopyRange(ranges[done])) ++done;
    return done;
  }

 private:
  static constexpr size_t kPage = 4096;
  using Page = std::array<uint64_t, kPage / 8>;

  uint64_t& WordAt(Address address) { return pages_.at(address / kPage)[address % kPage / 8]; }

  bool CopyRange(const Range& range) {
    for (size_t done = 0; done < range.size;) {
      const Address address = range.address + done;
      if (!pages_.contains(address / kPage)) {
        Page page;
        if (live_ == nullptr || !live_->Read(address - address % kPage, page)) return false;
        pages_[address / kPage] = page;
      }
      const size_t count = std::min(range.size - done, kPage - address % kPage);
      std::memcpy(static_cast<char*>(range.destination) + done,
                  reinterpret_cast<char*>(pages_[address / kPage].data()) + address % kPage, count);
      done += count;
    }
    // The scan for the version reads much, and would draw most of the damage.
    for (size_t i = 0; live_ != nullptr && i < std::min<size_t>(range.size, 1024); i += 8) {
      words_.push_back((range.address + i) & ~Address{7});
    }
    return true;
  }

  // It is set while the copy is being made.
  Memory* live_ = nullptr;
  std::vector<Mapping> mappings_;
  Address program_code_ = 0;
  std::map<uint64_t, Page> pages_;
  std::vector<Address> words_;
  std::vector<std::pair<Address, uint64_t>> undo_;
  v1::ProcessStack intact_;
};

}  // namespace muster::inspect
