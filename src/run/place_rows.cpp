#include "run/place_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// An emptier grid means that the motors are not those that were scanned. Counts make no such slip,
// so they are held to this only in maps of many points.
constexpr int64_t most_points_per_row = 8;
constexpr int64_t few_counted_points = 1 << 20;
// Positions that are closer than this share of the usual step are one position, visited twice.
constexpr double least_step_share = 0.1;
// How far from a whole number of steps a gap may be, for the points within it to count as missing.
constexpr double step_tolerance = 0.15;
// The readings of a motor that does not move differ by less than both. A clock's pass only the
// first.
constexpr double standing_share = 1e-6, standing_distance = 1e-3;
constexpr size_t most_points_named = 3;

// The points along one axis, ascending.
using Positions = std::vector<double>;

std::vector<double> gaps_between(const std::vector<double>& values) {
  std::vector<double> gaps;
  for (size_t at = 1; at < values.size(); ++at) {
    gaps.push_back(std::abs(values[at] - values[at - 1]));
  }
  return gaps;
}

double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Cuts the readings wherever they are more than `gap` apart. Nothing unless the clusters are
// narrower than the spaces between them.
std::optional<Positions> cluster_readings(const std::vector<double>& sorted, double gap) {
  Positions centres;
  double widest = 0, least_space = INFINITY;
  for (size_t first = 0, end = 1; end <= sorted.size(); ++end) {
    if (end < sorted.size() && sorted[end] - sorted[end - 1] <= gap) continue;
    if (end < sorted.size()) least_space = std::min(least_space, sorted[end] - sorted[end - 1]);
    widest = std::max(widest, sorted[end - 1] - sorted[first]);
    centres.push_back(std::midpoint(sorted[(first + end - 1) / 2], sorted[(first + end) / 2]));
    first = end;
  }
  if (widest >= least_space) return std::nullopt;
  return centres;
}

bool has_a_position_twice(const Positions& positions) {
  const std::vector<double> gaps = gaps_between(positions);
  std::vector<double> sorted = gaps;
  std::ranges::sort(sorted);
  return sorted.front() < least_step_share * sorted[sorted.size() / 2];
}

// The mean of the steps within lines, in which the readings' jitter cancels. A median keeps some,
// which adds up along a line.
double usual_step(const std::vector<double>& in_order) {
  const std::vector<double> gaps = gaps_between(in_order);
  const double median = lower_median(gaps);
  double sum = 0, count = 0;
  for (const double gap : gaps) {
    if (std::abs(gap - median) > 0.7 * median) continue;
    sum += gap;
    ++count;
  }
  return sum / count;
}

// Even steps, for a motor that is read on the fly: its lines need not share their readings.
std::optional<Positions> even_positions(const std::vector<double>& in_order, double low,
                                        double high) {
  const double step = usual_step(in_order);
  if (!(high - low < step * std::ssize(in_order))) return std::nullopt;
  constexpr double turn = 2 * std::numbers::pi;
  double sines = 0, cosines = 0;
  for (const double value : in_order) {
    sines += std::sin(turn * (value - low) / step);
    cosines += std::cos(turn * (value - low) / step);
  }
  const double first = low + step * std::atan2(sines, cosines) / turn;
  Positions positions(std::lround((high - first) / step) + 1);
  for (size_t at = 0; at < positions.size(); ++at) positions[at] = first + at * step;
  return positions;
}

// Every set of positions that the readings may stand for, the more exact first.
std::vector<Positions> candidate_positions(const MapCoordinate& coordinate) {
  std::vector<double> in_order = coordinate.of_rows.values;
  std::erase_if(in_order, [](double value) { return !std::isfinite(value); });
  if (in_order.empty()) {
    throw InputError(fmt::format("--map: {} has no value for any row", coordinate.of_rows.name));
  }
  std::vector<double> sorted = in_order;
  std::ranges::sort(sorted);
  if (coordinate.is_count) return {*cluster_readings(sorted, 0)};
  const double low = sorted.front(), high = sorted.back();
  std::vector<Positions> candidates;
  const double noise = std::min(standing_distance, standing_share * std::abs(high));
  if (high - low <= noise) candidates.push_back({sorted[sorted.size() / 2]});
  if (high == low) return candidates;

  const double widest_gap = std::ranges::max(gaps_between(sorted));
  for (int halvings = 1; halvings <= 16; ++halvings) {
    std::optional<Positions> found = cluster_readings(sorted, std::ldexp(widest_gap, -halvings));
    if (!found || (!candidates.empty() && candidates.back() == *found)) continue;
    if (!has_a_position_twice(*found)) candidates.push_back(std::move(*found));
  }
  if (auto even = even_positions(in_order, low, high)) candidates.push_back(std::move(*even));
  return candidates;
}

// If the positions lie at even steps, adds those that no row has.
Positions with_gaps_filled(const Positions& positions) {
  if (positions.size() < 3) return positions;
  const std::vector<double> gaps = gaps_between(positions);
  const double step = lower_median(gaps);
  Positions filled = {positions[0]};
  for (size_t at = 0; at < gaps.size(); ++at) {
    const double steps = std::round(gaps[at] / step);
    if (steps < 1 || std::abs(gaps[at] / step - steps) > step_tolerance ||
        filled.size() + steps > 2.0 * positions.size()) {
      return positions;
    }
    for (int part = 1; part < steps; ++part) {
      filled.push_back(positions[at] + gaps[at] * part / steps);
    }
    filled.push_back(positions[at + 1]);
  }
  return filled;
}

int64_t nearest_position(const Positions& positions, double value) {
  const auto above = std::ranges::lower_bound(positions, value);
  const bool is_below = above == positions.end() ||
                        (above != positions.begin() && value - above[-1] < *above - value);
  return above - positions.begin() - is_below;
}

struct Placing {
  MapLayout map;
  int64_t clashes = 0;
  int64_t first_clash = -1;  // a row whose point was taken
};

Placing place_on(const MapAxis& slow, const Positions& lines, const MapAxis& fast,
                 const Positions& along) {
  Placing placing;
  MapLayout& map = placing.map;
  map.slow = {slow.name, slow.units, lines};
  map.fast = {fast.name, fast.units, along};
  map.row.assign(lines.size() * along.size(), -1);
  map.point.assign(slow.values.size(), -1);
  for (int64_t row = 0; row < std::ssize(map.point); ++row) {
    if (!std::isfinite(slow.values[row]) || !std::isfinite(fast.values[row])) continue;
    const int64_t point = nearest_position(lines, slow.values[row]) * map.line_length() +
                          nearest_position(along, fast.values[row]);
    map.point[row] = point;
    if (map.row[point] < 0) {
      map.row[point] = row;
    } else if (placing.clashes++ == 0) {
      placing.first_clash = row;
    }
  }
  return placing;
}

std::string point_in_words(const MapLayout& map, int64_t point) {
  return fmt::format("({} = {:g}, {} = {:g})", map.slow.name,
                     map.slow.values[point / map.line_length()], map.fast.name,
                     map.fast.values[point % map.line_length()]);
}

void announce_gaps(const MapLayout& map, const Notify& notify) {
  std::string named;
  size_t empty = 0;
  for (int64_t point = 0; point < std::ssize(map.row); ++point) {
    if (map.row[point] >= 0 || empty++ >= most_points_named) continue;
    named += (named.empty() ? "" : ", ") + point_in_words(map, point);
  }
  if (empty > 0) {
    notify(fmt::format("the map of {} x {} is NaN at {} point{} that no row lies on: {}{}",
                       map.lines(), map.line_length(), empty, empty == 1 ? "" : "s", named,
                       empty > most_points_named ? " and more" : ""));
  }
  if (const auto unplaced = std::ranges::count(map.point, -1); unplaced > 0) {
    notify(fmt::format("the map leaves out {} row{} with no value of {} or {}, from row {}",
                       unplaced, unplaced == 1 ? "" : "s", map.slow.name, map.fast.name,
                       std::ranges::find(map.point, -1) - map.point.begin()));
  }
}

}  // namespace

MapLayout place_by_sizes(const MapShape& shape, bool snake) {
  MapLayout map;
  map.snake = snake;
  map.slow.values.resize(shape.slow);
  map.fast.values.resize(shape.fast);
  map.row.resize(shape.slow * shape.fast);
  std::iota(map.slow.values.begin(), map.slow.values.end(), 0);
  std::iota(map.fast.values.begin(), map.fast.values.end(), 0);
  std::iota(map.row.begin(), map.row.end(), 0);
  for (int64_t line = 1; snake && line < shape.slow; line += 2) {
    std::ranges::reverse(std::span(map.row).subspan(line * shape.fast, shape.fast));
  }
  map.point = map.row;  // turning a line round is its own inverse
  return map;
}

// The grid is the smallest on which no two rows meet.
MapLayout place_by_values(const MapCoordinate& slow, const MapCoordinate& fast,
                          const Notify& notify) {
  const bool are_counts = slow.is_count && fast.is_count;
  const size_t most_points = std::max(most_points_per_row * std::ssize(slow.of_rows.values),
                                      are_counts ? few_counted_points : 0);
  const auto rank = [](const Placing& placing) {
    return std::pair(placing.clashes, placing.map.row.size());
  };
  std::optional<Placing> best;
  const std::vector<Positions> fast_candidates = candidate_positions(fast);
  for (const Positions& lines : candidate_positions(slow)) {
    for (const Positions& along : fast_candidates) {
      // A clock, say, has a new value for every row, and so keeps any rows apart.
      const auto [fewer, more] = std::minmax({lines.size(), along.size()});
      const bool is_diagonal = fewer > 1 && more >= slow.of_rows.values.size() && !are_counts;
      if (is_diagonal || fewer * more > most_points) continue;
      Placing placing = place_on(slow.of_rows, lines, fast.of_rows, along);
      if (!best || rank(placing) < rank(*best)) best = std::move(placing);
    }
  }
  if (!best) {
    throw InputError(fmt::format(
        "--map: the rows do not lie on a grid of {} and {}; name the two motors that were "
        "scanned, or place the rows in the order taken, with two sizes or --map scan point",
        slow.of_rows.name, fast.of_rows.name));
  }
  if (best->clashes > 0) {
    const int64_t point = best->map.point[best->first_clash];
    throw InputError(fmt::format(
        "--map: rows {} and {} both lie at {}; leave one out with --frames or --scans, add up a "
        "point's frames with --sum, or give --map scan point",
        best->map.row[point], best->first_clash, point_in_words(best->map, point)));
  }
  const auto filled = [](const MapCoordinate& coordinate, const MapAxis& axis) {
    return coordinate.is_count ? axis.values : with_gaps_filled(axis.values);
  };
  MapLayout map = place_on(slow.of_rows, filled(slow, best->map.slow), fast.of_rows,
                           filled(fast, best->map.fast))
                      .map;
  announce_gaps(map, notify);
  return map;
}

}  // namespace ringsum
