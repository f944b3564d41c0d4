#include "source/hdf5/opener.hpp"

#include <fmt/format.h>

#include "common/limits.hpp"
#include "source/hdf5/describe.hpp"

namespace ringsum::hdf5 {

Opener::Opener(const SourceOptions& options) : options_(options) {
  options_.inputs = {};
  lend_filters();
}

StackPointer Opener::open_merged(const Node& dataset) try {
  const Layout stored = layout_of(dataset);
  const bool is_contiguous = stored.kind == Layout::Kind::contiguous && stored.raw_files.empty();
  const bool has_whole_chunks =
      stored.kind == Layout::Kind::chunked &&
      std::equal(stored.chunk.end() - 3, stored.chunk.end(), stored.dimensions.end() - 3);
  if (!stored.needs_library.empty() || !(is_contiguous || has_whole_chunks)) return nullptr;
  Layout merged = stored;
  for (std::vector<int64_t>* sizes : {&merged.dimensions, &merged.chunk}) {
    if (sizes->empty()) continue;
    sizes->end()[-2] *= sizes->end()[-3];
    sizes->erase(sizes->end() - 3);
  }
  return is_contiguous ? contiguous_stack(dataset, merged)
                       : chunked_stack(dataset, merged, caches_, &stored);
} catch (const FrameError& error) {
  throw InputError(dataset.name() + ": " + error.what());
}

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

StackPointer Opener::open_source(const Route& route, const std::filesystem::path& referrer) {
  StackPointer stack = open(route.end);
  if (route.places.empty()) return stack;
  const auto& [root, path] = route.places[0];
  const std::string key =
      fmt::format("{}::{} {}", root.file().string(), path, root.file() == referrer);
  if (const auto known = sources_.find(key); known != sources_.end()) return known->second;
  const std::vector<Site> sites = sites_.find(route.places, route.end, referrer);
  return sources_[key] = described_stack(stack, describe_pixels(sites, stack->dimensions(), *this));
}

std::shared_ptr<const MaskSet> Opener::masks(const Node& dataset, size_t axes, Shape shape,
                                             MaskBits bits) {
  auto& known = masks_[fmt::format("{} {} {}", dataset.name(), to_string(shape), bits.masked)];
  if (!known) known = stored_masks(dataset, axes, shape, bits, caches_);
  return known;
}

std::string Opener::lost_sources(const Node& dataset) try {
  if (dataset.dimensions().size() < 2) return lost_virtual_source(dataset);
  const Layout layout = layout_of(dataset);
  return layout.kind == Layout::Kind::mapped || !layout.raw_files.empty()
             ? first_fault(*open(dataset))
             : "";
} catch (const std::runtime_error& error) {
  return error.what();
}

StackPointer Opener::open_anew(const Node& dataset) {
  const Layout layout = layout_of(dataset);
  if (layout.dimensions.size() < 2) {
    throw InputError(dataset.name() + " holds no images: it has fewer than two axes");
  }
  if (layout.kind == Layout::Kind::mapped) {
    const auto source = [&](const Route& route) { return open_source(route, dataset.file()); };
    return virtual_stack(dataset, layout, source, caches_);
  }
  if (!layout.raw_files.empty()) return external_stack(dataset, layout);
  if (!layout.needs_library.empty()) return library_stack(dataset, layout, caches_);
  if (layout.kind == Layout::Kind::chunked) return chunked_stack(dataset, layout, caches_);
  return contiguous_stack(dataset, layout);
}

}  // namespace ringsum::hdf5
