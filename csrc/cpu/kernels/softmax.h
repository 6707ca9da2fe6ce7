// The softmax states of hubs' chunks, with lanes across heads. Shared with attention.
#pragma once

#include "core/csr.h"
#include "core/reducers.h"
#include "cpu/kernels/load_store.h"
#include "cpu/memory.h"

namespace gk::cpu::GK_ISA {

template <class A>
struct ChunkStates {
  using State = Softmax<Simd<A>>;

  ChunkStates(const Csr& csr, int64_t heads)
      : max(partial_count(csr.edges), heads), sum(partial_count(csr.edges), heads) {}

  GK_INLINE State get(int64_t partial, int64_t head, int count) const {
    return {load(max[partial] + head, count), load(sum[partial] + head, count)};
  }

  GK_INLINE void put(int64_t partial, int64_t head, int count, State state) const {
    store(max[partial] + head, state.max, count);
    store(sum[partial] + head, state.sum, count);
  }

  State merged(const Csr& csr, int64_t row, int64_t head, int count) const {
    State state = State::start();
    for_each_partial(csr, row, [&](int64_t partial) { state.merge(get(partial, head, count)); });
    return state;
  }

  Buffer<A> max, sum;
};

}  // namespace gk::cpu::GK_ISA
