#include "capi/memory.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "api/backends.h"
#include "core/error.h"

namespace gk::capi {
namespace {

constexpr std::align_val_t kHostAlignment{64};

constexpr DeviceMemory kHostMemory = {
    [](const Context&, int64_t bytes) { return operator new(bytes, kHostAlignment, std::nothrow); },
    [](const Context&, void* memory) noexcept { operator delete(memory, kHostAlignment); },
    [](const Context&, void* to, const void* from, int64_t bytes) { std::memcpy(to, from, bytes); },
    [](const Context&) {},
};

}  // namespace

const DeviceMemory& memory_of(int device) {
  if (device == kCpu) return kHostMemory;
  if (!api::kCudaMemory) fail(Error::kRuntime, "got a CUDA context in a build without CUDA");
  return *api::kCudaMemory;
}

Arena::Arena(const gnnkern_context& allocator, int device, void* stream)
    : allocator_(allocator), place_{device, stream}, device_(memory_of(device)) {}

Arena::~Arena() {
  for (void* block : blocks_) {
    if (!block) continue;
    if (allocator_.release) {
      allocator_.release(allocator_.allocator, block, place_.stream);
    } else {
      device_.release(place_, block);
    }
  }
}

View Arena::matrix(DType dtype, int64_t rows, int64_t width) {
  // Never 0 bytes, for which null would not mean a failure.
  const int64_t bytes = std::max<int64_t>(rows * width * size_of(dtype), 1);
  void*& block = blocks_.emplace_back();  // first, so that a failure here leaks nothing
  block = allocator_.allocate ? allocator_.allocate(allocator_.allocator, bytes, place_.stream)
                              : device_.allocate(place_, bytes);
  if (!block) throw std::bad_alloc();
  if (reinterpret_cast<uintptr_t>(block) % 16) {
    fail(Error::kValue, "expected allocate to return a multiple of 16, got ", block);
  }
  return {block, rows, width, width, dtype, place_.device};
}

void Arena::adopt(Arena& sibling) {
  blocks_.insert(blocks_.end(), sibling.blocks_.begin(), sibling.blocks_.end());
  sibling.blocks_.clear();
}

}  // namespace gk::capi
