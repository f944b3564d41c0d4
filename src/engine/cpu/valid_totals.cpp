#include "engine/cpu/valid_totals.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <type_traits>
#include <utility>

#include "common/parallel.hpp"

namespace ringsum::cpu {
namespace {

// Calls visit(index, bits in a, bits in b) for each word of either set.
template <class Visit>
void for_each_word(const PixelSet& a, const PixelSet& b, const Visit& visit) {
  auto next = a.begin();
  for (const PixelWord word : b) {
    for (; next != a.end() && next->index < word.index; ++next) visit(next->index, next->bits, 0);
    const bool shared = next != a.end() && next->index == word.index;
    visit(word.index, shared ? (next++)->bits : 0, word.bits);
  }
  for (; next != a.end(); ++next) visit(next->index, next->bits, 0);
}

template <class Totals>
Totals term_of(const PixelConstants& known, double weight) {
  if constexpr (std::is_same_v<Totals, BinSizes>) {
    return {weight, weight * known.norm * (weight * known.norm)};
  } else if constexpr (std::is_same_v<Totals, BinShape>) {
    const double norm = weight * known.norm, dark = weight * known.dark;
    return {norm, weight, norm * norm, norm * norm * norm, weight * weight,
            1,    dark,   dark * dark, dark * norm};
  } else {
    return known.times(weight);
  }
}

template <class Join>
inline BinShape join_shapes(const BinShape& a, const BinShape& b, Join join) {
  return {join(a.norm, b.norm),
          join(a.weight, b.weight),
          join(a.norm_squares, b.norm_squares),
          join(a.norm_cubes, b.norm_cubes),
          join(a.weight_squares, b.weight_squares),
          join(a.pixels, b.pixels),
          join(a.dark, b.dark),
          join(a.dark_squares, b.dark_squares),
          join(a.dark_norms, b.dark_norms)};
}

}  // namespace

PixelSet shared_pixels(const PixelSet& one, const PixelSet& another) {
  PixelSet shared;
  for_each_word(one, another, [&](int64_t index, uint64_t a, uint64_t b) {
    if ((a & b) != 0) shared.push_back({index, a & b});
  });
  return shared;
}

PlanSizes::PlanSizes(const Plan& plan) : totals(plan.bins()), magnitudes(plan.bins()) {
  for (int64_t pixel = 0; pixel < plan.pixels(); ++pixel) {
    const PixelConstants known{plan.norm[pixel], 0, 0};
    for (const auto [bin, weight] : plan.weights(pixel)) {
      totals[bin] = totals[bin] + term_of<BinSizes>(known, weight);
      magnitudes[bin] = magnitudes[bin] + term_of<BinSizes>(known, std::abs(weight));
    }
  }
}

BinShape BinShape::operator+(const BinShape& other) const {
  return join_shapes(*this, other, std::plus());
}

BinShape BinShape::operator-(const BinShape& other) const {
  return join_shapes(*this, other, std::minus());
}

PlanShapes::PlanShapes(const Plan& plan, int threads) {
  const auto sum_all = [&](auto add) {
    constexpr int64_t part_count = 16;
    std::vector parts(part_count, std::vector<BinShape>(plan.bins()));
    parallel_for(part_count, threads, [&](int64_t part, int) {
      BinShape* const sums = parts[part].data();
      const int64_t end = plan.pixels() * (part + 1) / part_count;
      for (int64_t pixel = plan.pixels() * part / part_count; pixel < end; ++pixel) {
        const PixelConstants known = plan.pixel_constants(pixel);
        for (const auto [bin, weight] : plan.weights(pixel)) {
          sums[bin] = join_shapes(sums[bin], term_of<BinShape>(known, weight), add);
        }
      }
    });
    for (int64_t part = 1; part < part_count; ++part) {
      std::ranges::transform(parts[0], parts[part], parts[0].begin(), std::plus());
    }
    return parts[0];
  };
  totals = sum_all(std::plus());
  const bool has_signs = plan.may_be_negative ||
                         std::ranges::any_of(plan.dark.values, [](float dark) { return dark < 0; });
  magnitudes =
      has_signs ? sum_all([](double sum, double term) { return sum + std::abs(term); }) : totals;
}

template <class Totals>
ValidTotals<Totals>::ValidTotals(const Plan& plan, std::span<const Totals> totals,
                                 std::span<const Totals> magnitudes)
    : plan_(plan),
      totals_(totals),
      magnitudes_(magnitudes),
      removed_(plan.bins()),
      is_changed_(plan.bins()) {}

template <class Totals>
std::vector<uint32_t> ValidTotals<Totals>::rebase(const PixelSet& one, const PixelSet& another) {
  PixelSet shared = shared_pixels(one, another);
  move_to(shared);
  baseline_ = std::move(shared);
  std::vector<uint32_t> changed = changed_bins_;
  forget_changes();
  return changed;
}

template <class Totals>
void ValidTotals<Totals>::move_to_baseline() {
  for (size_t at = 0; at < changed_bins_.size(); ++at) {
    removed_[changed_bins_[at]] = removed_by_baseline_[at];
  }
  forget_changes();
}

template <class Totals>
void ValidTotals<Totals>::move_to(const PixelSet& invalid) {
  move_to_baseline();
  changes_.clear();
  for_each_word(baseline_, invalid, [&](int64_t index, uint64_t before, uint64_t after) {
    for (uint64_t changed = before ^ after; changed != 0; changed &= changed - 1) {
      const int bit = std::countr_zero(changed);
      changes_.push_back({uint32_t(index * 64 + bit), (after >> bit & 1) != 0});
    }
  });
  // Scattered pixels miss the cache twice in a row: for their place, and then for their weights.
  constexpr size_t ahead = 12;
  for (size_t at = 0; at < changes_.size(); ++at) {
    if (at + 2 * ahead < changes_.size()) {
      const int64_t pixel = changes_[at + 2 * ahead].pixel;
      __builtin_prefetch(&plan_.bands[pixel / Plan::band_pixels].first[pixel % Plan::band_pixels]);
      __builtin_prefetch(&plan_.norm[pixel]);
      __builtin_prefetch(plan_.weights(changes_[at + ahead].pixel).data());
    }
    apply(changes_[at]);
  }
}

template <class Totals>
void ValidTotals<Totals>::forget_changes() {
  for (const uint32_t bin : changed_bins_) is_changed_[bin] = 0;
  changed_bins_.clear();
  removed_by_baseline_.clear();
}

template <class Totals>
inline void ValidTotals<Totals>::apply(Change change) {
  const PixelConstants known = plan_.pixel_constants(change.pixel);
  for (const Weight weight : plan_.weights(change.pixel)) {
    Totals& removed = removed_[weight.bin];
    if (!is_changed_[weight.bin]) {
      is_changed_[weight.bin] = 1;
      changed_bins_.push_back(weight.bin);
      removed_by_baseline_.push_back(removed);
    }
    // Adding and taking away a number above any sum of this bin rounds the term to a grid on which
    // every such sum is exact. With 4 digits, (1.234 + 100) - 100 is 1.2, and tenths add up
    // exactly.
    const Totals& magnitude = magnitudes_[weight.bin];
    const Totals large = (magnitude + magnitude) + (magnitude + magnitude);
    const Totals term = (term_of<Totals>(known, weight.value) + large) - large;
    removed = change.to_invalid ? removed + term : removed - term;
  }
}

template class ValidTotals<BinConstants>;
template class ValidTotals<BinSizes>;
template class ValidTotals<BinShape>;

}  // namespace ringsum::cpu
