#include "engine/cpu/clipping.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum::cpu {
namespace {

// Listing part of a bin this small takes longer than summing over all of it.
constexpr size_t fewest_worth_listing = 64;

// Both go past a relative error, and past what underflows in float32.
double just_below(double value, double error) {
  return value * (value > 0 ? 1 - error : 1 + error) - 1e-37;
}
double just_above(double value, double error) { return -just_below(-value, error); }

void take_away(CentredSums& sums, const CentredSums& part) {
  for (const auto sum :
       {&Moments::signal, &Moments::norm, &Moments::weight, &Moments::variance,
        &Moments::norm_squares, &Moments::norm_cubes, &Moments::weight_squares, &Moments::pixels}) {
    sums.moments.*sum -= part.moments.*sum;
  }
  sums.squares -= part.squares;
  sums.cross -= part.cross;
}

}  // namespace

Clipping::Clipping(const BinKernel& kernel, size_t most_pixels)
    : kernel_(kernel),
      values_(bin_stride(most_pixels)),
      found_(bin_stride(most_pixels)),
      picked_(most_pixels) {}

LookParts Clipping::needs(const ErrorRules& rules) {
  const bool clips = rules.clip_iterations > 0;
  return {.variance = rules.has_errors && rules.is_poisson && !rules.reports_spread,
          .spread = rules.reports_spread || (clips && rules.clips_by_spread)};
}

ReducedBin Clipping::reduce(const BinPixels& pixels, const ErrorRules& rules, bool are_counts) {
  Look look{};
  kernel_.add_between(pixels, 0, -no_limit, no_limit, look.sums);
  return reduce(pixels, look, rules, are_counts);
}

ReducedBin Clipping::reduce(const BinPixels& pixels, const Look& look, const ErrorRules& rules,
                            bool are_counts) {
  const LookParts needed = needs(rules);
  pixels_ = &pixels;
  has_values_ = false;
  // A value that overflows in float32 says nothing of its size.
  low_ = std::isfinite(look.lowest) ? just_below(look.lowest, 1e-6) : -no_limit;
  high_ = std::isfinite(look.highest) ? just_above(look.highest, 1e-6) : no_limit;
  centre_ = 0;
  kept_ = largest_ = look.sums;
  settle(needed);
  for (int pass = 0; pass < rules.clip_iterations && kept_.moments.norm != 0; ++pass) {
    if (!reject(rules, are_counts)) break;
    settle(needed);
  }
  return {kept_.moments, rules.variance(kept_.moments, kept_.squares, are_counts)};
}

// The first new sums mend the mean, and the second the squares about it.
void Clipping::settle(LookParts needed) {
  move_to_mean();
  for (int turn = 0; turn < 2 && has_lost_digits(needed); ++turn) {
    kept_ = {};
    kernel_.add_between(*pixels_, centre_, low_, high_, kept_);
    largest_ = kept_;
    move_to_mean();
  }
}

void Clipping::move_to_mean() {
  if (kept_.moments.norm == 0 || kept_.moments.pixels == 0) return;
  const double mean = kept_.moments.signal / kept_.moments.norm;
  const double shift = mean - centre_;
  largest_.squares = std::max(largest_.squares, shift * shift * largest_.moments.norm_squares);
  kept_.squares = spread_about(kept_, shift);
  kept_.cross -= shift * kept_.moments.norm_squares;
  centre_ = mean;
}

// A sum is good to about 1e-15 of the largest that went into it. These limits leave 1e-10.
bool Clipping::has_lost_digits(LookParts needed) const {
  const auto has_shrunk = [&](double Moments::*sum, double factor) {
    return std::abs(largest_.moments.*sum) > factor * std::abs(kept_.moments.*sum);
  };
  return (needed.spread && largest_.squares > 1e5 * kept_.squares) ||
         has_shrunk(&Moments::signal, 1e5) || has_shrunk(&Moments::variance, 1e5) ||
         has_shrunk(&Moments::norm, 1e5) || has_shrunk(&Moments::norm_squares, 1e3) ||
         has_shrunk(&Moments::weight_squares, 1e5);
}

// One pass of sigma clipping. Tells whether it has rejected any pixel.
bool Clipping::reject(const ErrorRules& rules, bool are_counts) {
  const double reach = rules.clip_reach(kept_.moments, kept_.squares, are_counts);
  const double upper = centre_ + reach;  // which is kept itself
  const double low = std::clamp(centre_ - reach, low_, high_);
  const double high = std::clamp(upper + 0x1p-50 * std::abs(upper) + 1e-200, low_, high_);
  if (!(low > low_ || high < high_)) return false;
  const CentredSums below = sums_between(low_, low);
  const CentredSums above = sums_between(high, high_);
  Deviations kept{-reach, reach};
  if (rules.weighs_tails) {
    const bool any_between = below.moments.pixels + above.moments.pixels < kept_.moments.pixels;
    kept = ErrorRules::clip_window(reach, {below.squares, above.squares, any_between});
  }
  const double pixels_before = kept_.moments.pixels;
  const auto drop = [&](const CentredSums& tail) {
    take_away(kept_, tail);
    largest_.moments.signal =
        std::max(std::abs(largest_.moments.signal), std::abs(tail.moments.signal));
  };
  if (kept.low > -no_limit || below.moments.pixels == 0) drop(below), low_ = low;
  if (kept.high < no_limit || above.moments.pixels == 0) drop(above), high_ = high;
  return kept_.moments.pixels < pixels_before;
}

CentredSums Clipping::sums_between(double low, double high) {
  CentredSums sums;
  if (!(low < high)) return sums;
  if (pixels_->count < fewest_worth_listing) {
    kernel_.add_between(*pixels_, centre_, low, high, sums);
    return sums;
  }
  if (!has_values_) kernel_.make_rough_values(*pixels_, values_.data());
  has_values_ = true;
  const Band band{float(just_below(low, rough_error)), float(just_above(high, rough_error))};
  const size_t count = kernel_.find_band(values_.data(), pixels_->count, band, found_.data());
  if (count == 0) return sums;
  const bool are_most = 2 * count > pixels_->count;
  kernel_.add_between(are_most ? *pixels_ : picked_.pick(*pixels_, {found_.data(), count}), centre_,
                      low, high, sums);
  return sums;
}

}  // namespace ringsum::cpu
