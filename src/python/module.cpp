// ringsum._core: the C++ library's Integrator, with arrays for its buffers.
#include <nanobind/ndarray.h>

#include <bit>
#include <utility>

#include "geometry/geometry.hpp"
#include "geometry_files/poni.hpp"
#include "image/image.hpp"
#include "options/check.hpp"
#include "options/config.hpp"
#include "python/arrays.hpp"
#include "python/binding.hpp"
#include "python/relay.hpp"
#include "run/file_job.hpp"
#include "run/info.hpp"
#include "run/load_binning.hpp"
#include "run/machine.hpp"
#include "schedule/device_search.hpp"

namespace ringsum::python {
namespace {

using Buffer = nb::ndarray<float, nb::ndim<2>>;

// From a 2D array, or from the (address, rows, bins, stride, card) of one on a card.
Table table_from(const nb::dict& settings, const char* key) {
  if (!settings.contains(key)) return {};
  if (const nb::object given = settings[key]; nb::isinstance<nb::tuple>(given)) {
    const auto at = [&](int place) { return nb::cast<int64_t>(given[place]); };
    return {std::bit_cast<float*>(at(0)), at(1), at(2), at(3), {}, Card{int(at(4))}};
  }
  const auto buffer = nb::cast<Buffer>(settings[key], false);
  return {buffer.data(), int64_t(buffer.shape(0)), int64_t(buffer.shape(1)), buffer.stride(0)};
}

void construct(Integrator* place, const nb::dict& settings, nb::handle flags_given,
               nb::handle listener) {
  Options options = options_from(settings);
  std::set<std::string> given;
  for (const nb::handle flag : flags_given) given.insert(from_str(flag));
  new (place) Integrator(Relay(listener).run([&](const Observer& observer) {
    if (given.contains("config")) {
      apply_config(std::filesystem::path(options.config), options, observer.notify, given);
    }
    return Integrator(std::move(options), observer);
  }));
}

// From (integrator, input, settings), each as for integrate.
MergedDetector detector_from(nb::handle given) {
  const auto own = std::make_shared<Options>(options_for_call(
      nb::cast<const Integrator&>(given[0]).options(), call_from(nb::cast<nb::dict>(given[2]))));
  MergedDetector detector = {"", "", own};
  const nb::object input = given[1];
  if (nb::isinstance<nb::list>(input)) {
    for (const nb::handle file : input) own->inputs.push_back(from_str(file));
  } else {
    detector.frames = std::make_shared<Frames>(frames_from(input));
  }
  return detector;
}

// Those of a ringsum.Merged.
void add_detectors(nb::handle given, Call& call) {
  std::vector<MergedDetector> further;
  for (const nb::handle detector : given) further.push_back(detector_from(detector));
  call.change = [change = std::move(call.change), further = std::move(further)](Options& options) {
    if (change) change(options);
    options.merge_with.insert(options.merge_with.end(), further.begin(), further.end());
  };
}

// `input` is a list of files, or a ringsum._frames.Frames.
nb::dict integrate(const Integrator& integrator, nb::handle input, const nb::dict& settings,
                   nb::handle listener) {
  Call call = call_from(settings);
  call.intensity = table_from(settings, "out");
  call.sigma = table_from(settings, "out_sigma");
  if (settings.contains("further")) add_detectors(settings["further"], call);
  std::vector<std::string> files;
  std::optional<Frames> frames;
  if (nb::isinstance<nb::list>(input)) {
    files = from_list(input);
  } else {
    frames = frames_from(input);
  }
  return to_dict(Relay(listener).run([&](const Observer& observer) {
    call.observer = observer;
    return frames ? integrator.integrate(*frames, call) : integrator.integrate_files(files, call);
  }));
}

// `input` is as for integrate. Returns the pixels, the frames, how many failed, and why.
nb::tuple image(nb::handle input, const nb::dict& settings, nb::handle stat, nb::handle hot,
                nb::handle listener) {
  Options options = options_from(settings);
  ImageRequest request;
  if (!stat.is_none()) request.stat = find_image_stat(from_str(stat));
  if (!hot.is_none()) request.hot = nb::cast<double>(hot);
  std::optional<Frames> frames;
  if (nb::isinstance<nb::list>(input)) {
    options.inputs = from_list(input);
  } else {
    frames = frames_from(input);
  }
  ImageResult result = Relay(listener).run([&](const Observer& observer) {
    return reduce_to_image(frames ? &*frames : nullptr, options, request, observer);
  });
  const Summary& summary = result.summary;
  return nb::make_tuple(
      request.hot ? image_array(std::move(result.hot)) : image_array(std::move(result.image)),
      summary.frames, summary.frames_failed, failures_of(summary));
}

// The sizes of the second axis, or 0, and of the radial one.
nb::tuple row_sizes(const Integrator& integrator) {
  Options options = integrator.options();
  settle_options(options);
  const Binning binning = load_binning(options);
  int64_t second = std::max(binning.second_bins, std::ssize(binning.sectors));
  if (!options.regions.empty()) {
    second = int64_t(std::ranges::max(options.images_in_memory.at(options.regions)->values));
  }
  return nb::make_tuple(
      second, binning.edges.empty() ? binning.radial_bins : std::ssize(binning.edges) - 1);
}

nb::object detector_of(const Integrator& integrator) {
  if (!integrator.options().geometry) return nb::none();
  const Detector& detector = integrator.options().geometry->detector;
  const Shape shape = stacked_shape(*integrator.options().geometry);
  // A .geom's pixels are known only with an input.
  const auto size = [](double pixel) { return pixel > 0 ? nb::cast(pixel) : nb::none(); };
  nb::dict fields;
  fields["name"] = to_str(detector.name);
  fields["pixel1"] = size(detector.pixel1);
  fields["pixel2"] = size(detector.pixel2);
  fields["shape"] = nb::none();
  if (shape.pixels() > 0) fields["shape"] = nb::make_tuple(shape.rows, shape.columns);
  return fields;
}

nb::str inputs_as_json(const nb::list& inputs, const nb::dict& settings) {
  Options options = options_from(settings);
  options.inputs = from_list(inputs);
  return to_str([&] {
    const nb::gil_scoped_release released;
    return describe_inputs(source_options(options), InfoFormat::json);
  }());
}

void raise_as(const char* class_name, const char* message) {
  const nb::module_ errors = nb::module_::import_("ringsum._errors");
  PyErr_SetObject(errors.attr(class_name).ptr(), errors.attr("reword")(to_str(message)).ptr());
}

void translate_exception(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise_as("InputError", error.what());
  } catch (const RunError& error) {
    raise_as("RunError", error.what());
  }
}

void bind_library(nb::module_& module) {
  nb::register_exception_translator(translate_exception);
  // Integrators that a daemon thread or a traceback holds at exit are no leak worth a report.
  nb::set_leak_warnings(false);
  module.attr("version") = to_str(std::string(version()));
  module.def("image", image, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  module.def("describe_inputs", inputs_as_json);
  module.def("devices_report", [] { return to_str(devices_report()); });
  module.def("wait_for_starting_gpus", wait_for_starting_gpus,
             nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Integrator>(module, "Integrator")
      .def("__init__", construct)
      .def("settings", [](const Integrator& self) { return settings_of(self.options()); })
      .def("detector", detector_of)
      .def("integrate", integrate)
      .def("row_sizes", row_sizes);
}

}  // namespace
}  // namespace ringsum::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  ringsum::python::bind_library(module);
  ringsum::python::bind_options(module);
  ringsum::python::bind_foreign(module);
  ringsum::python::bind_export(module);
  ringsum::python::bind_hdf5_file(module);
  ringsum::python::bind_pyfai(module);
  ringsum::python::bind_scans(module);
  ringsum::python::bind_live(module);
  ringsum::python::bind_sums(module);
  ringsum::python::bind_csr_plan(module);
}
