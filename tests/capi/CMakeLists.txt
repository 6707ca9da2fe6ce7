# A project outside gnnkern's own build: configure it with CMAKE_PREFIX_PATH set to an installation.
cmake_minimum_required(VERSION 3.24)
project(gnnkern_user LANGUAGES C)

find_package(gnnkern REQUIRED)
find_package(Threads REQUIRED)

enable_testing()
foreach(program results errors ownership)
  add_executable(${program} ${program}.c)
  target_compile_options(${program} PRIVATE -std=c99 -pedantic -Wall -Wextra -Werror)
  # Otherwise gnnkern.h would be a system header, and so exempt from warnings.
  set_target_properties(${program} PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
  target_link_libraries(${program} PRIVATE gnnkern::gnnkern Threads::Threads m)
  add_test(NAME ${program} COMMAND ${program})
endforeach()
