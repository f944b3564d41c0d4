#include "output/nexus_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "output/nexus_arrays.hpp"
#include "output/nexus_columns.hpp"
#include "output/nexus_gsas.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;
using Texts = std::vector<std::string>;
using Statuses = std::span<const uint8_t>;

constexpr double hc_kev_angstrom = 12.398419843320026;

std::string entry_path(const Reduction& reduction) {
  return reduction.name.empty() ? "/entry" : "/entry/" + reduction.name;
}

ResultArray result_array(const Description& description, const Reduction& reduction, bool errors) {
  ResultArray array = {{}, errors, reduction.first_bin};
  array.layout.path = entry_path(reduction) + (errors ? "/data/I_errors" : "/data/I");
  array.layout.shape = {description.capacity.rows};
  for (const Axis& axis : reduction.axes) {
    array.layout.shape.push_back(axis.size());
  }
  array.layout.compressed = description.compress_cakes && reduction.axes.size() > 1;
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
  reduction.group("resume", "NXcollection").field(fingerprint_path, description.fingerprint);
}

// A list that will change its length gets no space here: see ColumnStore.
void add_column(const Hdf5Node& entry, const Column& column, int64_t shown, int64_t capacity) {
  const auto add = [&]<class T>(std::span<const T> values) {
    if (shown < capacity) {
      return entry.dataset(column.path, Hdf5Value(values).type(), make_space({capacity}),
                           H5P_DEFAULT);
    }
    if constexpr (std::is_arithmetic_v<T>) {
      if (std::ssize(values) < shown) {
        std::vector<T> padded(shown, static_cast<T>(column.blank));
        std::ranges::copy(values, padded.begin());
        return entry.field(column.path, padded);
      }
    }
    return entry.field(column.path, values);
  };
  const Hdf5Node field = std::visit(add, column.values);
  if (!column.units.empty()) field.attribute("units", column.units);
  if (column.path.ends_with("/status") && std::holds_alternative<Statuses>(column.values)) {
    field.attribute("flag_values", std::vector<uint8_t>{0, 1, 2, 3, 4, 5})
        .attribute("flag_meanings",
                   "integrated missing damaged bad_monitor not_yet_done saturated");
  }
}

void add_lists(const Hdf5Node& entry, const Description& description, const RowFacts& first) {
  add_chunked(entry.group("frames", "NXcollection"), cause_layout(description));
  entry.group("scans", "NXcollection");
  if (description.grouping.sums_frames()) entry.group("rows", "NXcollection");
  if (!first.row_monitor.empty()) entry.group("monitor", "NXmonitor");

  const ListPlaces shown = lengths_shown(description, first);
  const ListPlaces most = capacities(description, first);
  std::set<std::string> motor_groups;
  for (const auto& columns : {input_columns(description, first), outcome_columns(description)}) {
    for (const Column& column : columns) {
      const std::string group = column.path.substr(0, column.path.rfind('/'));
      if (group.ends_with("/motors") && motor_groups.insert(group).second) {
        entry.group(group, "NXcollection");
      }
      add_column(entry, column, shown.*column.per, most.*column.per);
    }
  }
}

void add_axis(const Hdf5Node& data, const std::string& name, const Axis& axis) {
  // NXazint prescribes the azimuth's labels.
  const bool is_chi = axis.kind == Axis::Kind::azimuthal;
  const std::string quantity = is_chi ? "azimuthal" : axis.quantity;
  data.field(name, axis.centres)
      .attribute("long_name", is_chi ? "azimuthal bin center" : quantity)
      .attribute("units", axis.symbol);
  data.field(name + "_edges", axis.edges)
      .attribute("long_name", quantity + " bin edges")
      .attribute("units", axis.symbol);
}

void add_data(const Hdf5Node& entry, const Description& description, const Reduction& reduction) {
  const std::string path = entry_path(reduction);
  const Hdf5Node data = entry.group("data", "NXdata");
  Texts axes = {"."};
  for (const Axis& axis : reduction.axes) {
    axes.push_back(&axis == &reduction.axes.back() ? "radial_axis" : "azimuthal_axis");
    add_axis(data, axes.back(), axis);
  }
  const char* interpretation = reduction.axes.size() == 1 ? "spectrum" : "image";
  data.attribute("signal", "I").attribute("interpretation", interpretation).attribute("axes", axes);

  if (description.map) {
    // Not NXdata, which the application definitions allow only one frame axis.
    const Hdf5Node map = entry.group("map", "NXcollection");
    for (const std::string& axis : std::span(axes).subspan(1)) {
      map.link(axis.c_str(), fmt::format("{}/data/{}", path, axis));
    }
  }
  for (const bool errors : {false, true}) {
    if (errors && !reduction.has_errors()) continue;
    const auto label = [&](const Hdf5Node& array) {
      array.attribute("long_name", errors ? "estimated intensity error" : "intensity")
          .attribute("units", "arbitrary units")
          .attribute("interpretation", interpretation);
    };
    const RowLayout layout = result_array(description, reduction, errors).layout;
    label(add_chunked(data, layout));
    if (description.map) {
      label(add_map_view(entry, path + (errors ? "/map/I_errors" : "/map/I"), layout,
                         *description.map));
    }
  }
}

void add_result(const Hdf5Node& entry, const Description& description, const Reduction& reduction,
                bool has_monitor) {
  entry.attribute("default", "data");
  entry.field("definition", reduction.axes.size() == 1 ? "NXazint1d" : "NXazint2d");
  entry.field("solid_angle_applied", description.solid_angle_applied);
  entry.field("polarization_applied", description.polarization_applied);
  entry.field("normalization_applied", true);
  entry.field("monitor_applied", has_monitor);
  add_data(entry, description, reduction);
}

void add_entry(const Hdf5Node& root, const Description& description, const RowFacts& first) {
  root.attribute("NX_class", "NXroot").attribute("default", "entry");
  root.attribute("creator", "ringsum");
  const Hdf5Node entry = root.group("entry", "NXentry");
  add_instrument(entry, description);
  add_reduction(entry, description);
  add_lists(entry, description, first);
  const bool has_monitor = !first.row_monitor.empty();
  add_result(entry, description, description.reductions.front(), has_monitor);
  for (const Reduction& reduction : std::span(description.reductions).subspan(1)) {
    const Hdf5Node subentry = entry.group(reduction.name, "NXsubentry");
    add_result(subentry, description, reduction, has_monitor);
    subentry.link("instrument", "/entry/instrument");
    subentry.link("reduction", "/entry/reduction");
  }
}

}  // namespace

std::vector<ResultArray> result_arrays(const Description& description) {
  std::vector<ResultArray> arrays;
  for (const Reduction& reduction : description.reductions) {
    arrays.push_back(result_array(description, reduction, false));
    if (reduction.has_errors()) arrays.push_back(result_array(description, reduction, true));
  }
  return arrays;
}

RowLayout cause_layout(const Description& description) {
  return {"/entry/frames/cause", {description.capacity.frames}, RowLayout::Element::cause};
}

// Built in memory, because libhdf5 does not recover from a write that fails.
Handle skeleton(const Description& description, const RowFacts& first) {
  const char* what = "laying out the output";
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), what);
  check(H5Pset_fapl_core(access, 1 << 18, false), what);
  check(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110), what);
  // So that no length straddles two pages, between which a kill could fall.
  check(H5Pset_alignment(access, 1, sizeof(uint64_t)), what);
  // libhdf5 tries the name on disk first; nothing can be below /dev/null.
  Handle file(H5Fcreate("/dev/null/skeleton", H5F_ACC_TRUNC, H5P_DEFAULT, access), what);
  const Hdf5Node root({H5Gopen2(file, "/", H5P_DEFAULT), what});
  add_entry(root, description, first);
  add_gsas_entry(root, description, first);
  return file;
}

}  // namespace ringsum::nexus
