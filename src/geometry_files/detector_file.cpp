// The NeXus files in which pyFAI saves a detector.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "geometry_files/detectors.hpp"
#include "hdf5/handle.hpp"

namespace ringsum {
namespace {

using hdf5::Error;
using hdf5::Handle;

bool has(hid_t group, const char* name) { return H5Lexists(group, name, H5P_DEFAULT) > 0; }

Handle dataset(hid_t group, const char* name) {
  return {H5Dopen2(group, name, H5P_DEFAULT), fmt::format("cannot open {}", name)};
}

std::vector<double> numbers(hid_t group, const char* name, size_t count) {
  if (!has(group, name)) return {};
  std::vector<double> values = hdf5::read_numbers(dataset(group, name));
  const auto usable = [](double value) { return std::abs(value) < 1e10; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), usable)) {
    throw Error(fmt::format("{} should hold {} finite number(s)", name, count));
  }
  return values;
}

std::string text(hid_t group, const char* name) {
  if (!has(group, name)) return {};
  const std::vector<std::string> values = hdf5::read_strings(dataset(group, name));
  return values.empty() ? "" : values.front();
}

std::vector<Handle> groups_of_class(hid_t parent, std::string_view nexus_class) {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* out) -> herr_t {
    static_cast<std::vector<std::string>*>(out)->emplace_back(name);
    return 0;
  };
  hdf5::check(H5Literate(parent, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names),
              "cannot list a group");
  std::vector<Handle> groups;
  for (const std::string& name : names) {
    Handle group(H5Gopen2(parent, name.c_str(), H5P_DEFAULT));
    if (group.valid() && hdf5::string_attribute(group, "NX_class") == nexus_class) {
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

// pyFAI adds an entry each time it saves, and loads the one that started last.
Handle newest_detector(hid_t file) {
  constexpr size_t up_to_seconds = 19;
  Handle newest;
  std::string newest_start;
  for (const Handle& entry : groups_of_class(file, "NXentry")) {
    const std::string start = text(entry, "start_time").substr(0, up_to_seconds);
    for (const char* holder_class : {"NXsubentry", "NXinstrument"}) {
      for (const Handle& holder : groups_of_class(entry, holder_class)) {
        std::vector<Handle> detectors = groups_of_class(holder, "NXdetector");
        if (detectors.empty() || (newest.valid() && start <= newest_start)) continue;
        newest = std::move(detectors.front());
        newest_start = start;
      }
    }
  }
  if (!newest.valid()) throw Error("it has no NXdetector group");
  return newest;
}

Shape read_shape(hid_t group) {
  std::vector<double> sizes = numbers(group, has(group, "shape") ? "shape" : "max_shape", 2);
  if (sizes.empty()) throw Error("it gives no shape");
  if (sizes[0] < 1 || sizes[1] < 1 || sizes[0] * sizes[1] > limits::frame_pixels) {
    throw Error(
        fmt::format("its shape is empty, or past the limit of {} pixels", limits::frame_pixels));
  }
  return {static_cast<int64_t>(sizes[0]), static_cast<int64_t>(sizes[1])};
}

template <class Value>
std::vector<Value> read_array(hid_t group, const char* name, hid_t type,
                              const std::vector<int64_t>& dimensions) {
  if (!has(group, name)) return {};
  const Handle array = dataset(group, name);
  std::string expected;
  int64_t count = 1;
  for (int64_t size : dimensions) {
    expected += fmt::format("{}{}", expected.empty() ? "" : " x ", size);
    count *= size;
  }
  if (hdf5::dimensions(array) != dimensions)
    throw Error(fmt::format("its {} is not {}", name, expected));
  std::vector<Value> values(count);
  hdf5::check(H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()),
              fmt::format("cannot read {}", name));
  return values;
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

void read_dummy(hid_t group, DetectorFile& file) {
  if (!has(group, "dummy")) return;
  const std::vector<double> value = hdf5::read_numbers(dataset(group, "dummy"));
  const std::vector<double> tolerance = numbers(group, "delta_dummy", 1);
  if (value.size() != 1) throw Error("dummy should hold one number");
  if (!std::isfinite(value[0])) return;  // such pixels are invalid anyway
  file.dummy = {value[0], tolerance.empty() ? 0 : std::abs(tolerance[0])};
  std::string name(256, '\0');
  H5Iget_name(group, name.data(), name.size());
  file.dummy_is_a_count = value[0] == 0 && name.find("/Lambda") != std::string::npos;
}

std::shared_ptr<DetectorFile> read_arrays(hid_t group, const std::filesystem::path& path,
                                          Shape shape) {
  if (const auto corners = numbers(group, "CORNERS", 1); !corners.empty() && corners[0] != 4) {
    throw Error("its pixels do not have four corners; name a Pixirad by its model instead");
  }
  auto file = std::make_shared<DetectorFile>();
  file->path = path;
  file->mask = {shape,
                read_array<uint8_t>(group, "mask", H5T_NATIVE_INT8, {shape.rows, shape.columns})};
  for (uint8_t& value : file->mask.values) value = value != 0;
  for (auto [name, image] : {std::pair{"flatfield", &file->flat}, {"darkcurrent", &file->dark}}) {
    *image = {shape, read_array<float>(group, name, H5T_NATIVE_FLOAT, {shape.rows, shape.columns})};
  }
  read_dummy(group, *file);
  file->corners = read_array<float>(group, "pixel_corners", H5T_NATIVE_FLOAT,
                                    {shape.rows, shape.columns, 4, 3});
  if (!file->corners.empty()) check_corners(*file, shape);
  return file;
}

Detector read_group(hid_t group, const std::filesystem::path& path) {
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
  if (has(group, "sensor_material")) {
    detector.sensor = Sensor{text(group, "sensor_material"), std::nullopt};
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
    const hdf5::Lock lock;
    const Handle file = hdf5::open_read_only(path);
    const Handle group = newest_detector(file);
    return read_group(group, path);
  } catch (const Error& error) {
    throw InputError(fmt::format("the detector file {}: {}", path.string(), error.what()));
  }
}

}  // namespace ringsum
