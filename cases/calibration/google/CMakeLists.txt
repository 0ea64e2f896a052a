# The ten kernels under Google Benchmark. FLAG is the name of one of the calibration's features, or `none`.
# With BUILD_SHARED_LIBS, the kernels and the flag lie in a shared library.
cmake_minimum_required(VERSION 3.16)
project(kernels CXX)

set(FLAG none CACHE STRING "The flag to turn on")
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_STANDARD 17)
find_package(benchmark REQUIRED)

string(MAKE_C_IDENTIFIER "${FLAG}" macro)
string(TOUPPER "${macro}" macro)
add_library(work kernels.cpp)
target_compile_definitions(work PRIVATE FLAG_${macro})
add_executable(kernels main.cpp)
target_link_libraries(kernels work benchmark::benchmark)
