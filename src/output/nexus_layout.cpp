#include "output/nexus_layout.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "output/nexus_arrays.hpp"
#include "output/nexus_gsas.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;
using Texts = std::vector<std::string>;

constexpr double hc_kev_angstrom = 12.398419843320026;

// A NeXus entry or subentry, and the part of each row that it shows.
struct Result {
  std::string path;
  bool is_cake = false;
};

std::vector<Result> results(const Axes& axes) {
  if (axes.cake_bins() == 0) return {{"/entry", false}};
  if (!axes.has_pattern) return {{"/entry", true}};
  return {{"/entry", true}, {"/entry/azint1d", false}};
}

ResultArray result_array(const Description& description, const Result& result, bool errors) {
  const Axes& axes = description.axes;
  ResultArray array;
  array.layout.path = result.path + (errors ? "/data/I_errors" : "/data/I");
  array.layout.shape = {description.grouping.rows(), axes.radial.size()};
  array.holds_errors = errors;
  if (result.is_cake) {
    array.layout.shape.insert(array.layout.shape.begin() + 1, axes.azimuthal.size());
    array.layout.compressed = description.compress_cakes;
  } else {
    array.first_bin = axes.cake_bins();
  }
  return array;
}

std::string now_in_iso_8601() {
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  std::array<char, 32> text = {};
  std::strftime(text.data(), text.size(), "%FT%T+00:00", gmtime_r(&now, &utc));
  return text.data();
}

void add_instrument(const Hdf5Node& entry, const Description& description) {
  const Hdf5Node instrument = entry.group("instrument", "NXinstrument");
  instrument.field("name", "unknown");
  instrument.group("detector", "NXdetector").field("description", description.detector);

  const double angstrom =
      description.wavelength.value_or(std::numeric_limits<double>::quiet_NaN()) * 1e10;
  const Hdf5Node monochromator = instrument.group("monochromator", "NXmonochromator");
  monochromator.field("wavelength", angstrom).attribute("units", "angstrom");
  monochromator.field("energy", hc_kev_angstrom / angstrom).attribute("units", "keV");

  const Hdf5Node source = instrument.group("source", "NXsource");
  source.field("name", "unknown");
  source.field("type", "unknown").attribute("custom", true);
  source.field("probe", "x-ray");
}

void add_reduction(const Hdf5Node& entry, const Description& description) {
  const Hdf5Node reduction = entry.group("reduction", "NXprocess");
  reduction.field("program", "ringsum");
  reduction.field("version", program_version);
  reduction.field("date", now_in_iso_8601());
  reduction.field("reference", "ringsum's manual, docs/reduction.md");
  reduction.field(format_version_path, output_format_version);
  reduction.field("geometry", description.poni);
  reduction.field("arguments", description.arguments);
  const Hdf5Node input = reduction.group("input", "NXparameters");
  for (const Setting& setting : description.settings) {
    std::visit([&](const auto& value) { input.field(setting.name, value); }, setting.value);
  }
  reduction.group("resume", "NXcollection").field(fingerprint_path, description.record.fingerprint);
  reduction.field(stored_path, std::vector<uint8_t>(description.grouping.rows()));
}

void add_status(const Hdf5Node& group, const char* path, int64_t count) {
  const std::vector<uint8_t> statuses(count, static_cast<uint8_t>(FrameStatus::not_yet_done));
  group.field(path, statuses)
      .attribute("flag_values", std::vector<uint8_t>{0, 1, 2, 3, 4, 5})
      .attribute("flag_meanings", "integrated missing damaged bad_monitor not_yet_done saturated");
}

template <class Function>
std::vector<int64_t> tabulate(int64_t count, Function function) {
  std::vector<int64_t> values(count);
  for (int64_t index = 0; index < count; ++index) values[index] = function(index);
  return values;
}

void add_rows(const Hdf5Node& entry, const Grouping& grouping) {
  const Hdf5Node rows = entry.group("rows", "NXcollection");
  add_status(rows, row_status_path, grouping.rows());
  rows.field("first_frame",
             tabulate(grouping.rows(), [&](int64_t row) { return grouping.first_frame(row); }));
  rows.field("frame_count",
             tabulate(grouping.rows(), [&](int64_t row) { return grouping.frames_in(row); }));
  entry.field("frames/row", tabulate(grouping.frames, [&](int64_t frame) {
                return frame / grouping.frames_per_row;
              }));
}

void add_frames(const Hdf5Node& entry, const Description& description) {
  const Grouping& grouping = description.grouping;
  const Hdf5Node frames = entry.group("frames", "NXcollection");
  add_status(frames, status_path, grouping.frames);
  frames.field(invalid_pixels_path, std::vector<int32_t>(grouping.frames));
  frames.field(overloads_path, std::vector<int32_t>(grouping.frames));
  add_chunked(frames, cause_layout(description));
  frames.field("number", description.number);
  frames.field(files_path, description.record.files);
  frames.field("datasets", description.datasets);
  frames.field("source_dataset", description.source_dataset);
  if (grouping.frames_per_row > 1) add_rows(entry, grouping);

  const Hdf5Node scans = entry.group("scans", "NXcollection");
  scans.field("name", description.scans.names);
  const auto some_motor_has = [&](std::vector<double> Motor::*values) {
    return std::ranges::any_of(description.motors,
                               [&](const Motor& motor) { return !(motor.*values).empty(); });
  };
  if (some_motor_has(&Motor::values)) frames.group("motors", "NXcollection");
  if (some_motor_has(&Motor::standing)) scans.group("motors", "NXcollection");
  if (!description.row_monitor.empty()) entry.group("monitor", "NXmonitor");
  for (const InputColumn& column : input_columns(description)) {
    const Hdf5Node field = entry.field(column.path, column.values);
    if (!column.units.empty()) field.attribute("units", column.units);
  }
}

void add_axes(const Hdf5Node& data, const Description& description, bool is_cake) {
  const auto add = [&](const char* name, const std::vector<double>& values,
                       const std::string& long_name, const std::string& units) {
    data.field(name, values).attribute("long_name", long_name).attribute("units", units);
  };
  const Axes& axes = description.axes;
  const std::string quantity(description.unit.long_name);
  const std::string symbol(description.unit.symbol);
  add("radial_axis", axes.radial.centres, quantity, symbol);
  add("radial_axis_edges", axes.radial.edges, quantity + " bin edges", symbol);
  if (!is_cake) return;
  add("azimuthal_axis", axes.azimuthal.centres, "azimuthal bin center", "degrees");
  add("azimuthal_axis_edges", axes.azimuthal.edges, "azimuthal bin edges", "degrees");
}

void add_data(const Hdf5Node& entry, const Description& description, const Result& result) {
  const Hdf5Node data = entry.group("data", "NXdata");
  const char* interpretation = result.is_cake ? "image" : "spectrum";
  data.attribute("signal", "I")
      .attribute("interpretation", interpretation)
      .attribute("axes", result.is_cake ? Texts{".", "azimuthal_axis", "radial_axis"}
                                        : Texts{".", "radial_axis"});
  add_axes(data, description, result.is_cake);

  if (description.map) {
    // Not NXdata, which the application definitions allow only one frame axis.
    const Hdf5Node map = entry.group("map", "NXcollection");
    map.link("radial_axis", result.path + "/data/radial_axis");
    if (result.is_cake) map.link("azimuthal_axis", result.path + "/data/azimuthal_axis");
  }
  for (const bool errors : {false, true}) {
    if (errors && !description.has_errors) continue;
    const auto label = [&](const Hdf5Node& array) {
      array.attribute("long_name", errors ? "estimated intensity error" : "intensity")
          .attribute("units", "arbitrary units")
          .attribute("interpretation", interpretation);
    };
    const RowLayout layout = result_array(description, result, errors).layout;
    label(add_chunked(data, layout));
    if (description.map) {
      const std::string path = result.path + (errors ? "/map/I_errors" : "/map/I");
      label(add_map_view(entry, path, layout, *description.map));
    }
  }
}

void add_result(const Hdf5Node& entry, const Description& description, const Result& result) {
  entry.attribute("default", "data");
  entry.field("definition", result.is_cake ? "NXazint2d" : "NXazint1d");
  entry.field("solid_angle_applied", description.solid_angle_applied);
  entry.field("polarization_applied", description.polarization_applied);
  entry.field("normalization_applied", true);
  entry.field("monitor_applied", !description.row_monitor.empty());
  add_data(entry, description, result);
}

void add_entry(const Hdf5Node& root, const Description& description) {
  root.attribute("NX_class", "NXroot").attribute("default", "entry");
  root.attribute("creator", "ringsum");
  const Hdf5Node entry = root.group("entry", "NXentry");
  add_instrument(entry, description);
  add_reduction(entry, description);
  add_frames(entry, description);
  const std::vector<Result> all = results(description.axes);
  add_result(entry, description, all.front());
  if (all.size() == 1) return;
  const Hdf5Node subentry = entry.group(all.back().path, "NXsubentry");
  add_result(subentry, description, all.back());
  subentry.link("instrument", "/entry/instrument");
  subentry.link("reduction", "/entry/reduction");
}

}  // namespace

std::string unique_link_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace(name, '/', '_');
  while (name.empty() || name == "." || !taken.insert(name).second) name += '_';
  return name;
}

std::vector<ResultArray> result_arrays(const Description& description) {
  std::vector<ResultArray> arrays;
  for (const Result& result : results(description.axes)) {
    arrays.push_back(result_array(description, result, false));
    if (description.has_errors) arrays.push_back(result_array(description, result, true));
  }
  return arrays;
}

RowLayout cause_layout(const Description& description) {
  return {"/entry/frames/cause", {description.grouping.frames}, RowLayout::Element::cause};
}

std::vector<InputColumn> input_columns(const Description& description) {
  const RunRecord& record = description.record;
  std::vector<InputColumn> columns;
  // Times come first: a file still counts as absent if a kill falls between the two.
  columns.push_back({file_times_path, record.file_times, ""});
  columns.push_back({file_bytes_path, record.file_bytes, ""});
  columns.push_back({source_file_path, record.source_file, ""});
  columns.push_back({source_index_path, record.source_index, ""});
  if (!record.monitor.empty()) {
    columns.push_back({monitor_path, record.monitor, description.monitor_units});
    columns.push_back({"/entry/monitor/data", description.row_monitor,
                       description.monitor_units.empty() ? "1" : description.monitor_units});
  }
  const Scans& scans = description.scans;
  columns.push_back({"/entry/scans/first_frame", scans.first_frame, ""});
  columns.push_back({"/entry/scans/frame_count", scans.frame_count, ""});
  columns.push_back({"/entry/frames/scan", scans.of_frame, ""});
  columns.push_back({"/entry/frames/point", scans.point, ""});
  std::set<std::string> taken;
  for (const Motor& motor : description.motors) {
    const std::string name = unique_link_name(motor.name, taken);
    if (!motor.values.empty()) {
      columns.push_back({frame_motors_path + name, motor.values, motor.units});
    }
    if (!motor.standing.empty()) {
      columns.push_back({"/entry/scans/motors/" + name, motor.standing, motor.units});
    }
  }
  return columns;
}

// Built in memory, because libhdf5 does not recover from a write that fails.
std::vector<std::byte> skeleton(const Description& description) {
  const char* what = "laying out the output";
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), what);
  check(H5Pset_fapl_core(access, 1 << 18, false), what);
  check(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110), what);
  // libhdf5 tries the name on disk first; nothing can be below /dev/null.
  const Handle file(H5Fcreate("/dev/null/skeleton", H5F_ACC_TRUNC, H5P_DEFAULT, access), what);
  {
    const Hdf5Node root({H5Gopen2(file, "/", H5P_DEFAULT), what});
    add_entry(root, description);
    add_gsas_entry(root, description);
  }
  check(H5Fflush(file, H5F_SCOPE_LOCAL), what);
  std::vector<std::byte> image(check(H5Fget_file_image(file, nullptr, 0), what));
  check(H5Fget_file_image(file, image.data(), image.size()), what);
  return image;
}

}  // namespace ringsum::nexus
