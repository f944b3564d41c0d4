// Building an HDF5 tree with few words. The caller holds hdf5::Lock. Failures throw hdf5::Error.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "hdf5/handle.hpp"
#include "output/file.hpp"

namespace ringsum {

// A scalar or a list of numbers, text or truth, as an attribute or a dataset takes it. It refers
// to its argument, except for scalars.
class Hdf5Value {
 public:
  Hdf5Value(bool value);
  Hdf5Value(int64_t value);
  Hdf5Value(double value);
  Hdf5Value(const char* text);
  Hdf5Value(const std::string& text) : Hdf5Value(text.c_str()) {}
  Hdf5Value(std::span<const std::string> texts);
  Hdf5Value(std::span<const uint8_t> values) : Hdf5Value(H5T_NATIVE_UINT8, values) {}
  Hdf5Value(std::span<const int32_t> values) : Hdf5Value(H5T_NATIVE_INT32, values) {}
  Hdf5Value(std::span<const int64_t> values) : Hdf5Value(H5T_NATIVE_INT64, values) {}
  Hdf5Value(std::span<const float> values) : Hdf5Value(H5T_NATIVE_FLOAT, values) {}
  Hdf5Value(std::span<const double> values) : Hdf5Value(H5T_NATIVE_DOUBLE, values) {}
  template <class T>
  Hdf5Value(const std::vector<T>& values) : Hdf5Value(std::span<const T>(values)) {}

  hid_t type() const { return type_; }
  hid_t space() const { return space_; }
  Bytes bytes() const { return owned_.empty() ? borrowed_ : owned_; }

 private:
  Hdf5Value(hdf5::Handle type, const std::vector<int64_t>& shape, Bytes copied);
  template <class T>
  Hdf5Value(hid_t type, std::span<const T> values)
      : Hdf5Value(hdf5::Handle(H5Tcopy(type)), {static_cast<int64_t>(values.size())}, {}) {
    borrowed_ = bytes_of(values);
  }

  hdf5::Handle type_;
  hdf5::Handle space_;
  std::vector<std::byte> owned_;
  Bytes borrowed_;
};

// A group or a dataset.
class Hdf5Node {
 public:
  explicit Hdf5Node(hdf5::Handle handle) : handle_(std::move(handle)) {}
  hid_t id() const { return handle_; }

  const Hdf5Node& attribute(const char* name, const Hdf5Value& value) const;

  Hdf5Node group(const std::string& name, const char* nexus_class) const;
  // Stored contiguously. A list may be given a shape.
  Hdf5Node field(const std::string& name, const Hdf5Value& value,
                 const std::vector<int64_t>& shape = {}) const;
  Hdf5Node dataset(const std::string& name, hid_t type, hid_t space, hid_t creation) const;
  // A second name for the object at `target`.
  void link(const char* name, const std::string& target) const;
  void soft_link(const std::string& name, const std::string& target) const;

 private:
  hdf5::Handle handle_;
};

// A scalar for an empty shape.
hdf5::Handle make_space(const std::vector<int64_t>& shape);
// UTF-8; `bytes` may be H5T_VARIABLE.
hdf5::Handle text_type(size_t bytes);

}  // namespace ringsum
