// With VERIFY, every fifth checksum is computed again and compared.
#include "blocks.h"

#include <cstdlib>

namespace {

// The seed is volatile so that the compiler cannot tell that a second call gives the same result.
[[gnu::noinline]] std::uint64_t checksum(const volatile std::uint64_t& seed) {
  std::uint64_t state = seed;
  for (int word = 0; word < 1000; ++word) {
    state = (state ^ (state >> 29)) * 0xbf58476d1ce4e5b9 + word;
  }
  return state;
}

}  // namespace

std::uint64_t checksum_blocks(std::uint64_t count) {
  std::uint64_t sum = 0;
  for (std::uint64_t block = 0; block < count; ++block) {
    const std::uint64_t found = checksum(block);
    if (VERIFY && block % 5 == 0 && checksum(block) != found) {
      std::abort();
    }
    sum += found;
  }
  return sum;
}
