#include "weights/true_shares.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <span>

#include "weights/extent.hpp"

namespace ringsum {
namespace {

// The mesh is cut into triangles, over each of which both coordinates count as linear.
constexpr double radians_per_step = 0.04;
constexpr int most_steps = 64;
constexpr int steps_at_wedge = 4;
constexpr double least_area = 1e-9;  // of a pixel; less is rounding error

// `u` and `v` run from 0 to 1 across the pixel. The others are coordinates, and later positions.
struct MeshPoint {
  double u, v, first, second;
};
using Coordinate = double MeshPoint::*;

// Convex. The wedge and each of the four cuts that confine a triangle to a bin add at most one
// corner; the spare places are for rounding.
class Polygon {
 public:
  void add(const MeshPoint& point) {
    if (count_ < points_.size()) points_[count_++] = point;
  }

  std::span<MeshPoint> points() { return {points_.data(), count_}; }

  Polygon within(Coordinate axis, double low, double high) const {
    return beyond(axis, low, 1).beyond(axis, high, -1);
  }

  // Calls `visit(bin, part)` for the bins that it reaches once moved by `shift`.
  template <class Visit>
  void cut(Coordinate axis, const GridAxis& bins, double shift, const Visit& visit) const {
    if (count_ == 0) return;
    const Range reach = extent(axis);
    if (reach.low + shift >= bins.bins) return;
    for (int64_t bin = bins.bin_at(reach.low + shift);
         bin < bins.bins && bins.edge(bin) <= reach.high + shift; ++bin) {
      visit(bin, within(axis, bins.edge(bin) - shift, bins.edge(bin + 1) - shift));
    }
  }

  Range extent(Coordinate axis) const {
    Range reach{points_[0].*axis, points_[0].*axis};
    for (size_t i = 1; i < count_; ++i) {
      reach = {std::min(reach.low, points_[i].*axis), std::max(reach.high, points_[i].*axis)};
    }
    return reach;
  }

  double area() const {
    double twice = 0;
    for (size_t i = 0; i < count_; ++i) {
      const MeshPoint& next = points_[(i + 1) % count_];
      twice += points_[i].u * next.v - next.u * points_[i].v;
    }
    return std::abs(twice) / 2;
  }

 private:
  Polygon beyond(Coordinate axis, double limit, double side) const {
    Polygon kept;
    for (size_t i = 0; i < count_; ++i) {
      const MeshPoint& a = points_[i];
      const MeshPoint& b = points_[(i + 1) % count_];
      const double from = side * (a.*axis - limit), to = side * (b.*axis - limit);
      if (from >= 0) kept.add(a);
      if ((from >= 0) == (to >= 0)) continue;
      const auto crossing = [&, t = from / (from - to)](Coordinate of) {
        return a.*of + t * (b.*of - a.*of);
      };
      kept.add({crossing(&MeshPoint::u), crossing(&MeshPoint::v), crossing(&MeshPoint::first),
                crossing(&MeshPoint::second)});
    }
    return kept;
  }

  std::array<MeshPoint, 10> points_{};
  size_t count_ = 0;
};

void add_polygon(Polygon polygon, const GridAxis& first, const GridAxis* second, bool periodic,
                 std::map<int64_t, double>& areas) {
  if (polygon.points().empty()) return;
  const double middle = polygon.points()[0].second;
  for (MeshPoint& point : polygon.points()) {
    if (periodic) point.second = middle + std::remainder(point.second - middle, full_turn);
    point.first = first.position(point.first);
    point.second = second == nullptr ? 0 : second->position(point.second);
    if (!std::isfinite(point.first + point.second)) return;  // d or log q on the beam
  }
  const auto add_line = [&](int64_t line, const Polygon& part) {
    part.cut(&MeshPoint::first, first, 0, [&](int64_t bin, const Polygon& cell) {
      areas[line * first.bins + bin] += cell.area();
    });
  };
  if (second == nullptr) return add_line(0, polygon);
  if (!periodic) return polygon.cut(&MeshPoint::second, *second, 0, add_line);
  // The axis may lie whole turns away, and may meet the polygon at both of its ends.
  const double turn = full_turn / second->width;
  const double shift = turn * std::ceil(-polygon.extent(&MeshPoint::second).high / turn);
  polygon.cut(&MeshPoint::second, *second, shift, add_line);
  polygon.cut(&MeshPoint::second, *second, shift + turn, add_line);
}

// The part of a mesh's triangle in which qxgi has the sign `side`; all of it for 0. qip and chigi
// jump on the cut, so there they come from the components of q, which do not.
Polygon part_of_triangle(const PixelMesh& mesh, int steps, std::array<int, 3> corners, int side,
                         const UnitPair& units) {
  Polygon part;
  const auto add_between = [&](int a, int b, double t) {
    const auto mix = [t](double at_a, double at_b) {
      return t == 0 ? at_a : at_a + t * (at_b - at_a);
    };
    const auto value = [&](const Unit& unit, const std::vector<double>& of) {
      if (unit.jumps_at_wedge()) {
        const double qip =
            std::hypot(mix(mesh.qxgi[a], mesh.qxgi[b]), mix(mesh.qzgi[a], mesh.qzgi[b]));
        const double qoop = mix(mesh.qygi[a], mesh.qygi[b]);
        return side * (unit.quantity == Quantity::qip ? qip : std::atan2(qip, qoop));
      }
      return mix(of[a], unit.periodic() ? of[a] + std::remainder(of[b] - of[a], full_turn) : of[b]);
    };
    const std::div_t from = std::div(a, steps + 1), to = std::div(b, steps + 1);
    part.add({mix(from.quot, to.quot) / steps, mix(from.rem, to.rem) / steps,
              value(units.first, mesh.first), value(units.second, mesh.second)});
  };
  for (int corner = 0; corner < 3; ++corner) {
    const int a = corners[corner], b = corners[(corner + 1) % 3];
    const double from = side == 0 ? 1 : side * mesh.qxgi[a],
                 to = side == 0 ? 1 : side * mesh.qxgi[b];
    if (from >= 0) add_between(a, b, 0);
    if ((from >= 0) != (to >= 0)) add_between(a, b, from / (from - to));
  }
  return part;
}

}  // namespace

bool TrueShares::measure(size_t column, double spread, const GridAxis* second) {
  const bool has_wedge = grid_.has_wedge();
  const int steps =
      std::clamp(1 + int(spread / radians_per_step), has_wedge ? steps_at_wedge : 1, most_steps);
  coordinates_.subdivide(column, steps, mesh_);
  shares_.clear();
  if (has_wedge) measure_side(steps, -1, second);
  measure_side(steps, has_wedge ? 1 : 0, second);
  return !shares_.empty();
}

// What overhangs the range is shared among the side's bins within it.
void TrueShares::measure_side(int steps, int side, const GridAxis* second) {
  std::map<int64_t, double> areas;
  double share = 0;
  const auto add = [&](std::array<int, 3> corners) {
    const Polygon part = part_of_triangle(mesh_, steps, corners, side, grid_.units);
    share += part.area();
    add_polygon(part, grid_.first, second, grid_.units.second.periodic(), areas);
  };
  for (int down = 0; down < steps; ++down) {
    for (int across = 0; across < steps; ++across) {
      const int a = down * (steps + 1) + across, b = a + steps + 1;
      add({a, b, b + 1});
      add({a, b + 1, a + 1});
    }
  }
  std::erase_if(areas, [](const auto& cell) { return cell.second < least_area; });
  double total = 0;
  for (const auto& cell : areas) total += cell.second;
  for (const auto& cell : areas)
    shares_[cell.first] += cell.second / total * (side == 0 ? 1 : share);
}

void TrueShares::append(WeightList& out, int64_t bin_zero) const {
  for (const auto& cell : shares_) {
    out.append(bin_zero + cell.first, 1, [&](int64_t) { return cell.second; });
  }
}

}  // namespace ringsum
