#include "source/hdf5/opener.hpp"

#include <fmt/core.h>

#include "common/limits.hpp"
#include "source/hdf5/library_stack.hpp"
#include "source/hdf5/stored_stack.hpp"
#include "source/hdf5/virtual_stack.hpp"

namespace ringsum::hdf5 {

Opener::Opener() { lend_filters(); }

StackPointer Opener::open(const Node& dataset) {
  if (!dataset.found()) throw InputError(dataset.file().string() + ": " + dataset.fault().cause);
  if (const auto known = opened_.find(dataset.name()); known != opened_.end()) return known->second;
  if (depth_ >= limits::link_depth) {
    throw InputError(
        fmt::format("the virtual datasets behind {} form a cycle, or nest over {} deep",
                    dataset.name(), limits::link_depth));
  }
  struct Descent {
    int& depth;
    ~Descent() { --depth; }
  } const descent{++depth_};
  try {
    return opened_[dataset.name()] = open_anew(dataset);
  } catch (const Error& error) {
    throw InputError(dataset.name() + ": " + error.what());
  } catch (const FrameError& error) {
    throw InputError(dataset.name() + ": " + error.what());
  }
}

StackPointer Opener::open_anew(const Node& dataset) {
  const Layout layout = layout_of(dataset);
  if (layout.dimensions.size() < 2) {
    throw InputError(dataset.name() + " holds no images: it has fewer than two axes");
  }
  if (layout.kind == H5D_VIRTUAL) return virtual_stack(dataset, layout, *this, caches_);
  if (!layout.needs_library.empty()) return library_stack(dataset, layout, caches_);
  if (layout.kind == H5D_CHUNKED) return chunked_stack(dataset, layout, caches_);
  return contiguous_stack(dataset, layout);
}

}  // namespace ringsum::hdf5
