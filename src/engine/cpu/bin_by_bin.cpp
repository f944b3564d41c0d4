// The CPU path for statistics that need a bin's pixels more than once. A bin is gathered from the
// image once, and its later passes run in cache.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "engine/bin_result.hpp"
#include "engine/cpu/row_image.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/percentile.hpp"

namespace ringsum::cpu {
namespace {

struct Candidate {
  uint64_t key;
  uint64_t mass;
};

// The pixel that holds unit number `unit` of the mass. Reorders `candidates`.
RankedPixel select(std::span<Candidate> candidates, uint64_t unit) {
  uint64_t before = 0;
  for (uint64_t seed = 1;;) {
    seed = seed * 6364136223846793005 + 1442695040888963407;  // pivots that no order defeats
    std::swap(candidates[(seed >> 32) * candidates.size() >> 32], candidates.back());
    const Candidate pivot = candidates.back();
    size_t lower = 0;
    uint64_t lower_mass = 0;
    for (Candidate& candidate : candidates.first(candidates.size() - 1)) {
      const Candidate moved = std::exchange(candidate, candidates[lower]);
      candidates[lower] = moved;
      const uint64_t is_lower = moved.key < pivot.key;  // without a branch, which would mispredict
      lower += is_lower;
      lower_mass += moved.mass & -is_lower;
    }
    if (unit < before + lower_mass) {
      candidates = candidates.first(lower);
      continue;
    }
    before += lower_mass + pivot.mass;
    if (unit < before) return {pivot.key, before - pivot.mass, before};
    candidates = candidates.subspan(lower, candidates.size() - lower - 1);
  }
}

class BinByBinWorker final : public Worker {
 public:
  BinByBinWorker(const Plan& plan, const BinWeights& weights, const Kernel& kernel)
      : plan_(plan),
        statistics_(plan.recipe.statistics),
        weights_(weights),
        kernel_(kernel),
        image_(plan, kernel),
        // The odd multiple keeps the four arrays out of each other's cache sets.
        capacity_((weights.largest_bin / 512 + 1) * 512 + 9 * term_padding),
        arrays_(4 * capacity_),
        keys_(statistics_.percentile ? capacity_ : 0),
        candidates_(keys_.size()) {}

  void integrate(const Batch& batch) override {
    const int64_t bins = plan_.bins();
    for (int64_t row = 0; row < row_count(plan_, batch); ++row) {
      const RowFrames frames = row_frames(plan_, batch, row);
      if (!image_.build(batch, frames)) continue;
      for (int64_t bin = 0; bin < bins; ++bin) {
        const BinResult result = reduce(bin, frames.exposure);
        batch.intensity[row * bins + bin] = result.intensity;
        if (!batch.errors.empty()) batch.errors[row * bins + bin] = result.error;
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  BinResult reduce(int64_t bin, double exposure) {
    const bool plain = image_.shares() == nullptr && plan_.recipe.corrections.dark.empty() &&
                       statistics_.variance.empty() && !statistics_.percentile;
    Terms terms = plain ? gather<true>(bin) : gather<false>(bin);
    if (statistics_.percentile) keep_percentiles(terms, bin);
    for (; terms.count % term_padding != 0; ++terms.count) clear(terms, terms.count);

    TermSums sums = kernel_.sum_terms(terms);
    const auto variance = [&](bool spread) {
      return spread ? kernel_.sum_spread(terms, sums.signal / sums.norm) : sums.variance;
    };
    const int passes = statistics_.sigma_clip ? statistics_.sigma_clip->iterations : 0;
    for (int pass = 0; pass < passes && sums.norm != 0; ++pass) {
      const double mean = sums.signal / sums.norm;
      const double reach =
          clip_reach(statistics_.sigma_clip->threshold, sums.weight,
                     variance(clips_by_spread(statistics_.errors)), sums.norm_squares, mean);
      if (!kernel_.reject_terms(terms, mean, reach)) break;
      sums = kernel_.sum_terms(terms);
    }
    return divide_sums(sums.signal, variance(statistics_.errors == ErrorModel::azimuthal),
                       sums.norm, exposure, statistics_.empty);
  }

  // `plain` leaves out the tests for what most recipes do not have.
  template <bool plain>
  Terms gather(int64_t bin) {
    double* const first = arrays_.data();
    Terms terms{first, first + capacity_, first + 2 * capacity_, first + 3 * capacity_, 0};
    const float* const image = image_.raw();
    const uint32_t* const pixels = weights_.pixel.data();
    const float* const weights = weights_.weight.data();
    const float* const norms = weights_.norm.data();
    const size_t last = weights_.pixel.size() - 1;
    size_t count = 0;
    for (size_t entry = weights_.first[bin], end = weights_.first[bin + 1]; entry < end; ++entry) {
      __builtin_prefetch(&image[pixels[std::min(entry + 96, last)]]);
      const uint32_t pixel = pixels[entry];
      const float raw = image[pixel];
      if (std::isnan(raw)) continue;
      const double weight = weights[entry];
      double signal = raw;
      double norm = norms[entry];
      double variance = std::max(raw, 1.0F);
      if constexpr (!plain) {
        const RowImage::Share share =
            image_.shares() ? image_.shares()[pixel] : RowImage::Share{1, 1};
        const auto& dark = plan_.recipe.corrections.dark.values;
        const auto& supplied = statistics_.variance.values;
        if (!dark.empty()) signal -= double(share.frames) * dark[pixel];
        if (!supplied.empty()) variance = double(share.frames) * supplied[pixel];
        norm *= share.exposure;
        if (!keys_.empty()) keys_[count] = rank_key(float(signal), float(norm), count);
      }
      terms.signal[count] = weight * signal;
      terms.norm[count] = weight * norm;
      terms.weight[count] = weight;
      terms.variance[count++] = weight * weight * variance;
    }
    terms.count = count;
    return terms;
  }

  void keep_percentiles(const Terms& terms, int64_t bin) {
    if (terms.count == 0) return;
    const double scale = mass_scale(plan_.magnitudes[bin].norm);
    const std::span<Candidate> candidates(candidates_.data(), terms.count);
    uint64_t total = 0;
    for (size_t index = 0; index < terms.count; ++index) {
      candidates[index] = {keys_[index], rank_mass(terms.norm[index], scale)};
      total += candidates[index].mass;
    }
    const PercentileWindow window(statistics_.percentile->low, statistics_.percentile->high, total);
    const RankedPixel first = select(candidates, window.first_unit());
    const RankedPixel last =
        window.last_unit() < first.end ? first : select(candidates, window.last_unit());
    const KeyRange kept = window.kept(first, last);
    for (size_t index = 0; index < terms.count; ++index) {
      if (keys_[index] - kept.first > kept.last - kept.first) clear(terms, index);
    }
  }

  static void clear(const Terms& terms, size_t index) {
    terms.signal[index] = terms.norm[index] = terms.weight[index] = terms.variance[index] = 0;
  }

  const Plan& plan_;
  const Statistics& statistics_;
  const BinWeights& weights_;
  const Kernel& kernel_;
  RowImage image_;
  size_t capacity_;
  Buffer<double> arrays_;
  Buffer<uint64_t> keys_;
  Buffer<Candidate> candidates_;
};

}  // namespace

std::unique_ptr<Worker> make_bin_by_bin_worker(const Plan& plan, const BinWeights& weights,
                                               const Kernel& kernel) {
  return std::make_unique<BinByBinWorker>(plan, weights, kernel);
}

}  // namespace ringsum::cpu
