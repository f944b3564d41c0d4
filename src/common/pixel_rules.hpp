// What a stored pixel value means: a count, no measurement, or more than the detector can count.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "common/pixel_type.hpp"

// The rules also run on a card, for frames that are converted there.
#ifdef __CUDACC__
#define RINGSUM_HOST_DEVICE __host__ __device__
#else
#define RINGSUM_HOST_DEVICE
#endif

namespace ringsum {

// Values within `tolerance` of `value` are invalid.
struct Dummy {
  double value = 0;
  double tolerance = 0;

  // In float32, as pyFAI tests it.
  RINGSUM_HOST_DEVICE bool matches(float pixel) const {
    return std::abs(pixel - float(value)) <= float(tolerance);
  }
  bool operator==(const Dummy&) const = default;
};

// What a frame's file says of its values.
struct PixelFormat {
  PixelType type = PixelType::uint32;
  // The file's underload and saturation values.
  double lowest_valid = -std::numeric_limits<double>::infinity();
  double highest_valid = std::numeric_limits<double>::infinity();
  // Of an image stored in wider pixels: 2^bits - 1 and above are invalid. 0 for the type's own.
  int bits = 0;
  std::optional<Dummy> dummy{};
  bool flags_invalid_pixels = false;  // with -1, -2 and -3, as DECTRIS and Jungfrau detectors do
  // Floats that a source made after judging the stored values, so no rule applies to them again.
  // NaN is invalid, and infinity an overload.
  bool judged = false;

  bool operator==(const PixelFormat&) const = default;
};

// What the run's options and detector add to that.
struct PixelRules {
  std::optional<Dummy> dummy{};
  bool flags_invalid_pixels = false;
  bool keep_overloads = false;  // as counts
  // pyFAI's: `dummy` replaces the detector's flags, and a float within 1.5 of -2 is one of them.
  bool like_pyfai = false;
  // Stored values outside these are invalid, and so no overloads. The ends are valid.
  double valid_from = -std::numeric_limits<double>::infinity();
  double valid_to = std::numeric_limits<double>::infinity();
  // The detector's own PixelFormat::highest_valid.
  double saturation = std::numeric_limits<double>::infinity();

  bool operator==(const PixelRules&) const = default;
};

// Values above it are overloads.
RINGSUM_HOST_DEVICE inline double highest_count(const PixelFormat& format,
                                                const PixelRules& rules) {
  return std::fmin(format.highest_valid, rules.saturation);
}

// A limit that the user typed, as a pixel would hold it: a float of 0.1 lies within a range to 0.1.
template <class T>
RINGSUM_HOST_DEVICE double as_stored(double limit) {
  const bool rounds = std::is_same_v<T, float> && std::abs(limit) < 1e38;
  return rounds ? double{float(limit)} : limit;
}

enum class PixelState : uint8_t { valid, invalid, overload };

// The value that a full counter holds. Infinity if there is none.
template <class T>
RINGSUM_HOST_DEVICE double full_scale(const PixelFormat& format) {
  const double of_type = std::is_unsigned_v<T> ? double(std::numeric_limits<T>::max())
                                               : std::numeric_limits<double>::infinity();
  return format.bits > 0 ? std::fmin(of_type, std::ldexp(1.0, format.bits) - 1) : of_type;
}

// -1, -2 and -3, cast to the pixel type.
template <class T>
constexpr Dummy detector_flags{double(T(int64_t{-2})), 1.5};

// In uint8, 253 and 254 are ordinary counts. Frames of uint32 keep their flags in a wider type.
template <class T>
RINGSUM_HOST_DEVICE bool is_detector_flag(T value, bool like_pyfai) {
  if (std::is_same_v<T, uint8_t>) return false;
  constexpr Dummy of_uint32 = detector_flags<uint32_t>, own = detector_flags<T>;  // for a card
  if (!like_pyfai && of_uint32.matches(float(value))) return true;
  const bool is_whole = std::is_integral_v<T> || value == std::floor(value);
  return (is_whole || like_pyfai) && own.matches(float(value));
}

// A writer that casts a negative dummy to uint16 or uint32 stores it as a large count.
template <class T>
RINGSUM_HOST_DEVICE float as_signed(T value) {
  if constexpr (std::is_unsigned_v<T> && sizeof(T) > 1) return float(std::make_signed_t<T>(value));
  return float(value);
}

// The definition. Engines test the same thing through engine/validity.hpp.
template <class T>
RINGSUM_HOST_DEVICE PixelState judge_pixel(T value, const PixelFormat& format,
                                           const PixelRules& rules) {
  using enum PixelState;
  const auto number = double(value);
  if (!std::isfinite(number)) return format.judged && number > 0 ? overload : invalid;
  if (format.judged) return valid;
  if (number < format.lowest_valid) return invalid;
  if (number < as_stored<T>(rules.valid_from) || number > as_stored<T>(rules.valid_to)) {
    return invalid;
  }
  const auto is_dummy = [&](const std::optional<Dummy>& dummy) {
    return dummy && (dummy->matches(float(value)) ||
                     (!rules.like_pyfai && dummy->matches(as_signed(value))));
  };
  if (is_dummy(rules.dummy) || is_dummy(format.dummy)) return invalid;

  const bool flags = (rules.flags_invalid_pixels || format.flags_invalid_pixels) &&
                     !(rules.like_pyfai && rules.dummy);
  if (const double full = full_scale<T>(format); number >= full) {
    // A counter of 16 bits can fill. In a wider one the value only marks a bad pixel.
    if (full > 65535) return invalid;
    // More than the stated bit depth holds, as in a sum of frames.
    if (number > full && is_detector_flag(value, false)) return invalid;
    if (number > full) return rules.keep_overloads ? valid : overload;
    return rules.keep_overloads && !flags ? valid : overload;
  }
  if (flags && is_detector_flag(value, rules.like_pyfai)) return invalid;
  if (number <= highest_count(format, rules)) return valid;
  if (std::is_same_v<T, uint32_t> && is_detector_flag(value, false)) return invalid;
  return rules.keep_overloads ? valid : overload;
}

}  // namespace ringsum
