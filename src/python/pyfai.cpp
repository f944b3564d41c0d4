// What ringsum.pyfai needs beyond the Integrator. A geometry comes as the JSON of a PONI file.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <utility>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry/pixel_locator.hpp"
#include "geometry_files/poni.hpp"
#include "geometry_files/settings.hpp"
#include "python/arrays.hpp"
#include "python/binding.hpp"
#include "ringsum/error.hpp"
#include "source/source.hpp"
#include "weights/extent.hpp"

namespace ringsum::python {
namespace {

// pyFAI's calls ignore no setting, so a key that a PONI file may have as a note is refused.
Geometry geometry_from(nb::handle json) {
  return parse_poni(
      from_str(json), "the geometry", [](const std::string&) {}, Notes::refuse);
}

// What pyFAI's own detector has as its dummy and delta_dummy.
std::optional<Dummy> pyfai_dummy(const Detector& detector) {
  if (detector.file) return detector.file->dummy;
  if (detector.flags_invalid_pixels) return Dummy{-2, 1.5};
  return detector.name.starts_with("Lambda") ? std::optional(Dummy{0, 0}) : std::nullopt;
}

// The fields of ringsum._geometry.DetectorFacts.
nb::tuple detector_facts(nb::handle json) {
  const Geometry geometry = geometry_from(json);
  const Detector& detector = geometry.detector;
  const auto pair = [](bool is_known, auto first, auto second) {
    return is_known ? nb::object(nb::make_tuple(first, second)) : nb::none();
  };
  const Shape shape = detector.shape.value_or(Shape{});
  const Shape whole = detector.unbinned.pixels() > 0 ? detector.unbinned : shape;
  const std::optional<Dummy> stated = pyfai_dummy(detector);
  const Dummy dummy = stated.value_or(Dummy{});
  return nb::make_tuple(detector.pixel1, detector.pixel2,
                        pair(shape.pixels() > 0, shape.rows, shape.columns),
                        pair(shape.pixels() > 0, whole.rows, whole.columns),
                        pair(stated.has_value(), dummy.value, dummy.tolerance),
                        image_array(detector.file ? detector.file->dark : Image<float>{}),
                        image_array(detector.file ? detector.file->flat : Image<float>{}),
                        to_str(format_poni(geometry)));
}

bool poni_states(nb::handle path, nb::handle key) {
  const std::string file = from_str(path);
  return poni_settings(read_small_file(file, "PONI file"), file).has(from_str(key));
}

nb::object detector_gaps(nb::handle json) {
  const Detector detector = geometry_from(json).detector;
  return image_array(detector.shape ? gap_mask(detector, *detector.shape) : Mask{});
}

// `what` is "chi", "solid angle" or a radial unit, whose values come in its base unit. With
// `outer_edge` they are the highest of each pixel's bounding box.
nb::object locate_pixels(nb::handle json, int64_t rows, int64_t columns, nb::handle what,
                         bool outer_edge) {
  if (rows < 1 || columns < 1 || rows > limits::frame_pixels / columns) {
    throw InputError("a frame cannot have " + to_string(Shape{rows, columns}) + " pixels");
  }
  const std::string name = from_str(what);
  RowRequest request;
  request.centres = true;
  request.corners = outer_edge;
  request.second = name == "chi";
  request.solid_angle = name == "solid angle";
  const Unit& unit = find_unit(request.second || request.solid_angle ? "r_m" : name);
  PixelLocator locator(geometry_from(json), {rows, columns}, unit, false, request);
  Image<double> image{{rows, columns}, std::vector<double>(rows * columns)};
  {
    const nb::gil_scoped_release released;
    for (int64_t y = 0; y < rows; ++y) {
      const PixelRow& row = locator.locate(y);
      double* values = &image.values[y * columns];
      if (request.solid_angle) {
        std::copy_n(row.solid_angle.data(), columns, values);
      } else if (outer_edge) {
        for (int64_t at = 0; at < columns; ++at)
          values[at] = pixel_extent(row.first, at, Split::bbox).high;
      } else {
        std::copy_n((request.second ? row.second : row.first).centres.data(), columns, values);
      }
    }
  }
  return image_array(std::move(image));
}

}  // namespace

void bind_pyfai(nb::module_& module) {
  module.def("detector_facts", detector_facts);
  module.def("poni_states", poni_states);
  module.def("gap_mask", detector_gaps);
  module.def("locate_pixels", locate_pixels);
  module.def("read_mask", [](nb::handle path) { return image_array(read_mask(from_str(path))); });
}

}  // namespace ringsum::python
