#include "cpu/kernels/sum.h"

namespace gk::cpu::GK_ISA {
namespace {

template <class T, class Weights>
GK_INLINE auto weighted(Gathered<T> x, Weights weights) {
  return [=](auto tile) {
    return [=, weight = weights(tile)](int64_t edge, int k) {
      return weight(edge, k) * x.stream(tile, edge, k);
    };
  };
}

}  // namespace

template <class T>
void WeightedSum<T>::run(const Batch& batch, Gathered<T> x, EdgeWeights<A> weights,
                         const SumOutput<T>& out) {
  // Only on narrow rows is the lookup of a weight that is in order worth a loop without it.
  if (out.width <= kCacheLine / int(sizeof(A)) && weights.offsets == kSeries<uint32_t, 0, 1>.at) {
    const auto in_order = [values = weights.values](auto) {
      return [=](int64_t edge, int) { return splat(values[edge]); };
    };
    return sum_rows<kCacheLine / kVectorBytes>(batch, out, weighted(x, in_order));
  }
  sum_rows<8>(batch, out, weighted(x, weights));
}

// Each vector also takes a register for its permutation, hence the smaller tiles.
template <class T>
void WeightedSum<T>::run(const Batch& batch, Gathered<T> x, HeadWeights<A> weights,
                         const SumOutput<T>& out) {
  sum_rows<4>(batch, out, weighted(x, weights));
}

template struct WeightedSum<float>;
template struct WeightedSum<double>;
template struct WeightedSum<BFloat16>;
template struct WeightedSum<Float16>;

}  // namespace gk::cpu::GK_ISA
