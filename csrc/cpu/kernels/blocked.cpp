// As in a dense product, a panel of rows meets one packed block of sources after another, a slab of
// columns at a time. Each row keeps a cursor, and takes edges while their sources are in the block.
// Edges out of order, such as an appended loop, are left for the end.
#include "cpu/kernels/blocked.h"

#include "cpu/blocking.h"
#include "cpu/kernels/tile.h"

namespace gk::cpu::GK_ISA {
namespace {

constexpr int kRowsAhead = 4;

// With the sources in cache, every instruction counts: each kind of weight gets a loop of its own.
template <class A>
struct NoWeights {
  GK_INLINE A operator[](int64_t) const { return 1; }
  GK_INLINE void fetch(int64_t) const {}
};

template <class A>
struct SlotWeights {
  const A* values;

  GK_INLINE A operator[](int64_t slot) const { return values[slot]; }
  GK_INLINE void fetch(int64_t slot) const { prefetch(values + slot); }
};

template <class A>
struct ShuffledWeights {
  const A* values;
  const uint32_t* ids;

  GK_INLINE A operator[](int64_t slot) const { return values[ids[slot]]; }
  GK_INLINE void fetch(int64_t slot) const { prefetch(ids + slot); }
};

template <class A>
struct Panel {
  int64_t rows;
  const int64_t* ends;
  int64_t* cursors;
  Rows<A> sums;
};

// `block` holds the sources from `first` on, padded to whole vectors.
template <class A, class Weights>
void add_block(Panel<A> panel, const int32_t* column, Weights weights, const A* block,
               uint32_t first, uint32_t count, int64_t width) {
  constexpr int kMaxVectors = smaller(Blocking::kSlabBytes / kVectorBytes, 8);
  for_each_tile<A, kMaxVectors>(width, [=](auto tile) {
    for (int64_t row = 0; row < panel.rows; ++row) {
      const int64_t soon = panel.cursors[row + kRowsAhead];
      for (int64_t slot = soon; slot < soon + 32; slot += 16) {
        prefetch(column + slot);
        weights.fetch(slot);
      }
      Vec<A> sum[tile.kVectors];
      tile.for_each([&](int k) { sum[k] = Vec<A>{}; });
      int64_t slot = panel.cursors[row];
      for (const int64_t end = panel.ends[row]; slot < end; ++slot) {
        const uint64_t source = uint32_t(column[slot] - first);
        if (source >= count) break;
        const A weight = weights[slot];
        tile.for_each([&](int k) {
          sum[k] += weight * load(block + (source * tile.kVectors + k) * kLanes<A>);
        });
      }
      panel.cursors[row] = slot;
      tile.for_each([&](int k) {
        A* total = panel.sums[row] + k * kLanes<A>;
        store(total, load(total) + sum[k]);
      });
    }
  });
}

template <class A>
GK_INLINE A divisor(const Csr* degrees, int64_t node) {
  return degrees ? larger<int64_t>(degrees->degree(node), 1) : 1;
}

template <class A, class Weights>
void sum_panel(const BlockedSum& args, Weights weights, int64_t block_size, int64_t first_row,
               int64_t rows) {
  // One tile covers a slab, because a row's cursor can pass through a block only once.
  constexpr int64_t kSlab = smaller(Blocking::kSlabBytes, 8 * kVectorBytes) / sizeof(A);
  const Csr& csr = args.csr;
  const Rows<A> x = args.x.as<A>(), out = args.out.as<A>();
  const int64_t stride = smaller(kSlab, round_up(args.x.width, kLanes<A>));
  const Buffer<A> packed(block_size, stride), sums(rows, stride);
  const Buffer<int64_t> cursors(rows + kRowsAhead);
  const Panel<A> panel{rows, csr.rowptr + first_row + 1, cursors.data, sums};
  __builtin_memset(cursors.data + rows, 0, kRowsAhead * sizeof(int64_t));

  for (int64_t left = 0; left < args.x.width; left += kSlab) {
    const int64_t width = smaller(kSlab, args.x.width - left);
    const Rows<A> block{packed.data, round_up(width, kLanes<A>)};
    __builtin_memcpy(cursors.data, csr.rowptr + first_row, rows * sizeof(int64_t));
    __builtin_memset(sums.data, 0, rows * stride * sizeof(A));
    for (int64_t first = 0; first < csr.columns; first += block_size) {
      const int64_t count = smaller(block_size, csr.columns - first);
      for (int64_t source = first; source < first + count; ++source) {
        prefetch(x[source + kRowsAhead] + left, width);
        const A share = 1 / divisor<A>(args.column_divisors, source);
        for_each_vector<A>(width, [&](int64_t at, int lanes) {
          store(block[source - first] + at, share * load(x[source] + left + at, lanes));
        });
      }
      add_block<A>(panel, csr.column, weights, block.data, first, count, width);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector<A>(width, [&](int64_t at, int lanes) {
        Vec<A> sum = load(sums[row] + at);
        for (int64_t slot = panel.cursors[row]; slot < panel.ends[row]; ++slot) {
          const int32_t source = csr.column[slot];
          const A weight = weights[slot] / divisor<A>(args.column_divisors, source);
          sum += weight * load(x[source] + left + at, lanes);
        }
        if (args.row_divisors) sum /= divisor<A>(args.row_divisors, first_row + row);
        store(out[first_row + row] + left + at, sum, lanes);
      });
    }
  }
}

template <class A>
void sum_panel(const BlockedSum& args, int64_t block_size, int64_t first_row, int64_t end_row) {
  const auto with = [&](auto weights) {
    sum_panel<A>(args, weights, block_size, first_row, end_row - first_row);
  };
  const ShuffledWeights<A> shuffled{args.weight.flat<A>(), args.csr.edge_id};
  if (!args.weight) return with(NoWeights<A>{});
  if (!shuffled.ids) return with(SlotWeights<A>{shuffled.values});
  if (args.x.width * sizeof(A) <= Blocking::kSlabBytes) return with(shuffled);
  // Several slabs share the misses of one pass over the weights.
  const int64_t begin = args.csr.rowptr[first_row], end = args.csr.rowptr[end_row];
  const Buffer<A> in_order(end - begin);
  for (int64_t slot = begin; slot < end; ++slot) in_order.data[slot - begin] = shuffled[slot];
  with(SlotWeights<A>{in_order.data - begin});
}

}  // namespace

bool sum_in_blocks(const Context& context, const BlockedSum& args) {
  if (args.weight && (args.weight.width != 1 || args.weight.stride != 1)) return false;
  // Half types already move half the bytes, and blocks made them slower.
  if (args.x.dtype != accumulator_of(args.x.dtype)) return false;
  const Blocking blocking(args.csr, args.x.width * size_of(args.x.dtype));
  if (!blocking.pays()) return false;
  prepare_output(args.out);
  blocking.for_each_panel(context, [&](int64_t first, int64_t end) {
    const int64_t size = blocking.sources_per_block();
    if (args.x.dtype == DType::kFloat32) return sum_panel<float>(args, size, first, end);
    sum_panel<double>(args, size, first, end);
  });
  return true;
}

}  // namespace gk::cpu::GK_ISA
