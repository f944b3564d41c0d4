#include "engine/validity.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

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
  static T value(int64_t rank) {
    if constexpr (is_float) return std::bit_cast<float>(pattern(rank));
    return T(rank);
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

// The ranks at which judge_pixel may change its verdict, and the one past the last, ascending.
template <class T>
std::vector<int64_t> verdict_bounds(const PixelFormat& format, const PixelRules& rules) {
  using R = Ranks<T>;
  std::vector<int64_t> bounds = {R::first, 0, R::last + 1};
  const double full = full_scale<T>(format);
  for (const double limit :
       {format.lowest_valid, highest_count(format, rules), as_stored<T>(rules.valid_from),
        as_stored<T>(rules.valid_to), full, -1.0, -2.0, -3.0}) {
    bounds.push_back(R::first_that([&](double value) { return value >= limit; }));
    bounds.push_back(R::first_that([&](double value) { return value > limit; }));
  }
  for (const auto& dummy : {format.dummy, rules.dummy, std::optional(detector_flags<T>),
                            std::optional(detector_flags<uint32_t>)}) {
    if (!dummy) continue;
    const auto above = [&](float x) { return x > float(dummy->value); };
    const auto reached = [&](float x) { return dummy->matches(x) || above(x); };
    const auto passed = [&](float x) { return !dummy->matches(x) && above(x); };
    const auto wraps = [](T value) { return as_signed(value) != float(value); };
    bounds.push_back(R::first_that(reached));
    bounds.push_back(R::first_that(passed));
    bounds.push_back(R::first_that([&](T x) { return wraps(x) && reached(as_signed(x)); }));
    bounds.push_back(R::first_that([&](T x) { return wraps(x) && passed(as_signed(x)); }));
  }
  std::ranges::sort(bounds);
  bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
  return bounds;
}

struct RejectedPatterns {
  Validity::Interval interval;
  PixelState state;
};

template <class T>
std::vector<RejectedPatterns> rejected_patterns(const PixelFormat& format,
                                                const PixelRules& rules) {
  using R = Ranks<T>;
  std::vector<RejectedPatterns> rejected;
  const auto add = [&](T example, uint32_t one_end, uint32_t other_end) {
    const PixelState state = judge_pixel(example, format, rules);
    if (state == PixelState::valid) return;
    rejected.push_back({{std::min(one_end, other_end), std::max(one_end, other_end)}, state});
  };
  const std::vector<int64_t> bounds = verdict_bounds<T>(format, rules);
  for (size_t at = 1; at < bounds.size(); ++at) {
    add(R::value(bounds[at - 1]), R::pattern(bounds[at - 1]), R::pattern(bounds[at] - 1));
  }
  if constexpr (R::is_float) {
    add(std::numeric_limits<T>::infinity(), 0x7f800000, 0x7f800000);
    add(std::numeric_limits<T>::quiet_NaN(), 0x7f800001, 0x7fffffff);
    add(-std::numeric_limits<T>::infinity(), 0xff800000, 0xffffffff);
  }
  return rejected;
}

Validity derive_validity(const PixelFormat& format, const PixelRules& rules) {
  auto rejected = visit_pixel_type(
      format.type, [&](auto zero) { return rejected_patterns<decltype(zero)>(format, rules); });
  std::ranges::sort(rejected, {}, [](const RejectedPatterns& run) { return run.interval.low; });

  Validity validity;
  validity.type = format.type;
  for (size_t at = 0; at < rejected.size(); ++at) {
    const auto [interval, state] = rejected[at];
    if (at > 0 && rejected[at - 1].state == state &&
        rejected[at - 1].interval.high + 1 == interval.low) {
      validity.invalid[validity.count - 1].high = interval.high;
      continue;
    }
    if (validity.count == Validity::max_intervals) throw std::logic_error("too many intervals");
    if (state == PixelState::overload) validity.overloads |= 1U << validity.count;
    validity.invalid[validity.count++] = interval;
  }
  if (validity.count > 0) validity.plain_bits = int(std::bit_width(validity.invalid[0].low)) - 1;
  return validity;
}

}  // namespace

// Deriving it takes as long as integrating a small frame, and a series rarely changes its format.
Validity make_validity(const PixelFormat& format, const PixelRules& rules) {
  thread_local std::optional<std::pair<PixelFormat, PixelRules>> asked;
  thread_local Validity answer;
  if (asked != std::pair(format, rules)) {
    answer = derive_validity(format, rules);
    asked = {format, rules};
  }
  return answer;
}

}  // namespace ringsum
