#include "output/nexus_gsas.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "output/nexus_columns.hpp"

namespace ringsum::nexus {
namespace {

// GSAS-II sets the sample's temperature, time or angles from any name that holds such a word in
// lower case, as count_time and machine_current do, and assumes kelvins, seconds and degrees.
bool would_mislead_gsas(const std::string& name, const std::string& units) {
  const auto holds = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (holds("temperature")) return !units.empty() && units != "K";
  if (name == "time" || name == "elapsed_time") return !units.empty() && units != "s";
  if (name == "chi" || name == "phi" || name == "omega") {
    return !units.empty() && !units.starts_with("deg");
  }
  return holds("time") || holds("chi") || holds("phi") || holds("omega");
}

void link_motors(const Hdf5Node& entry, const Description& description, const RowFacts& first) {
  const Hdf5Node motors = entry.group("motors", "NXcollection");
  const char* of_rows = description.grouping.sums_frames() ? row_motors_path : frame_motors_path;
  std::set<std::string> taken;
  for (const Column& column : input_columns(description, first)) {
    if (!column.path.starts_with(of_rows)) continue;
    std::string name = column.path.substr(column.path.rfind('/') + 1);
    if (would_mislead_gsas(name, column.units)) {
      std::ranges::transform(name, name.begin(),
                             [](unsigned char letter) { return std::toupper(letter); });
    }
    motors.soft_link(unique_link_name(name, taken), column.path);
  }
}

void add_sectors_as_cake(const Hdf5Node& entry, const Reduction& reduction) {
  entry.field("definition", "NXazint2d");
  const Hdf5Node data = entry.group("data", "NXdata");
  data.attribute("signal", "I").attribute("interpretation", "image");
  data.attribute("axes", std::vector<std::string>{".", "azimuthal_axis", "radial_axis"});
  data.soft_link("azimuthal_axis", "/entry/data/sector");
  data.soft_link("radial_axis", "/entry/data/radial_axis");
  data.soft_link("I", "/entry/data/I");
  if (reduction.has_errors()) data.soft_link("I_errors", "/entry/data/I_errors");
}

}  // namespace

void add_gsas_entry(const Hdf5Node& root, const Description& description, const RowFacts& first) {
  const Reduction& reduction = description.reductions.front();
  const Axis::Kind slower = reduction.axes.front().kind;
  const bool is_readable =
      reduction.axes.size() == 1 || slower == Axis::Kind::azimuthal || slower == Axis::Kind::sector;
  if (description.radial().unit != "2th_deg" || !is_readable) return;
  const Hdf5Node entry = root.group("azint", "NXentry");
  entry.attribute("default", "data");
  entry.group("reduction", "NXprocess").group("input", "NXparameters");
  const auto link = [&](const std::string& name) { entry.soft_link(name, "/entry/" + name); };
  for (const char* name :
       {"instrument", "monitor_applied", "normalization_applied", "polarization_applied",
        "solid_angle_applied", "reduction/date", "reduction/program", "reduction/reference",
        "reduction/version", "reduction/input/unit"}) {
    link(name);
  }
  if (slower == Axis::Kind::sector) {
    add_sectors_as_cake(entry, reduction);
  } else {
    link("data");
    link("definition");
  }
  if (!first.scans.samples[0].empty()) link("sample");
  if (description.polarization_applied) {
    entry.soft_link("reduction/input/polarization_factor", "/entry/reduction/input/polarization");
  }
  if (!first.row_monitor.empty()) link("monitor");
  const bool sums_frames = description.grouping.sums_frames();
  entry.soft_link("status", sums_frames ? row_status_path : status_path);
  link_motors(entry, description, first);
}

}  // namespace ringsum::nexus
