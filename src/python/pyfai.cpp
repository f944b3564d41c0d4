// What ringsum.pyfai needs beyond the Integrator. A geometry comes as the JSON of a PONI file.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "geometry/pixel_locator.hpp"
#include "geometry/poni.hpp"
#include "python/binding.hpp"
#include "source/source.hpp"

namespace ringsum::python {
namespace {

// pyFAI's calls ignore no setting, so what a PONI file gets a notice for is refused.
Geometry geometry_from(nb::handle json) {
  return parse_poni(from_str(json), "the geometry", [](const std::string& notice) {
    if (notice.find("ignoring keys") != std::string::npos) throw InputError(notice);
  });
}

template <class T>
nb::object image_array(Image<T> image) {
  if (image.empty()) return nb::none();
  const auto held = std::make_shared<Image<T>>(std::move(image));
  return nb::cast(nb::ndarray<nb::numpy, T>(
      held->values.data(), {size_t(held->shape.rows), size_t(held->shape.columns)}, keeper(held)));
}

// (pixel1, pixel2, shape, shape before binning); a plain grid may have None for both shapes.
nb::tuple detector_facts(nb::handle json) {
  const Detector detector = geometry_from(json).detector;
  if (!detector.shape) {
    return nb::make_tuple(detector.pixel1, detector.pixel2, nb::none(), nb::none());
  }
  const Shape shape = *detector.shape;
  const Shape whole = detector.unbinned.pixels() > 0 ? detector.unbinned : shape;
  return nb::make_tuple(detector.pixel1, detector.pixel2, nb::make_tuple(shape.rows, shape.columns),
                        nb::make_tuple(whole.rows, whole.columns));
}

nb::object detector_gaps(nb::handle json) {
  const Detector detector = geometry_from(json).detector;
  return image_array(detector.shape ? gap_mask(detector, *detector.shape) : Mask{});
}

// `what` is "chi", "solid angle" or a radial unit, whose values come in its base unit.
nb::object locate_pixels(nb::handle json, int64_t rows, int64_t columns, nb::handle what) {
  if (rows < 1 || columns < 1 || rows > limits::frame_pixels / columns) {
    throw InputError("a frame cannot have " + to_string(Shape{rows, columns}) + " pixels");
  }
  const std::string name = from_str(what);
  RowRequest request;
  request.centres = true;
  request.chi = name == "chi";
  request.solid_angle = name == "solid angle";
  const Unit& unit = find_unit(request.chi || request.solid_angle ? "r_m" : name);
  PixelLocator locator(geometry_from(json), {rows, columns}, unit, false, request);
  Image<double> image{{rows, columns}, std::vector<double>(rows * columns)};
  {
    const nb::gil_scoped_release released;
    for (int64_t index = 0; index < rows; ++index) {
      const PixelRow& row = locator.locate(index);
      double* values = &image.values[index * columns];
      if (request.solid_angle) {
        std::copy_n(row.solid_angle.data(), columns, values);
      } else {
        std::copy_n((request.chi ? row.chi : row.radial).data(), columns, values);
      }
    }
  }
  return image_array(std::move(image));
}

}  // namespace

void bind_pyfai(nb::module_& module) {
  module.def("detector_facts", detector_facts);
  module.def("gap_mask", detector_gaps);
  module.def("locate_pixels", locate_pixels);
  module.def("read_mask", [](nb::handle path) { return image_array(read_mask(from_str(path))); });
}

}  // namespace ringsum::python
