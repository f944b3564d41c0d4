#include "output/hdf5_node.hpp"

#include <array>

namespace ringsum {
namespace {

using hdf5::check;
using hdf5::Handle;

// As h5py stores it.
Handle truth_type() {
  Handle type(H5Tenum_create(H5T_NATIVE_INT8), "creating a type");
  for (const int8_t value : {int8_t{0}, int8_t{1}}) {
    check(H5Tenum_insert(type, value == 0 ? "FALSE" : "TRUE", &value), "creating a type");
  }
  return type;
}

std::vector<const char*> pointers_to(std::span<const std::string> texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace

Handle make_space(const std::vector<int64_t>& shape) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return {sizes.empty() ? H5Screate(H5S_SCALAR)
                        : H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr),
          "creating a dataspace"};
}

Handle text_type(size_t bytes) {
  Handle type(H5Tcopy(H5T_C_S1), "creating a type");
  check(H5Tset_size(type, bytes), "creating a type");
  check(H5Tset_cset(type, H5T_CSET_UTF8), "creating a type");
  return type;
}

Hdf5Value::Hdf5Value(Handle type, const std::vector<int64_t>& shape, Bytes copied)
    : type_(std::move(type)), space_(make_space(shape)), owned_(copied.begin(), copied.end()) {}

Hdf5Value::Hdf5Value(bool value) : Hdf5Value(truth_type(), {}, bytes_of(std::array{value})) {}

Hdf5Value::Hdf5Value(int64_t value)
    : Hdf5Value(Handle(H5Tcopy(H5T_NATIVE_INT64)), {}, bytes_of(std::array{value})) {}

Hdf5Value::Hdf5Value(double value)
    : Hdf5Value(Handle(H5Tcopy(H5T_NATIVE_DOUBLE)), {}, bytes_of(std::array{value})) {}

Hdf5Value::Hdf5Value(const char* text)
    : Hdf5Value(text_type(H5T_VARIABLE), {}, bytes_of(std::array{text})) {}

Hdf5Value::Hdf5Value(std::span<const std::string> texts)
    : Hdf5Value(text_type(H5T_VARIABLE), {static_cast<int64_t>(texts.size())},
                bytes_of(pointers_to(texts))) {}

const Hdf5Node& Hdf5Node::attribute(const char* name, const Hdf5Value& value) const {
  const Handle attribute(
      H5Acreate2(handle_, name, value.type(), value.space(), H5P_DEFAULT, H5P_DEFAULT), name);
  check(H5Awrite(attribute, value.type(), value.bytes().data()), name);
  return *this;
}

Hdf5Node Hdf5Node::group(const std::string& name, const char* nexus_class) const {
  Hdf5Node node({H5Gcreate2(handle_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT), name});
  node.attribute("NX_class", nexus_class);
  return node;
}

Hdf5Node Hdf5Node::field(const std::string& name, const Hdf5Value& value,
                         const std::vector<int64_t>& shape) const {
  const Handle shaped = shape.empty() ? Handle() : make_space(shape);
  Hdf5Node node =
      dataset(name, value.type(), shaped.valid() ? hid_t{shaped} : value.space(), H5P_DEFAULT);
  if (!value.bytes().empty()) {
    check(H5Dwrite(node.id(), value.type(), H5S_ALL, H5S_ALL, H5P_DEFAULT, value.bytes().data()),
          name);
  }
  return node;
}

Hdf5Node Hdf5Node::dataset(const std::string& name, hid_t type, hid_t space, hid_t creation) const {
  return Hdf5Node(
      {H5Dcreate2(handle_, name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT), name});
}

void Hdf5Node::link(const char* name, const std::string& target) const {
  check(H5Lcreate_hard(handle_, target.c_str(), handle_, name, H5P_DEFAULT, H5P_DEFAULT), name);
}

void Hdf5Node::soft_link(const std::string& name, const std::string& target) const {
  check(H5Lcreate_soft(target.c_str(), handle_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT), name);
}

}  // namespace ringsum
