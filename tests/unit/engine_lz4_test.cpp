// The lockstep LZ4 decoders on sequences that no encoder favours, whole and damaged.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

struct CraftedBlock {
  std::vector<uint8_t> stored;
  std::vector<uint8_t> expanded;

  void add_length(size_t length) {
    if (length < 15) return;
    for (length -= 15; length >= 255; length -= 255) stored.push_back(255);
    stored.push_back(uint8_t(length));
  }

  // The last sequence has no match.
  void add_sequence(std::mt19937& random, size_t literals, size_t offset, size_t match) {
    const size_t match_code = match == 0 ? 0 : match - 4;
    stored.push_back(
        uint8_t(std::min<size_t>(literals, 15) << 4 | std::min<size_t>(match_code, 15)));
    add_length(literals);
    for (; literals > 0; --literals) {
      stored.push_back(uint8_t(random()));
      expanded.push_back(stored.back());
    }
    if (match == 0) return;
    stored.insert(stored.end(), {uint8_t(offset), uint8_t(offset >> 8)});
    add_length(match_code);
    for (; match > 0; --match) expanded.push_back(expanded[expanded.size() - offset]);
  }
};

CraftedBlock crafted_block(std::mt19937& random) {
  const auto any_length = [&] {
    return random() % std::array{2, 6, 20, 70, 140, 600}[random() % 6];
  };
  CraftedBlock block;
  for (;;) {
    const size_t done = block.expanded.size();
    const size_t literals = any_length() + size_t{done == 0};
    const size_t match = 4 + any_length();
    if (done + literals + match + 12 > segment_bytes) break;
    block.add_sequence(random, literals, 1 + any_length() % (done + literals), match);
  }
  block.add_sequence(random, segment_bytes - block.expanded.size(), 0, 0);
  return block;
}

TEST(Lz4Lanes, ExpandAnySequencesAndRejectWhatALoneDecoderRejects) {
  constexpr size_t plane_bytes = segment_bytes / 32;
  std::mt19937 random(0);
  std::vector<SegmentScratch> out(lanes + 1);
  int rejected = 0;
  for (int round = 0; round < 40; ++round) {
    std::array<CraftedBlock, lanes> crafted;
    std::array<std::vector<uint8_t>, lanes> padded;
    std::array<StoredBlock, lanes> blocks{};
    for (int lane = round % 3; lane < lanes; ++lane) {
      crafted[lane] = crafted_block(random);
      std::vector<uint8_t>& stored = crafted[lane].stored;
      if (random() % 3 == 0) {
        crafted[lane].expanded.clear();
        stored[random() % stored.size()] = random() % 2 == 0 ? 255 : uint8_t(random());
        if (random() % 4 == 0) stored.resize(random() % stored.size());
      }
      padded[lane].assign(stored.size() + 2 * lz4_padding, 255);
      std::ranges::copy(stored, &padded[lane][lz4_padding]);
      blocks[lane] = {&padded[lane][lz4_padding], stored.size()};
    }
    for (const auto [kernel, runs_here] : built_kernels()) {
      if (!runs_here) continue;
      std::array<size_t, lanes> written{};
      kernel->expand_lz4_lanes(blocks.data(), plane_bytes, out.data(), written.data());
      for (int lane = 0; lane < lanes; ++lane) {
        SCOPED_TRACE(testing::Message()
                     << kernel->name << ", round " << round << ", lane " << lane);
        uint8_t* const alone = out[lanes].bytes;
        ASSERT_EQ(written[lane], kernel->expand_lz4(blocks[lane].bytes, blocks[lane].size, alone,
                                                    segment_bytes, plane_bytes));
        ASSERT_TRUE(std::equal(alone, alone + written[lane], out[lane].bytes));
        rejected += int(written[lane] == 0 && blocks[lane].bytes != nullptr);
        if (crafted[lane].expanded.empty()) continue;
        ASSERT_EQ(written[lane], segment_bytes);
        ASSERT_TRUE(std::equal(alone, alone + segment_bytes, crafted[lane].expanded.begin()));
      }
    }
  }
  EXPECT_GT(rejected, 20);
}

}  // namespace
}  // namespace ringsum::cpu
