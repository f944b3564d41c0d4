// What ranks tell each other, and its form as bytes. Every rank runs the same program, so numbers
// go as they lie in memory.
#pragma once

#include <cstring>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "output/sink.hpp"
#include "ringsum/error.hpp"
#include "ringsum/observer.hpp"
#include "schedule/row_queue.hpp"
#include "topology/topology.hpp"

namespace ringsum::mpi {

// A rank's call for rows. It also comes when none are needed, as a sign of life.
struct Request {
  int64_t rows_wanted = 0;  // rows that the rank would like to hold, which follows its speed
  int64_t held = 0;
  bool wants_stop = false;
  std::vector<std::string> warnings;

  auto fields() { return std::tie(rows_wanted, held, wants_stop, warnings); }
};

struct Grant {
  std::vector<RowRange> rows;
  int64_t expected = 0;  // the rank's likely part of those not granted yet; 0 if there are none
  bool stop = false;

  auto fields() { return std::tie(rows, expected, stop); }
};

// Rows that own their values.
struct OwnedRows {
  RowRange range;
  std::vector<float> intensity;
  std::vector<float> errors;
  std::vector<FrameStatus> statuses;
  std::vector<int32_t> invalid_pixels;
  std::vector<std::string> causes;
  std::vector<int32_t> overloads;

  auto fields() {
    return std::tie(range, intensity, errors, statuses, invalid_pixels, causes, overloads);
  }
  Rows rows() const {
    return {range.first, range.count,    intensity, errors,
            statuses,    invalid_pixels, causes,    overloads};
  }
};

// A rank's last message, sent once all its rows have been taken.
struct FinalReport {
  std::vector<DeviceUse> devices;
  std::string device_reason;
  int numa_nodes = 0;
  std::string error;
  bool has_stopped = false;

  auto fields() { return std::tie(devices, device_reason, numa_nodes, error, has_stopped); }
};

template <class T>
auto fields_of(T& value) {
  if constexpr (std::is_same_v<T, DeviceUse>) {
    return std::tie(value.name, value.kernel, value.threads, value.frames, value.failure);
  } else if constexpr (std::is_same_v<T, PartsLayout>) {
    return std::tie(value.files, value.stripe_rows, value.run_id);
  } else if constexpr (std::is_same_v<T, SeenCard>) {
    return std::tie(value.identity, value.is_near);
  } else {
    return value.fields();
  }
}

template <class T>
void append(std::string& bytes, const T& value) {
  if constexpr (std::ranges::range<T>) {
    append(bytes, value.size());
    if constexpr (std::is_trivially_copyable_v<std::ranges::range_value_t<T>>) {
      bytes.append(reinterpret_cast<const char*>(value.data()), std::span(value).size_bytes());
    } else {
      for (const auto& element : value) append(bytes, element);
    }
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    std::apply([&](const auto&... field) { (append(bytes, field), ...); },
               fields_of(const_cast<T&>(value)));
  }
}

inline void require_bytes(std::string_view bytes, size_t count) {
  if (count > bytes.size()) throw RunError("a message between ranks is cut short");
}

inline void take_bytes(std::string_view& bytes, void* out, size_t count) {
  require_bytes(bytes, count);
  if (count > 0) std::memcpy(out, bytes.data(), count);
  bytes.remove_prefix(count);
}

template <class T>
void take(std::string_view& bytes, T& value) {
  if constexpr (std::ranges::range<T>) {
    size_t count = 0;
    take(bytes, count);
    require_bytes(bytes, count);
    value.resize(count);
    if constexpr (std::is_trivially_copyable_v<std::ranges::range_value_t<T>>) {
      take_bytes(bytes, value.data(), std::span(value).size_bytes());
    } else {
      for (auto& element : value) take(bytes, element);
    }
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    take_bytes(bytes, &value, sizeof value);
  } else {
    std::apply([&](auto&... field) { (take(bytes, field), ...); }, fields_of(value));
  }
}

template <class... T>
std::string pack(const T&... values) {
  std::string bytes;
  (append(bytes, values), ...);
  return bytes;
}

template <class T>
T unpack(std::string_view bytes) {
  T value{};
  take(bytes, value);
  return value;
}

// Unpacks as an OwnedRows. A message of rows holds any number of these, end to end.
inline std::string pack_rows(const Rows& rows) {
  return pack(RowRange{rows.first, rows.count}, rows.intensity, rows.errors, rows.statuses,
              rows.invalid_pixels, rows.causes, rows.overloads);
}

}  // namespace ringsum::mpi
