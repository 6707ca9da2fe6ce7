// The memory that the C API owns: graphs, and the workspace of a call.
#pragma once

#include <vector>

#include "core/device_memory.h"
#include "include/gnnkern.h"

namespace gk::capi {

// Throws for a CUDA device in a build without CUDA.
const DeviceMemory& memory_of(int device);

// Allocations that end together. They come from the context's allocator, or else from the device.
class Arena {
 public:
  Arena(const gnnkern_context& allocator, int device, void* stream);
  ~Arena();
  Arena(const Arena&) = delete;

  // Another, with the same allocator.
  Arena(const Arena& other, void* stream) : Arena(other.allocator_, other.place_.device, stream) {}

  View matrix(DType dtype, int64_t rows, int64_t width = 1);

  // Takes over all that a sibling holds.
  void adopt(Arena& sibling);

  void move_to(void* stream) { place_.stream = stream; }

 private:
  const gnnkern_context allocator_;
  Context place_;
  const DeviceMemory& device_;
  std::vector<void*> blocks_;
};

}  // namespace gk::capi
