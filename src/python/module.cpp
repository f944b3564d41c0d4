// ringsum._core: the C++ library's Integrator, with arrays for its buffers.
#include <nanobind/ndarray.h>

#include <utility>

#include "engine/reference.hpp"
#include "geometry/geometry.hpp"
#include "image/image.hpp"
#include "library/plan_access.hpp"
#include "options/config.hpp"
#include "python/arrays.hpp"
#include "python/binding.hpp"
#include "run/file_job.hpp"
#include "run/info.hpp"
#include "run/machine.hpp"
#include "schedule/device_search.hpp"
#include "source/memory_source.hpp"

namespace ringsum::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
using StackBytes = nb::ndarray<const uint8_t, nb::ndim<2>>;  // a row for each frame
using Buffer = nb::ndarray<float, nb::ndim<2>>;

// Passes on what the library says, to a ringsum._listener.Listener. Messages can come while the
// library holds a lock, when taking the GIL could deadlock, so they wait for the next progress.
class Relay {
 public:
  explicit Relay(nb::handle listener) : listener_(listener) {}

  // Calls `work(observer)` without the GIL.
  template <class Work>
  auto run(const Work& work) {
    Observer observer;
    observer.notify = [this](const std::string& text) { messages_.emplace_back("notify", text); };
    observer.warn = [this](const std::string& text) { messages_.emplace_back("warn", text); };
    observer.progress = [this](Progress progress) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      deliver();
      listener_.attr("progress")(progress.done, progress.total);
    };
    try {
      auto result = [&] {
        const nb::gil_scoped_release released;
        return work(observer);
      }();
      deliver();
      return result;
    } catch (const std::runtime_error&) {
      deliver();
      throw;
    }
  }

 private:
  void deliver() {
    for (const auto& [method, text] : std::exchange(messages_, {})) {
      listener_.attr(method)(to_str(text));
    }
  }

  nb::handle listener_;
  std::vector<std::pair<const char*, std::string>> messages_;
};

// `sample_type` is a place in ringsum._frames.SAMPLE_TYPES.
Frame typed_frame(std::span<const uint8_t> bytes, int sample_type) {
  constexpr int last_pixel_type = int(PixelType::float32);
  Frame frame{std::as_bytes(bytes), static_cast<PixelType>(std::min(sample_type, last_pixel_type))};
  frame.wide = static_cast<WideType>(std::max(sample_type - last_pixel_type, 0));
  return frame;
}

// From (bytes, type, codec) and perhaps a mask, or None for a missing frame. The caller keeps the
// bytes alive.
Frame frame_from(nb::handle given) {
  if (given.is_none()) return {};
  const auto bytes = nb::cast<Bytes>(given[0], false);
  Frame frame = typed_frame({bytes.data(), bytes.size()}, nb::cast<int>(given[1]));
  frame.codec = static_cast<Codec>(nb::cast<int>(given[2]));
  if (nb::len(given) > 3) {
    const auto mask = nb::cast<Bytes>(given[3], false);
    frame.mask = {mask.data(), mask.size()};
  }
  return frame;
}

Frame fetch_frame(nb::handle fetch, int64_t index) {
  const nb::gil_scoped_acquire gil;
  nb::object given = fetch(index);
  if (nb::isinstance<nb::str>(given)) throw FrameError(FrameStatus::damaged, from_str(given));
  Frame frame = frame_from(given);
  frame.owner = std::shared_ptr<PyObject>(given.release().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire gil_again;
    Py_DECREF(object);
  });
  return frame;
}

// As ringsum._frames.Frames describes them. Only the last form needs the GIL during the run.
Frames frames_from(nb::handle given) {
  const nb::object shape = given.attr("shape");
  const nb::object content = given.attr("content");
  Frames frames{{nb::cast<int64_t>(shape[0]), nb::cast<int64_t>(shape[1])},
                nb::cast<int64_t>(given.attr("length")),
                {}};
  frames.described_by = from_str(given.attr("described_by"));
  if (nb::isinstance<nb::tuple>(content)) {
    const auto stack = nb::cast<StackBytes>(content[0], false);
    const int type = nb::cast<int>(content[1]);
    frames.get = [first = stack.data(), stride = stack.stride(0), size = stack.shape(1),
                  type](int64_t index) {
      return typed_frame({first + index * stride, size}, type);
    };
  } else if (nb::isinstance<nb::list>(content)) {
    std::vector<Frame> all;
    for (const nb::handle frame : content) all.push_back(frame_from(frame));
    frames.get = [all = std::move(all)](int64_t index) { return all[index]; };
  } else {
    frames.get = [fetch = nb::handle(content)](int64_t index) { return fetch_frame(fetch, index); };
  }
  return frames;
}

Table table_from(const nb::dict& settings, const char* key) {
  if (!settings.contains(key)) return {};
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

// `input` is a list of files, or a ringsum._frames.Frames.
nb::dict integrate(const Integrator& integrator, nb::handle input, const nb::dict& settings,
                   nb::handle listener) {
  Call call = call_from(settings);
  call.intensity = table_from(settings, "out");
  call.sigma = table_from(settings, "out_sigma");
  std::vector<std::string> files;
  std::optional<Frames> frames;
  if (nb::isinstance<nb::list>(input)) {
    for (const nb::handle file : input) files.push_back(from_str(file));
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
    for (const nb::handle file : input) options.inputs.push_back(from_str(file));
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

// `input` is one frame of plain pixels, and `variance` is empty or has its size.
nb::object sums(const Integrator& integrator, nb::handle input,
                const nb::ndarray<const float, nb::c_contig>& variance) {
  const Frames frames = frames_from(input);
  std::vector<BinSums> found;
  {
    const nb::gil_scoped_release released;
    const std::shared_ptr<const Plan> plan = PlanAccess::plan(integrator, frames.shape);
    const EncodedFrame frame = MemorySource(frames).open_frame(0, plan->pixel_rules);
    std::vector<uint8_t> pixels(frame.bytes->size());
    frame.bytes->read(0, pixels);
    found = sum_bins(*plan, pixels.data(), frame.format.type, {variance.data(), variance.size()});
  }
  std::vector<std::array<double, 5>> five;
  five.reserve(found.size());
  for (const BinSums& bin : found) {
    five.push_back({bin.signal, bin.variance, bin.norm, bin.norm_squares, bin.count});
  }
  return to_array<double>(std::move(five));
}

nb::object detector_of(const Integrator& integrator) {
  if (!integrator.options().geometry) return nb::none();
  const Detector& detector = integrator.options().geometry->detector;
  nb::dict fields;
  fields["name"] = to_str(detector.name);
  fields["pixel1"] = detector.pixel1;
  fields["pixel2"] = detector.pixel2;
  fields["shape"] = nb::none();
  if (detector.shape)
    fields["shape"] = nb::make_tuple(detector.shape->rows, detector.shape->columns);
  return fields;
}

nb::str inputs_as_json(const nb::list& inputs, const nb::dict& settings) {
  Options options = options_from(settings);
  for (const nb::handle input : inputs) options.inputs.push_back(from_str(input));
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
      .def("sums", sums);
}

}  // namespace
}  // namespace ringsum::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  ringsum::python::bind_library(module);
  ringsum::python::bind_options(module);
  ringsum::python::bind_hdf5_file(module);
  ringsum::python::bind_pyfai(module);
  ringsum::python::bind_csr_plan(module);
}
