// Moves between a row's columns and its heads, for any head width, without leaving whole vectors.
#pragma once

#include "cpu/kernels/load_store.h"
#include "cpu/memory.h"

namespace gk::cpu::GK_ISA {

// Spreads one number per head over that head's columns, with a load per tile and a permute per
// vector.
template <class A>
class HeadSpread {
 public:
  HeadSpread(int64_t heads, int64_t width) : head_of_(width) {
    if (width == 0) return;
    const int64_t head_width = width / heads;
    for (int64_t head = 0, column = 0; head < heads; ++head) {
      while (column < (head + 1) * head_width) head_of_.data[column++] = LaneInt<A>(head);
    }
    // Unless heads divide a vector, a tile may start on the last column of one.
    const int64_t of_first = kLanes<A> % head_width == 0 ? head_width : 1;
    if (heads > kLanes<A>) max_vectors_ = (of_first + (kLanes<A> - 1) * head_width) / kLanes<A>;
  }

  // Of the widest tile whose heads one lookup reaches.
  GK_INLINE int64_t max_vectors() const { return max_vectors_; }

  // Returns a function of (per_head, k) for this tile. `per_head` is in a Buffer, since a whole
  // vector is read from it.
  template <class Tile>
  GK_INLINE auto operator()(Tile tile) const {
    const LaneInt<A> first = head_of_.data[tile.first];
    IntVec<A> offset[Tile::kVectors];
    tile.for_each([&](int k) {
      const IntVec<A> heads = load_lanes<kLanes<A>>(head_of_.data + tile.column(k));
      offset[k] = iota<IntVec<A>>() < tile.count() ? heads - first : IntVec<A>{};
    });
    return [=](const A* per_head, int k) { return lookup(per_head + first, offset[k]); };
  }

 private:
  Buffer<LaneInt<A>> head_of_;
  int64_t max_vectors_ = kRegisters;
};

// Sums a term over the columns of each head, for many items at once.
//
// Each (item, head) first leaves a power of two of partial sums in scratch. Adding neighbours
// across the whole scratch then halves that number until one is left, with every lane busy.
template <class A>
class HeadSums {
 public:
  HeadSums(int workers, int64_t heads, int64_t width)
      : heads_(heads),
        width_(width),
        head_width_(width / heads),
        partials_(partials_for(head_width_)),
        block_(larger<int64_t>(1, kScratchBytes / sizeof(A) / (heads * partials_))),
        scratch_(workers, (block_ * heads + kLanes<A>)*partials_) {}

  // out[item * heads + head], where `out` is in a Buffer. `term_of(item)` returns a function of
  // (column) or (column, count) that gives a vector of terms, with 0 in the lanes past `count`.
  template <class TermOf>
  __attribute__((noinline, flatten)) void operator()(int worker, int64_t items, A* out,
                                                     const TermOf& term_of) const {
    const TermOf local = term_of;
    for (int64_t first = 0; first < items; first += block_) {
      const int64_t end = smaller(items, first + block_);
      A* sums = out + first * heads_;
      A* partials = partials_ == 1 ? sums : scratch_[worker];
      if (head_width_ > kLanes<A>) {
        with_vectors<2, 4>(head_width_, [&](auto vectors) {
          write_wide_heads(first, end, vectors, partials, local);
        });
      } else if (head_width_ == partials_ && width_ >= kLanes<A>) {
        with_vectors<1, 8>(
            width_, [&](auto vectors) { write_columns(first, end, vectors, partials, local); });
      } else {
        write_narrow_heads(first, end, partials, local);
      }
      fold<kLanes<A>>(partials, (end - first) * heads_, sums);
    }
  }

 private:
  static constexpr int kScratchBytes = 4096;

  static int partials_for(int64_t head_width) {
    int partials = 1;
    while (partials < head_width && partials < kLanes<A>) partials *= 2;
    return partials;
  }

  // Calls `body(vectors)` with the vectors that `width` takes, as a constant if they are few.
  template <int kFewest, int kMost, class Body>
  static GK_INLINE void with_vectors(int64_t width, Body body) {
    if constexpr (kFewest > kMost) {
      body(ceil_div(width, kLanes<A>));
    } else if (width <= kFewest * kLanes<A>) {
      body(std::integral_constant<int64_t, kFewest>{});
    } else {
      with_vectors<kFewest + 1, kMost>(width, body);
    }
  }

  // Heads whose width is a power of two within a vector are their own partial sums. A row's last
  // vector ends with the row, and may overlap the one before.
  template <class Vectors, class TermOf>
  GK_INLINE void write_columns(int64_t item, int64_t end, Vectors vectors, A* to,
                               const TermOf& term_of) const {
    const int64_t width = width_, last = width - kLanes<A>, whole = vectors - 1;
    for (; item < end; ++item, to += width) {
      const auto term = term_of(item);
#pragma GCC unroll 7
      for (int64_t k = 0; k < whole; ++k) store(to + k * kLanes<A>, term(k * kLanes<A>));
      store(to + last, term(last));
    }
  }

  // Here too a head's last vector overlaps, and the lanes that it repeats are left out.
  template <class Vectors, class TermOf>
  GK_INLINE void write_wide_heads(int64_t item, int64_t end, Vectors vectors, A* to,
                                  const TermOf& term_of) const {
    const int64_t width = width_, head_width = head_width_, whole = vectors - 1;
    const auto is_new = iota<IntVec<A>>() >= LaneInt<A>(vectors * kLanes<A> - head_width);
    for (; item < end; ++item) {
      const auto term = term_of(item);
      for (int64_t first = 0; first < width; first += head_width, to += kLanes<A>) {
        Vec<A> sum = term(first);
#pragma GCC unroll 3
        for (int64_t k = 1; k < whole; ++k) sum += term(first + k * kLanes<A>);
        const Vec<A> rest = term(first + head_width - kLanes<A>);
        store(to, is_new ? sum + rest : sum);
      }
    }
  }

  // One partial vector for each head, or for the whole row where the heads need no padding.
  template <class TermOf>
  GK_INLINE void write_narrow_heads(int64_t item, int64_t end, A* to, const TermOf& term_of) const {
    const int64_t width = width_;
    const int count = int(head_width_ == partials_ ? width : head_width_);
    const int step = larger(count, partials_);
    if (width == 0) __builtin_memset(to, 0, (end - item) * heads_ * sizeof(A));
    for (; item < end; ++item) {
      const auto term = term_of(item);
      for (int64_t first = 0; first < width; first += count, to += step) {
        store(to, term(first, count));
      }
    }
  }

  template <int N>
  static GK_INLINE Vec<A> fold_vectors(const A* from) {
    if constexpr (N == 1) {
      return load(from);
    } else {
      return pair_sums<A>(fold_vectors<N / 2>(from), fold_vectors<N / 2>(from + N / 2 * kLanes<A>));
    }
  }

  template <int N>
  GK_INLINE void fold(const A* from, int64_t count, A* to) const {
    if constexpr (N > 1) {
      if (partials_ < N) return fold<N / 2>(from, count, to);
      for (int64_t i = 0; i < count; i += kLanes<A>) store(to + i, fold_vectors<N>(from + i * N));
    }
  }

  int64_t heads_, width_, head_width_;
  int partials_;
  int64_t block_;
  Scratch<A> scratch_;
};

// The term of <a, b>, for HeadSums.
template <class T, class U>
GK_INLINE auto product(const T* a, const U* b) {
  return [=](int64_t column, auto... count) {
    return load(a + column, count...) * load(b + column, count...);
  };
}

}  // namespace gk::cpu::GK_ISA
