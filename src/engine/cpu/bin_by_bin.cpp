// The CPU path for statistics that need a bin's pixels more than once. A bin is gathered from the
// image once, and its later passes run in cache.
#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/bin_result.hpp"
#include "engine/cpu/ranking.hpp"
#include "engine/cpu/row_image.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

constexpr size_t entries_gathered_together = size_t{1} << 17;
constexpr size_t entries_in_stripe = 128;  // of one bin, roughly

class BinByBinWorker final : public Worker {
 public:
  BinByBinWorker(const Plan& plan, const BinWeights& weights, const Kernel& kernel)
      : plan_(plan),
        weights_(weights),
        kernel_(kernel),
        image_(plan, kernel),
        // The odd multiple keeps the four arrays out of each other's cache sets.
        capacity_((weights.largest_bin / 512 + 1) * 512 + 9 * term_padding),
        arrays_(4 * capacity_),
        ranking_(capacity_),
        raw_(std::max(capacity_, entries_gathered_together)) {}

  void integrate(const Batch& batch) override {
    prepare(batch.kind());
    const std::vector<ErrorRules> all_rules = error_rules(plan_, batch.kind());
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const RowFrames frames = row_frames(batch, row);
      if (!image_.build(batch, frames)) continue;
      const float* const variances =
          batch.variances.empty() ? nullptr : &batch.variances[row * plan_.pixels()];
      int64_t gathered = 0;
      for (const ErrorRules& rules : all_rules) {
        for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
          if (bin == gathered) gathered = gather(bin, variances);
          store_bin(batch, row * plan_.bins() + bin, reduce(bin, rules), rules, frames.exposure);
        }
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  // Arrays that this kind of batch does not gather hold what Gathered takes for none.
  void prepare(BatchKind kind) {
    kind.wants_sums = false;
    if (std::exchange(kind_, kind) == kind) return;
    const bool is_plain =
        !kind.adds_frames && !kind.has_variances && plan_.dark.empty() && plan_.variance.empty();
    const size_t size = is_plain ? 0 : raw_.size();
    dark_.assign(size, 0);
    variance_.assign(size, -1);
    shares_.assign(size, {1, 1});
  }

  ReducedBin reduce(int64_t bin, const ErrorRules& rules) {
    const Gathered pixels = pixels_of(bin, rules);
    double* const first = arrays_.data();
    Terms terms{first, first + capacity_, first + 2 * capacity_, first + 3 * capacity_,
                weights_.first[bin + 1] - weights_.first[bin]};
    const bool are_counts = kernel_.make_terms(pixels, terms);
    if (rules.percentile) ranking_.rank(pixels, terms, plan_.magnitudes[bin].norm);
    for (; terms.count % term_padding != 0; ++terms.count) clear_term(terms, terms.count);

    if (rules.percentile && rules.widens_errors && rules.has_errors) {
      const Moments all = kernel_.sum_terms(terms);
      const double spread =
          rules.reports_spread ? ranking_.clamped_spread(terms, rules.spread_window) : 0;
      const Moments kept = filter(terms, *rules.percentile);
      return {kept, rules.filtered_variance(all, kept, spread, are_counts)};
    }
    const Moments kept =
        rules.percentile ? filter(terms, *rules.percentile) : clip(terms, rules, are_counts);
    return {kept, rules.variance(kept, spread_if(rules.reports_spread, terms, kept), are_counts)};
  }

  double spread_if(bool wanted, const Terms& terms, const Moments& sums) const {
    return wanted ? kernel_.sum_spread(terms, sums.signal / sums.norm) : 0;
  }

  // Both return the sums of the pixels that they keep.
  Moments filter(const Terms& terms, Range percentile) {
    ranking_.keep(terms, percentile);
    return kernel_.sum_terms(terms);
  }

  Moments clip(const Terms& terms, const ErrorRules& rules, bool are_counts) const {
    Moments sums = kernel_.sum_terms(terms);
    for (int pass = 0; pass < rules.clip_iterations && sums.norm != 0; ++pass) {
      const double mean = sums.signal / sums.norm;
      const double reach =
          rules.clip_reach(sums, spread_if(rules.clips_by_spread, terms, sums), are_counts);
      Deviations kept{-reach, reach};
      if (rules.weighs_tails) {
        const Tails tails = kernel_.sum_tails(terms, mean, reach);
        if (tails.below + tails.above == 0) break;
        kept = ErrorRules::clip_window(reach, tails);
      }
      if (!kernel_.reject_terms(terms, mean, kept)) break;
      sums = kernel_.sum_terms(terms);
    }
    return sums;
  }

  // Gathers as many bins from `first_bin` on as the buffers hold, and returns the bin after them.
  // `variances` are the row's own, or null.
  int64_t gather(int64_t first_bin, const float* variances) {
    const std::span<const uint32_t> first = std::span(weights_.first).subspan(first_bin);
    const auto end = std::upper_bound(first.begin(), first.end(), first[0] + raw_.size());
    const std::span<const uint32_t> bounds(first.begin(), end);
    gathered_from_ = first[0];
    gather(bounds, image_.raw(), raw_);
    gather(bounds, values_of(plan_.dark), dark_);
    gather(bounds, variances != nullptr ? variances : values_of(plan_.variance), variance_);
    gather(bounds, image_.shares(), shares_);
    for (size_t at = 0; variances != nullptr && at < bounds.back() - bounds[0]; ++at) {
      if (variance_[at] >= 0) continue;
      raw_[at] = std::numeric_limits<float>::quiet_NaN();
      variance_[at] = 0;
    }
    return first_bin + std::ssize(bounds) - 1;
  }

  // A ring crosses thousands of pixel rows, each on its own page. Neighbouring rings are therefore
  // taken together, a stripe of the image at a time, so that they share cache lines and page
  // look-ups.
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

  Gathered pixels_of(int64_t bin, const ErrorRules& rules) const {
    const size_t first = weights_.first[bin];
    const auto part = [&](const auto& all) {
      return all.empty() ? nullptr : all.data() + (first - gathered_from_);
    };
    return {weights_.weight.data() + first,
            weights_.norm.data() + first,
            part(raw_),
            part(dark_),
            part(variance_),
            part(shares_),
            rules.least_pixel_variance};
  }

  static const float* values_of(const SharedImage<float>& image) {
    return image.empty() ? nullptr : image.values.data();
  }

  const Plan& plan_;
  const BinWeights& weights_;
  const Kernel& kernel_;
  std::optional<BatchKind> kind_;  // of the last batch
  RowImage image_;
  size_t capacity_;
  Buffer<double> arrays_;
  Ranking ranking_;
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
