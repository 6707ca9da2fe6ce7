# Adds the CUDA backend to gnnkern_core.
set(GNNKERN_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO for when nvcc is found")
# Code for sm_80 also runs on sm_86, sm_87 and sm_89. Later devices compile the PTX when they load it.
set(GNNKERN_CUDA_ARCHITECTURES "80;90" CACHE STRING "CUDA architectures; name one for a quick build")

if(GNNKERN_CUDA STREQUAL AUTO)
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "nvcc was not found: building for the CPU only")
    return()
  endif()
elseif(NOT GNNKERN_CUDA)
  return()
endif()

# CMake would translate the source once per architecture. One PTX, for the oldest, serves them all.
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
# Before 3.25.2 CMake does not know this flag, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(built ${GNNKERN_CUDA_ARCHITECTURES})
list(SORT built COMPARE NATURAL)
list(GET built 0 oldest)
list(TRANSFORM built PREPEND sm_)
list(APPEND built compute_${oldest})
list(JOIN built "," codes)
list(JOIN built " " names)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
add_library(gnnkern_cuda OBJECT ${cuda_sources})
set_target_properties(gnnkern_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(gnnkern_cuda PRIVATE
  --gpu-architecture=compute_${oldest} --gpu-code=${codes}
  --expt-relaxed-constexpr -Xfatbin=-compress-all
  # With GNNKERN_WERROR a register spill, in any kernel, fails the build.
  -Xptxas=--warn-on-spills)

# The static runtime loads the driver at first use, so the module imports on a machine without one.
find_package(CUDAToolkit REQUIRED)
target_sources(gnnkern_core PRIVATE $<TARGET_OBJECTS:gnnkern_cuda>)
target_link_libraries(gnnkern_core PUBLIC CUDA::cudart_static)
set_target_properties(gnnkern_core PROPERTIES LINKER_LANGUAGE CXX CUDA_ARCHITECTURES OFF)
set_property(SOURCE csrc/api/backends.cpp PROPERTY COMPILE_DEFINITIONS GK_CUDA_ARCHITECTURES="${names}")
