#include "source/files/geometry_changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "common/names.hpp"
#include "common/text.hpp"
#include "hdf5/transformations.hpp"
#include "source/files/columns.hpp"
#include "source/files/image_stack.hpp"

namespace ringsum {
namespace {

using hdf5::Node;
using Kind = GeometryChange::Kind;

enum class Measure : uint8_t { wavelength, energy, distance, shift, centre, angle, radians };

// The last part of a field's name, in lower case and without punctuation.
std::string bare_name(std::string_view field) {
  std::string name = lower_case(field.substr(field.rfind('/') + 1));
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
}

std::optional<Measure> measure_of(const std::string& field) {
  using enum Measure;
  static const auto known = [] {
    std::map<std::string, Measure> names;
    const auto add = [&](Measure measure, std::initializer_list<const char*> list) {
      for (const char* name : list) names[name] = measure;
    };
    add(wavelength, {"wavelength", "incidentwavelength", "sourcewavelength", "xraywavelength",
                     "beamwavelength", "wavelen"});
    add(energy, {"energy", "incidentenergy", "photonenergy", "beamenergy", "monoenergy",
                 "dcmenergy", "xrayenergy"});
    add(distance, {"distance", "detectordistance", "sampledistance", "sampledetectordistance",
                   "detdist", "detdistance", "sdd", "distanc"});
    add(shift, {"detx", "dety", "detz", "detectorx", "detectory", "detectorz"});
    add(centre, {"beamcenterx", "beamcentery", "beamx", "beamy", "center1", "center2"});
    add(angle, {"detector2theta", "twotheta", "tth", "polarangle", "azimuthalangle"});
    add(radians, {"detectorrotation1", "detectorrotation2", "detectorrotation3"});
    return names;
  }();
  const std::string name = bare_name(field);
  for (const std::string_view unit : {"", "kev", "ev", "mm", "angstrom", "deg"}) {
    if (!name.ends_with(unit)) continue;
    const auto found = known.find(name.substr(0, name.size() - unit.size()));
    if (found != known.end()) return found->second;
  }
  return std::nullopt;
}

bool has_measure(const std::string& field) { return measure_of(field).has_value(); }

// A counter may only share the name: the ring's energy, a silicon drift detector, a beam monitor.
bool measures_something_else(const Column& column, const Scan& scan, OpenFile& open) {
  static const std::set<std::string> other_units = {"counts", "count", "cts", "cps", "au",
                                                    "v",      "mv",    "ma",  "gev", "mev",
                                                    "j",      "mj",    "uj",  "s",   "hz"};
  if (other_units.contains(bare_name(column.units))) return true;
  const std::string name = bare_name(column.name);
  if (name != "sdd" && name != "beamx" && name != "beamy" && name != "distance") return false;
  if (scan.image) return column.list == "counter";
  const Node motors = open.root(scan.file) / scan.entry / "instrument/positioners";
  if (motors.found()) return !(motors / column.name).found();
  return name != "distance" && !column.is_scalar && !hdf5::metres_per(column.units);
}

void add_field(const Scan& scan, const Node& node, const std::string& name, Columns& columns) {
  // Any other length is a spectrum, or belongs to pixels.
  const std::vector<int64_t> sizes = node.dimensions();
  double count = 1;
  for (const int64_t size : sizes) count *= size;
  if (!node.is_dataset() || (count != 1 && sizes.size() > 1 && count != unsliced_frames(scan))) {
    return;
  }
  std::optional<Column> column = column_at(node, name);
  if (!column) return;
  column->is_scalar = count == 1;
  apply_slice(scan, *column);
  columns.push_back(std::move(*column));
}

// Each link goes under a name that says what it does.
void add_chain(const Scan& scan, const Node& group, const std::string& target, Columns& columns) {
  for (const Node& link : hdf5::links_of_chain(group, target)) {
    const std::vector<double> axis = hdf5::number_attributes(link.id(), "vector");
    const bool is_along_beam = axis.size() == 3 && axis[0] == 0 && axis[1] == 0;
    const size_t before = columns.size();
    add_field(scan, link, link.path().substr(link.path().rfind('/') + 1), columns);
    if (columns.size() == before) continue;
    columns.back().list = link.attribute("transformation_type") == "rotation" ? "two_theta"
                          : is_along_beam                                     ? "distance"
                                                                              : "det_x";
  }
}

void add_detector(const Scan& scan, const Node& detector, Columns& columns) {
  for (const char* path : {"distance", "detector_distance", "beam_center_x", "beam_center_y",
                           "two_theta", "wavelength", "goniometer/two_theta",
                           "detectorSpecific/photon_energy", "collection/beam_energy"}) {
    add_field(scan, detector / path, std::string("detector/") + path, columns);
  }
  for (const char* path : {"polar_angle", "azimuthal_angle"}) {
    const Node angle = detector / path;  // may have a value for each pixel
    if (angle.number() || angle.dimensions() == std::vector{unsliced_frames(scan)}) {
      add_field(scan, angle, std::string("detector/") + path, columns);
    }
  }
  add_chain(scan, detector, (detector / "depends_on").text(), columns);
  const Node module = detector / "module";
  add_chain(scan, module, (module / "fast_pixel_direction").attribute("depends_on"), columns);
}

void add_wavelengths(const Scan& scan, const Node& group, const std::string& path,
                     Columns& columns) {
  if (!group.is_group() || (group / "incident_wavelength_weights").found()) return;
  for (const char* name : {"incident_wavelength", "wavelength", "incident_energy", "energy"}) {
    add_field(scan, group / name, fmt::format("{}/{}", path, name), columns);
  }
}

void add_beam(const Scan& scan, const Node& root, Columns& columns) {
  // Bliss has a group for each of hundreds of motors, which would all have to be opened.
  constexpr size_t most_asked_for_class = 32;
  const Node entry = root / scan.entry;
  Node instrument = entry / "instrument";
  if (!instrument.found() && !scan.detector.empty()) {
    instrument = root / hdf5::parent_of(scan.detector);
  }
  const std::vector<std::string> names = instrument.children();
  for (const std::string& name : names) {
    const std::string bare = bare_name(name);
    bool is_beam = bare == "beam" || bare == "monochromator" || bare == "mono" || bare == "dcm";
    if (!is_beam && names.size() <= most_asked_for_class && bare != "detector") {
      const std::string kind = (instrument / name).attribute("NX_class");
      is_beam = kind == "NXbeam" || kind == "NXmonochromator";
    }
    if (is_beam) add_wavelengths(scan, instrument / name, "instrument/" + name, columns);
    // CXI's photon energy. One for each shot is an FEL's, which jitters more than the limit.
    if (name == "source_1" && (instrument / name / "energy").number()) {
      add_field(scan, instrument / name / "energy", "source_1/energy", columns);
    }
  }
  add_wavelengths(scan, entry / "sample/beam", "sample/beam", columns);
}

// The most trusted fields come first.
Columns read_statements(const Scan& scan, OpenFile& open) {
  Columns columns;
  if (!scan.image && (scan.entry != "/" || !scan.detector.empty())) {
    const Node& root = open.root(scan.file);
    try {
      add_beam(scan, root, columns);
      if (!scan.detector.empty()) add_detector(scan, root / scan.detector, columns);
    } catch (const InputError&) {
      return columns;  // damage to these fields spoils no frame
    }
  }
  Columns listed = columns_of(scan, open, has_measure);
  std::erase_if(listed,
                [&](const Column& column) { return measures_something_else(column, scan, open); });
  for (Column& column : listed) {
    column.list.clear();
    column.is_scalar |= column.values.size() == 1;
  }
  std::ranges::move(listed, std::back_inserter(columns));
  return columns;
}

// How the values of one field are compared.
struct Scale {
  Kind kind = Kind::position;
  const char* subject = "the detector's position";
  double relative = 0, absolute = 0;  // what an encoder's jitter may amount to
  std::optional<double> factor{};     // to metres or radians, if the units are known
  bool is_inverse = false;            // an energy, compared as a wavelength
  bool zero_is_unknown = true;

  double apply(double value) const { return factor.value_or(1) * (is_inverse ? 1 / value : value); }
};

std::optional<Scale> scale_of(Measure measure, const std::string& units) {
  namespace jitter = hdf5::jitter;
  const std::optional<double> metres = hdf5::metres_per(units);
  const auto turning = [&](const char* otherwise) {
    return Scale{.subject = "the detector's angle",
                 .absolute = jitter::radians,
                 .factor = hdf5::radians_per(hdf5::radians_per(units) ? units : otherwise),
                 .zero_is_unknown = false};
  };
  switch (measure) {
    case Measure::wavelength:
      return Scale{Kind::wavelength, "the wavelength", jitter::of_wavelength, 0, metres};
    case Measure::energy:
      return Scale{Kind::wavelength,
                   "the wavelength",
                   jitter::of_wavelength,
                   0,
                   hdf5::wavelength_at_one(units),
                   true};
    case Measure::distance:
      return Scale{Kind::distance, "the detector's distance", jitter::of_length,
                   metres ? jitter::metres : 0, metres};
    case Measure::centre:
      return Scale{Kind::position, "the beam centre", 0, metres ? jitter::metres : jitter::pixels,
                   metres};
    case Measure::shift:
      return Scale{.relative = jitter::of_length,
                   .absolute = jitter::metres,
                   .factor = metres.value_or(1e-3),  // motors count in millimetres
                   .zero_is_unknown = false};
    case Measure::angle:
      return turning("deg");
    case Measure::radians:
      return turning("rad");
  }
  return std::nullopt;
}

class Comparison {
 public:
  explicit Comparison(const FrameSelection& frames) : frames_(frames) {}

  std::vector<GeometryChange> changes;

  void add(const Scan& scan, int64_t first_frame, const Columns& columns) {
    std::set<Kind> led;
    for (const Column& column : columns) {
      const bool is_link = !column.list.empty();
      const std::optional<Measure> measure = measure_of(is_link ? column.list : column.name);
      std::optional<Scale> scale = measure ? scale_of(*measure, column.units) : std::nullopt;
      if (!scale) continue;
      if (is_link) scale->zero_is_unknown = false;
      const std::string units = scale->factor ? "" : column.units + '?';
      compare(scan, first_frame, column, *scale,
              fmt::format("{} {} {}", column.list, column.name, units));
      // One file may state an energy, where the next states a wavelength.
      const bool can_lead = scale->factor && scale->kind != Kind::position && !is_link;
      if (can_lead && column.values[0] > 0 && led.insert(scale->kind).second) {
        compare(scan, first_frame, column, *scale, scale->subject);
      }
    }
  }

 private:
  struct First {
    double value = 0;
    std::string text;
  };

  void compare(const Scan& scan, int64_t first_frame, const Column& column, const Scale& scale,
               const std::string& key) {
    if (std::ranges::count(changes, scale.kind, &GeometryChange::kind) > 0) return;
    const int64_t stated_frames = column.is_scalar ? scan.frames() : std::ssize(column.values);
    const int64_t begin = frames_.before(first_frame);
    int64_t end = frames_.before(first_frame + std::min(stated_frames, scan.frames()));
    if (column.is_scalar) end = std::min(end, begin + 1);
    auto first = firsts_.find(key);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t frame = frames_.first + i * frames_.step;
      const double stated = column.values[column.is_scalar ? 0 : frame - first_frame];
      const bool is_unknown = stated == 0 || (stated < 0 && scale.kind == Kind::wavelength);
      if (!std::isfinite(stated) || (scale.zero_is_unknown && is_unknown)) continue;
      const auto text = [&] {
        return fmt::format("{} is {:.7g}{}{} at frame {}, in {}", column.name, stated,
                           column.units.empty() ? "" : " ", column.units, frame, scan.name());
      };
      const double value = scale.apply(stated);
      if (first == firsts_.end()) first = firsts_.emplace(key, First{value, text()}).first;
      const double jitter = std::max(scale.relative * std::abs(value), scale.absolute);
      if (std::abs(value - first->second.value) <= jitter) continue;
      changes.push_back(
          {scale.kind, frame,
           fmt::format("{} changes: {}, but {}", scale.subject, first->second.text, text())});
      return;
    }
  }

  FrameSelection frames_;
  std::map<std::string, First> firsts_;
};

// Rows come as stored, so a geometry serves only images that are stored the same way up.
std::optional<GeometryChange> find_turned_image(std::span<const Scan> scans, int64_t frame) {
  const Scan* first = nullptr;
  for (const Scan& scan : scans) {
    if (scan.image && first == nullptr) first = &scan;
    if (scan.image && scan.image->raster() != first->image->raster()) {
      return GeometryChange{
          Kind::position, frame,
          fmt::format("the images' orientation changes: it is {} in {}, but {} in {}",
                      first->image->raster(), first->name(), scan.image->raster(), scan.name())};
    }
    frame += scan.frames();
  }
  return std::nullopt;
}

}  // namespace

std::vector<GeometryChange> find_geometry_changes(const std::vector<Scan>& scans,
                                                  const FrameSelection& frames) {
  if (frames.count < 2) return {};
  size_t begin = 0, end = 0;
  int64_t skipped = 0;
  for (int64_t frame = 0; end < scans.size() && frames.before(frame) < frames.count; ++end) {
    frame += scans[end].frames();
    if (frames.before(frame) > 0) continue;
    begin = end + 1;
    skipped = frame;
  }
  const auto taken = std::span(scans).subspan(begin, end - begin);
  if (const auto turned = find_turned_image(taken, skipped)) return {*turned};
  if (!may_have_columns(taken, has_measure)) return {};
  Comparison comparison(frames);
  for_each_scan(taken, read_statements, [&](const Scan& scan, int64_t first, Columns& columns) {
    comparison.add(scan, skipped + first, columns);
  });
  std::ranges::sort(comparison.changes, {}, &GeometryChange::frame);
  return comparison.changes;
}

std::vector<GeometryChange> changes_between(const StatedGeometry& first,
                                            const StatedGeometry& later) {
  std::vector<GeometryChange> changes;
  const auto compare = [&](Kind kind, const char* subject, double before, double now,
                           double share) {
    if (before == 0 || now == 0 || std::abs(now - before) <= share * before) return;
    changes.push_back({kind, 0,
                       fmt::format("{} changes from {:g} m in the first series to {:g} m", subject,
                                   before, now)});
  };
  compare(Kind::wavelength, "the wavelength", first.wavelength.value_or(0),
          later.wavelength.value_or(0), hdf5::jitter::of_wavelength);
  compare(Kind::distance, "the detector's distance", first.distance, later.distance,
          hdf5::jitter::of_length);
  return changes;
}

GeometryWatch watch_geometry() {
  return [comparison = Comparison({0, 1, 1})](const Scan& scan) mutable {
    OpenFile open;
    comparison.add(scan, 0, read_statements(scan, open));
    return std::exchange(comparison.changes, {});
  };
}

}  // namespace ringsum
