// What a plan's bins mean, and how a bin's pixels come to one number.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "plan/shared_image.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

struct Axis {
  enum class Kind : uint8_t {
    radial,     // q, 2theta, r, d and their like
    azimuthal,  // chi
    fibre,      // a coordinate in the sample's frame, chigi included
    sector,     // ranges of chi, which may overlap; `centres` are their middles
    region,     // `centres` are the labels 1, 2, 3 and so on
  };

  Kind kind = Kind::radial;
  std::string unit{};      // "q_A^-1", "chi_deg"; empty for regions
  std::string quantity{};  // "q", for a label
  std::string symbol{};    // "1/angstrom"; empty for a pure number
  std::vector<double> centres{};
  std::vector<double> edges{};  // one more than centres, maybe uneven; none for sectors and regions
  bool periodic = false;        // chi and chigi, whether or not the axis is a whole turn
  std::vector<Range> sectors{};  // in degrees, for Kind::sector

  int64_t size() const { return static_cast<int64_t>(centres.size()); }
};

struct SigmaClip {
  double threshold = 5;
  int iterations = 5;

  bool operator==(const SigmaClip&) const = default;
};

struct Statistics {
  ErrorModel errors = ErrorModel::none;
  std::optional<SigmaClip> sigma_clip{};
  std::optional<Range> percentile{};  // 0 to 100
  float empty = std::numeric_limits<float>::quiet_NaN();
};

// The name of the pattern beside a cake.
constexpr const char* pattern_of_cake = "azint1d";

// One pattern, cake or map. A row of results holds the bins of each of a plan's reductions in turn.
struct Reduction {
  std::string name{};        // empty for a plan's first
  std::vector<Axis> axes{};  // one or two, the slower first: a cake has chi, then its radial axis
  Statistics statistics{};
  int64_t first_bin = 0;  // set by make_plan

  int64_t bins() const { return axes.back().size() * (axes.size() > 1 ? axes.front().size() : 1); }
  int64_t end_bin() const { return first_bin + bins(); }
  bool has_errors() const { return statistics.errors != ErrorModel::none; }
};

}  // namespace ringsum
