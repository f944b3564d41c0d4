// The CPU path for statistics that need a bin's pixels more than once. A bin is gathered from the
// image once, and its later passes run in cache.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "engine/bin_result.hpp"
#include "engine/cpu/row_image.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/percentile.hpp"

namespace ringsum::cpu {
namespace {

constexpr size_t entries_gathered_together = size_t{1} << 17;
constexpr size_t entries_in_stripe = 128;  // of one bin, roughly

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
        candidates_(keys_.size()),
        raw_(std::max(capacity_, entries_gathered_together)) {
    if (!image_.shares() && plan.recipe.corrections.dark.empty() && statistics_.variance.empty()) {
      return;
    }
    dark_.resize(raw_.size(), 0);
    variance_.resize(raw_.size(), -1);
    shares_.resize(raw_.size(), {1, 1});
  }

  void integrate(const Batch& batch) override {
    const int64_t bins = plan_.bins();
    for (int64_t row = 0; row < row_count(plan_, batch); ++row) {
      const RowFrames frames = row_frames(plan_, batch, row);
      if (!image_.build(batch, frames)) continue;
      for (int64_t bin = 0, gathered = 0; bin < bins; ++bin) {
        if (bin == gathered) gathered = gather(bin);
        const BinResult result = reduce(bin, frames.exposure);
        batch.intensity[row * bins + bin] = result.intensity;
        if (!batch.errors.empty()) batch.errors[row * bins + bin] = result.error;
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  BinResult reduce(int64_t bin, double exposure) {
    const Gathered pixels = pixels_of(bin);
    double* const first = arrays_.data();
    Terms terms{first, first + capacity_, first + 2 * capacity_, first + 3 * capacity_,
                weights_.first[bin + 1] - weights_.first[bin]};
    kernel_.make_terms(pixels, terms);
    if (statistics_.percentile) keep_percentiles(pixels, terms, bin);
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

  // Gathers as many bins from `first_bin` on as the buffers hold, and returns the bin after them.
  int64_t gather(int64_t first_bin) {
    const std::span<const uint32_t> first = std::span(weights_.first).subspan(first_bin);
    const auto end = std::upper_bound(first.begin(), first.end(), first[0] + raw_.size());
    const std::span<const uint32_t> bounds(first.begin(), end);
    gathered_from_ = first[0];
    gather(bounds, image_.raw(), raw_);
    gather(bounds, values_of(plan_.recipe.corrections.dark), dark_);
    gather(bounds, values_of(statistics_.variance), variance_);
    gather(bounds, image_.shares(), shares_);
    return first_bin + std::ssize(bounds) - 1;
  }

  // A ring crosses thousands of rows, each on its own page. Neighbouring rings are therefore taken
  // together, a stripe of the image at a time, so that they share cache lines and page look-ups.
  template <class T>
  void gather(std::span<const uint32_t> bounds, const T* image, std::vector<T>& out) {
    if (image == nullptr) return;
    const uint32_t* const pixels = weights_.pixel.data() + gathered_from_;
    const size_t last = weights_.pixel.size() - 1 - gathered_from_;
    T* const values = out.data();
    cursors_.assign(bounds.begin(), bounds.end() - 1);
    const int64_t stripes =
        std::clamp<int64_t>((bounds.back() - bounds[0]) / bounds.size() / entries_in_stripe, 1, 64);
    for (int64_t stripe = 1; stripe <= stripes; ++stripe) {
      const uint32_t limit = plan_.pixels() * stripe / stripes;
      for (size_t bin = 0; bin < cursors_.size(); ++bin) {
        const size_t end = bounds[bin + 1] - gathered_from_;
        size_t at = cursors_[bin] - gathered_from_;
        for (; at < end && pixels[at] < limit; ++at) {
          __builtin_prefetch(&image[pixels[std::min(at + entries_in_stripe, last)]], 0, 2);
          values[at] = image[pixels[at]];
        }
        cursors_[bin] = gathered_from_ + at;
      }
    }
  }

  Gathered pixels_of(int64_t bin) const {
    const size_t first = weights_.first[bin];
    const auto part = [&](const auto& all) {
      return all.empty() ? nullptr : all.data() + (first - gathered_from_);
    };
    return {weights_.weight.data() + first,
            weights_.norm.data() + first,
            part(raw_),
            part(dark_),
            part(variance_),
            part(shares_)};
  }

  static const float* values_of(const Image<float>& image) {
    return image.empty() ? nullptr : image.values.data();
  }

  void keep_percentiles(const Gathered& pixels, const Terms& terms, int64_t bin) {
    const double scale = mass_scale(plan_.magnitudes[bin].norm);
    size_t count = 0;
    uint64_t total = 0;
    for (size_t index = 0; index < terms.count; ++index) {
      if (std::isnan(pixels.raw[index])) continue;
      double signal = pixels.raw[index];
      double norm = pixels.norm[index];
      if (pixels.share != nullptr) {
        signal -= double(pixels.share[index].frames) * pixels.dark[index];
        norm *= pixels.share[index].exposure;
      }
      keys_[index] = rank_key(float(signal), float(norm), index);
      candidates_[count] = {keys_[index], rank_mass(terms.norm[index], scale)};
      total += candidates_[count++].mass;
    }
    if (count == 0) return;
    const std::span<Candidate> candidates(candidates_.data(), count);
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
  size_t gathered_from_ = 0;  // the entry at which the four arrays below start
  std::vector<float> raw_;
  std::vector<float> dark_;
  std::vector<float> variance_;
  std::vector<Share> shares_;
  std::vector<uint32_t> cursors_;
};

}  // namespace

std::unique_ptr<Worker> make_bin_by_bin_worker(const Plan& plan, const BinWeights& weights,
                                               const Kernel& kernel) {
  return std::make_unique<BinByBinWorker>(plan, weights, kernel);
}

}  // namespace ringsum::cpu
