#include "run/check_series.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "geometry/geometry.hpp"
#include "geometry/unit.hpp"
#include "options/meaning.hpp"
#include "ringsum/error.hpp"
#include "run/load_binning.hpp"
#include "run/poses.hpp"

namespace ringsum {
namespace {

// The frames that the job takes from one scan, counted among all that it takes.
struct Share {
  const ScanSpan* scan;
  int64_t begin, end;
  bool is_cut;  // by the start or the stop of --frames
};

std::vector<Share> shares_of(const std::vector<ScanSpan>& scans, const FrameSelection& taken) {
  std::vector<Share> shares;
  const int64_t last = taken.first + (taken.count - 1) * taken.step;
  for (const ScanSpan& scan : scans) {
    const int64_t stop = scan.first_frame + scan.frames;
    const bool is_cut = taken.first - scan.first_frame >= taken.step || stop - last > taken.step;
    const Share share{&scan, taken.before(scan.first_frame), taken.before(stop), is_cut};
    if (share.end > share.begin) shares.push_back(share);
  }
  return shares;
}

bool fits_one_row(const Share& share, const Grouping& grouping) {
  return grouping.row_of(share.begin) == grouping.row_of(share.end - 1);
}

bool begins_a_row(const Share& share, const Grouping& grouping) {
  return grouping.first_frame(grouping.row_of(share.begin)) == share.begin;
}

std::string both(const Share& first, const Share& second) {
  return fmt::format("{} ({} frames) and the next scan, {} ({} frames)", first.scan->name,
                     first.scan->frames, second.scan->name, second.scan->frames);
}

// A row may add whole scans.
void check_sums(const std::vector<Share>& shares, const Grouping& grouping, const char* flag) {
  const auto is_whole = [&](const Share& share) {
    return !share.is_cut && fits_one_row(share, grouping);
  };
  for (size_t i = 1; i < shares.size(); ++i) {
    const Share &first = shares[i - 1], &second = shares[i];
    if (begins_a_row(second, grouping) || (is_whole(first) && is_whole(second))) continue;
    throw InputError(fmt::format(
        "{0} would mix parts of two scans in row {1}: {2}; give each scan a row with {0} scan, "
        "integrate them separately, choose a sum that divides each scan, or add across scans with "
        "--trust scans",
        flag, grouping.row_of(second.begin), both(first, second)));
  }
}

// A line lies within one scan, unless each of its points is a scan.
void check_lines(const std::vector<Share>& shares, const MapShape& map, const Grouping& grouping) {
  for (size_t i = 1; i < shares.size(); ++i) {
    const Share &first = shares[i - 1], &second = shares[i];
    const int64_t row = grouping.row_of(second.begin);
    if (begins_a_row(second, grouping) && row % map.fast == 0) continue;
    if (fits_one_row(first, grouping) && fits_one_row(second, grouping)) continue;
    throw InputError(
        fmt::format("line {} of a map of {} x {} would mix two scans: {}; give each scan a line "
                    "with --map scan "
                    "point, give --map the number of lines and then their length, or let lines run "
                    "across scans with --trust scans",
                    row / map.fast, map.slow, map.fast, both(first, second)));
  }
}

bool matters_to(const Unit& unit, const GeometryChange& change, const Options& options) {
  if (change.kind == GeometryChange::Kind::wavelength) {
    return (unit.needs_wavelength() || options.merge) && !has_wavelength_for_each_frame(options);
  }
  if (has_moving_goniometer(options)) return false;
  return change.kind == GeometryChange::Kind::position || unit.quantity != Quantity::r ||
         options.solid_angle || options.polarization;
}

// Of all reductions, but for the azimuth flags' chi.
std::vector<Unit> units_of(const Options& options) {
  std::vector<Unit> units{find_unit(options.unit)};
  if (!options.second_unit.empty() && find_unit(options.second_unit).quantity != Quantity::chi) {
    units.push_back(find_unit(options.second_unit));
  }
  for (const FurtherReduction& further : options.also) units.push_back(unit_of(further, options));
  return units;
}

bool matters(const GeometryChange& change, const Options& options) {
  return std::ranges::any_of(units_of(options),
                             [&](const Unit& unit) { return matters_to(unit, change, options); });
}

}  // namespace

std::string refusal_of(const GeometryChange& change) {
  return fmt::format(
      "{}; one axis cannot serve both, so integrate the parts separately with --frames :{} and "
      "{}:{}"
      ", or give --trust geometry if the files are wrong",
      change.text, change.frame, change.frame,
      change.kind == GeometryChange::Kind::wavelength
          ? ", name each frame's with --wavelength SOURCE, use --unit 2th_deg without merging"
          : ", give a goniometer's calibration as --poni");
}

void check_shared_geometry(const Options& options, const std::vector<GeometryChange>& changes) {
  if (options.trust.geometry || !options.geometry || !options.geometry->is_complete) return;
  for (const GeometryChange& change : changes) {
    if (!matters(change, options)) continue;
    throw InputError(fmt::format(
        "{}; one calibration cannot serve both, so give each its own scans, by their folder or "
        "with --scans, or give --trust geometry if the files are wrong",
        change.text));
  }
}

void check_series(const Options& options, const Job& job) {
  if (!options.trust.scans && (job.grouping.sums_frames() || options.map)) {
    const std::vector<ScanSpan> scans = job.source->scan_spans();
    const std::vector<Share> shares = shares_of(scans, job.selection());
    if (row_group(options).kind != FrameGroup::Kind::all) {
      check_sums(shares, job.grouping, options.merge ? "--merge" : "--sum");
    }
    if (options.map) check_lines(shares, *options.map, job.grouping);
  }
  if (options.trust.geometry) return;
  for (const GeometryChange& change : job.source->geometry_changes(job.selection())) {
    if (matters(change, options)) throw InputError(refusal_of(change));
  }
}

}  // namespace ringsum
