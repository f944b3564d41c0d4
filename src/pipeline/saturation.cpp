#include "pipeline/saturation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "source/pixels.hpp"

namespace ringsum {
namespace {

// The share of a ring that spoils it. Where the file states no limit, the only overload is the
// type's largest value, which also marks bad pixels, so more of them are let through.
constexpr double spoiling_share = 0.05;
constexpr double spoiling_share_with_no_limit = 0.25;

// A straight run of this many overloads is a gap or a dead module.
constexpr int64_t shortest_gap = 256;

bool states_a_limit(const PixelFormat& format) {
  return format.judged || std::isfinite(format.highest_valid);
}

}  // namespace

std::string SaturationCheck::judge(const FrameOutcome& outcome, const PixelFormat& format,
                                   const std::function<EncodedFrame()>& reopen) {
  const int64_t count = outcome.overloads;
  if (count < fewest_harmful_overloads) return "";
  const bool is_unlisted = count > most_listed_overloads;
  if (is_unlisted) {
    const auto nearest = harmless_counts_.upper_bound(count - fewest_harmful_overloads);
    if (nearest != harmless_counts_.end() && *nearest < count + fewest_harmful_overloads) return "";
  }
  const std::vector<uint32_t> pixels =
      std::ssize(outcome.overloaded) == count ? outcome.overloaded : find_overloads(reopen());
  std::string cause = describe_worst_ring(pixels, format);
  if (!cause.empty()) cause = describe_worst_ring(without_gaps(pixels), format);
  if (cause.empty() && is_unlisted) harmless_counts_.insert(count);
  return cause;
}

bool SaturationCheck::is_active(int64_t row, int64_t column) const {
  const Shape frame = plan_.recipe.frame;
  if (row < 0 || row >= frame.rows || column < 0 || column >= frame.columns) return false;
  const int64_t pixel = row * frame.columns + column;
  return (plan_.active[pixel / 64] >> pixel % 64 & 1) != 0;
}

std::vector<uint32_t> SaturationCheck::find_overloads(const EncodedFrame& frame) const {
  PooledBuffer scratch;
  const uint8_t* const values = raw_pixels(frame, plan_.recipe.frame, scratch);
  const PixelRules rules = plan_.recipe.pixel_rules();
  std::vector<uint32_t> found;
  visit_pixel_type(frame.format.type, [&]<class T>(T value) {
    const double surely_below = std::min(frame.format.highest_valid, full_scale<T>(frame.format));
    for (int64_t pixel = 0; pixel < plan_.pixels(); ++pixel) {
      std::memcpy(&value, values + pixel * sizeof value, sizeof value);
      if (double(value) < surely_below || plan_.weights(pixel).empty()) continue;
      if (judge_pixel(value, frame.format, rules) == PixelState::overload) found.push_back(pixel);
    }
  });
  return found;
}

// A shorter run is a gap too if it crosses all that is integrated of its row or column.
std::vector<uint32_t> SaturationCheck::without_gaps(std::vector<uint32_t> pixels) const {
  const int64_t columns = plan_.recipe.frame.columns;
  std::vector<uint32_t> in_gaps;
  for (const bool along_rows : {true, false}) {
    const auto line_and_place = [&](int64_t pixel) {
      const std::pair place{pixel / columns, pixel % columns};
      return along_rows ? place : std::pair{place.second, place.first};
    };
    const auto is_integrated = [&](int64_t line, int64_t place) {
      return along_rows ? is_active(line, place) : is_active(place, line);
    };
    std::ranges::sort(pixels, {}, line_and_place);
    for (auto run = pixels.begin(); run != pixels.end();) {
      const auto [line, first] = line_and_place(*run);
      int64_t length = 1;
      while (run + length != pixels.end() &&
             line_and_place(run[length]) == std::pair{line, first + length}) {
        ++length;
      }
      const bool crosses = !is_integrated(line, first - 1) && !is_integrated(line, first + length);
      if (length >= shortest_gap || (crosses && length > 1)) {
        in_gaps.insert(in_gaps.end(), run, run + length);
      }
      run += length;
    }
  }
  std::ranges::sort(in_gaps);
  std::erase_if(pixels, [&](uint32_t pixel) { return std::ranges::binary_search(in_gaps, pixel); });
  return pixels;
}

std::string SaturationCheck::describe_worst_ring(const std::vector<uint32_t>& pixels,
                                                 const PixelFormat& format) {
  // A pattern beside a cake repeats its rings.
  const int64_t radial_bins = plan_.axes.radial.size();
  const int64_t bins = std::max(plan_.axes.cake_bins(), radial_bins);
  if (rings_.empty()) {
    rings_.resize(radial_bins);
    for (int64_t bin = 0; bin < bins; ++bin) {
      rings_[bin % radial_bins].norm += plan_.magnitudes[bin].norm;
    }
  }
  for (Ring& ring : rings_) ring = {ring.norm};
  for (const int64_t pixel : pixels) {
    for (const Weight weight : plan_.weights(pixel)) {
      if (weight.bin >= bins) continue;
      Ring& ring = rings_[weight.bin % radial_bins];
      ring.overloaded_norm += std::abs(double{weight.value} * plan_.norm[pixel]);
      ring.overloads += std::exchange(ring.last_pixel, pixel) != pixel;
    }
  }
  const auto share = [](const Ring& ring) {
    return ring.overloads < fewest_harmful_overloads ? 0 : ring.overloaded_norm / ring.norm;
  };
  const auto worst = std::ranges::max_element(rings_, {}, share);
  const bool is_stated = states_a_limit(format);
  if (share(*worst) < (is_stated ? spoiling_share : spoiling_share_with_no_limit)) return "";
  // In few digits, so that frames which fail alike are reported together.
  return fmt::format(
      "the ring near {:.2g} {} is saturated: much of it is {}. Mask it, or give --overloads skip "
      "to "
      "leave such pixels out, or --overloads keep to count them, as for summed images",
      plan_.axes.radial.centres[worst - rings_.begin()], plan_.recipe.binning.unit.name,
      is_stated ? "above the file's saturation value or cutoff"
                : "at the largest value of its pixel type");
}

}  // namespace ringsum
