# libgnnkern, its header and its CMake package. The C API only ever grows, so the name has no version.
file(GLOB capi_sources CONFIGURE_DEPENDS csrc/capi/*.cpp)
add_library(gnnkern SHARED ${capi_sources} csrc/api/library.cpp)
add_library(gnnkern::gnnkern ALIAS gnnkern)
target_include_directories(gnnkern PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(gnnkern PRIVATE gnnkern_core)
target_link_options(gnnkern PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

install(TARGETS gnnkern EXPORT gnnkern LIBRARY DESTINATION lib)
install(FILES csrc/include/gnnkern.h DESTINATION include)
install(EXPORT gnnkern NAMESPACE gnnkern:: FILE gnnkernConfig.cmake DESTINATION lib/cmake/gnnkern)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(gnnkernConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gnnkernConfigVersion.cmake DESTINATION lib/cmake/gnnkern)
