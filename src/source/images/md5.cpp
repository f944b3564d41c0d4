#include "source/images/md5.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>

namespace ringsum::images {
namespace {

constexpr size_t block_bytes = 64;
using State = std::array<uint32_t, 4>;

const std::array<uint32_t, 64>& sine_table() {
  static const auto table = [] {
    std::array<uint32_t, 64> values{};
    for (int i = 0; i < 64; ++i) values[i] = std::ldexp(std::abs(std::sin(i + 1.0)), 32);
    return values;
  }();
  return table;
}

// `b` is the newest value, and so the critical path: each mix brings it in as late as it can.
void absorb(State& state, std::span<const uint8_t> blocks) {
  constexpr int rotations[4][4] = {
      {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  constexpr int first_word[] = {0, 1, 5, 0};
  constexpr int word_step[] = {1, 5, 3, 7};
  const auto& sines = sine_table();
  for (size_t at = 0; at < blocks.size(); at += block_bytes) {
    auto [a, b, c, d] = state;
#pragma GCC unroll 64
    for (int i = 0; i < 64; ++i) {
      const int round = i / 16;
      const int word_index = (first_word[round] + word_step[round] * i) % 16;
      uint32_t word = 0;
      std::memcpy(&word, blocks.data() + at + 4 * word_index, 4);
      uint32_t sum = a + word + sines[i];
      if (round == 0) sum += d ^ (b & (c ^ d));
      if (round == 1) sum = sum + (c & ~d) + (b & d);
      if (round == 2) sum += b ^ (c ^ d);
      if (round == 3) sum += c ^ (b | ~d);
      a = d;
      d = c;
      c = b;
      b += std::rotl(sum, rotations[round][i % 4]);
    }
    state = {state[0] + a, state[1] + b, state[2] + c, state[3] + d};
  }
}

std::string to_base64(const State& state) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<uint8_t, sizeof state + 1> bytes{};
  std::memcpy(bytes.data(), state.data(), sizeof state);
  std::string text;
  for (size_t bit = 0; bit < 8 * sizeof state; bit += 6) {
    const unsigned pair = bytes[bit / 8] << 8 | bytes[bit / 8 + 1];
    text += digits[pair >> (10 - bit % 8) & 63];
  }
  return text + "==";
}

}  // namespace

std::string md5_base64(std::span<const uint8_t> bytes) {
  State state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
  const size_t rest = bytes.size() % block_bytes;
  absorb(state, bytes.first(bytes.size() - rest));

  std::array<uint8_t, 2 * block_bytes> tail{};
  std::copy_n(bytes.last(rest).data(), rest, tail.data());
  tail[rest] = 0x80;
  const uint64_t bits = 8 * bytes.size();
  const size_t tail_size = rest + sizeof bits < block_bytes ? block_bytes : 2 * block_bytes;
  std::memcpy(tail.data() + tail_size - sizeof bits, &bits, sizeof bits);
  absorb(state, std::span(tail).first(tail_size));
  return to_base64(state);
}

}  // namespace ringsum::images
