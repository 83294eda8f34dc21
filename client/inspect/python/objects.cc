#include "client/inspect/python/objects.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace muster::inspect {
namespace {

void AppendUtf8(uint32_t character, std::string& text) {
  // Python keeps a byte of a file name that is not UTF-8 as one of these surrogates.
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
    text.push_back(static_cast<char>(character & 0xff));
    return;
  }
  const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((0xff80U >> following) | (character >> (6 * following))));
  for (int i = following - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3f)));
  }
}

}  // namespace

std::optional<std::string> ReadString(MemoryCache& memory, const Layout& layout, Address object) {
  constexpr uint64_t kMostCharacters = 1024;
  const int64_t failures = memory.failures();
  const uint64_t length = std::min(memory.Word(object + layout.string_length), kMostCharacters);
  const auto state = memory.Get<uint32_t>(object + layout.string_state);
  const size_t width = state / layout.string_kind_unit % 8;
  if (width != 1 && width != 2 && width != 4) return std::nullopt;

  Address data = object + layout.string_other_data;
  if ((state & layout.string_compact_bit) == 0) {
    data = memory.Word(data);
  } else if ((state & layout.string_ascii_bit) != 0) {
    data = object + layout.string_ascii_data;
  }
  const std::string bytes = memory.Bytes(data, length * width);
  if (memory.failures() != failures) return std::nullopt;
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += width) {
    uint32_t character = 0;
    std::memcpy(&character, &bytes[i], width);
    AppendUtf8(character, text);
  }
  return Printable(text);
}

std::optional<std::string> ReadBytes(MemoryCache& memory, const Layout& layout, Address object) {
  constexpr uint64_t kMostBytes = 1 << 20;
  const int64_t failures = memory.failures();
  const uint64_t size = std::min(memory.Word(object + layout.object_size), kMostBytes);
  std::string bytes = memory.Bytes(object + layout.bytes_data, size);
  if (memory.failures() != failures) return std::nullopt;
  return bytes;
}

std::vector<DictItem> ReadDictItems(MemoryCache& memory, const Runtime& runtime, Address object,
                                    size_t most) {
  const Layout& layout = runtime.layout;
  if (memory.Word(object + layout.object_type) != runtime.dict_type) return {};
  const Address keys = memory.Word(object + layout.dict_keys);

  // The entries follow the indices. Each ends with a key and a value, and has a hash before them
  // unless all keys are strings.
  uint64_t index_bytes = 0;
  size_t entry_words = 3;
  if (layout.keys_kind == Layout::kAbsent) {
    const uint64_t indices = memory.Word(keys + layout.keys_size);
    index_bytes = indices * (indices <= 0xff ? 1 : indices <= 0xffff ? 2 : 4);
  } else {
    index_bytes = uint64_t{1} << (memory.Get<uint8_t>(keys + layout.keys_size) % 64);
    if (memory.Get<uint8_t>(keys + layout.keys_kind) != 0) entry_words = 2;
  }
  const uint64_t total = memory.Word(keys + layout.keys_count);
  const uint64_t count = std::min<uint64_t>(total, most);
  const Address first =
      keys + layout.keys_indices + index_bytes + (total - count) * entry_words * sizeof(Address);
  const std::vector<Address> words = memory.Words(first, count * entry_words);

  std::vector<DictItem> items;
  for (size_t end = entry_words; end <= words.size(); end += entry_words) {
    if (words[end - 1] != 0) items.push_back({words[end - 2], words[end - 1]});
  }
  return items;
}

std::string ReadTypeName(MemoryCache& memory, const Layout& layout, Address object) {
  constexpr size_t kLongest = 200;
  const Address start = memory.Word(memory.Word(object + layout.object_type) + layout.type_name);
  std::string name;
  while (name.size() < kLongest) {
    const char next = memory.Get<char>(start + name.size());
    if (next == '\0') break;
    name.push_back(next);
  }
  return Printable(name);
}

}  // namespace muster::inspect
