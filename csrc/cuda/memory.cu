#include "core/device_memory.h"
#include "cuda/transfer.cuh"

namespace gk::cuda {
namespace {

void* allocate(const Context& context, int64_t bytes) {
  const OnDevice scope(context);
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, bytes, stream_of(context));
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status);
  return memory;
}

void release(const Context& context, void* memory) noexcept try {
  const OnDevice scope(context);
  cudaFreeAsync(memory, stream_of(context));
} catch (const std::exception&) {
  // A device that cannot be made current has lost its memory already.
}

}  // namespace

const DeviceMemory kMemory = {allocate, release, copy_bytes, wait_for_stream};

}  // namespace gk::cuda
