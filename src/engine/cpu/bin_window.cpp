#include "engine/cpu/bin_window.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum::cpu {
namespace {

// Listing a bin this small costs less than risking one more pass.
constexpr double most_pixels_to_list = 400;

// A core's constant sums are the bin's less those of the other pixels, so they lose digits.
bool is_sliver(const Moments& kept, const Moments& whole) {
  return kept.norm_squares < 1e-4 * whole.norm_squares ||
         kept.weight_squares < 1e-4 * whole.weight_squares;
}

// The squares were added in float32, so moving them from the centre to the mean may cost 2 bits.
bool is_off_centre(const Core& core, double spread) { return core.squares > 4 * spread; }

// Whether they left the range of float32.
bool has_lost_squares(const Core& core) {
  return !std::isfinite(core.squares + core.cross) ||
         (core.squares < 1e-24 && core.deviations != 0);
}

}  // namespace

double Core::spread(double mean) const {
  const double shift = mean - window.centre;
  return std::max(squares - 2 * shift * cross + shift * shift * moments.norm_squares, 0.0);
}

// The margin is for the chance that the sample overstates the spread. With 1000 pixels and 5
// deviations, the window leaves out 1 normal value in 4000.
Window inner_window(const Core& core, const ErrorRules& rules) {
  const double mean = core.moments.signal / core.moments.norm;
  if (!std::isfinite(float(mean))) return {0, Window::nothing};
  if (rules.clip_iterations == 0) return {float(mean), Window::everything};
  const double share = 0.88 / (1 + 3 / std::sqrt(core.moments.pixels));
  const double reach = share * rules.clip_reach(core.moments, core.spread(mean), core.are_counts);
  return {float(mean), std::isfinite(reach) ? float(reach) : Window::nothing};
}

std::optional<ReducedBin> settle_bin(const Core& core, std::vector<Sample>& listed,
                                     const Moments& whole, const ErrorRules& rules, Window& next) {
  const bool has_core = core.moments.pixels > 0;
  const bool are_counts = core.are_counts && std::ranges::all_of(listed, &Sample::is_count);
  for (int pass = 0;; ++pass) {
    Moments kept = has_core ? core.moments : Moments{};
    for (const Sample& sample : listed) add_sample(kept, sample);
    if (has_core && (is_sliver(kept, whole) || has_lost_squares(core))) {
      next = {0, Window::nothing};
      return std::nullopt;
    }
    if (kept.norm == 0) return ReducedBin{kept};

    const double mean = kept.signal / kept.norm;
    double spread = has_core ? core.spread(mean) : 0;
    for (const Sample& sample : listed) {
      const double deviation = sample.weight * (sample.signal - mean * sample.norm);
      spread += deviation * deviation;
    }
    const bool clips = pass < rules.clip_iterations;
    if (has_core && is_off_centre(core, spread)) {
      // No float32 may be near enough, if the pixels hardly differ.
      next = {float(mean), float(mean) == core.window.centre ? Window::nothing : core.window.reach};
      if (clips && next.reach == Window::everything) {
        // The spread may be all rounding error, so it is not taken for less than that.
        Core rough = core;
        rough.squares *= 1 + 1e-6;
        next = inner_window(rough, rules);
      }
      return std::nullopt;
    }

    const double reach = clips ? rules.clip_reach(kept, spread, are_counts) : 0;
    if (clips && has_core &&
        std::abs(core.window.centre - mean) + 1.001 * core.window.reach > reach) {
      next = inner_window(core, rules);
      next.reach = std::min(next.reach, float(0.9 * (reach - std::abs(next.centre - mean))));
      const bool has_failed_before = core.window.reach != Window::everything;
      if (has_failed_before && whole.pixels <= most_pixels_to_list) next = {0, Window::nothing};
      return std::nullopt;
    }
    const auto is_outlier = [&](const Sample& sample) {
      return std::abs(sample.signal / sample.norm - mean) > reach;
    };
    if (!clips || std::erase_if(listed, is_outlier) == 0) {
      return ReducedBin{kept, rules.variance(kept, spread, are_counts)};
    }
  }
}

}  // namespace ringsum::cpu
