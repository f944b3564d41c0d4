// The core of ringsum.export.
#include "export/export.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>

#include "options/table.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

ExportOptions export_options_from(const nb::dict& settings) {
  ExportOptions options;
  const auto text = [&](const char* key) {
    return settings.contains(key) ? from_str(settings[key]) : "";
  };
  const auto truth = [&](const char* key) {
    return settings.contains(key) && nb::cast<bool>(settings[key]);
  };
  for (const nb::handle result : settings["results"])
    options.results.emplace_back(from_str(result));
  options.output = text("output");
  options.format = text("format");
  options.reduction = text("reduction");
  options.unit = text("unit");
  if (settings.contains("rows")) options.rows = frame_slice(text("rows"), "--rows");
  options.background = text("background");
  if (settings.contains("background_scale")) {
    const nb::object scale = settings["background_scale"];
    if (nb::isinstance<nb::str>(scale)) {
      options.background_scale = from_str(scale);
    } else {
      options.background_scale = nb::cast<double>(scale);
    }
  }
  options.absolute = truth("absolute");
  options.overwrite = truth("overwrite");
  return options;
}

std::vector<double> doubles_in(nb::handle given) {
  const auto array = nb::cast<nb::ndarray<const double, nb::c_contig>>(given);
  return {array.data(), array.data() + array.size()};
}

// As ringsum._export describes it, and keeps it alive.
ResultRows rows_in_memory(const nb::dict& held) {
  using Rows = nb::ndarray<const float, nb::ndim<2>, nb::c_contig>;
  ResultRows result;
  result.unit = from_str(held["unit"]);
  result.radial = doubles_in(held["radial"]);
  result.slow_name = from_str(held["slow_name"]);
  result.slow = doubles_in(held["slow"]);
  result.slow_unit = from_str(held["slow_labels"][0]);
  result.slow_symbol = from_str(held["slow_labels"][1]);
  if (!held["wavelength"].is_none()) result.wavelength = nb::cast<double>(held["wavelength"]);
  for (const nb::handle counter : held["counters"]) {
    result.counters.push_back({from_str(counter[0]), from_str(counter[1]), doubles_in(counter[2])});
  }
  for (const nb::handle scan : held["scans"]) {
    const auto number = nb::cast<int64_t>(scan[1]);
    result.scans.push_back(
        {from_str(scan[0]), number < 0 ? std::ssize(result.scans) + 1 : number, from_str(scan[2])});
  }
  const auto intensity = nb::cast<Rows>(held["intensity"], false);
  const size_t bins = intensity.shape(1);
  result.has_errors = !held["sigma"].is_none();
  const float* values = intensity.data();
  const float* errors = result.has_errors ? nb::cast<Rows>(held["sigma"], false).data() : nullptr;
  const std::vector<double> statuses = doubles_in(held["status"]),
                            used = doubles_in(held["frames_used"]),
                            scans = doubles_in(held["scan"]), points = doubles_in(held["point"]),
                            times = doubles_in(held["time"]);
  for (size_t row = 0; row < std::min(statuses.size(), intensity.shape(0)); ++row) {
    const auto of = [row](const std::vector<double>& list, double absent) {
      return row < list.size() ? list[row] : absent;
    };
    result.rows.push_back({static_cast<FrameStatus>(int(statuses[row])), int64_t(of(used, 1)),
                           int64_t(of(scans, -1)), int64_t(of(points, double(row))), -1,
                           of(times, NAN)});
  }
  result.read = [=](int64_t row) {
    const auto of = [&](const float* all) {
      return all ? std::vector<float>(all + row * bins, all + (row + 1) * bins)
                 : std::vector<float>();
    };
    return RowValues{of(values), of(errors)};
  };
  return result;
}

// The files, the notices, the warnings, and the number of rows without values.
nb::tuple export_files(const nb::dict& settings, nb::handle held) {
  const ExportOptions options = export_options_from(settings);
  std::optional<ResultRows> in_memory;
  if (!held.is_none()) in_memory = rows_in_memory(nb::cast<nb::dict>(held));
  std::vector<std::string> notices, warnings;
  Observer observer;
  observer.notify = [&](const std::string& text) { notices.push_back(text); };
  observer.warn = [&](const std::string& text) { warnings.push_back(text); };
  observer.progress = [](Progress) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const ExportSummary summary = [&] {
    const nb::gil_scoped_release released;
    return write_exports(options, observer, in_memory ? &*in_memory : nullptr);
  }();
  return nb::make_tuple(to_list(summary.files), to_list(notices), to_list(warnings),
                        summary.rows_without_values);
}

}  // namespace

void bind_export(nb::module_& module) {
  module.def("export", export_files, nb::arg(), nb::arg().none());
}

}  // namespace ringsum::python
