#pragma once

#include <algorithm>
#include <vector>

namespace muster {

// The lower of the two middle values where their number is even, and T() where
// there is none.
template <typename T>
T Median(std::vector<T> values) {
  if (values.empty()) return T();
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace muster
