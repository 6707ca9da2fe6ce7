// Makes a pair's member from the picks of its two ends, with a block for each pair.
#pragma once

#include "cuda/extract/induce.cuh"

namespace gk::cuda {

template <int kThreads>
struct UniteEnds {
  const int64_t* roots;
  const Member* ends;  // two for each pair
  Pool pool;           // with room for the picks of all ends
  Member* members;
  Tally* tally;

  GK_DEVICE void operator()(int64_t pair) const {
    __shared__ Counter start;
    __shared__ uint32_t count;
    const Member first = ends[2 * pair], second = ends[2 * pair + 1];
    if (threadIdx.x == 0) {
      start = atomicAdd(&tally->picks_united, Counter(first.count) + second.count);
      count = first.count;
    }
    sort_picks<kThreads>(first);
    __syncthreads();
    Pick* const picks = pool.picks + start;
    for_each_index<kThreads>(first.count, [&](uint32_t i) { picks[i] = first.picks[i]; });
    __syncthreads();
    for_each_index<kThreads>(second.count, [&](uint32_t i) {
      Pick pick = second.picks[i];
      if (pick.place == 0) pick.place = 1;
      const uint32_t at = first.search(pick.node);
      if (first.picks[at].node == pick.node) {
        picks[at].place = smaller(picks[at].place, pick.place);
        picks[at].score = larger(picks[at].score, pick.score);
      } else {
        picks[atomicAdd(&count, 1u)] = pick;
      }
    });
    __syncthreads();
    if (threadIdx.x == 0)
      members[pair] = {picks, pool.queue + start, count, Pair::at(roots + 2 * pair)};
  }
};

}  // namespace gk::cuda
