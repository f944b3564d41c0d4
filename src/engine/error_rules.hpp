// From a bin's moments to its variance, and to what sigma clipping rejects. The GPU kernels follow
// these. Each variance is that of the sum of w s: see docs/reduction.md.
#pragma once

#include <optional>
#include <vector>

#include "engine/engine.hpp"
#include "engine/moments.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// What a reduction's statistics come to. `are_counts` below says that a bin holds only whole
// numbers.
struct ErrorRules {
  ErrorRules(const Plan& plan, const Reduction& reduction, BatchKind kind);

  // `spread` is the sum of w^2 (s - mean n)^2, and is read only if reports_spread.
  double variance(const Moments& kept, double spread, bool are_counts) const;

  // The same for a percentile filter. Here `spread` is that of all the pixels, with their values
  // clamped to those at the ends of spread_window.
  double filtered_variance(const Moments& all, const Moments& kept, double spread,
                           bool are_counts) const;

  // How far from the mean a pixel may lie. `spread` is read only if clips_by_spread.
  double clip_reach(const Moments& kept, double spread, bool are_counts) const;

  // A lopsided tail has dragged the mean, so that good pixels on the other side only seem to be
  // outliers. It is then rejected alone.
  static Deviations clip_window(double reach, const Tails& tails);

  // Whether BinSums::least_variance holds the floor of the variance.
  bool floor_is_apart() const {
    return is_poisson && !like_pyfai && !reports_spread && !widens_errors;
  }

  int64_t first_bin;
  int64_t end_bin;
  float empty;
  bool like_pyfai;
  bool has_errors;
  bool is_poisson;  // or else each pixel's variance is supplied
  bool reports_spread;
  bool clips_by_spread;
  bool weighs_tails;           // whether clipping goes through clip_window
  bool widens_errors;          // whether filtered_variance applies
  float least_pixel_variance;  // of Poisson's: 0, or pyFAI's 1
  double clip_threshold = 0;
  int clip_iterations = 0;

  // For percentiles. The last two are those of normal noise.
  std::optional<Range> percentile;
  Range spread_window{};        // the percentiles, widened to hold the quartiles
  double clamped_variance = 1;  // of one pixel that is clamped to that window, over its own
  double inflation = 1;         // the variance of the filtered mean over that of the plain one
};

// For each reduction.
std::vector<ErrorRules> error_rules(const Plan& plan, BatchKind kind);

// Whether any reduction reports them.
bool has_poisson_errors(const Plan& plan);

}  // namespace ringsum
