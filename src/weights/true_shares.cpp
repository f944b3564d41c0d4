#include "weights/true_shares.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "weights/extent.hpp"

namespace ringsum {
namespace {

// The mesh is cut into triangles, over each of which both coordinates count as linear.
constexpr double radians_per_step = 0.04;
constexpr int most_steps = 64;
constexpr double least_area = 1e-9;  // of a pixel; less is rounding error

// `u` and `v` run from 0 to 1 across the pixel. `ring` and `sector` are positions, in bins.
struct MeshPoint {
  double u, v, ring, sector;
};
using Coordinate = double MeshPoint::*;

// Convex. Each of the four cuts that confine a triangle to a bin adds at most one corner; the
// spare places are for rounding.
class Polygon {
 public:
  void add(const MeshPoint& point) {
    if (count_ < points_.size()) points_[count_++] = point;
  }

  Polygon within(Coordinate axis, double low, double high) const {
    return beyond(axis, low, 1).beyond(axis, high, -1);
  }

  // Calls `visit(bin, part)` for the bins that it reaches once moved by `shift`.
  template <class Visit>
  void cut(Coordinate axis, int64_t bins, double shift, const Visit& visit) const {
    if (count_ == 0) return;
    const Range reach = extent(axis);
    const auto first = int64_t(std::clamp(reach.low + shift, 0.0, double(bins)));
    for (int64_t bin = first; bin < bins && bin <= reach.high + shift; ++bin) {
      visit(bin, within(axis, bin - shift, bin + 1 - shift));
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
      kept.add({crossing(&MeshPoint::u), crossing(&MeshPoint::v), crossing(&MeshPoint::ring),
                crossing(&MeshPoint::sector)});
    }
    return kept;
  }

  std::array<MeshPoint, 10> points_{};
  size_t count_ = 0;
};

void add_triangle(const Polygon& triangle, const GridAxis& rings, const GridAxis* sectors,
                  std::map<int64_t, double>& areas) {
  const auto add_rings = [&](int64_t sector, const Polygon& part) {
    part.cut(&MeshPoint::ring, rings.bins, 0, [&](int64_t ring, const Polygon& cell) {
      areas[sector * rings.bins + ring] += cell.area();
    });
  };
  if (sectors == nullptr) return add_rings(0, triangle);
  // The axis may lie whole turns away, and may meet the triangle at both of its ends.
  const double turn = full_turn / sectors->width;
  const double shift = turn * std::ceil(-triangle.extent(&MeshPoint::sector).high / turn);
  triangle.cut(&MeshPoint::sector, sectors->bins, shift, add_rings);
  triangle.cut(&MeshPoint::sector, sectors->bins, shift + turn, add_rings);
}

}  // namespace

bool TrueShares::measure(size_t column, double chi_spread, const GridAxis& rings,
                         const GridAxis* sectors) {
  const int steps = std::min(1 + int(chi_spread / radians_per_step), most_steps);
  locator_.subdivide(column, steps, mesh_);
  areas_.clear();
  const auto add = [&](std::array<int, 3> corners) {
    Polygon triangle;
    const double middle = mesh_.second[corners[0]];
    for (const int corner : corners) {
      const double ring = rings.position(mesh_.first[corner]);
      if (!std::isfinite(ring)) return;  // d or log q on the beam
      const double chi = middle + std::remainder(mesh_.second[corner] - middle, full_turn);
      const auto [down, across] = std::div(corner, steps + 1);
      triangle.add({double(down) / steps, double(across) / steps, ring,
                    sectors == nullptr ? 0 : sectors->position(chi)});
    }
    add_triangle(triangle, rings, sectors, areas_);
  };
  for (int down = 0; down < steps; ++down) {
    for (int across = 0; across < steps; ++across) {
      const int a = down * (steps + 1) + across, b = a + steps + 1;
      add({a, b, b + 1});
      add({a, b + 1, a + 1});
    }
  }
  std::erase_if(areas_, [](const auto& cell) { return cell.second < least_area; });
  return !areas_.empty();
}

void TrueShares::append(WeightList& out, int64_t bin_zero) const {
  double total = 0;
  for (const auto& cell : areas_) total += cell.second;
  for (const auto& cell : areas_) {
    out.append(bin_zero + cell.first, 1, [&](int64_t) { return cell.second / total; });
  }
}

}  // namespace ringsum
