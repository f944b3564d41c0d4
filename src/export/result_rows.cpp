#include "export/result_rows.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "hdf5/samples.hpp"
#include "output/description.hpp"
#include "output/part_checks.hpp"
#include "output/part_reader.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

using hdf5::Node;

// A file may have been edited, so no list is trusted to be as long as its neighbours.
double entry_of(const std::vector<double>& list, int64_t place, double absent = NAN) {
  return place >= 0 && place < std::ssize(list) ? list[place] : absent;
}

int64_t whole_entry(const std::vector<double>& list, int64_t place, int64_t absent) {
  const double number = entry_of(list, place);
  return std::abs(number) < 0x1p53 ? static_cast<int64_t>(number) : absent;
}

std::vector<std::string> texts_in(const Node& node) {
  return node.is_dataset() ? hdf5::read_strings(node.id()) : std::vector<std::string>();
}

Node find_reduction(const Node& entry, const std::string& name) {
  if (name.empty()) return entry;
  std::vector<std::string> known = entry.children();
  std::erase_if(known, [&](const std::string& child) {
    return (entry / child).attribute("NX_class") != "NXsubentry";
  });
  if (std::ranges::count(known, name) > 0) return entry / name;
  throw InputError(fmt::format(
      "{} has no reduction named {}; {}", entry.file().string(), in_quotes(name),
      known.empty() ? "it has only its first" : fmt::format("it has {}", fmt::join(known, ", "))));
}

void read_axes(const Node& entry, const Node& data, ResultRows& result) {
  result.radial = (data / "radial_axis").numbers();
  result.unit = (data / "radial_axis").attribute("unit_name");
  result.radial_kind = (data / "radial_axis").attribute("kind");
  result.radial_edges = (data / "radial_axis_edges").numbers();
  result.sector_ranges = (data / "sector_ranges").numbers();
  if (result.unit.empty()) result.unit = (entry / "reduction/input/unit").text();
  for (const char* name : {"azimuthal_axis", "sector", "region", "second_axis"}) {
    const Node axis = data / name;
    if (!axis.is_dataset()) continue;
    result.slow_name = name;
    result.slow = axis.numbers();
    result.slow_unit = axis.attribute("unit_name");
    result.slow_symbol = axis.attribute("units");
    result.slow_kind = axis.attribute("kind");
    result.slow_quantity = axis.attribute("long_name");
    result.slow_edges = (data / (result.slow_name + "_edges")).numbers();
  }
}

void read_settings(const Node& entry, ResultRows& result) {
  const Node input = entry / "reduction/input";
  const double angstroms = (entry / "instrument/monochromator/wavelength").number().value_or(NAN);
  if (angstroms > 0) result.wavelength = angstroms / 1e10;
  const bool may_vary =
      !(input / "wavelength").text().empty() || (entry / "reduction/geometry_source").found();
  const RowCounter* wavelength = result.counter("wavelength");
  result.wavelength_varies = may_vary && wavelength != nullptr && wavelength->units == "m";
  result.polarization = (input / "polarization").number();
  result.empty = static_cast<float>((input / "empty").number().value_or(NAN));
  const bool is_merged = (input / "merge").found() || (input / "merge_with").found();
  result.scale = {(entry / "monitor/data").found(),
                  (entry / "solid_angle_applied").number().value_or(1) != 0,
                  is_merged || (input / "per_steradian").found(),
                  (input / "normalization").number().value_or(1)};
  result.poni = (entry / "reduction/geometry").text();
  result.sample = (entry / "sample/name").text();
  result.camera = (input / "camera").text();
  result.inputs = texts_in(input / "inputs");
}

// A scan's name begins with its file, perhaps from a working folder that is not recorded. So it is
// sought among the files, which are keyed by their names reversed.
std::filesystem::path file_of_scan(const std::string& name,
                                   const std::set<std::string>& reversed_files) {
  std::string file = std::filesystem::path(name.substr(0, name.rfind("::"))).lexically_normal();
  while (file.starts_with("../")) file.erase(0, 3);
  const std::string ending =
      std::string(file.rbegin(), file.rend()) + (file.starts_with('/') ? "" : "/");
  const auto found = reversed_files.lower_bound(ending);
  if (found == reversed_files.end() || !found->starts_with(ending)) return file;
  return std::string(found->rbegin(), found->rend());
}

void read_scans(const Node& entry, ResultRows& result) {
  result.files = texts_in(entry / "frames/files");
  std::set<std::string> reversed_files;
  for (const std::string& file : result.files) reversed_files.emplace(file.rbegin(), file.rend());
  const std::vector<std::string> datasets = texts_in(entry / "frames/datasets");
  const bool is_hdf5 = std::ranges::count(datasets, "") < std::ssize(datasets);
  const std::vector<std::string> titles = texts_in(entry / "scans/title");
  const std::vector<double> numbers = (entry / "scans/number").numbers();
  for (const std::string& name : texts_in(entry / "scans/name")) {
    const size_t at = result.scans.size();
    const int64_t number = whole_entry(numbers, int64_t(at), -1);
    result.scans.push_back({name, number < 0 ? int64_t(at) + 1 : number,
                            at < titles.size() ? titles[at] : "",
                            is_hdf5 ? file_of_scan(name, reversed_files) : ""});
  }
}

struct FrameRun {
  int64_t first = 0;
  int64_t count = 1;
};

std::vector<FrameRun> read_origins(const Node& entry, const Node& rows,
                                   const std::vector<double>& statuses, ResultRows& result) {
  const Node frames = entry / "frames";
  const auto of_rows = [&](const char* name) { return (rows / name).numbers(); };
  const auto of_frames = [&](const char* name) { return (frames / name).numbers(); };
  const std::vector<double> firsts = of_rows("first_frame"), counts = of_rows("frame_count"),
                            used = of_rows("frames_used"), times = of_rows("time"),
                            scans = of_frames("scan"), points = of_frames("point"),
                            files = of_frames("source_file");
  const bool is_mean = (entry / "reduction/input/merge").found();
  std::vector<FrameRun> runs;
  for (int64_t row = 0; row < std::ssize(statuses); ++row) {
    const FrameRun run = {whole_entry(firsts, row, row), whole_entry(counts, row, 1)};
    const int64_t scan = whole_entry(scans, run.first, -1),
                  file = whole_entry(files, run.first, -1);
    runs.push_back(run);
    const auto status = static_cast<FrameStatus>(whole_entry(statuses, row, 4));
    result.rows.push_back({status == FrameStatus::partial ? FrameStatus::integrated : status,
                           is_mean ? 1 : whole_entry(used, row, run.count),
                           scan < std::ssize(result.scans) ? scan : -1,
                           whole_entry(points, run.first, row),
                           file < std::ssize(result.files) ? file : -1, entry_of(times, row)});
  }
  return runs;
}

// Outputs of release 0.1 have no means for summed rows.
std::vector<double> row_means(const std::vector<double>& values,
                              const std::vector<FrameRun>& runs) {
  std::vector<double> means;
  for (const FrameRun& run : runs) {
    const bool is_within =
        run.first >= 0 && run.count > 0 && run.first + run.count <= std::ssize(values);
    const auto first = values.begin() + (is_within ? run.first : 0);
    means.push_back(is_within ? std::accumulate(first, first + run.count, 0.0) / double(run.count)
                              : NAN);
  }
  return means;
}

void read_counters(const Node& entry, const std::vector<FrameRun>& runs, ResultRows& result) {
  std::map<std::string, RowCounter> counters;
  const auto each_in = [&](const char* group, const auto& take) {
    const Node motors = entry / group;
    for (const std::string& name : motors.children()) {
      const Node motor = motors / name;
      RowCounter& counter = counters.try_emplace(name, RowCounter{name}).first->second;
      counter.units = motor.attribute("units");
      take(counter, motor);
    }
  };
  each_in("scans/motors",
          [](RowCounter& counter, const Node& list) { counter.standing = list.numbers(); });
  each_in("rows/motors",
          [](RowCounter& counter, const Node& list) { counter.values = list.numbers(); });
  each_in("frames/motors", [&](RowCounter& counter, const Node& list) {
    if (counter.values.empty()) counter.values = row_means(list.numbers(), runs);
  });
  if (const Node monitor = entry / "monitor/data"; monitor.found()) {
    counters.try_emplace("monitor",
                         RowCounter{"monitor", monitor.attribute("units"), monitor.numbers()});
  }
  for (auto& [name, counter] : counters) result.counters.push_back(std::move(counter));
}

// Of the first `rows`, each of which has `bins`. They are empty if there is no such array.
auto row_reader(const Node& entry, const Node& array, int64_t rows, size_t bins) {
  std::shared_ptr<nexus::PartReader> parts;
  if (nexus::PartReader::is_needed(entry, array)) {
    parts = std::make_shared<nexus::PartReader>(entry, array, 0, rows);
  }
  return [array, bins, parts, shape = array.dimensions()](int64_t row) {
    std::vector<float> values(array.found() ? bins : 0);
    if (values.empty()) return values;
    try {
      const hdf5::Lock lock;
      nexus::Slab slab = {{shape.begin(), shape.end()}, hsize_t(row)};
      slab.shape[0] = 1;
      parts ? parts->read(slab, values.data())
            : nexus::read_slab(array.id(), slab, H5T_NATIVE_FLOAT, values.data());
    } catch (const hdf5::Error& error) {
      throw InputError(fmt::format("row {} of {}: {}", row, array.name(), error.what()));
    }
    return values;
  };
}

void open_values(const Node& entry, const Node& data, ResultRows& result) {
  const Node intensity = data / "I", errors = data / "I_errors";
  result.has_errors = errors.found();
  std::vector<int64_t> row_shape = {std::ssize(result.radial)};
  if (!result.slow_name.empty()) row_shape.insert(row_shape.begin(), std::ssize(result.slow));
  const std::vector<int64_t> shape = intensity.dimensions();
  const size_t bins = result.patterns() * result.radial.size();
  if (shape.empty() || shape[0] < std::ssize(result.rows) || result.rows.empty() || bins == 0 ||
      bins > limits::bins || !std::ranges::equal(std::span(shape).subspan(1), row_shape) ||
      (result.has_errors && errors.dimensions() != shape)) {
    throw InputError(result.label() +
                     " is incomplete: its intensities, axes and statuses do not fit each other");
  }
  hdf5::lend_filters();
  const auto read_intensity = row_reader(entry, intensity, std::ssize(result.rows), bins);
  const auto read_errors = row_reader(entry, errors, std::ssize(result.rows), bins);
  result.read = [=](int64_t row) { return RowValues{read_intensity(row), read_errors(row)}; };
}

}  // namespace

const RowCounter* ResultRows::counter(const std::string& name) const {
  const auto found = std::ranges::find(counters, name, &RowCounter::name);
  return found == counters.end() ? nullptr : &*found;
}

double ResultRows::value(const RowCounter& counter, int64_t row) const {
  const double own = entry_of(counter.values, row);
  return std::isnan(own) ? entry_of(counter.standing, rows[row].scan) : own;
}

std::optional<double> ResultRows::wavelength_of(int64_t row) const {
  return wavelength_varies ? value(*counter("wavelength"), row) : wavelength;
}

std::optional<double> ResultRows::temperature_of(int64_t row) const {
  const auto is_temperature = [](const RowCounter& other) {
    return lower_case(other.name).find("temperature") != std::string::npos;
  };
  const RowCounter* found = counter("temperature");
  if (found == nullptr && std::ranges::count_if(counters, is_temperature) == 1) {
    found = &*std::ranges::find_if(counters, is_temperature);
  }
  if (found == nullptr || (!found->units.empty() && found->units != "K")) return std::nullopt;
  const double kelvin = value(*found, row);
  return kelvin > 0 ? std::optional(kelvin) : std::nullopt;
}

ResultRows open_result(const std::filesystem::path& file, const std::string& reduction) try {
  const Node root = Node::root(file);
  if (!root.found()) throw InputError(fmt::format("{}: {}", file.string(), root.fault().cause));
  nexus::refuse_part(root);
  const Node entry = root / "entry";
  if ((entry / "reduction/program").text() != "ringsum") {
    throw InputError(fmt::format(
        "{} is not a NeXus output of ringsum; `ringsum integrate` makes one from frames",
        file.string()));
  }
  if ((entry / "reduction/format_version").number() > format_version_with_parts) {
    throw InputError(file.string() + " has the layout of a later ringsum");
  }
  const Node data = find_reduction(entry, reduction) / "data";
  // Before all else: in a growing file, only what is read after a row's status surely covers it.
  const Node rows = entry / ((entry / "rows/status").found() ? "rows" : "frames");
  const std::vector<double> statuses = (rows / "status").numbers();
  ResultRows result;
  result.file = file;
  read_axes(entry, data, result);
  read_scans(entry, result);
  read_counters(entry, read_origins(entry, rows, statuses, result), result);
  read_settings(entry, result);
  open_values(entry, data, result);
  return result;
} catch (const hdf5::Error& error) {
  throw InputError(fmt::format("{}: {}", file.string(), error.what()));
}

}  // namespace ringsum
