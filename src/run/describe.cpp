#include "run/describe.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <sstream>

#include "common/input_name.hpp"
#include "geometry/spline.hpp"
#include "geometry_files/poni.hpp"
#include "options/meaning.hpp"
#include "options/record.hpp"
#include "output/sink.hpp"
#include "run/job_geometries.hpp"

namespace ringsum {
namespace {

// Below this, being readable without a plugin is worth more than the space.
constexpr int64_t compress_from_bytes = int64_t{256} << 20;
// A longer line of a geometry counts by its checksum.
constexpr size_t longest_fingerprint_line = 1000;

template <class T>
std::string checksum_line(const char* name, const T& values) {
  if (values.empty()) return fmt::format("{}: none", name);
  const auto* bytes = reinterpret_cast<const Bytef*>(values.data());
  return fmt::format("{}: CRC-32 {:08x}", name,
                     crc32_z(0, bytes, values.size() * sizeof values[0]));
}

bool compresses(Compression compression, const ResultLayout& layout) {
  int64_t row_bytes = 0;
  for (const Reduction& reduction : layout.reductions) {
    if (reduction.axes.size() > 1) row_bytes += reduction.bins() * int64_t{sizeof(float)};
  }
  if (row_bytes == 0 || compression == Compression::none) return false;
  return compression == Compression::bitshuffle_lz4 ||
         layout.capacity.rows > compress_from_bytes / row_bytes;
}

// What the files of --regions and --also hold. Other runs get no line.
void fingerprint_further(const Recipe& recipe, std::vector<std::string>& lines) {
  const SharedImage<float>& regions = recipe.binning.regions;
  if (!regions.empty()) lines.push_back(checksum_line("regions", regions.values));
  const auto text_of = [](const std::optional<Range>& range) {
    return range ? fmt::format("{} to {}", range->low, range->high) : "none";
  };
  for (const Subentry& entry : recipe.subentries) {
    const Binning& binning = entry.binning;
    const Statistics& statistics = entry.statistics;
    const SigmaClip clip = statistics.sigma_clip.value_or(SigmaClip{0, 0});
    lines.push_back(fmt::format(
        "reduction {}: {} x {} bins in {}, ranges {} and {}, split {}, errors {}, clip {} x {}, "
        "percentiles {}, {}",
        entry.name, binning.second_bins, binning.radial_bins, binning.unit.name,
        text_of(binning.second_range), text_of(binning.radial_range), int(binning.split),
        int(statistics.errors), clip.iterations, clip.threshold, text_of(statistics.percentile),
        checksum_line("mask", entry.mask.values)));
  }
}

std::vector<std::string> fingerprint_of(const Recipe& recipe, const Plan& plan,
                                        const std::string& poni) {
  std::vector<std::string> lines;
  std::istringstream poni_lines(poni);
  for (std::string line; std::getline(poni_lines, line);) {
    lines.push_back(line.size() > longest_fingerprint_line ? checksum_line("detector", line)
                                                           : line);
  }
  lines.push_back(checksum_line("mask", recipe.corrections.mask.values));
  lines.push_back(checksum_line("dark", recipe.corrections.dark.values));
  lines.push_back(checksum_line("flat", recipe.corrections.flat.values));
  lines.push_back(checksum_line("absorption", recipe.corrections.absorption.values));
  lines.push_back(checksum_line("variance", recipe.corrections.variance.values));
  if (recipe.dummy) {
    lines.push_back(fmt::format("dummy: {} {}", recipe.dummy->value, recipe.dummy->tolerance));
  }
  const Detector& detector = recipe.geometry.detector;
  if (detector.file) {
    lines.push_back(checksum_line("detector's mask", detector.file->mask.values));
    lines.push_back(checksum_line("detector's corners", detector.file->corners));
  }
  if (detector.spline) {
    lines.push_back(checksum_line("spline along x", detector.spline->along_x.coefficients));
    lines.push_back(checksum_line("spline along y", detector.spline->along_y.coefficients));
  }
  const std::vector<Axis>& axes = plan.reductions.front().axes;
  lines.push_back(checksum_line("radial bins", axes.back().edges));
  lines.push_back(
      checksum_line("azimuthal bins", axes.size() > 1 ? axes[0].edges : std::vector<double>()));
  fingerprint_further(recipe, lines);
  return lines;
}

void fingerprint_shared_files(const Source& source, std::vector<std::string>& lines) {
  if (const std::optional<uint32_t> checksum = source.shared_files_checksum()) {
    lines.push_back(fmt::format(
        "the inputs' limits, scaling, masks and kind of detector: CRC-32 {:08x}", *checksum));
  }
}

void describe_geometries(const JobGeometries& geometries, const Plan& plan,
                         Description& description) {
  std::vector<std::string>& lines = description.fingerprint;
  lines.insert(lines.end(), geometries.fingerprint.begin(), geometries.fingerprint.end());
  for (const FurtherDetector& further : geometries.further) {
    const std::string& poni =
        description.further_ponis.emplace_back(format_poni(further.recipe->geometry));
    for (const std::string& line : fingerprint_of(*further.recipe, plan, poni)) {
      lines.push_back(fmt::format("detector {} {}", description.further_ponis.size() + 1, line));
    }
    fingerprint_shared_files(*further.source, lines);
  }
}

// Where motors decide them.
void fingerprint_rows(const Job& job, std::vector<std::string>& lines) {
  if (job.is_final() && !job.grouping.is_even()) {
    std::vector<int64_t> lengths(job.grouping.rows());
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      lengths[row] = job.grouping.frames_in(row);
    }
    lines.push_back(checksum_line("frames in each row", lengths));
  }
  if (job.map() && !job.map()->is_by_sizes()) {
    lines.push_back(checksum_line("rows in the map", job.map()->row));
    lines.push_back(checksum_line("map's slow axis", job.map()->slow.values));
    lines.push_back(checksum_line("map's fast axis", job.map()->fast.values));
  }
}

int64_t scans_taken(const Job& job) {
  const FrameSelection taken = {job.first_number, job.step, job.capacity().frames};
  return std::ranges::count_if(job.source->scan_spans(), [&](const ScanSpan& scan) {
    return taken.before(scan.first_frame) < taken.before(scan.first_frame + scan.frames);
  });
}

// Two scans of one file may differ in nothing else.
void fingerprint_datasets(const Options& options, std::vector<std::string>& lines) {
  for (const std::string& input : options.inputs) {
    const std::string path = parse_input_name(input).selector();
    if (!path.empty()) lines.push_back("dataset: " + path);
  }
}

// Rows of other frames can stay beside this run's if this is equal, and the input files are.
std::vector<std::string> series_fingerprint(const Options& options, const Job& job,
                                            std::vector<std::string> lines) {
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("--frames: ") || line.starts_with("frames: ");
  });
  if (job.grouping.sums_frames()) lines.push_back(fmt::format("step: {}", job.step));
  const FrameSelection all = {0, 1, job.source->promised_frames().value_or(0)};
  for (const PerFrame& monitor : monitors_of(options)) {
    const auto* name = std::get_if<std::string>(&monitor);
    if (name != nullptr && !names_a_file(*name)) continue;
    lines.push_back(checksum_line("monitor", values_for(monitor, *job.source, all).values));
  }
  return lines;
}

}  // namespace

ResultLayout describe_layout(const Options& options, const Job& job, const Recipe& recipe,
                             const Plan& plan) {
  const bool has_one_wavelength = !job.geometries || job.geometries->has_one_wavelength;
  return {plan.reductions,      job.grouping,
          job.capacity(),       job.map(),
          options.skip_flagged, has_one_wavelength ? recipe.geometry.wavelength : std::nullopt};
}

Description describe(const Options& options, const Job& job, const Recipe& recipe, const Plan& plan,
                     RecipeRecord* kept) {
  RecipeRecord own;
  RecipeRecord& record = kept != nullptr ? *kept : own;
  std::call_once(record.once, [&] {
    record.poni = format_poni(recipe.geometry);
    record.fingerprint = fingerprint_of(recipe, plan, record.poni);
  });
  Description description;
  static_cast<ResultLayout&>(description) = describe_layout(options, job, recipe, plan);
  description.compress_cakes = compresses(options.compression, description);
  description.first_number = job.first_number;
  description.step = job.step;

  description.detector = recipe.geometry.detector.name;
  description.solid_angle_applied = recipe.corrections.solid_angle;
  description.polarization_applied = recipe.corrections.polarization.has_value();
  description.poni = record.poni;
  if (recipe.geometry.source) description.geometry_source = recipe.geometry.source->text;

  RecordedOptions recorded = record_options(options);
  description.settings = std::move(recorded.settings);
  description.arguments = std::move(recorded.arguments);
  std::vector<std::string>& lines = description.fingerprint = std::move(recorded.fingerprint);
  const Capacity& capacity = job.capacity();
  lines.push_back(fmt::format("version: {}", program_version));
  lines.push_back(
      fmt::format("frames: {}{}", capacity.is_promised ? "" : "up to ", capacity.frames));
  lines.push_back(fmt::format("compression: {}", description.compress_cakes ? "on" : "off"));
  if (job.geometries) describe_geometries(*job.geometries, plan, description);
  lines.insert(lines.end(), record.fingerprint.begin(), record.fingerprint.end());
  fingerprint_datasets(options, lines);
  fingerprint_shared_files(*job.source, lines);
  if (output_format(options.output) != OutputFormat::nexus) {
    description.series = series_fingerprint(options, job, lines);
  }
  if (capacity.is_promised) lines.push_back(fmt::format("scans: {}", scans_taken(job)));
  fingerprint_rows(job, lines);
  return description;
}

}  // namespace ringsum
