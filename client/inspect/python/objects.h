// Python's strings, bytes and dictionaries, read from untrusted memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/inspect/memory.h"
#include "client/inspect/python/runtime.h"

namespace muster::inspect {

// Returns the text of a `str`, as Printable() makes it. A long one is cut.
std::optional<std::string> ReadString(MemoryCache& memory, const Layout& layout, Address object);

// Returns the contents of a `bytes`. A long one is cut.
std::optional<std::string> ReadBytes(MemoryCache& memory, const Layout& layout, Address object);

struct DictItem {
  Address key = 0;
  Address value = 0;
};
// Returns the last `most` items of a module's dictionary, or none if the object is not one.
std::vector<DictItem> ReadDictItems(MemoryCache& memory, const Runtime& runtime, Address object,
                                    size_t most);

// Returns the name of the object's type, as Printable() makes it.
std::string ReadTypeName(MemoryCache& memory, const Layout& layout, Address object);

}  // namespace muster::inspect
