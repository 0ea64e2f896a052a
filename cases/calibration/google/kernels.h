// What the benchmarks need of the kernels, which may lie in a shared library.
#pragma once

#include <cstdint>
#include <utility>

struct Input;
using Kernel = uint64_t (*)(const Input &);

// How often an iteration calls its kernel.
extern const int CALLS;
extern const std::pair<const char *, Kernel> KERNELS[10];

const Input &input();
void start_up();

template <typename T> T opaque(T value) {
  asm volatile("" : "+r"(value) : : "memory");
  return value;
}
