#include "client/inspect/python/loaded_elf.h"

#include <elf.h>

#include <cstring>

namespace muster::inspect {

std::optional<LoadedElf> LoadedElf::Open(Memory& memory, Address start) {
  constexpr size_t kMostSegments = 64;
  constexpr size_t kMostDynamicEntries = 512;
  Elf64_Ehdr header;
  if (!memory.Read(start, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > kMostSegments) {
    return std::nullopt;
  }
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  if (!memory.Read(start + header.e_phoff, segments.size() * sizeof(Elf64_Phdr), segments.data())) {
    return std::nullopt;
  }

  LoadedElf elf(memory);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) elf.bias_ = start - segment.p_vaddr;
  }
  std::vector<Elf64_Dyn> entries;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_memsz > segment.p_filesz) {
      elf.zeroed_start_ = elf.bias_ + segment.p_vaddr + segment.p_filesz;
      elf.zeroed_size_ = segment.p_memsz - segment.p_filesz;
    } else if (segment.p_type == PT_DYNAMIC) {
      entries.resize(std::min(segment.p_memsz / sizeof(Elf64_Dyn), kMostDynamicEntries));
      const size_t size = entries.size() * sizeof(Elf64_Dyn);
      if (!memory.Read(elf.bias_ + segment.p_vaddr, size, entries.data())) return std::nullopt;
    }
  }
  for (const Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NULL) break;
    // glibc's loader adds the bias to these entries, and musl's does not.
    const Address address = entry.d_un.d_ptr + (entry.d_un.d_ptr < start ? elf.bias_ : 0);
    if (entry.d_tag == DT_SYMTAB) elf.symbols_ = address;
    if (entry.d_tag == DT_STRTAB) elf.strings_ = address;
    if (entry.d_tag == DT_GNU_HASH) elf.gnu_hash_ = address;
    if (entry.d_tag == DT_HASH) elf.sysv_hash_ = address;
  }
  if (elf.symbols_ == 0 || elf.strings_ == 0) return std::nullopt;
  return elf;
}

Address LoadedElf::Find(absl::string_view name) const {
  return gnu_hash_ != 0 ? FindByGnuHash(name) : FindByScan(name);
}

Address LoadedElf::FindByGnuHash(absl::string_view name) const {
  struct {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
  } table;
  if (!memory_->Read(gnu_hash_, table) || table.bucket_count == 0) return 0;
  uint32_t hash = 5381;
  for (const unsigned char c : name) hash = hash * 33 + c;

  const Address buckets = gnu_hash_ + sizeof table + uint64_t{table.filter_words} * 8;
  const Address hashes = buckets + uint64_t{table.bucket_count} * 4;
  uint32_t first = 0;
  if (!memory_->Read(buckets + uint64_t{hash % table.bucket_count} * 4, first) || first == 0) {
    return 0;
  }
  constexpr uint64_t kLongestChain = 256;
  for (uint64_t index = first; index < first + kLongestChain; ++index) {
    uint32_t stored = 0;
    if (!memory_->Read(hashes + (index - table.first_symbol) * 4, stored)) break;
    if ((stored | 1) == (hash | 1)) {
      if (const Address address = AddressIfNamed(index, name)) return address;
    }
    // The lowest bit marks the last symbol of the bucket.
    if ((stored & 1) != 0) break;
  }
  return 0;
}

Address LoadedElf::FindByScan(absl::string_view name) const {
  // The second word of the older hash table is the number of symbols.
  constexpr uint32_t kMostSymbols = 1 << 14;
  uint32_t count = 0;
  if (!memory_->Read(sysv_hash_ + 4, count)) return 0;
  for (uint32_t index = 0; index < std::min(count, kMostSymbols); ++index) {
    if (const Address address = AddressIfNamed(index, name)) return address;
  }
  return 0;
}

Address LoadedElf::AddressIfNamed(uint64_t index, absl::string_view name) const {
  Elf64_Sym symbol;
  std::string stored(name.size() + 1, '\0');
  const bool found = memory_->Read(symbols_ + index * sizeof symbol, symbol) &&
                     symbol.st_shndx != SHN_UNDEF &&
                     memory_->Read(strings_ + symbol.st_name, stored.size(), stored.data()) &&
                     stored == std::string(name) + '\0';
  return found ? bias_ + symbol.st_value : 0;
}

}  // namespace muster::inspect
