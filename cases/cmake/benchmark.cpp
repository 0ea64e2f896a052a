// The same work under Google Benchmark.
#include <benchmark/benchmark.h>

#include "blocks.h"

static void blocks(benchmark::State& state) {
  for (auto _ : state) {
    benchmark::DoNotOptimize(checksum_blocks(state.range(0)));
  }
}

BENCHMARK(blocks)->Arg(5)->Arg(50);
BENCHMARK_MAIN();
