#include "output/nexus_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "output/nexus_arrays.hpp"
#include "output/nexus_columns.hpp"
#include "output/nexus_gsas.hpp"
#include "output/nexus_map.hpp"
#include "output/nexus_parts.hpp"
#include "output/nexus_resume.hpp"
#include "ringsum/error.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;
using Texts = std::vector<std::string>;

constexpr double hc_kev_angstrom = 12.398419843320026;

// Readers look for these under /entry, whether or not a result has them.
constexpr std::array<std::string_view, 18> entry_members = {"data",
                                                            "definition",
                                                            "frames",
                                                            "instrument",
                                                            "live",
                                                            "map",
                                                            "monitor",
                                                            "monitor_applied",
                                                            "normalization_applied",
                                                            "polarization_applied",
                                                            "reduction",
                                                            "rows",
                                                            "sample",
                                                            "scans",
                                                            "solid_angle_applied",
                                                            "start_time",
                                                            "title",
                                                            pattern_of_cake};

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

void add_reduction(const Hdf5Node& entry, const Description& description, const RowFacts& first) {
  const Hdf5Node reduction = entry.group("reduction", "NXprocess");
  reduction.field("program", "ringsum");
  reduction.field("version", program_version);
  reduction.field("date", now_in_iso_8601());
  reduction.field("reference", "ringsum's manual, docs/reduction.md");
  const bool has_parts = description.parts.count() > 0;
  reduction.field(format_version_path,
                  has_parts ? format_version_with_parts : output_format_version);
  if (has_parts) add_parts_list(reduction, description.parts);
  reduction.field("geometry", description.poni);
  if (!description.geometry_source.empty()) {
    reduction.field("geometry_source", description.geometry_source);
  }
  for (size_t at = 0; at < description.further_ponis.size(); ++at) {
    reduction.field(fmt::format("geometry_{}", at + 2), description.further_ponis[at]);
  }
  reduction.field("arguments", description.arguments);
  const Hdf5Node input = reduction.group("input", "NXparameters");
  for (const Setting& setting : description.settings) {
    std::visit([&](const auto& value) { input.field(setting.name, value); }, setting.value);
  }
  reduction.group("resume", "NXcollection").field(fingerprint_path, description.fingerprint);
  reduction.field(counters_path, counters_checksum(first));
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
  if (column.path == status_path || column.path == row_status_path) label_statuses(field);
}

void add_lists(const Hdf5Node& entry, const Description& description, const RowFacts& first) {
  add_chunked(entry.group("frames", "NXcollection"), cause_layout(description));
  if (!first.row_monitor.empty()) entry.group("monitor", "NXmonitor");

  const ListPlaces shown = lengths_shown(description, first);
  const ListPlaces most = capacities(description, first);
  std::set<std::string> groups = {"/entry/frames", "/entry/monitor", "/entry/reduction/resume"};
  for (const auto& columns : {input_columns(description, first), outcome_columns(description)}) {
    for (const Column& column : columns) {
      const std::string group = column.path.substr(0, column.path.rfind('/'));
      if (groups.insert(group).second) entry.group(group, "NXcollection");
      add_column(entry, column, shown.*column.per, most.*column.per);
    }
  }
}

const char* axis_name(const Reduction& reduction, const Axis& axis) {
  if (&axis == &reduction.axes.back()) return "radial_axis";
  if (axis.kind == Axis::Kind::azimuthal) return "azimuthal_axis";
  if (axis.kind == Axis::Kind::sector) return "sector";
  return axis.kind == Axis::Kind::region ? "region" : "second_axis";
}

void add_axis(const Hdf5Node& data, const std::string& name, const Axis& axis) {
  // NXazint prescribes the labels of a cake's azimuth.
  const bool is_of_cake = name == "azimuthal_axis";
  const std::string quantity = is_of_cake ? "azimuthal" : axis.quantity;
  data.field(name, axis.centres)
      .attribute("long_name", is_of_cake ? "azimuthal bin center" : quantity)
      .attribute("units", axis.symbol)
      .attribute("unit_name", axis.unit)
      .attribute("kind", name_of(axis.kind));
  if (!axis.edges.empty()) {
    data.field(name + "_edges", axis.edges)
        .attribute("long_name", quantity + " bin edges")
        .attribute("units", axis.symbol);
  }
  if (axis.sectors.empty()) return;
  std::vector<double> ranges;
  for (const Range& sector : axis.sectors) ranges.insert(ranges.end(), {sector.low, sector.high});
  data.field("sector_ranges", ranges, {axis.size(), 2}).attribute("units", "degrees");
}

// Null for what neither definition describes.
const char* definition_of(const Reduction& reduction) {
  if (reduction.axes.back().kind != Axis::Kind::radial) return nullptr;
  if (reduction.axes.size() == 1) return "NXazint1d";
  return reduction.axes.front().kind == Axis::Kind::azimuthal ? "NXazint2d" : nullptr;
}

void add_result(const Hdf5Node& entry, const Description& description, const Reduction& reduction,
                bool has_monitor) {
  entry.attribute("default", description.map ? "map" : "data");
  if (const char* definition = definition_of(reduction)) entry.field("definition", definition);
  entry.field("solid_angle_applied", description.solid_angle_applied);
  entry.field("polarization_applied", description.polarization_applied);
  entry.field("normalization_applied", true);
  entry.field("monitor_applied", has_monitor);

  const Hdf5Node data = entry.group("data", "NXdata");
  Texts axes = {"."};
  for (const Axis& axis : reduction.axes) {
    axes.emplace_back(axis_name(reduction, axis));
    add_axis(data, axes.back(), axis);
  }
  data.attribute("signal", "I").attribute("axes", axes);
  data.attribute("interpretation", interpretation_of(reduction));
  for (const bool errors : {false, true}) {
    if (errors && !reduction.has_errors()) continue;
    const ResultArray array = result_array(description, reduction, errors);
    label_results(is_in_parts(description, reduction) ? add_view_of_parts(data, description, array)
                                                      : add_chunked(data, array.layout),
                  reduction, errors);
  }
  if (description.map) add_map(entry, description, reduction, std::span(axes).subspan(1));
}

Texts subentry_names(const Description& description) {
  Texts names;
  for (const Reduction& reduction : std::span(description.reductions).subspan(1)) {
    const std::string name = link_name(reduction.name);
    const bool is_with_1d =
        name == pattern_of_cake && names.empty() && description.reductions.front().axes.size() > 1;
    if (!is_with_1d &&
        (std::ranges::count(entry_members, name) + std::ranges::count(names, name) > 0 ||
         name.starts_with("frames_"))) {
      throw InputError(fmt::format(
          "the output has a use for the name {} already; give the reduction another", name));
    }
    names.push_back(name);
  }
  return names;
}

void add_entry(const Hdf5Node& root, const Description& description, const RowFacts& first) {
  const Texts subentries = subentry_names(description);
  root.attribute("NX_class", "NXroot").attribute("default", "entry");
  root.attribute("creator", "ringsum");
  const Hdf5Node entry = root.group("entry", "NXentry");
  const Scans& scans = first.scans;
  if (!scans.titles[0].empty()) entry.field("title", scans.titles[0]);
  if (!scans.start_times[0].empty()) entry.field("start_time", scans.start_times[0]);
  if (!scans.samples[0].empty()) entry.group("sample", "NXsample").field("name", scans.samples[0]);
  add_instrument(entry, description);
  add_reduction(entry, description, first);
  add_lists(entry, description, first);
  if (description.is_live) {
    const uint8_t no = 0;
    const Hdf5Node finished =
        entry.group("live", "NXcollection")
            .dataset(finished_path, H5T_NATIVE_UINT8, make_space({}), H5P_DEFAULT);
    check(H5Dwrite(finished.id(), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, &no),
          finished_path);
  }
  const bool has_monitor = !first.row_monitor.empty();
  add_result(entry, description, description.reductions.front(), has_monitor);
  if (!subentries.empty()) entry.attribute("subentries", subentries);
  for (const Reduction& reduction : std::span(description.reductions).subspan(1)) {
    const Hdf5Node subentry = entry.group(entry_path(reduction), "NXsubentry");
    add_result(subentry, description, reduction, has_monitor);
    subentry.link("instrument", "/entry/instrument");
    subentry.link("reduction", "/entry/reduction");
  }
}

}  // namespace

// Built in memory, because libhdf5 does not recover from a write that fails.
Handle empty_skeleton(const std::string& name) {
  const char* what = "laying out the output";
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), what);
  check(H5Pset_fapl_core(access, 1 << 18, false), what);
  check(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110), what);
  // So that no length straddles two pages, between which a kill could fall.
  check(H5Pset_alignment(access, 1, sizeof(uint64_t)), what);
  // libhdf5 tries the name on disk first; nothing can be below /dev/null.
  return {H5Fcreate(("/dev/null/" + name).c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), what};
}

Handle skeleton(const Description& description, const RowFacts& first) {
  const char* what = "laying out the output";
  Handle file = empty_skeleton("skeleton");
  const Hdf5Node root({H5Gopen2(file, "/", H5P_DEFAULT), what});
  add_entry(root, description, first);
  add_gsas_entry(root, description, first);
  root.field(contents_path, Survey(Handle(H5Freopen(file), what)).contents());
  return file;
}

}  // namespace ringsum::nexus
