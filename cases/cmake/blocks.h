// Checksums over blocks of generated data.
#pragma once

#include <cstdint>

// The sum of the checksums of the first `count` blocks.
std::uint64_t checksum_blocks(std::uint64_t count);
