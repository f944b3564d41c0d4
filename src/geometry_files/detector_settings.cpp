#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry/detector_model.hpp"
#include "geometry_files/detectors.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

std::optional<Shape> read_shape(Settings& config, std::string_view key) {
  std::vector<double> sizes = config.numbers(key);
  if (sizes.empty()) return std::nullopt;
  if (sizes.size() == 1 && key == "binning") sizes.push_back(sizes[0]);
  const auto is_count = [](double size) { return size >= 1 && size == std::floor(size); };
  if (sizes.size() != 2 || !is_count(sizes[0]) || !is_count(sizes[1])) {
    config.refuse(key, "expected [rows, columns], two whole numbers above 0");
  }
  if (sizes[0] * sizes[1] > limits::frame_pixels) {
    config.refuse(key, fmt::format("the limit is {} pixels", limits::frame_pixels));
  }
  return Shape{static_cast<int64_t>(sizes[0]), static_cast<int64_t>(sizes[1])};
}

// No pixel is a centimetre wide, unless every length is in some other unit: electron diffraction
// counts in pixels. Micrometres or millimetres beside a distance in metres are a slip.
bool is_pixel_size(double size, double distance) {
  if (size < 0.01) return size >= 1e-12;
  return size <= 1e6 && distance >= size * (size <= 8 ? 10 : 1000);
}

std::optional<double> read_pixel_size(Settings& config, int axis, double distance) {
  const std::string old_key = fmt::format("PixelSize{}", axis);
  const std::string key = config.has(old_key) ? old_key : fmt::format("pixel{}", axis);
  const auto size = config.number(key);
  if (size && !is_pixel_size(*size, distance)) {
    config.refuse(key, "expected a pixel size in metres, such as 75e-6");
  }
  return size;
}

std::filesystem::path locate(Settings& config, std::string_view key,
                             const std::filesystem::path& origin, const Notify& notify) {
  const std::string reference = config.text(key).value_or("");
  const auto path = find_referenced_file(reference, origin, notify);
  if (!path) config.refuse(key, "there is no such file, nor one of that name beside this file");
  return *path;
}

Detector base_detector(Settings& poni, Settings& config, const std::filesystem::path& origin,
                       const Notify& notify) {
  const std::string name = poni.text("Detector").value_or("Detector");
  if (lower_case(name) == "detector") return {};
  if (lower_case(name) == "nexusdetector") {
    return read_detector_file(locate(config, "filename", origin, notify));
  }
  try {
    return named_detector(name);
  } catch (const InputError& error) {
    const auto path = find_referenced_file(name, origin, notify);
    if (!path) poni.refuse(error.what());
    return read_detector_file(*path);
  }
}

// Before binning.
Shape whole_shape(const DetectorModel& model, double pixel1, double pixel2) {
  if (!model.family.scans_a_plate) return model.shape;
  return {std::llround(model.shape.rows * model.family.pixel1 / pixel1),
          std::llround(model.shape.columns * model.family.pixel2 / pixel2)};
}

// On a model whose pixels have a fixed size, larger pixels mean binning.
Shape implied_binning(const Detector& detector) {
  const DetectorFamily& family = detector.model->family;
  return {std::max(std::llround(detector.pixel1 / family.pixel1), 1LL),
          std::max(std::llround(detector.pixel2 / family.pixel2), 1LL)};
}

void apply_pixel_sizes(Settings& config, Detector& detector, double distance) {
  const auto pixel1 = read_pixel_size(config, 1, distance);
  const auto pixel2 = read_pixel_size(config, 2, distance);
  if (detector.file) return;
  detector.pixel1 = pixel1.value_or(detector.pixel1);
  detector.pixel2 = pixel2.value_or(detector.pixel2);
  if (detector.model == nullptr) return;
  const DetectorFamily& family = detector.model->family;
  if (family.grid == PixelPattern::hexagonal) {
    detector.pixel2 = config.number("pitch").value_or(detector.pixel2);
    detector.pixel1 = detector.pixel2 * (family.pixel1 / family.pixel2);
  } else if (family.scans_a_plate) {
    detector.unbinned = whole_shape(*detector.model, detector.pixel1, detector.pixel2);
  } else if (!family.free_pixel_size) {
    detector.binning = implied_binning(detector);
  }
}

void apply_spline(Settings& config, Detector& detector, const std::filesystem::path& origin,
                  const Notify& notify) {
  if (!config.has("SplineFile")) return;
  if (detector.file || detector.module.pixels() > 0 ||
      (detector.model && detector.model->family.grid != PixelPattern::uniform)) {
    config.refuse("SplineFile", fmt::format("a spline cannot be applied to {}", detector.name));
  }
  detector.spline =
      std::make_shared<Spline>(read_spline(locate(config, "SplineFile", origin, notify)));
  detector.pixel1 = detector.spline->pixel1;
  detector.pixel2 = detector.spline->pixel2;
  detector.unbinned = detector.spline->shape();
  detector.binning = {1, 1};
}

void apply_binning(Settings& config, Detector& detector) {
  const auto binning = read_shape(config, "binning");
  if (!binning || *binning == detector.binning) return;
  const DetectorFamily family =
      detector.model && !detector.spline ? detector.model->family : DetectorFamily{};
  if (detector.file || family.grid == PixelPattern::hexagonal) {
    config.refuse("binning", fmt::format("the pixels of {} cannot be binned", detector.name));
  }
  detector.pixel1 = binned_pixel(family, detector.pixel1 / detector.binning.rows, binning->rows);
  detector.pixel2 =
      binned_pixel(family, detector.pixel2 / detector.binning.columns, binning->columns);
  detector.binning = *binning;
}

void settle_shape(const Settings& config, Detector& detector) {
  if (detector.file) return;
  if (detector.unbinned == Shape{}) {
    if (detector.model == nullptr) return;
    config.refuse(
        "max_shape",
        fmt::format("{} is a product line; name the model, or give its shape", detector.name));
  }
  const Shape shape{detector.unbinned.rows / detector.binning.rows,
                    detector.unbinned.columns / detector.binning.columns};
  if (shape.rows < 1 || shape.columns < 1 || shape.rows > limits::frame_pixels / shape.columns) {
    config.refuse(fmt::format("this pixel size and binning give {} an impossible shape, {}",
                              detector.name, to_string(shape)));
  }
  detector.shape = shape;
}

void apply_orientation(Settings& config, Detector& detector, const Notify& notify) {
  const int64_t orientation = config.integer("orientation", 0, 8).value_or(0);
  if (orientation > 4) config.refuse("orientation", "only orientations 1 to 4 are supported");
  if (orientation != 0) detector.orientation = static_cast<int>(orientation);
  if (detector.orientation == 3) return;
  if (detector.file && !detector.file->corners.empty()) {
    config.refuse(fmt::format(
        "orientation {} is ambiguous for {}, which lists its pixels' corners: pyFAI mirrors "
        "them in some calculations and not in others. Calibrate with orientation 3",
        detector.orientation, detector.file->path.string()));
  }
  if (detector.model && detector.model->family.ignores_orientation) {
    notify(fmt::format("{}: orientation {} has no effect on {}, as in pyFAI", config.source(),
                       detector.orientation, detector.name));
    detector.orientation = 3;
  }
}

void apply_sensor(Settings& config, Detector& detector) {
  if (!config.has("sensor")) return;
  Settings sensor = config.object("sensor");
  const auto material = sensor.text("material");
  if (!material) sensor.refuse("material", "name it, as in \"material\": \"Si\"");
  const double thickness = sensor.number("thickness").value_or(0);
  if (thickness < 0 || thickness >= 0.1) {
    sensor.refuse("thickness", "expected metres, such as 450e-6");
  }
  if (const std::string keys = sensor.unused_keys(); !keys.empty()) {
    sensor.refuse(fmt::format("unknown keys: {}", keys));
  }
  detector.sensor = Sensor{*material, thickness > 0 ? std::optional(thickness) : std::nullopt};
}

void configure(Settings& config, Detector& detector, double distance,
               const std::filesystem::path& origin, const Notify& notify) {
  for (const char* key : {"x_offset_file", "y_offset_file"}) {
    if (!config.has(key)) continue;
    config.refuse(key,
                  "offset files are not supported; save the detector from pyFAI as a NeXus file, "
                  "and name that as the Detector");
  }
  apply_pixel_sizes(config, detector, distance);
  detector.unbinned = read_shape(config, "max_shape").value_or(detector.unbinned);
  if (detector.module.pixels() > 0) {
    detector.module = read_shape(config, "module_size").value_or(detector.module);
  }
  apply_spline(config, detector, origin, notify);
  apply_binning(config, detector);
  settle_shape(config, detector);
  apply_orientation(config, detector, notify);
  apply_sensor(config, detector);
  if (detector.pixel1 == 0 || detector.pixel2 == 0) {
    config.refuse(
        "no pixel size is given; name the detector, or give pixel1 and pixel2 in Detector_config "
        "(PixelSize1 and PixelSize2 in version 1), in metres");
  }
  if (!is_pixel_size(detector.pixel1, distance) || !is_pixel_size(detector.pixel2, distance)) {
    config.refuse(fmt::format("the pixels come out as {} x {} metres, which is impossible",
                              detector.pixel1, detector.pixel2));
  }
}

// Version 1's keys stay in a file to which a later calibration was appended. After Detector_config
// they were added on purpose, and must not be lost.
void judge_old_keys(Settings& poni, const Detector& detector, const Notify& notify) {
  for (auto [key, size] : {std::pair{"PixelSize1", detector.pixel1},
                           {"PixelSize2", detector.pixel2},
                           {"SplineFile", 0.0}}) {
    if (!poni.has(key)) continue;
    poni.ignore(key);
    if (!poni.comes_after(key, "Detector_config")) {
      notify(fmt::format("{}: {} is ignored, because Detector_config replaces it", poni.source(),
                         key));
    } else if (size == 0 ? !detector.spline
                         : std::abs(poni.number(key).value_or(0) - size) > 1e-6 * size) {
      poni.refuse(key, "Detector_config says otherwise; state it there, and remove this key");
    }
  }
}

std::string format_shape(std::string_view key, Shape shape) {
  return fmt::format(", \"{}\": [{}, {}]", key, shape.rows, shape.columns);
}

// Elsewhere the pixel size implies the binning, and that is all that pyFAI writes or expects.
bool must_state_binning(const Detector& detector) {
  if (detector.binning == Shape{1, 1}) return false;
  if (detector.spline) return true;
  const DetectorModel* model = detector.model;
  return model != nullptr && (model->family.free_pixel_size || model->family.scans_a_plate ||
                              implied_binning(detector) != detector.binning);
}

std::string format_grid(const Detector& detector) {
  if (detector.panels) return format_panels(*detector.panels);
  if (detector.file) return "\"filename\": " + json_string(detector.file->path.string());
  const bool stated = must_state_binning(detector);
  const double pixel1 = detector.pixel1 / (stated ? detector.binning.rows : 1);
  const double pixel2 = detector.pixel2 / (stated ? detector.binning.columns : 1);
  std::string text = fmt::format(R"("pixel1": {}, "pixel2": {})", pixel1, pixel2);
  if (stated) text += format_shape("binning", detector.binning);
  if (detector.spline) {
    text += ", \"splineFile\": " + json_string(detector.spline->path.string());
  } else if (const DetectorModel* model = detector.model) {
    if (detector.unbinned != whole_shape(*model, pixel1, pixel2))
      text += format_shape("max_shape", detector.unbinned);
    if (detector.module != model->family.module)
      text += format_shape("module_size", detector.module);
  } else if (detector.shape) {
    text += format_shape("max_shape", *detector.shape);
  }
  return text;
}

std::string format_sensor(const Sensor& sensor) {
  return fmt::format(", \"sensor\": {{\"material\": {}{}}}", json_string(sensor.material),
                     sensor.thickness ? fmt::format(", \"thickness\": {}", *sensor.thickness) : "");
}

}  // namespace

Detector read_detector(Settings& poni, double distance, const std::filesystem::path& origin,
                       const Notify& notify) {
  if (!poni.has("Detector_config")) {
    Detector detector = base_detector(poni, poni, origin, notify);
    // Version 1 describes a detector whose pixel size is free by that size alone.
    if (detector.model && detector.model->family.free_pixel_size && poni.has("PixelSize1")) {
      detector = {};
    }
    configure(poni, detector, distance, origin, notify);
    return detector;
  }
  Settings config = poni.object("Detector_config");
  const bool has_panels = lower_case(poni.text("Detector").value_or("")) == "panels";
  Detector detector =
      has_panels ? read_panels(config) : base_detector(poni, config, origin, notify);
  if (!has_panels) configure(config, detector, distance, origin, notify);
  judge_old_keys(poni, detector, notify);
  config.ignore("module_size");  // pyFAI writes it for some detectors that have no gaps
  judge_stray_detector_keys(config, notify);
  return detector;
}

std::string format_detector(const Detector& detector) {
  const std::string_view name = detector.file     ? "NexusDetector"
                                : detector.panels ? "Panels"
                                : detector.model  ? detector.model->name
                                                  : "Detector";
  return fmt::format("Detector: {}\nDetector_config: {{{}, \"orientation\": {}{}}}\n", name,
                     format_grid(detector), detector.orientation,
                     detector.sensor ? format_sensor(*detector.sensor) : "");
}

}  // namespace ringsum
