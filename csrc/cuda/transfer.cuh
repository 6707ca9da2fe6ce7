// Copies and fills, ordered with the kernels on the caller's stream.
#pragma once

#include "cuda/launch.cuh"

namespace gk::cuda {

// Either side may be on the host.
inline void copy_bytes(const Context& context, void* to, const void* from, int64_t bytes) {
  const OnDevice scope(context);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(context)));
}

// No CUDA graph can capture this.
inline void wait_for_stream(const Context& context) {
  const OnDevice scope(context);
  check(cudaStreamSynchronize(stream_of(context)));
}

template <class T>
T read_back(const Context& context, const T* on_device) {
  T value;
  copy_bytes(context, &value, on_device, sizeof(T));
  wait_for_stream(context);
  return value;
}

inline void fill_bytes(const Context& context, void* on_device, int byte, int64_t bytes) {
  if (bytes == 0) return;
  const OnDevice scope(context);
  check(cudaMemsetAsync(on_device, byte, bytes, stream_of(context)));
}

}  // namespace gk::cuda
