#include "run/sum_tree.hpp"

#include <limits>

#include "engine/bin_result.hpp"

namespace ringsum {

std::optional<SumTree::Sums> SumTree::add(int64_t leaf, std::span<const BinSums> term,
                                          const Inspect& inspect) {
  // `node` is the caller's own memory until it has to be kept or added to, and then it is `held`.
  std::span<const BinSums> node = term;
  Sums held;
  int64_t width = leaves_;
  for (int level = 0; width > 1; ++level, leaf /= 2, width = (width + 1) / 2) {
    if ((leaf ^ 1) >= width) continue;
    std::unique_lock lock(mutex_);
    if (held.empty() && !nodes_.contains({level, leaf ^ 1})) {
      lock.unlock();  // a cake takes milliseconds to copy
      held.assign(node.begin(), node.end());
      node = held;
      lock.lock();
    }
    auto sibling = nodes_.extract({level, leaf ^ 1});
    if (!sibling) {
      nodes_.emplace(std::pair{level, leaf}, std::move(held));
      return std::nullopt;
    }
    lock.unlock();
    Sums& other = sibling.mapped();
    if (other.empty()) continue;
    if (inspect && !node.empty()) inspect(node, other);
    for (size_t bin = 0; bin < node.size(); ++bin) other[bin] += node[bin];
    held = std::move(other);
    node = held;
  }
  if (held.empty()) held.assign(node.begin(), node.end());
  return held;
}

void append_quotients(const Plan& plan, std::span<const BinSums> sums, double exposure,
                      std::vector<float>& intensity, std::vector<float>& errors) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const size_t start = intensity.size();
  intensity.resize(start + plan.bins(), nan);
  if (plan.has_errors()) errors.resize(intensity.size(), nan);
  if (sums.empty()) return;
  for (const Reduction& reduction : plan.reductions) {
    for (int64_t bin = reduction.first_bin; bin < reduction.end_bin(); ++bin) {
      BinSums total = sums[bin];
      total.norm *= exposure;
      const BinResult result = divide_sums(total, reduction.statistics.empty);
      intensity[start + bin] = result.intensity;
      if (reduction.has_errors()) errors[start + bin] = result.error;
    }
  }
}

}  // namespace ringsum
