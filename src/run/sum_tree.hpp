// Adds a row's terms, which come from many threads in any order, in one fixed order.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// The terms are the leaves of a binary tree, and two nodes are added as soon as both are there. So
// the bits do not depend on the order in which terms come, no thread waits for another, and few
// sums are held: for terms that come in order, at most one on each level. Thread-safe.
class SumTree {
 public:
  using Sums = std::vector<BinSums>;  // empty if no term went into them
  // Sees each two nodes before they are added, either way round.
  using Inspect = std::function<void(std::span<const BinSums>, std::span<const BinSums>)>;

  explicit SumTree(int64_t leaves) : leaves_(leaves) {}

  // `term` is empty for a leaf that is left out. The last leaf to come gets the total.
  std::optional<Sums> add(int64_t leaf, std::span<const BinSums> term, const Inspect& inspect = {});

 private:
  const int64_t leaves_;
  std::mutex mutex_;
  std::map<std::pair<int, int64_t>, Sums> nodes_;  // by level and place
};

// Appends a row of results, with its norms times `exposure`. It is NaN if `sums` is empty.
void append_quotients(const Plan& plan, std::span<const BinSums> sums, double exposure,
                      std::vector<float>& intensity, std::vector<float>& errors);

}  // namespace ringsum
