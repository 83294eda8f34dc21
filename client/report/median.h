#pragma once

#include <algorithm>
#include <vector>

namespace muster {

// Returns the lower of the two middle values if their number is even, and T() if there is none.
template <typename T>
T Median(std::vector<T> values) {
  if (values.empty()) return T();
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace muster
