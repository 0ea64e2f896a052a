// The kernels of ../src/kernels.rs in C++, with the placebos and the flags that add a known share of calls.
#include "kernels.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#if defined(FLAG_PLUS_1)
const int CALLS = 101;
#elif defined(FLAG_PLUS_2)
const int CALLS = 102;
#else
const int CALLS = 100;
#endif

struct Input {
  std::vector<uint8_t> bytes;
  std::vector<uint32_t> numbers, sorted;
  std::vector<float> floats;
  std::string text;
  std::unordered_map<uint32_t, uint32_t> map;

  Input() {
    for (uint32_t n = 1; n <= 1024; n++) {
      const uint32_t number = (n * 2654435761u ^ n << n % 13) >> 8;
      numbers.push_back(number);
      floats.push_back(number % 100);
      map[number] = number / 3;
      for (int shift = 0; shift < 32; shift += 8) bytes.push_back(number >> shift);
      if (n <= 12) text += std::to_string(number) + ",";
    }
    sorted = numbers;
    std::sort(sorted.begin(), sorted.end());
  }
};

constexpr auto SCRAMBLE = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t at = 0; at < table.size(); at++) table[at] = at * 0x9e3779b9u;
  return table;
}();

uint64_t hash(const Input &input) {
  uint64_t hash = 0xcbf29ce484222325;
  for (int at = 0, end = opaque(80); at < end; at++) hash = (hash ^ input.bytes[at]) * 0x100000001b3;
  return hash;
}

uint64_t table(const Input &input) {
  uint32_t sum = ~0u;
  for (int at = 0, end = opaque(48); at < end; at++) sum = SCRAMBLE[uint8_t(sum) ^ input.bytes[at]] ^ sum >> 8;
  return sum;
}

uint64_t sort(const Input &input) {
  uint32_t values[18];
  std::copy_n(input.numbers.begin(), 18, values);
  for (int end = 1, length = opaque(18); end < length; end++)
    for (int at = end; at > 0 && values[at - 1] > values[at]; at--) std::swap(values[at - 1], values[at]);
  return opaque(values + 0)[9];
}

uint64_t search(const Input &input) {
  uint64_t sum = 0;
  for (int at = 0, end = opaque(8); at < end; at++)
    sum += std::lower_bound(input.sorted.begin(), input.sorted.end(), input.numbers[at]) - input.sorted.begin();
  return sum;
}

uint64_t map(const Input &input) {
  uint64_t sum = 0;
  for (int at = 0, end = opaque(24); at < end; at++) sum += input.map.at(input.numbers[at]);
  return sum;
}

uint64_t parse(const Input &input) {
  uint64_t sum = 0, number = 0;
  for (const char byte : input.text) {
    if (byte >= '0' && byte <= '9') {
      number = number * 10 + (byte - '0');
    } else {
      sum += number;
      number = 0;
    }
  }
  return sum;
}

uint64_t format(const Input &input) {
  char text[64];
  return std::snprintf(opaque(text + 0), sizeof text, "%u %x %9u", input.numbers[0], input.numbers[1], input.numbers[2]);
}

uint64_t dot(const Input &input) {
  float sums[8] = {};
  for (int at = 0, half = opaque(512); at < half; at += 8)
    for (int lane = 0; lane < 8; lane++) sums[lane] += input.floats[at + lane] * input.floats[half + at + lane];
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

uint64_t copy(const Input &input) {
  uint8_t page[4096] = {};
  std::memcpy(page, input.bytes.data(), opaque(3000));
  return opaque(page + 0)[1000];
}

uint64_t allocate(const Input &input) {
  std::vector<std::vector<uint32_t>> boxes;
  boxes.reserve(5);
  for (int length = 1, end = opaque(6); length < end; length++)
    boxes.emplace_back(input.numbers.begin(), input.numbers.begin() + length * 4);
  return opaque(&boxes)->size();
}

void start_up() {
#if defined(FLAG_PLACEBO_CODE)
  opaque(+[](const std::vector<uint64_t> &values) { return std::set<uint64_t>(values.begin(), values.end()).size(); });
#elif defined(FLAG_PLACEBO_STATIC)
  static const char unused_constants[1234] = {7};
  static char unused_state[333] = {1};
  opaque(unused_constants + 0);
  opaque(unused_state + 0);
#elif defined(FLAG_PLACEBO_HEAP)
  opaque(new char[1000]);
#endif
}

const Input &input() {
  static const Input input;
  return input;
}

const std::pair<const char *, Kernel> KERNELS[] = {
    {"hash", hash},   {"table", table},   {"sort", sort}, {"search", search}, {"map", map},
    {"parse", parse}, {"format", format}, {"dot", dot},   {"copy", copy},     {"allocate", allocate}};
