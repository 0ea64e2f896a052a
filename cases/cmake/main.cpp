// Prints the checksum of as many blocks as the argument says, or of 50,000.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "blocks.h"

int main(int count, char** arguments) {
  const std::uint64_t blocks = count > 1 ? std::strtoull(arguments[1], nullptr, 10) : 50000;
  std::printf("flagcost: checksum=%016" PRIx64 "\n", checksum_blocks(blocks));
}
