#include "hdf5/chunk_locator.hpp"

#include <algorithm>

#include "common/region.hpp"

namespace ringsum::hdf5 {
namespace {

// Looking up this many costs less than opening the file a second time.
constexpr int64_t few_chunks = 32;

// libhdf5 has no error code for it, only wordings that vary with its version.
bool means_unwritten(const std::string& error) {
  constexpr const char* wordings[] = {"isn't defined", "not allocated", "not initialized"};
  return std::ranges::any_of(wordings, [&](auto words) { return error.find(words) != error.npos; });
}

}  // namespace

ChunkLocator::ChunkLocator(const Node& dataset, const Layout& layout,
                           std::shared_ptr<ChunkWindows> windows)
    : dataset_(dataset.path()), chunk_(layout.chunk), windows_(std::move(windows)) {
  for (size_t axis = 0; axis < chunk_.size(); ++axis) {
    grid_.push_back((layout.dimensions[axis] + chunk_[axis] - 1) / chunk_[axis]);
    count_ *= grid_.back();
  }
  const auto window =
      std::make_shared<ChunkWindow>(look_up(dataset, 0, count_ <= few_chunks ? count_ : 1));
  if (count_ <= few_chunks) all_ = window;
  const auto file = std::make_shared<InputFile>(dataset.file());
  const ChunkPlace first = window->places.empty() ? ChunkPlace{} : window->places[0];
  // A writer may yet fill the chunk's later frames.
  const uint64_t image_bytes = chunk_.back() * chunk_.end()[-2] * layout.type.bytes;
  file->set_landmark(first.offset, std::min(first.size, image_bytes));
  file_ = file;
}

ChunkWindow ChunkLocator::look_up(const Node& dataset, int64_t first, int64_t count) const {
  const Lock lock;
  ChunkWindow window;
  window.places.resize(count);
  hsize_t corner[H5S_MAX_RANK]{};
  for (size_t i = 0; i < window.places.size(); ++i) {
    const std::vector<int64_t> position = unravel(first + i, grid_);
    for (size_t axis = 0; axis < grid_.size(); ++axis) corner[axis] = position[axis] * chunk_[axis];
    if (find_chunk(dataset.id(), corner, window.places[i])) continue;
    if (const std::string error = last_error(); !means_unwritten(error)) {
      window.damage.emplace_back(i, "its chunk cannot be found: " + error);
    }
  }
  return window;
}

std::shared_ptr<const ChunkWindow> ChunkLocator::window_of(int64_t chunk) const {
  if (all_) return all_;
  const int64_t first = chunk - chunk % window_chunks;
  const int64_t count = std::min(window_chunks, count_ - first);
  return windows_->get({this, first}, count, 0, [&] {
    const Node dataset = Node::root(file_->path()) / dataset_;
    if (!dataset.found()) dataset.fault().raise();
    file_->expect_same_file();
    file_->expect_not_rewritten();
    return look_up(dataset, first, count);
  });
}

ChunkPlace ChunkLocator::find(int64_t chunk) const {
  const auto window = window_of(chunk);
  const size_t position = chunk % window_chunks;
  if (window->places[position].size > 0) return window->places[position];
  for (const auto& [damaged, cause] : window->damage) {
    if (damaged == position) throw FrameError(FrameStatus::damaged, cause);
  }
  throw FrameError(FrameStatus::missing, "its chunk was never written");
}

void ChunkLocator::prepare(int64_t chunk) const { window_of(chunk); }

}  // namespace ringsum::hdf5
