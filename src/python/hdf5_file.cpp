// The HDF5 calls of ringsum._result_file, which reads results without h5py.
#include <nanobind/ndarray.h>

#include <algorithm>

#include "hdf5/samples.hpp"
#include "python/binding.hpp"
#include "source/hdf5/scanner.hpp"

namespace ringsum::python {
namespace {

using hdf5::Node;

// The GIL goes first, since libhdf5's lock may be held for long by a run in another thread.
template <class Work>
auto with_node(nb::handle file, nb::handle path, const Work& work) {
  const std::string file_name = from_str(file);
  const std::string node_path = from_str(path);
  const nb::gil_scoped_release released;
  const hdf5::Lock lock;
  const Node root = Node::root(file_name);
  if (!root.found()) throw InputError(file_name + ": " + root.fault().cause);
  try {
    return work(root / node_path);
  } catch (const hdf5::Error& error) {
    throw InputError(file_name + "::" + node_path + ": " + error.what());
  }
}

// None if there is no such dataset.
nb::object dataset_shape(nb::handle file, nb::handle path) {
  const auto shape = with_node(file, path, [](const Node& node) {
    return node.is_dataset() ? std::optional(node.dimensions()) : std::nullopt;
  });
  if (!shape) return nb::none();
  nb::list sizes;
  for (const int64_t size : *shape) sizes.append(size);
  return sizes;
}

nb::list dataset_texts(nb::handle file, nb::handle path) {
  return to_list(
      with_node(file, path, [](const Node& node) { return hdf5::read_strings(node.id()); }));
}

nb::list group_members(nb::handle file, nb::handle path) {
  return to_list(with_node(file, path, [](const Node& node) { return node.children(); }));
}

// Empty if there is no such attribute.
nb::str attribute_text(nb::handle file, nb::handle path, const char* name) {
  return to_str(with_node(file, path, [&](const Node& node) { return node.attribute(name); }));
}

hid_t memory_type(nb::dlpack::dtype type) {
  if (type == nb::dtype<float>()) return H5T_NATIVE_FLOAT;
  if (type == nb::dtype<double>()) return H5T_NATIVE_DOUBLE;
  if (type == nb::dtype<uint8_t>()) return H5T_NATIVE_UINT8;
  if (type == nb::dtype<int32_t>()) return H5T_NATIVE_INT32;
  if (type == nb::dtype<int64_t>()) return H5T_NATIVE_INT64;
  throw hdf5::Error("it cannot be read as this type");
}

// Fills `out` with the rows first_row, first_row + step, ... of a dataset, from `first_bin` on
// along its last axis; or with a scalar.
void read_rows(nb::handle file, nb::handle path, hsize_t first_row, hsize_t step, hsize_t first_bin,
               const nb::ndarray<nb::c_contig>& out) {
  const std::string dataset_path = from_str(path);
  with_node(file, nb::str("/"), [&](const Node& root) {
    const std::string what = "cannot read " + dataset_path;
    hdf5::lend_filters();
    // With no chunk cache libhdf5 reads only the bytes asked for, not the chunks around them.
    const hdf5::Handle access(H5Pcreate(H5P_DATASET_ACCESS), what);
    hdf5::check(H5Pset_chunk_cache(access, 0, 0, 0), what);
    const hdf5::Handle dataset(H5Dopen2(root.id(), dataset_path.c_str(), access), what);
    const hdf5::Handle stored(H5Dget_space(dataset), what);
    const std::vector<hsize_t> count(out.shape_ptr(), out.shape_ptr() + out.ndim());
    if (hdf5::dimensions(dataset).size() != count.size()) {
      throw hdf5::Error(what + ": it has the wrong shape");
    }
    if (!count.empty()) {
      std::vector<hsize_t> start(count.size(), 0);
      std::vector<hsize_t> stride(count.size(), 1);
      start.back() = first_bin;
      start[0] += first_row;
      stride[0] = step;
      hdf5::check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, start.data(), stride.data(),
                                      count.data(), nullptr),
                  what);
    }
    const hdf5::Handle wanted(H5Screate_simple(int(count.size()), count.data(), nullptr), what);
    hdf5::check(H5Dread(dataset, memory_type(out.dtype()), wanted, stored, H5P_DEFAULT, out.data()),
                what);
  });
}

bool needs_other_reader(nb::handle file, nb::handle path) {
  const std::string file_name = from_str(file);
  const std::string node_path = from_str(path);
  const nb::gil_scoped_release released;
  return hdf5::needs_other_reader(file_name, node_path);
}

}  // namespace

void bind_hdf5_file(nb::module_& module) {
  module.def("yield_to_other_filters", hdf5::yield_to_other_filters);
  module.def("needs_other_reader", needs_other_reader);
  module.attr("libhdf5_major") = H5_VERS_MAJOR;
  module.def("dataset_shape", dataset_shape);
  module.def("dataset_texts", dataset_texts);
  module.def("group_members", group_members);
  module.def("attribute_text", attribute_text);
  module.def("read_rows", read_rows, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
}

}  // namespace ringsum::python
