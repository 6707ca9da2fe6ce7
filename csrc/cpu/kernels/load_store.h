// Moves vectors to and from unaligned memory, converting between storage and accumulator types.
// The forms with a `count`, from 1 to the number of lanes, touch nothing past it; the other lanes
// load as 0.
#pragma once

#include "cpu/kernels/half.h"

namespace gk::cpu::GK_ISA {

template <int N, class E>
GK_INLINE auto load_lanes(const E* from) -> typename VectorType<E, N>::Aligned {
  return *reinterpret_cast<const typename VectorType<E, N>::Unaligned*>(from);
}

template <int N, class E>
GK_INLINE void store_lanes(E* to, typename VectorType<E, N>::Aligned lanes) {
  *reinterpret_cast<typename VectorType<E, N>::Unaligned*>(to) = lanes;
}

template <int N, class E, class V = typename VectorType<E, N>::Aligned>
GK_INLINE V load_lanes(const E* from, int count) {
  if (__builtin_constant_p(count) && count == N) return load_lanes<N>(from);
#if defined(__AVX512F__)
  const __mmask16 mask = (1u << count) - 1;
  if constexpr (sizeof(E) == 2) return (V)_mm256_maskz_loadu_epi16(mask, from);
  if constexpr (sizeof(E) == 4 && N == 16) {
    // Masked-off lanes still pull in their cache line, so a few heads take a narrower access.
    if (count <= 4) return (V)_mm512_zextps128_ps512(_mm_maskz_loadu_ps(mask, from));
    if (count <= 8) return (V)_mm512_insertf32x8(__m512{}, _mm256_maskz_loadu_ps(mask, from), 0);
    return (V)_mm512_maskz_loadu_ps(mask, from);
  }
  if constexpr (sizeof(E) == 8) return (V)_mm512_maskz_loadu_pd(mask, from);
#elif defined(__AVX2__)
  if constexpr (sizeof(V) == 32) {
    const auto mask = iota<IntVec<float>>() < count * int(sizeof(E) / 4);
    return (V)_mm256_maskload_ps(reinterpret_cast<const float*>(from), (__m256i)mask);
  } else if constexpr (sizeof(E) == 2) {
    // Masks cover whole pairs, so the last element comes by itself.
    const auto mask = iota<VectorType<int, 4>::Aligned>() < count / 2;
    const V pairs = (V)_mm_maskload_ps(reinterpret_cast<const float*>(from), (__m128i)mask);
    return pairs | ((V{} + from[count - 1]) & (V)(iota<V>() == E(count - 1)));
  }
#endif
  if (count == N) return load_lanes<N>(from);
  return make_lanes<V>([&](int lane) { return lane < count ? from[lane] : E(0); });
}

template <int N, class E, class V = typename VectorType<E, N>::Aligned>
GK_INLINE void store_lanes(E* to, V lanes, int count) {
  if (__builtin_constant_p(count) && count == N) return store_lanes<N>(to, lanes);
#if defined(__AVX512F__)
  const __mmask16 mask = (1u << count) - 1;
  if constexpr (sizeof(E) == 2) return _mm256_mask_storeu_epi16(to, mask, (__m256i)lanes);
  if constexpr (sizeof(E) == 4 && N == 16) {
    if (count <= 4)
      return _mm_mask_storeu_ps(to, mask, _mm512_maskz_extractf32x4_ps(0xf, (__m512)lanes, 0));
    if (count <= 8)
      return _mm256_mask_storeu_ps(to, mask, _mm512_maskz_extractf32x8_ps(0xff, (__m512)lanes, 0));
    return _mm512_mask_storeu_ps(to, mask, (__m512)lanes);
  }
  if constexpr (sizeof(E) == 8) return _mm512_mask_storeu_pd(to, mask, (__m512d)lanes);
#endif
  // AVX2 has masked stores too, but on AMD they are slower than this.
  if (count == N) return store_lanes<N>(to, lanes);
  const char* bytes = reinterpret_cast<const char*>(&lanes);
  GK_UNROLL
  for (int piece = N / 2; piece > 0; piece /= 2) {
    const int done = count & -(2 * piece);
    if (count & piece) __builtin_memcpy(to + done, bytes + done * sizeof(E), piece * sizeof(E));
  }
}

template <class T, class... Count>
GK_INLINE Vec<Accumulator<T>> load(const T* from, Count... count) {
  if constexpr (sizeof(T) == 2) {
    return widen(load_lanes<kLanes<float>>(reinterpret_cast<const uint16_t*>(from), count...), T{});
  } else {
    return load_lanes<kLanes<T>>(from, count...);
  }
}

template <class T, class... Count>
GK_INLINE void store(T* to, Vec<Accumulator<T>> value, Count... count) {
  if constexpr (sizeof(T) == 2) {
    store_lanes<kLanes<float>>(reinterpret_cast<uint16_t*>(to), narrow(value, T{}), count...);
  } else {
    store_lanes<kLanes<T>>(to, value, count...);
  }
}

// Winners are stored in 32 bits, and compared in lanes as wide as those of `A`.
template <class A, class... Count>
GK_INLINE IntVec<A> load_winners(const int32_t* from, Count... count) {
  return cast_lanes<IntVec<A>>(load_lanes<kLanes<A>>(from, count...));
}

template <class A>
GK_INLINE void store_winners(int32_t* to, IntVec<A> winners, int count) {
  store_lanes<kLanes<A>>(to, cast_lanes<PerLane<int32_t, A>>(winners), count);
}

template <class A>
GK_INLINE IntVec<A> as_winner(int64_t edge) {
  return IntVec<A>{} + int32_t(edge);
}

// Calls `visit(column, count)` for each vector of a row.
template <class A, class Visit>
GK_INLINE void for_each_vector(int64_t width, Visit visit) {
  for (int64_t column = 0; column < width; column += kLanes<A>) {
    visit(column, int(smaller<int64_t>(width - column, kLanes<A>)));
  }
}

}  // namespace gk::cpu::GK_ISA
