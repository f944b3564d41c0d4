#include "engine/validity.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <type_traits>
#include <vector>

#include "plan/dummy.hpp"
#include "plan/recipe.hpp"

namespace ringsum {
namespace {

// The type's values in ascending order, numbered so that 0 is 0. Floats leave out NaN and the
// infinities, and give -0 the rank -1.
template <class T>
struct Ranks {
  static constexpr bool is_float = std::is_floating_point_v<T>;
  static constexpr int64_t last = is_float ? 0x7f7fffff : int64_t(std::numeric_limits<T>::max());
  static constexpr int64_t first = std::is_unsigned_v<T> ? 0 : -last - 1;

  static uint32_t pattern(int64_t rank) {
    return is_float && rank < 0 ? 0x80000000U | ~uint32_t(rank) : uint32_t(rank);
  }
  static double value(int64_t rank) {
    return is_float ? double(std::bit_cast<float>(pattern(rank))) : double(rank);
  }

  // The first rank whose value passes `test`, which fails below some value and passes from it on.
  template <class Test>
  static int64_t first_that(Test test) {
    int64_t low = first;
    for (int64_t high = last + 1; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (test(value(middle))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

template <class T>
std::vector<Validity::Interval> invalid_patterns(const Recipe& recipe, const PixelFormat& format) {
  using R = Ranks<T>;
  std::vector<Validity::Interval> patterns;
  const auto add_one_sign = [&](int64_t from, int64_t to) {
    if (from > to) return;
    const uint32_t a = R::pattern(from);
    const uint32_t b = R::pattern(to);
    patterns.push_back({std::min(a, b), std::max(a, b)});
  };
  const auto add = [&](int64_t from, int64_t to) {
    add_one_sign(from, std::min<int64_t>(to, -1));
    add_one_sign(std::max<int64_t>(from, 0), to);
  };

  add(R::first, R::first_that([&](double value) { return !(value < format.lowest_valid); }) - 1);
  add(R::first_that([&](double value) { return value > format.highest_valid; }), R::last);
  if (std::is_unsigned_v<T>) add(R::last, R::last);
  if (R::is_float) {
    patterns.push_back({0x7f800000, 0x7fffffff});
    patterns.push_back({0xff800000, 0xffffffff});
  }
  if (const auto dummy = dummy_for<T>(recipe)) {
    const auto above = [&](double value) { return float(value) > float(dummy->value); };
    add(R::first_that([&](double value) { return is_dummy(value, *dummy) || above(value); }),
        R::first_that([&](double value) { return !is_dummy(value, *dummy) && above(value); }) - 1);
  }
  return patterns;
}

}  // namespace

Validity make_validity(const Recipe& recipe, const PixelFormat& format) {
  auto patterns = visit_pixel_type(
      format.type, [&](auto zero) { return invalid_patterns<decltype(zero)>(recipe, format); });
  std::sort(patterns.begin(), patterns.end(), [](auto a, auto b) { return a.low < b.low; });

  Validity validity;
  validity.type = format.type;
  for (const Validity::Interval next : patterns) {
    if (validity.count > 0 && next.low <= uint64_t{validity.invalid[validity.count - 1].high} + 1) {
      uint32_t& high = validity.invalid[validity.count - 1].high;
      high = std::max(high, next.high);
    } else {
      validity.invalid[validity.count++] = next;
    }
  }
  if (validity.count > 0) validity.plain_bits = int(std::bit_width(validity.invalid[0].low)) - 1;
  return validity;
}

}  // namespace ringsum
