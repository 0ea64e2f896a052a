// Registers each kernel with Google Benchmark.
#include <benchmark/benchmark.h>

#include "kernels.h"

int main(int count, char **arguments) {
  start_up();
  for (const auto &named : KERNELS) {
    benchmark::RegisterBenchmark(named.first, [kernel = named.second, data = &input()](benchmark::State &state) {
      for (auto _ : state)
        for (int call = opaque(CALLS); call > 0; call--) opaque(kernel(*opaque(data)));
    });
  }
  benchmark::Initialize(&count, arguments);
  benchmark::RunSpecifiedBenchmarks();
}
