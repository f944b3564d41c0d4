// Options to and from dictionaries of plain Python values.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <type_traits>

#include "geometry_files/poni.hpp"
#include "options/record.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
template <class T>
using Images = std::map<std::string, std::shared_ptr<const Image<T>>>;

// Members of a class, so that each overload can call any other.
struct Reader {
  const nb::dict& settings;

  template <class T>
  void operator()(const char* key, T& field) const {
    if (settings.contains(key)) read(settings[key], field);
  }

  template <Plain T>
  static void read(nb::handle value, T& field) {
    field = static_cast<T>(nb::cast<Number<T>>(value));
  }
  static void read(nb::handle value, std::string& field) { field = from_str(value); }
  static void read(nb::handle value, std::filesystem::path& field) { field = from_str(value); }
  static void read(nb::handle value, Range& field) { read_each(value, field.low, field.high); }
  static void read(nb::handle value, MapShape& field) { read_each(value, field.slow, field.fast); }
  static void read(nb::handle value, FrameSlice& field) {
    read_each(value, field.start, field.stop, field.step);
  }
  static void read(nb::handle value, std::shared_ptr<const Geometry>& field) {
    field = value.is_none() ? nullptr : parse_geometry(from_str(value));
  }
  static void read(nb::handle value, std::vector<std::string>& field) {
    for (const nb::handle item : value) field.push_back(from_str(item));
  }
  static void read(nb::handle value, Trust& field) {
    for (const nb::handle item : value) set_trust(field, from_str(item));
  }
  static void read(nb::handle value, std::vector<double>& field) {
    const auto array = nb::cast<nb::ndarray<const double, nb::ndim<1>, nb::c_contig>>(value);
    field.assign(array.data(), array.data() + array.size());
  }
  template <class T>
  static void read(nb::handle value, Images<T>& field) {
    for (const auto [name, pixels] : nb::cast<nb::dict>(value)) {
      const auto array = nb::cast<nb::ndarray<const T, nb::ndim<2>, nb::c_contig>>(pixels);
      const Shape shape{int64_t(array.shape(0)), int64_t(array.shape(1))};
      field[from_str(name)] = std::make_shared<Image<T>>(
          Image<T>{shape, std::vector<T>(array.data(), array.data() + array.size())});
    }
  }
  template <class T>
  static void read(nb::handle value, std::optional<T>& field) {
    if (!value.is_none()) read(value, field.emplace());
  }
  template <class... Parts>
  static void read_each(nb::handle value, Parts&... parts) {
    int index = 0;
    (read(value[index++], parts), ...);
  }
};

struct Writer {
  nb::dict& settings;

  template <class T>
  void operator()(const char* key, const T& field) const {
    settings[key] = object(field);
  }

  template <Plain T>
  static nb::object object(T field) {
    return nb::cast(static_cast<Number<T>>(field));
  }
  static nb::object object(const std::string& field) { return to_str(field); }
  static nb::object object(const std::filesystem::path& field) { return to_str(field); }
  static nb::object object(const Range& field) { return nb::make_tuple(field.low, field.high); }
  static nb::object object(const std::shared_ptr<const Geometry>& field) {
    return field ? object(format_poni(*field)) : nb::none();
  }
  static nb::object object(const std::vector<std::string>& field) {
    nb::list list;
    for (const std::string& item : field) list.append(to_str(item));
    return list;
  }
  static nb::object object(const Trust& field) { return object(trusted(field)); }
  // Read-only views, each of which keeps its image alive.
  template <class T>
  static nb::object object(const Images<T>& field) {
    nb::dict arrays;
    for (const auto& [name, image] : field) {
      const auto rows = size_t(image->shape.rows);
      arrays[to_str(name)] = nb::cast(nb::ndarray<nb::numpy, const T>(
          image->values.data(), {rows, image->values.size() / rows}, keeper(image)));
    }
    return arrays;
  }
  template <class T>
  static nb::object object(const std::optional<T>& field) {
    return field ? object(*field) : nb::none();
  }
};

template <class MaybeConstOptions, class Visitor>
void visit_settings(MaybeConstOptions& options, const Visitor& visit) {
  visit("poni", options.poni);
  visit("config", options.config);
  visit("geometry", options.geometry);
  visit("flip_rows", options.flip_rows);
  visit("unit", options.unit);
  visit("bins", options.bins);
  visit("azimuthal_bins", options.azimuthal_bins);
  visit("with_1d", options.with_1d);
  visit("split", options.split);
  visit("radial_range", options.radial_range);
  visit("azimuth_range", options.azimuth_range);
  visit("centre_sectors", options.centre_sectors);
  visit("mask", options.masks);
  visit("flip_mask", options.flip_mask);
  visit("invert_mask", options.invert_mask);
  visit("file_mask", options.use_file_mask);
  visit("detector_gaps", options.detector_gaps);
  visit("dark", options.darks);
  visit("flat", options.flats);
  visit("absorption", options.absorption);
  visit("solid_angle", options.solid_angle);
  visit("polarization", options.polarization);
  visit("polarization_offset", options.polarization_offset);
  visit("dummy", options.dummy);
  visit("dummy_tolerance", options.dummy_tolerance);
  visit("overloads", options.overloads);
  visit("trust", options.trust);
  visit("like_pyfai", options.like_pyfai);
  visit("monitor", options.monitor);
  visit("normalization", options.normalization);
  visit("errors", options.errors);
  visit("variance", options.variance);
  visit("sigma_clip", options.sigma_clip);
  visit("clip_iterations", options.clip_iterations);
  visit("percentile", options.percentile);
  visit("empty", options.empty);
  visit("masks_in_memory", options.masks_in_memory);
  visit("images_in_memory", options.images_in_memory);
  visit("device", options.devices);
  visit("threads", options.threads);
  visit("kernel", options.kernel);
}

}  // namespace

nb::str to_str(const std::string& text) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string from_str(nb::handle text) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(text.ptr(), &encoded) == 0) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

Options options_from(const nb::dict& settings) {
  Options options;
  visit_settings(options, Reader{settings});
  return options;
}

nb::dict settings_of(const Options& options) {
  nb::dict settings;
  visit_settings(options, Writer{settings});
  return settings;
}

Call call_from(const nb::dict& settings) {
  Call call;
  const Reader read{settings};
  read("channel", call.channel);
  read("frames", call.frames);
  read("sum", call.sum);
  read("map", call.map);
  read("snake", call.snake);
  read("monitor", call.monitor);
  read("monitor_values", call.monitor_values);
  read("normalization", call.normalization);
  read("output", call.output);
  read("compression", call.compression);
  read("overwrite", call.overwrite);
  read("resume", call.resume);
  return call;
}

}  // namespace ringsum::python
