#include "run/check_merge.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "engine/batch_rows.hpp"
#include "hdf5/transformations.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

std::vector<Unit> units_binned(const Recipe& recipe) {
  std::vector<Unit> units = {recipe.binning.unit, recipe.binning.second_unit};
  for (const Subentry& subentry : recipe.subentries) {
    units.insert(units.end(), {subentry.binning.unit, subentry.binning.second_unit});
  }
  return units;
}

// A length that must be the same throughout a row, but for an encoder's last digits.
class SameInRow {
 public:
  SameInRow(const char* subject, double tolerance) : subject_(subject), tolerance_(tolerance) {}

  void check(std::optional<double> metres, int64_t row, const Unit& unit) {
    if (!metres) return;
    if (row != row_) {
      row_ = row;
      first_ = *metres;
    }
    if (std::abs(*metres - first_) <= tolerance_ * first_) return;
    throw InputError(fmt::format(
        "row {} would merge the {} {:.6g} m and {:.6g} m, at which one ring lies at different {}; "
        "give a --unit of q or d, such as q_nm^-1",
        row, subject_, first_, *metres, unit.long_name));
  }

 private:
  const char* subject_;
  double tolerance_;
  int64_t row_ = -1;
  double first_ = 0;
};

void check_unit_across(const Unit& unit, const Job& job, const MergeJob& merge) {
  if (unit.needs_wavelength() || unit.quantity == Quantity::chi) return;
  SameInRow wavelength("wavelengths", hdf5::jitter::of_wavelength);
  SameInRow distance("distances", hdf5::jitter::of_length);
  for (int64_t frame = 0; frame < job.grouping.frames(); ++frame) {
    const int64_t row = job.grouping.row_of(frame);
    for (size_t detector = 0; detector < merge.detectors.size(); ++detector) {
      const int32_t place = merge.detectors[detector].pose_of_frame[frame];
      if (place == Poses::unknown) continue;
      const Pose& pose = merge.geometries->keys()[detector].poses[place];
      const Geometry& fixed = merge.geometries->recipe(detector).geometry;
      wavelength.check(pose.wavelength ? pose.wavelength : fixed.wavelength, row, unit);
      if (unit.quantity != Quantity::r) continue;
      distance.check(pose.placement ? pose.placement->front() : fixed.distance, row, unit);
    }
  }
}

void check_summed_poses(const Job& job, const std::vector<int32_t>& poses) {
  for (int64_t frame = 0, last = -1; frame < std::ssize(poses); ++frame) {
    if (poses[frame] == Poses::unknown) continue;
    if (last >= 0 && poses[frame] != poses[last] &&
        job.grouping.row_of(frame) == job.grouping.row_of(last)) {
      throw InputError(
          fmt::format("--sum would add frames {} and {}, whose geometries differ; give --merge in "
                      "its place, for their weighted mean",
                      job.number(last), job.number(frame)));
    }
    last = frame;
  }
}

}  // namespace

void check_merge(const Options& options, const Job& job, const MergeJob& merge) {
  if (!options.merge && job.grouping.sums_frames()) {
    for (const auto& detector : merge.detectors) check_summed_poses(job, detector.pose_of_frame);
  }
  if (!merges_rows(options)) return;
  const Recipe& recipe = merge.geometries->recipe(0);
  for (const Subentry& subentry : recipe.subentries) {
    if (is_linear(subentry.statistics)) continue;
    throw InputError(subentry.name +
                     ": clipping, percentiles and azimuthal errors need all of a bin's pixels "
                     "together, so they cannot go with merging");
  }
  for (const Unit& unit : units_binned(recipe)) check_unit_across(unit, job, merge);
}

void check_motors(const std::vector<Options>& detectors) {
  std::set<std::string> known;
  for (const Options& own : detectors) {
    for (std::string& name : motors_of(own)) known.insert(std::move(name));
  }
  for (const Options& own : detectors) {
    for (const auto& given : own.motors) {
      if (known.contains(given.first)) continue;
      if (known.empty()) throw InputError("--motor needs a goniometer's JSON as the geometry");
      throw InputError(fmt::format("the goniometer has no motor {}; it has {}", given.first,
                                   fmt::join(known, ", ")));
    }
  }
}

}  // namespace ringsum
