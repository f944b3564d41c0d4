// The NeXus files in which pyFAI saves a detector.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "common/limits.hpp"
#include "geometry_files/detectors.hpp"
#include "hdf5/samples.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

using hdf5::Error;
using hdf5::Node;

std::vector<double> numbers(const Node& group, const char* name, size_t count) {
  const Node field = group / name;
  if (!field.found()) return {};
  std::vector<double> values = field.numbers();
  const auto usable = [](double value) { return std::abs(value) < 1e10; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), usable)) {
    throw Error(fmt::format("{} should hold {} finite number(s)", name, count));
  }
  return values;
}

std::vector<Node> groups_of_class(const Node& parent, std::string_view nexus_class) {
  std::vector<Node> groups;
  for (const std::string& name : parent.children()) {
    Node child = parent / name;
    if (child.is_group() && child.attribute("NX_class") == nexus_class)
      groups.push_back(std::move(child));
  }
  return groups;
}

// pyFAI adds an entry each time it saves, and loads the one that started last.
Node newest_detector(const Node& file) {
  constexpr size_t up_to_seconds = 19;
  Node newest;
  std::string newest_start;
  for (const Node& entry : groups_of_class(file, "NXentry")) {
    const std::string start = (entry / "start_time").text().substr(0, up_to_seconds);
    for (const char* holder_class : {"NXsubentry", "NXinstrument"}) {
      for (const Node& holder : groups_of_class(entry, holder_class)) {
        std::vector<Node> detectors = groups_of_class(holder, "NXdetector");
        if (detectors.empty() || (newest.found() && start <= newest_start)) continue;
        newest = std::move(detectors.front());
        newest_start = start;
      }
    }
  }
  if (!newest.found()) throw Error("it has no NXdetector group");
  return newest;
}

Shape read_shape(const Node& group) {
  std::vector<double> sizes = numbers(group, (group / "shape").found() ? "shape" : "max_shape", 2);
  if (sizes.empty()) throw Error("it gives no shape");
  if (sizes[0] < 1 || sizes[1] < 1 || sizes[0] * sizes[1] > limits::frame_pixels) {
    throw Error(
        fmt::format("its shape is empty, or past the limit of {} pixels", limits::frame_pixels));
  }
  return {static_cast<int64_t>(sizes[0]), static_cast<int64_t>(sizes[1])};
}

// Empty if it is absent.
template <class Value>
std::vector<Value> read_array(const Node& group, const char* name, SampleType::Kind kind,
                              const std::vector<int64_t>& dimensions) {
  const Node array = group / name;
  if (array.is_broken_link()) throw Error(fmt::format("its {} is a broken link", name));
  if (!array.found()) return {};
  if (!array.is_dataset() || array.dimensions() != dimensions) {
    throw Error(fmt::format("its {} is not {}", name, fmt::join(dimensions, " x ")));
  }
  const PooledBuffer samples =
      hdf5::read_samples(array, {kind, sizeof(Value)}, 0, dimensions.size());
  const auto* first = reinterpret_cast<const Value*>(samples.data());
  return {first, first + samples.size() / sizeof(Value)};
}

// A pixel with a corner that is not finite is masked, and moved to where it harms no sum.
void check_corners(DetectorFile& file, Shape shape) {
  for (int64_t pixel = 0; pixel < shape.pixels(); ++pixel) {
    const auto first = file.corners.begin() + pixel * 12;
    if (!std::all_of(first, first + 12, [](float value) { return std::isfinite(value); })) {
      if (file.mask.empty()) file.mask = {shape, std::vector<uint8_t>(shape.pixels())};
      file.mask.values[pixel] = 1;
      std::fill(first, first + 12, 0);
    }
    file.has_heights |= first[0] != 0 || first[3] != 0 || first[6] != 0 || first[9] != 0;
  }
}

void read_dummy(const Node& group, DetectorFile& file) {
  if (!(group / "dummy").found()) return;
  const std::vector<double> value = (group / "dummy").numbers();
  const std::vector<double> tolerance = numbers(group, "delta_dummy", 1);
  if (value.size() != 1) throw Error("dummy should hold one number");
  if (!std::isfinite(value[0])) return;  // such pixels are invalid anyway
  file.dummy = {value[0], tolerance.empty() ? 0 : std::abs(tolerance[0])};
  file.dummy_is_a_count = value[0] == 0 && group.path().find("/Lambda") != std::string::npos;
}

std::shared_ptr<DetectorFile> read_arrays(const Node& group, const std::filesystem::path& path,
                                          Shape shape) {
  if (const auto corners = numbers(group, "CORNERS", 1); !corners.empty() && corners[0] != 4) {
    throw Error("its pixels do not have four corners; name a Pixirad by its model instead");
  }
  auto file = std::make_shared<DetectorFile>();
  file->path = path;
  file->mask = {shape, read_array<uint8_t>(group, "mask", SampleType::signed_integer,
                                           {shape.rows, shape.columns})};
  for (uint8_t& value : file->mask.values) value = value != 0;
  for (auto [name, image] : {std::pair{"flatfield", &file->flat}, {"darkcurrent", &file->dark}}) {
    *image = {shape,
              read_array<float>(group, name, SampleType::floating, {shape.rows, shape.columns})};
  }
  read_dummy(group, *file);
  file->corners = read_array<float>(group, "pixel_corners", SampleType::floating,
                                    {shape.rows, shape.columns, 4, 3});
  if (!file->corners.empty()) check_corners(*file, shape);
  return file;
}

Detector read_group(const Node& group, const std::filesystem::path& path) {
  Detector detector;
  detector.name = path.filename().string();
  const std::vector<double> pixel = numbers(group, "pixel_size", 2);
  if (pixel.empty()) throw Error("it has no pixel_size, so pyFAI did not save it");
  detector.pixel1 = pixel[0];
  detector.pixel2 = pixel[1];
  detector.shape = read_shape(group);
  detector.file = read_arrays(group, path, *detector.shape);
  for (double orientation : numbers(group, "orientation", 1)) {
    if (orientation < 0 || orientation > 4) throw Error("only orientations 1 to 4 are supported");
    if (orientation >= 1) detector.orientation = static_cast<int>(orientation);
  }
  if ((group / "sensor_material").found()) {
    detector.sensor = Sensor{(group / "sensor_material").text(), std::nullopt};
    for (double thickness : numbers(group, "sensor_thickness", 1)) {
      if (thickness > 0) detector.sensor->thickness = thickness;
    }
  }
  // These values wrap round in an unsigned frame, where the dummy itself would match nothing.
  const std::optional<Dummy>& dummy = detector.file->dummy;
  detector.flags_invalid_pixels = dummy && dummy->value >= -3 && dummy->value <= -1;
  return detector;
}

}  // namespace

Detector read_detector_file(const std::filesystem::path& path) {
  try {
    const Node file = Node::root(path);
    if (!file.found()) throw Error(file.fault().cause);
    return read_group(newest_detector(file), path);
  } catch (const Error& error) {
    throw InputError(fmt::format("the detector file {}: {}", path.string(), error.what()));
  }
}

}  // namespace ringsum
