// The HDF5 calls of ringsum._result_file, which reads results without h5py.
#include <nanobind/ndarray.h>

#include <algorithm>

#include "hdf5/samples.hpp"
#include "output/part_checks.hpp"
#include "output/part_reader.hpp"
#include "python/binding.hpp"
#include "source/hdf5/scanner.hpp"

namespace ringsum::python {
namespace {

using hdf5::Node;

hid_t memory_type(nb::dlpack::dtype type) {
  if (type == nb::dtype<float>()) return H5T_NATIVE_FLOAT;
  if (type == nb::dtype<double>()) return H5T_NATIVE_DOUBLE;
  if (type == nb::dtype<uint8_t>()) return H5T_NATIVE_UINT8;
  if (type == nb::dtype<int32_t>()) return H5T_NATIVE_INT32;
  if (type == nb::dtype<int64_t>()) return H5T_NATIVE_INT64;
  throw hdf5::Error("it cannot be read as this type");
}

// A group of an open file. Paths start from it.
class Hdf5Group {
  // The GIL goes first, since libhdf5's lock may be held for long by a run in another thread.
  template <class Work>
  auto with_path(nb::handle given, const Work& work) {
    const std::string path = from_str(given);
    const nb::gil_scoped_release released;
    const hdf5::Lock lock;
    try {
      return work(path);
    } catch (const hdf5::Error& error) {
      throw InputError((group_ / path).name() + ": " + error.what());
    }
  }

 public:
  Hdf5Group(nb::handle file, nb::handle group) {
    const std::string name = from_str(file);
    with_path(group, [&](const std::string& path) {
      const Node root = Node::root(name);
      if (!root.found()) throw InputError(name + ": " + root.fault().cause);
      nexus::refuse_part(root);
      group_ = root / path;
    });
  }

  void close() {
    const nb::gil_scoped_release released;
    const hdf5::Lock lock;
    group_ = {};
  }

  // None if there is no such dataset.
  nb::object shape(nb::handle dataset) {
    const auto found = with_path(dataset, [&](const std::string& path) {
      const Node node = group_ / path;
      return node.is_dataset() ? std::optional(node.dimensions()) : std::nullopt;
    });
    if (!found) return nb::none();
    nb::list sizes;
    for (const int64_t size : *found) sizes.append(size);
    return sizes;
  }

  // These three are empty for what is absent.
  nb::list texts(nb::handle dataset) {
    return to_list(with_path(dataset, [&](const std::string& path) {
      return hdf5::read_strings((group_ / path).id());
    }));
  }
  nb::list members(nb::handle group) {
    return to_list(
        with_path(group, [&](const std::string& path) { return (group_ / path).children(); }));
  }
  nb::list attribute(nb::handle object, const char* name) {
    return to_list(with_path(object, [&](const std::string& path) {
      const Node node = group_ / path;
      return node.found() ? hdf5::string_attributes(node.id(), name) : std::vector<std::string>();
    }));
  }

  // Fills `out` with the rows first_row, first_row + step, ... of a dataset, from `first_bin` on
  // along its last axis; or with a scalar.
  void read_into(const nb::ndarray<nb::c_contig>& out, nb::handle name, hsize_t first_row,
                 hsize_t step, hsize_t first_bin) {
    if (out.size() == 0) return;
    with_path(name, [&](const std::string& path) {
      const nexus::Slab slab = {
          {out.shape_ptr(), out.shape_ptr() + out.ndim()}, first_row, step, first_bin};
      const hdf5::Handle dataset = nexus::open_uncached(group_, path);
      const bool are_rows = out.ndim() > 1 && out.dtype() == nb::dtype<float>();
      if (are_rows && nexus::PartReader::is_needed(group_, group_ / path)) {
        nexus::PartReader(group_, group_ / path, first_row, (slab.shape[0] - 1) * step + 1)
            .read(slab, static_cast<float*>(out.data()));
      } else {
        nexus::read_slab(dataset, slab, memory_type(out.dtype()), out.data());
      }
    });
  }

 private:
  Node group_;
};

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
  nb::class_<Hdf5Group>(module, "Hdf5Group")
      .def(nb::init<nb::handle, nb::handle>())
      .def("close", &Hdf5Group::close)
      .def("shape", &Hdf5Group::shape)
      .def("texts", &Hdf5Group::texts)
      .def("members", &Hdf5Group::members)
      .def("attribute", &Hdf5Group::attribute)
      .def("read_into", &Hdf5Group::read_into, nb::arg().noconvert(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg());
}

}  // namespace ringsum::python
