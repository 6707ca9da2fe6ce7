cmake_minimum_required(VERSION 3.24)
project(gnnkern VERSION 0.1.0 LANGUAGES CXX)

option(GNNKERN_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GNNKERN_WERROR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

# Everything but the Python module: entry points, and the CPU code that is compiled once.
file(GLOB core_sources CONFIGURE_DEPENDS csrc/api/*.cpp csrc/cpu/*.cpp csrc/cpu/extract/*.cpp)
add_library(gnnkern_core STATIC ${core_sources})
target_link_libraries(gnnkern_core PUBLIC OpenMP::OpenMP_CXX)

# The vector kernels, once per instruction set, each in the namespace gk::cpu::<isa>.
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/cpu/kernels/*.cpp)
function(add_isa isa vector_bytes)
  add_library(gnnkern_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(gnnkern_${isa} PRIVATE GK_ISA=${isa} GK_VECTOR_BYTES=${vector_bytes})
  # The kernels are vectorised by hand. -O3 would only add loop versions and compile time.
  target_compile_options(gnnkern_${isa} PRIVATE $<$<CONFIG:Release>:-O2> -ffp-contract=fast ${ARGN})
  target_sources(gnnkern_core PRIVATE $<TARGET_OBJECTS:gnnkern_${isa}>)
endfunction()

add_isa(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_isa(avx2 32 -mavx2 -mfma -mf16c)
  add_isa(avx512 64 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()

include(cmake/cuda.cmake)

# A project that includes this one, as the cross-compiled test does, gets the library alone.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
# The encodings' traversals run on the CPU alone, and only Python calls them.
file(GLOB encoding_sources CONFIGURE_DEPENDS csrc/encodings/*.cpp)
add_library(gnnkern_encodings OBJECT ${encoding_sources})
file(GLOB_RECURSE python_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
pybind11_add_module(_native NO_EXTRAS ${python_sources})
# Most of a binding's compile time is pybind11's headers, so read them once.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(_native PRIVATE gnnkern_core gnnkern_encodings)
target_compile_definitions(_native PRIVATE GK_VERSION="${PROJECT_VERSION}")
install(TARGETS _native DESTINATION gnnkern)
