#include "plan/bin_weights.hpp"

#include <algorithm>
#include <utility>

#include "common/parallel.hpp"
#include "plan/plan.hpp"

namespace ringsum {

BinWeights::BinWeights(const Plan& plan, int threads, size_t padding) : first(plan.bins() + 1) {
  // Each part of the frame has its own cursor in every bin, so many bins allow few parts.
  const int64_t parts = std::clamp<int64_t>((int64_t{1} << 23) / plan.bins(), 1, threads);
  std::vector<std::vector<uint32_t>> cursors(parts, std::vector<uint32_t>(plan.bins()));
  const auto for_each_weight = [&](auto&& visit) {
    parallel_for(parts, threads, [&](int64_t part, int) {
      const int64_t end = plan.pixels() * (part + 1) / parts;
      for (int64_t index = plan.pixels() * part / parts; index < end; ++index) {
        for (const Weight entry : plan.weights(index))
          visit(cursors[part][entry.bin], index, entry);
      }
    });
  };

  for_each_weight([](uint32_t& count, int64_t, Weight) { ++count; });
  uint32_t total = 0;
  for (int64_t bin = 0; bin < plan.bins(); ++bin) {
    for (auto& cursor : cursors) {
      const uint32_t count = std::exchange(cursor[bin], total);
      total += count;
    }
    first[bin + 1] = total;
    largest_bin = std::max(largest_bin, total - first[bin]);
  }

  pixel = Buffer<uint32_t>(total + padding);
  weight = Buffer<float>(total + padding);
  norm = Buffer<float>(total + padding);
  for_each_weight([&](uint32_t& cursor, int64_t index, Weight entry) {
    pixel[cursor] = index;
    weight[cursor] = entry.value;
    norm[cursor++] = plan.norm[index];
  });
}

}  // namespace ringsum
