// A Result as the dictionary that ringsum._result_memory takes. No array is copied.
#include <utility>

#include "python/arrays.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

// None for the caller's own buffer, which the caller has.
nb::object table_array(const Table& table) {
  if (!table.owner) return nb::none();
  return nb::cast(nb::ndarray<nb::numpy, float>(
      table.data, {size_t(table.rows), size_t(table.bins)}, keeper(table.owner)));
}

template <class Items, class Convert>
nb::list list_of(Items& items, const Convert& convert) {
  nb::list list;
  for (auto& item : items) list.append(convert(item));
  return list;
}

nb::tuple axis_fields(ResultAxis& axis) {
  return nb::make_tuple(to_str(axis.kind), to_str(axis.unit), to_str(axis.quantity),
                        to_str(axis.symbol), to_array<double>(std::move(axis.centres)),
                        to_array<double>(std::move(axis.edges)),
                        to_array<double>(std::move(axis.sectors)));
}

nb::tuple reduction_fields(ResultReduction& reduction) {
  return nb::make_tuple(to_str(reduction.name), list_of(reduction.axes, axis_fields),
                        table_array(reduction.intensity), table_array(reduction.sigma));
}

nb::tuple scan_fields(const ResultScan& scan) {
  return nb::make_tuple(to_str(scan.name), scan.number, to_str(scan.title));
}

nb::tuple motor_fields(ResultMotor& motor) {
  return nb::make_tuple(to_str(motor.name), to_str(motor.units),
                        to_array<double>(std::move(motor.values)),
                        to_array<double>(std::move(motor.standing)));
}

nb::tuple map_fields(MapPlacement& map) {
  const auto axis = [](MapAxis& own) {
    return nb::make_tuple(to_str(own.name), to_str(own.units),
                          to_array<double>(std::move(own.values)));
  };
  return nb::make_tuple(axis(map.slow), axis(map.fast), to_array<int64_t>(std::move(map.row)));
}

nb::tuple failure_fields(const Failure& failure) {
  return nb::make_tuple(int(failure.status), to_str(failure.cause), to_str(failure.file),
                        to_str(failure.dataset), failure.first_number, failure.last_number,
                        failure.first_index, failure.last_index);
}

nb::dict device_fields(const DeviceUse& use) {
  nb::dict device;
  device["name"] = to_str(use.name);
  device["kernel"] = to_str(use.kernel);
  device["frames"] = use.frames;
  return device;
}

}  // namespace

nb::list failures_of(const Summary& summary) { return list_of(summary.failures, failure_fields); }

void add_summary(nb::dict& fields, const Summary& summary) {
  fields["failures"] = failures_of(summary);
  fields["devices"] = list_of(summary.devices, device_fields);
  fields["device_reason"] = to_str(summary.device_reason);
  fields["seconds"] = summary.seconds;
}

nb::dict to_dict(Result result) {
  nb::dict fields;
  fields["reductions"] = list_of(result.reductions, reduction_fields);
  fields["wavelength"] = result.wavelength ? nb::cast(*result.wavelength) : nb::none();
  fields["row_status"] = to_array<uint8_t>(std::move(result.rows.status));
  fields["frames_used"] = to_array<int32_t>(std::move(result.rows.frames_used));
  fields["scan"] = to_array<int32_t>(std::move(result.rows.scan));
  fields["point"] = to_array<int64_t>(std::move(result.rows.point));
  fields["time"] = to_array<double>(std::move(result.rows.time));
  fields["scans"] = list_of(result.scans, scan_fields);
  fields["motors"] = list_of(result.motors, motor_fields);
  fields["map"] = result.map ? nb::object(map_fields(*result.map)) : nb::none();
  fields["status"] = to_array<uint8_t>(std::move(result.status));
  fields["invalid_pixels"] = to_array<int32_t>(std::move(result.invalid_pixels));
  fields["overloads"] = to_array<int32_t>(std::move(result.overloads));
  add_summary(fields, result.summary);
  return fields;
}

}  // namespace ringsum::python
