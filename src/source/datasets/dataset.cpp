#include "source/datasets/dataset.hpp"

#include <fmt/format.h>

namespace ringsum::hdf5 {

Store place_of(const Node& dataset) {
  return {.file = dataset.file(), .dataset = dataset.path(), .fault = dataset.fault()};
}

Store store_of(const Node& dataset, const Layout& layout) {
  Store store = place_of(dataset);
  store.pixel_type = full_name(layout.type);
  for (const Filter& filter : layout.filters) {
    store.codec += (store.codec.empty() ? "" : " + ") + describe(filter);
    if (!can_undo(filter) && !has_filter(filter.id)) {
      store.refusal = fmt::format(
          "{} is compressed with HDF5 filter {}, for which this build has no decoder; set "
          "HDF5_PLUGIN_PATH to a folder that holds the filter's plugin",
          dataset.name(), filter.id);
    }
  }
  if (store.codec.empty()) store.codec = "none";
  if (layout.kind == Layout::Kind::contiguous && !layout.offset && layout.raw_files.empty()) {
    store.fault.cause = "the dataset was never written";
  }
  return store;
}

std::string first_fault(const Stack& stack) {
  std::vector<const Store*> stores;
  stack.list_stores(stores);
  for (const Store* store : stores) {
    if (store->fault.any()) return store->file.string() + ": " + store->fault.cause;
  }
  return "";
}

std::string full_name(SampleType type) {
  return (type.big_endian ? "big-endian " : "") + type_name(type);
}

}  // namespace ringsum::hdf5
