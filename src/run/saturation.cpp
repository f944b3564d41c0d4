#include "run/saturation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>
#include <utility>

#include "run/overload_shapes.hpp"
#include "source/files/pixels.hpp"

namespace ringsum {
namespace {

// The share of a ring that spoils it. Where the file states no limit, the only overload is the
// type's largest value, which also marks bad pixels, so more of them are let through.
constexpr double spoiling_share = 0.05;
constexpr double spoiling_share_with_no_limit = 0.25;

constexpr uint32_t mark = std::numeric_limits<uint32_t>::max();

// An Eiger writes its mark for a bad pixel also in one that is far beyond its limit. A few of them
// are not worth decoding a large frame for.
bool may_hide_overloads(const FrameOutcome& outcome, const PixelFormat& format, int64_t pixels) {
  return format.type == PixelType::uint32 && format.highest_valid < mark &&
         outcome.invalid_pixels - outcome.overloads >=
             std::max(fewest_harmful_overloads, pixels / 8192);
}

std::string describe_saturation(const std::string& ring, bool is_stated) {
  return fmt::format(
      "{} is saturated: much of it is {}. Mask it, or give --overloads skip to leave such pixels "
      "out{}",
      ring,
      is_stated ? "above the file's saturation value or cutoff"
                : "at the largest value of its pixel type",
      is_stated ? ", or --overloads keep to count them, as for summed images" : "");
}

}  // namespace

bool may_be_saturated(const FrameOutcome& outcome, const PixelFormat& format, int64_t pixels) {
  return outcome.overloads >= fewest_harmful_overloads ||
         may_hide_overloads(outcome, format, pixels);
}

bool SaturationCheck::Harmless::has_about(int64_t count) const {
  const auto nearest = counts.upper_bound(count - fewest_harmful_overloads);
  return nearest != counts.end() && *nearest < count + fewest_harmful_overloads;
}

void SaturationCheck::Harmless::add(int64_t count, std::vector<uint32_t> pixels) {
  std::vector<uint32_t> fresh;
  std::ranges::set_difference(pixels, latest, std::back_inserter(fresh));
  if (8 * fresh.size() <= pixels.size()) counts.insert(count);
  latest = std::move(pixels);
}

bool SaturationCheck::Usual::excuses(const std::vector<uint32_t>& found, Shape frame) const {
  int64_t most = most_in_a_ring;
  for (auto pixel = found.begin(); pixel != found.end() && most < fewest_harmful_overloads;
       ++pixel) {
    if (has[*pixel]) continue;
    ++most;
    for (const int64_t middle : {*pixel - frame.columns, int64_t{*pixel}, *pixel + frame.columns}) {
      for (const int64_t near : {middle - 1, middle, middle + 1}) {
        if (near >= 0 && near < frame.pixels() && has[near]) return false;
      }
    }
  }
  return most < fewest_harmful_overloads;
}

void SaturationCheck::Usual::assign(const std::vector<uint32_t>& harmless, int64_t most,
                                    Shape frame) {
  has.resize(frame.pixels());
  for (const uint32_t pixel : pixels) has[pixel] = false;
  pixels = harmless;
  for (const uint32_t pixel : pixels) has[pixel] = true;
  most_in_a_ring = most;
}

std::string SaturationCheck::judge(const FrameOutcome& outcome, const PixelFormat& format,
                                   const std::function<EncodedFrame()>& reopen) {
  if (!may_be_saturated(outcome, format, plan_.pixels())) return "";
  const int64_t count = outcome.overloads;
  const bool is_long = count > most_listed_overloads;
  const bool is_listed = std::ssize(outcome.overloaded) == count;
  const bool is_harmless = count < fewest_harmful_overloads ||
                           (is_long && harmless_overloads_.has_about(count)) ||
                           (is_listed && usual_.excuses(outcome.overloaded, plan_.frame));
  if (!is_harmless) {
    std::vector<uint32_t> pixels = is_listed ? outcome.overloaded : find_overloads(reopen(), false);
    std::ranges::sort(pixels);
    const bool is_stated = format.judged || std::isfinite(highest_count(format, plan_.pixel_rules));
    // Only a full counter of up to 16 bits is both an overload and the mark of a gap.
    const bool may_be_gaps = format.judged || visit_pixel_type(format.type, [&]<class T>(T) {
                               return full_scale<T>(format) <= 65535;
                             });
    const double share = is_stated ? spoiling_share : spoiling_share_with_no_limit;
    if (const auto ring = spoilt_ring(pixels, share, may_be_gaps)) {
      return describe_saturation(rings_.name(*ring), is_stated);
    }
    if (is_long) harmless_overloads_.add(count, std::move(pixels));
  }
  const int64_t marks = outcome.invalid_pixels - count;
  if (may_hide_overloads(outcome, format, plan_.pixels()) && !harmless_marks_.has_about(marks)) {
    std::vector<uint32_t> pixels = find_overloads(reopen(), true);
    if (const auto ring = spoilt_ring(pixels, spoiling_share_with_no_limit, true)) {
      return describe_saturation(rings_.name(*ring), false);
    }
    harmless_marks_.add(marks, std::move(pixels));
  }
  return "";
}

std::vector<uint32_t> SaturationCheck::find_overloads(const EncodedFrame& frame, bool marks) const {
  PooledBuffer scratch;
  const uint8_t* const values = raw_pixels(frame, plan_.frame, scratch);
  const PixelRules rules = plan_.pixel_rules;
  std::vector<uint32_t> found;
  visit_pixel_type(frame.format.type, [&]<class T>(T value) {
    const double surely_below =
        marks ? mark : std::min(highest_count(frame.format, rules), full_scale<T>(frame.format));
    for (int64_t pixel = 0; pixel < plan_.pixels(); ++pixel) {
      std::memcpy(&value, values + pixel * sizeof value, sizeof value);
      if (double(value) < surely_below || plan_.weights(pixel).empty()) continue;
      if (marks || judge_pixel(value, frame.format, rules) == PixelState::overload) {
        found.push_back(pixel);
      }
    }
  });
  return found;
}

// An arc finds the ring that is a small share of a wide bin, or is spread over many narrow ones.
std::optional<int64_t> SaturationCheck::spoilt_ring(const std::vector<uint32_t>& pixels,
                                                    double share, bool may_be_gaps) {
  const int64_t columns = plan_.frame.columns;
  const RingOverloads::Worst all = rings_.weigh(pixels);
  const bool is_suspect = all.share >= share;
  if (is_suspect && !may_be_gaps) return all.ring;
  if (!is_suspect && !find_arc(pixels, columns)) {
    if (all.most_overloads < fewest_harmful_overloads) {
      usual_.assign(pixels, all.most_overloads, plan_.frame);
    }
    return std::nullopt;
  }
  const std::vector<uint32_t> rest = without_gaps(pixels, plan_);
  if (const RingOverloads::Worst worst = rings_.weigh(rest); worst.share >= share)
    return worst.ring;
  const std::optional<uint32_t> pixel = find_arc(rest, columns);
  if (!pixel) return std::nullopt;
  return rings_.ring_of(*pixel);
}

}  // namespace ringsum
