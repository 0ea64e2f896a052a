# A C++ project with a compile-time option, for `flagcost compare --build`.
cmake_minimum_required(VERSION 3.16)
project(checksum CXX)

option(VERIFY "Compute every fifth block's checksum twice: 20% more work" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)

add_library(blocks STATIC blocks.cpp)
target_compile_definitions(blocks PRIVATE VERIFY=$<BOOL:${VERIFY}>)

add_executable(checksum main.cpp)
target_link_libraries(checksum blocks)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(checksum-benchmark benchmark.cpp)
  target_link_libraries(checksum-benchmark blocks benchmark::benchmark)
endif()
