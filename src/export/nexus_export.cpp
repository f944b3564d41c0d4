#include "export/nexus_export.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "geometry/unit.hpp"
#include "output/description.hpp"
#include "output/hdf5_node.hpp"

namespace ringsum {
namespace {

// The file is built in memory, because libhdf5 does not recover from a write that fails.
constexpr double most_export_bytes = 0x1p32;
constexpr double cansas_entry_bytes = 16e3;  // of groups, datasets and attributes

template <class Fill>
std::string bytes_of_file(const char* default_entry, Fill fill) try {
  const char* what = "laying out the export";
  const hdf5::Lock lock;
  const hdf5::Handle access(H5Pcreate(H5P_FILE_ACCESS), what);
  hdf5::check(H5Pset_fapl_core(access, 1 << 24, false), what);
  hdf5::check(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110), what);
  // libhdf5 tries the name on disk first; nothing can be below /dev/null.
  const hdf5::Handle file(H5Fcreate("/dev/null/export", H5F_ACC_TRUNC, H5P_DEFAULT, access), what);
  const Hdf5Node root({H5Gopen2(file, "/", H5P_DEFAULT), what});
  root.attribute("NX_class", "NXroot")
      .attribute("creator", "ringsum")
      .attribute("default", default_entry);
  fill(root);
  hdf5::check(H5Fflush(file, H5F_SCOPE_LOCAL), what);
  std::string bytes(hdf5::check(H5Fget_file_image(file, nullptr, 0), what), '\0');
  hdf5::check(H5Fget_file_image(file, bytes.data(), bytes.size()), what);
  return bytes;
} catch (const hdf5::Error& error) {
  throw RunError(error.what());
}

Hdf5Node float_rows(const Hdf5Node& group, const char* name, const std::vector<int64_t>& shape) {
  Hdf5Node rows = group.dataset(name, H5T_NATIVE_FLOAT, make_space(shape), H5P_DEFAULT);
  rows.attribute("units", "arbitrary units");
  return rows;
}

void put_row(const Hdf5Node& dataset, hsize_t row, const std::vector<float>& values) {
  const char* what = "laying out the export";
  const std::vector<int64_t> shape = hdf5::dimensions(dataset.id());
  std::vector<hsize_t> start(shape.size()), count(shape.begin(), shape.end());
  start[0] = row;
  count[0] = 1;
  const hdf5::Handle stored(H5Dget_space(dataset.id()), what);
  const hdf5::Handle held(H5Screate_simple(int(count.size()), count.data(), nullptr), what);
  hdf5::check(
      H5Sselect_hyperslab(stored, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr),
      what);
  hdf5::check(H5Dwrite(dataset.id(), H5T_NATIVE_FLOAT, held, stored, H5P_DEFAULT, values.data()),
              what);
}

template <class T, class Function>
std::vector<T> for_rows(const Patterns& patterns, Function function) {
  std::vector<T> values;
  values.reserve(patterns.rows().size());
  for (const int64_t row : patterns.rows()) values.push_back(static_cast<T>(function(row)));
  return values;
}

// A result in memory does not say.
std::string slow_kind_of(const ResultRows& result) {
  if (!result.slow_kind.empty()) return result.slow_kind;
  if (result.slow_name == "azimuthal_axis") return "azimuthal";
  return result.slow_name == "second_axis" ? "fibre" : result.slow_name;
}

void add_exported_data(const Hdf5Node& entry, Patterns& patterns) {
  const ResultRows& result = patterns.result();
  const std::vector<double> radial = patterns.axis_of(patterns.rows()[0]).centres;
  const Unit& unit = find_unit(patterns.unit());
  const Hdf5Node data = entry.group("data", "NXdata");
  data.field("radial_axis", radial)
      .attribute("long_name", std::string(unit.long_name))
      .attribute("units", std::string(unit.symbol))
      .attribute("unit_name", patterns.unit())
      .attribute("kind", result.radial_kind.empty() ? "radial" : result.radial_kind.c_str());
  const auto add_edges = [&](const std::string& axis, const std::vector<double>& edges,
                             const std::string& symbol) {
    if (!edges.empty()) data.field(axis + "_edges", edges).attribute("units", symbol);
  };
  add_edges("radial_axis", patterns.axis_of(patterns.rows()[0]).edges, std::string(unit.symbol));
  std::vector<std::string> axes = {".", "radial_axis"};
  std::vector<int64_t> shape = {std::ssize(patterns.rows()), std::ssize(radial)};
  if (!result.slow_name.empty()) {
    data.field(result.slow_name, result.slow)
        .attribute("units", result.slow_symbol)
        .attribute("unit_name", result.slow_unit)
        .attribute("long_name", result.slow_quantity)
        .attribute("kind", slow_kind_of(result));
    add_edges(result.slow_name, result.slow_edges, result.slow_symbol);
    if (result.sector_ranges.size() == 2 * result.slow.size()) {
      data.field("sector_ranges", result.sector_ranges, {std::ssize(result.slow), 2})
          .attribute("units", "degrees");
    }
    axes.insert(axes.begin() + 1, result.slow_name);
    shape.insert(shape.begin() + 1, std::ssize(result.slow));
  }
  data.attribute("signal", "I").attribute("axes", axes);
  data.attribute("interpretation", result.slow_name.empty() ? "spectrum" : "image");

  const Hdf5Node intensity = float_rows(data, "I", shape);
  std::optional<Hdf5Node> errors;
  if (result.has_errors) errors.emplace(float_rows(data, "I_errors", shape));
  const std::vector<float> blank(result.patterns() * radial.size(), NAN);
  for (size_t at = 0; at < patterns.rows().size(); ++at) {
    const int64_t row = patterns.rows()[at];
    const RowValues values =
        patterns.fault_of(row).empty() ? patterns.values_of(row, false) : RowValues{blank, blank};
    put_row(intensity, at, values.intensity);
    if (errors) put_row(*errors, at, values.errors);
  }
  if (!patterns.has_background()) return;

  const Hdf5Node background = entry.group("background", "NXcollection");
  const RowValues values = patterns.background_values();
  shape[0] = 1;
  put_row(float_rows(background, "I", shape), 0, values.intensity);
  if (!values.errors.empty()) put_row(float_rows(background, "I_errors", shape), 0, values.errors);
  background.field("scale", for_rows<double>(patterns, [&](int64_t row) {
                     return patterns.background_scale(row);
                   }));
}

void add_exported_lists(const Hdf5Node& entry, const Patterns& patterns) {
  const ResultRows& result = patterns.result();
  const Hdf5Node frames = entry.group("frames", "NXcollection");
  frames.field("status", for_rows<uint8_t>(patterns, [&](int64_t row) {
                 const FrameStatus status = result.rows[row].status;
                 const bool lacks_scale =
                     status == FrameStatus::integrated && !patterns.fault_of(row).empty();
                 return lacks_scale ? FrameStatus::bad_monitor : status;
               }));
  frames.field("number", patterns.rows());
  frames.field("frames_used",
               for_rows<int64_t>(patterns, [&](int64_t row) { return result.rows[row].frames; }));
  frames.field("point",
               for_rows<int64_t>(patterns, [&](int64_t row) { return result.rows[row].point; }));
  frames.field("scan",
               for_rows<int64_t>(patterns, [&](int64_t row) { return result.rows[row].scan; }));
  const auto times = for_rows<double>(patterns, [&](int64_t row) { return result.rows[row].time; });
  if (std::ranges::any_of(times, [](double time) { return std::isfinite(time); })) {
    frames.field("time", times).attribute("units", "s");
  }
  std::vector<std::string> names, titles;
  std::vector<int64_t> numbers;
  for (const RowScan& scan : result.scans) {
    names.push_back(scan.name);
    titles.push_back(scan.title);
    numbers.push_back(scan.number);
  }
  const Hdf5Node scans = entry.group("scans", "NXcollection");
  scans.field("name", names);
  scans.field("title", titles);
  scans.field("number", numbers);

  const Hdf5Node moving = frames.group("motors", "NXcollection"),
                 standing = scans.group("motors", "NXcollection");
  for (const RowCounter& counter : result.counters) {
    if (!counter.standing.empty())
      standing.field(counter.name, counter.standing).attribute("units", counter.units);
    if (counter.values.empty()) continue;
    const auto values =
        for_rows<double>(patterns, [&](int64_t row) { return result.value(counter, row); });
    moving.field(counter.name, values).attribute("units", counter.units);
    if (counter.name == "monitor" && result.scale && result.scale->monitor) {
      entry.group("monitor", "NXmonitor").field("data", values).attribute("units", counter.units);
    }
  }
}

void add_provenance(const Hdf5Node& entry, const Patterns& patterns, const ExportOptions& options) {
  namespace fs = std::filesystem;
  const ResultRows& result = patterns.result();
  const Hdf5Node reduction = entry.group("reduction", "NXprocess");
  reduction.field("program", "ringsum");
  reduction.field("version", program_version);
  reduction.field("format_version", output_format_version);
  reduction.field("geometry", result.poni);
  const Hdf5Node input = reduction.group("input", "NXparameters");
  input.field("unit", patterns.unit());
  input.field("sum", int64_t{1});
  if (!result.file.empty()) input.field("result", fs::absolute(result.file).native());
  if (patterns.has_background())
    input.field("background", fs::absolute(options.background).native());
  if (result.polarization) input.field("polarization", *result.polarization);
  if (result.wavelength_varies) input.field("wavelength", "frames/motors/wavelength");
  if (result.scale) {
    entry.field("solid_angle_applied", result.scale->solid_angle);
    input.field("normalization", result.scale->normalization);
    if (result.scale->per_steradian) input.field("per_steradian", true);
  }
  if (!result.sample.empty()) entry.group("sample", "NXsample").field("name", result.sample);
  entry.group("instrument", "NXinstrument")
      .group("monochromator", "NXmonochromator")
      .field("wavelength", result.wavelength.value_or(NAN) * 1e10)
      .attribute("units", "angstrom");
}

Hdf5Node sas_group(const Hdf5Node& parent, const std::string& name, const char* nexus_class,
                   const char* sas_class) {
  Hdf5Node group = parent.group(name, nexus_class);
  group.attribute("canSAS_class", sas_class);
  return group;
}

void add_sas_data(const Hdf5Node& entry, const Patterns& patterns, const RelabelledAxis& axis,
                  const RowValues& values, size_t pattern, bool is_absolute) {
  std::vector<double> q, intensity, errors;
  for (size_t bin = 0, at = pattern * axis.bins.size(); bin < axis.bins.size(); ++bin, ++at) {
    if (!std::isfinite(values.intensity[at]) ||
        (!values.errors.empty() && !std::isfinite(values.errors[at])))
      continue;
    q.push_back(axis.centres[bin]);
    intensity.push_back(values.intensity[at]);
    if (!values.errors.empty()) errors.push_back(values.errors[at]);
  }
  const char* units = is_absolute ? "1/cm" : "arbitrary";
  const Hdf5Node data = sas_group(entry, "sasdata", "NXdata", "SASdata");
  data.attribute("signal", "I").attribute("I_axes", "Q").attribute("Q_indices", int64_t{0});
  data.attribute("axes", "Q");  // for NeXus viewers
  data.field("Q", q).attribute("units", std::string(find_unit(patterns.unit()).symbol));
  const Hdf5Node signal = data.field("I", intensity);
  signal.attribute("units", units);
  if (values.errors.empty()) return;
  signal.attribute("uncertainties", "Idev");
  data.field("Idev", errors).attribute("units", units);
}

void describe_sas_entry(const Hdf5Node& entry, const ResultRows& result, int64_t row,
                        size_t pattern) {
  entry.attribute("version", "1.1").attribute("default", "sasdata");
  entry.field("definition", "NXcanSAS");
  const std::string name = !result.sample.empty() ? result.sample
                           : result.file.empty()  ? "ringsum"
                                                  : result.file.stem().string();
  const std::string part =
      result.slow_name.empty()
          ? ""
          : fmt::format(", {} {:g}", result.has_azimuths() ? "chi" : result.slow_name,
                        result.slow[pattern]);
  entry.field("title", fmt::format("{}, row {}{}", name, row, part));
  entry.field("run", std::to_string(row));
  if (const std::optional<double> wavelength = result.wavelength_of(row)) {
    const Hdf5Node source =
        sas_group(sas_group(entry, "sasinstrument", "NXinstrument", "SASinstrument"), "sassource",
                  "NXsource", "SASsource");
    source.field("probe", "x-ray");
    source.field("incident_wavelength", *wavelength * 1e10).attribute("units", "angstrom");
  }
  const Hdf5Node counters = entry.group("counters", "NXcollection");
  for (const RowCounter& counter : result.counters) {
    if (!counter.values.empty())
      counters.field(counter.name, result.value(counter, row)).attribute("units", counter.units);
  }
}

}  // namespace

void check_nexus_export(const Patterns& patterns, bool is_cansas) {
  const ResultRows& result = patterns.result();
  if (is_cansas && find_unit(patterns.unit()).quantity != Quantity::q) {
    throw InputError(fmt::format("NXcanSAS holds q_A^-1 or q_nm^-1, not {}", patterns.unit()));
  }
  if (!is_cansas && !patterns.has_one_axis()) {
    throw InputError(
        fmt::format("the wavelength of {} varies, so its rows share no axis in {}; export text, or "
                    "leave out --unit",
                    result.label(), patterns.unit()));
  }
  const double values = double(result.radial.size()) * (result.has_errors ? 2 : 1);
  const double bytes =
      double(patterns.rows().size() * result.patterns()) *
      (is_cansas ? cansas_entry_bytes + 8 * (values + double(result.radial.size())) : 4 * values);
  if (bytes > most_export_bytes) {
    throw InputError(
        fmt::format("the export of {} would pass the limit of 4 GiB for one file; take a part at a "
                    "time with --rows",
                    result.label()));
  }
}

std::string nexus_bytes(Patterns& patterns, const ExportOptions& options) {
  return bytes_of_file("entry", [&](const Hdf5Node& root) {
    const Hdf5Node entry = root.group("entry", "NXentry");
    entry.attribute("default", "data");
    add_exported_data(entry, patterns);
    add_exported_lists(entry, patterns);
    add_provenance(entry, patterns, options);
  });
}

std::string cansas_bytes(Patterns& patterns, const ExportOptions& options) {
  const ResultRows& result = patterns.result();
  // Readers take entries in the order of their names.
  const size_t digits =
      std::max<size_t>(2, std::to_string(patterns.rows().size() * result.patterns()).size());
  const auto entry_name = [&](int64_t number) {
    return fmt::format("sasentry{:0{}}", number, digits);
  };
  return bytes_of_file(entry_name(1).c_str(), [&](const Hdf5Node& root) {
    int64_t entries = 0;
    for (const int64_t row : patterns.rows()) {
      if (!patterns.fault_of(row).empty()) continue;
      const RowValues values = patterns.values_of(row, false);
      const RelabelledAxis& axis = patterns.axis_of(row);
      for (size_t pattern = 0; pattern < result.patterns(); ++pattern) {
        const auto own =
            std::span(values.intensity).subspan(pattern * axis.bins.size(), axis.bins.size());
        if (std::ranges::none_of(own, [](float value) { return std::isfinite(value); })) continue;
        const Hdf5Node entry = sas_group(root, entry_name(++entries), "NXentry", "SASentry");
        describe_sas_entry(entry, result, row, pattern);
        add_sas_data(entry, patterns, axis, values, pattern, options.absolute);
      }
    }
  });
}

}  // namespace ringsum
