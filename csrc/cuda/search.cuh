// Binary search, for threads that each look for their own bound.
#pragma once

#include "cuda/launch.cuh"

namespace gk::cuda {

// The first index in [begin, end) that is not `before`, or `end`.
template <class Index, class Before>
GK_DEVICE Index bisect(Index begin, Index end, Before before) {
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

// Searching costs the same beside a hub or a run of empty rows as anywhere else, and neighbouring
// threads share nearly all of its loads. It stays within `count` even if nothing is sorted.
template <class T>
GK_DEVICE int64_t count_below(const T* sorted, int64_t count, int64_t bound) {
  return bisect(int64_t(0), count, [&](int64_t i) { return sorted[i] < bound; });
}

}  // namespace gk::cuda
