// The columns of a row that a kernel keeps in registers at once.
#pragma once

#include "cpu/kernels/load_store.h"
#include "cpu/memory.h"

namespace gk::cpu::GK_ISA {

GK_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

template <class T>
GK_INLINE void prefetch(const T* row, int64_t width) {
  for (int64_t i = 0; i < width; i += kCacheLine / sizeof(T)) prefetch(row + i);
  prefetch(row + larger<int64_t>(width - 1, 0));  // a row need not start on a line
}

// K vectors from column `first` on. The last holds `tail` columns.
template <class A, int K>
struct Tile {
  static constexpr int kVectors = K;

  int64_t first;
  int tail;

  GK_INLINE int64_t column(int k) const { return first + k * kLanes<A>; }
  GK_INLINE int count(int k) const { return k + 1 < K ? kLanes<A> : tail; }

  template <class Visit>
  static GK_INLINE void for_each(Visit visit) {
    GK_UNROLL
    for (int k = 0; k < K; ++k) visit(k);
  }

  // The empty asm keeps k a constant displacement. Without it GCC spends a register, and an
  // addition per edge, on each `first + k * kLanes`.
  template <class T>
  GK_INLINE T* at(T* row, int k) const {
    T* start = row + first;
    asm("" : "+r"(start));
    return start + k * kLanes<A>;
  }

  template <class T>
  GK_INLINE Vec<A> load(const T* row, int k) const {
    return k + 1 < K ? GK_ISA::load(at(row, k)) : GK_ISA::load(at(row, k), tail);
  }

  template <class T>
  GK_INLINE void store(T* row, int k, Vec<A> value) const {
    k + 1 < K ? GK_ISA::store(at(row, k), value) : GK_ISA::store(at(row, k), value, tail);
  }

  // Called for every k, this covers each cache line of the tile.
  template <class T>
  GK_INLINE void prefetch(const T* row, int k) const {
    if (k * kLanes<A> * sizeof(T) % kCacheLine == 0) GK_ISA::prefetch(at(row, k));
    if (k + 1 == K) GK_ISA::prefetch(at(row, k) + tail - 1);
  }
};

// Each tile size is one flat function, whose lambda captures become registers.
template <class A, int K, class Body>
__attribute__((noinline, flatten)) void run_tile(int64_t first, int64_t columns, const Body& body) {
  const Body local = body;
  local(Tile<A, K>{first, int(columns - (K - 1) * kLanes<A>)});
}

template <class A, int K, class Body>
GK_INLINE void run_smallest_tile(int64_t first, int64_t columns, const Body& body) {
  if constexpr (K > 1) {
    if (columns <= (K - 1) * kLanes<A>) return run_smallest_tile<A, K - 1>(first, columns, body);
  }
  run_tile<A, K>(first, columns, body);
}

// Covers `width` columns with `body(tile)`, in tiles of at most kMaxVectors.
template <class A, int kMaxVectors, class Body>
GK_INLINE void for_each_tile(int64_t width, const Body& body) {
  constexpr int64_t kColumns = kMaxVectors * kLanes<A>;
  for (int64_t first = 0; first < width; first += kColumns) {
    run_smallest_tile<A, kMaxVectors>(first, smaller(width - first, kColumns), body);
  }
}

}  // namespace gk::cpu::GK_ISA
