// What emulated_cupy.py compiles between the emulator's runtime and the generated kernels.
#pragma once

#include <cuda_runtime.h>

// The runtime announces its fibers to AddressSanitizer, which an ordinary Python does not load.
#ifndef __SANITIZE_ADDRESS__
extern "C" void __sanitizer_start_switch_fiber(void**, const void*, size_t) {}
extern "C" void __sanitizer_finish_switch_fiber(void*, const void**, size_t*) {}
#endif

// Describes the launch's fault, or returns null.
template <class Arguments>
const char* run(void (*kernel)(Arguments), unsigned blocks, unsigned threads, const void* packed,
                unsigned bytes) {
  Arguments arguments;
  if (bytes != sizeof arguments) return "the packed arguments have the wrong size";
  memcpy(&arguments, packed, bytes);
  const cudaLaunchConfig_t config{blocks, threads, nullptr};
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

#define GK_EXPORT_KERNEL(name)                                                 \
  extern "C" [[gnu::visibility("default")]] const char* run_##name(            \
      unsigned blocks, unsigned threads, const void* packed, unsigned bytes) { \
    return run(gk::custom::name, blocks, threads, packed, bytes);              \
  }
#define GK_EXPORT(i) GK_EXPORT_KERNEL(gk_custom_scan##i) GK_EXPORT_KERNEL(gk_custom_merge##i)
