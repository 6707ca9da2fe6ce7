// A device's own memory, for the C API, whose callers may have no allocator to lend.
#pragma once

#include "core/context.h"

namespace gk {

// All of it is ordered on the context's stream.
struct DeviceMemory {
  void* (*allocate)(const Context&, int64_t bytes);  // null if there is no room
  void (*release)(const Context&, void* memory) noexcept;
  // Either side may be on the host.
  void (*copy)(const Context&, void* to, const void* from, int64_t bytes);
  void (*wait)(const Context&);
};

namespace cuda {
extern const DeviceMemory kMemory;
}

}  // namespace gk
