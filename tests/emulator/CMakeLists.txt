# The native module again, with the CUDA sources compiled for the host. See docs/emulator.md.
cmake_minimum_required(VERSION 3.24)
project(gnnkern_emulator LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GNNKERN_WERROR})

cmake_path(SET csrc NORMALIZE ${PROJECT_SOURCE_DIR}/../../csrc)
include_directories(${csrc} . include)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

# Not instrumented: it switches stacks, and writes over the guards in shared memory.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(runtime OBJECT ${runtime_sources})
target_compile_options(runtime PRIVATE -O2 -fcf-protection=none -fno-tree-loop-distribute-patterns)
target_link_options(runtime INTERFACE -fsanitize=address LINKER:--wrap=__assert_fail
  LINKER:-T,${PROJECT_SOURCE_DIR}/runtime/shared_memory.ld)

function(compile_as_kernels)
  set(options -O1 -g1 -fno-strict-aliasing -ffp-contract=off -fdata-sections
    -Wno-unknown-pragmas -Wno-class-memaccess -Wno-maybe-uninitialized
    # Checks by calls, and none of the stack, keep the build short.
    -fsanitize=address --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0)
  set_source_files_properties(${ARGN} PROPERTIES
    LANGUAGE CXX COMPILE_OPTIONS "${options}" COMPILE_DEFINITIONS GK_MAX_BLOCKS=7)
endfunction()

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS ${csrc}/cuda/*.cu)
compile_as_kernels(${kernel_sources} faults.cu)
add_library(kernels STATIC ${kernel_sources})

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB api_sources CONFIGURE_DEPENDS ${csrc}/api/*.cpp ${csrc}/capi/*.cpp)
list(REMOVE_ITEM api_sources ${csrc}/api/backends.cpp)
file(GLOB python_sources CONFIGURE_DEPENDS ${csrc}/python/*.cpp)
Python_add_library(_native MODULE ${api_sources} ${python_sources} backends.cpp no_encodings.cpp)
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${python_sources} no_encodings.cpp PROPERTIES UNITY_GROUP python)
target_compile_definitions(_native PRIVATE GK_VERSION="emulated")
target_link_libraries(_native PRIVATE kernels runtime pybind11::headers)

add_executable(faults faults.cu)
target_link_libraries(faults PRIVATE kernels runtime)
