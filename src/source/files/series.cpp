#include "source/files/series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "common/limits.hpp"
#include "hdf5/transformations.hpp"
#include "source/files/columns.hpp"
#include "source/files/frame_values.hpp"
#include "source/files/geometry_changes.hpp"
#include "source/files/numbering.hpp"
#include "source/files/pixel_checksum.hpp"
#include "source/files/scan_pixels.hpp"
#include "source/files/survey.hpp"
#include "source/hdf5/bliss.hpp"
#include "source/hdf5/stated_geometry.hpp"

namespace ringsum {
namespace {

// In a virtual machine, pages that have just come from storage can take twice as long to decode in
// place as to copy and decode.
class UnmappedBytes final : public FrameBytes {
 public:
  explicit UnmappedBytes(std::shared_ptr<const FrameBytes> bytes) : bytes_(std::move(bytes)) {}
  size_t size() const override { return bytes_->size(); }
  void read(size_t offset, std::span<uint8_t> out) const override { bytes_->read(offset, out); }
  size_t held_bytes() const override { return bytes_->held_bytes(); }

 private:
  std::shared_ptr<const FrameBytes> bytes_;
};

}  // namespace

Series::Series(InputSurvey found, Trust trust, hdf5::Node open_file)
    : trust_(trust),
      open_file_(std::move(open_file)),
      scans_(std::move(found.scans)),
      surveys_refusal_(std::move(found.refusal)) {
  for (const Scan& scan : scans_) {
    for (const StackRange& range : scan.ranges) add_segment(scan, range);
  }
  spans_ = find_scan_spans(scans_);
  mask_ = read_series_mask(scans_);
  // The chunks of a short scan have been looked up already.
  constexpr int64_t few_frames = 32;
  if (frames_ > few_frames)
    read_ahead_.emplace(frames_, [this](int64_t frame) { return prepare(frame); });
  prefetcher_.emplace([this](int64_t frame, std::vector<Extent>& extents) {
    const auto& [first_frame, scan, range] = segment_of(frame);
    range->stack->list_extents(range->image(frame - first_frame), extents);
  });
}

Series::~Series() {
  prefetcher_.reset();
  read_ahead_.reset();
  scans_.clear();
  if (!keeps_spares_) PooledBuffer::release_spares();
}

void Series::add_segment(const Scan& scan, const StackRange& range) {
  const Stack& stack = *range.stack;
  if (stack.shape() != shape()) {
    throw InputError(fmt::format("{} has frames of {}, but {} has frames of {}",
                                 stack.store().name(), to_string(stack.shape()), scans_[0].name(),
                                 to_string(shape())));
  }
  if (range.frames > limits::frames - frames_) {
    throw InputError(fmt::format("the inputs have more frames than the limit, {}", limits::frames));
  }
  if (range.frames == 0) return;
  segments_.push_back({frames_, &scan, &range});
  std::vector<const Store*> stores;
  stack.list_stores(stores);
  if (stores.size() == 1) return add_frames(stack.locate(0), range.frames);
  for (int64_t i = 0; i < range.frames; ++i) add_frames(stack.locate(range.image(i)), 1);
}

void Series::add_frames(const Location& location, int64_t count) {
  const auto [part, fresh] =
      part_numbers_.try_emplace({segments_.size() - 1, location.store}, parts_.size());
  if (fresh) {
    parts_.push_back({location.store->file, location.store->dataset, frames_, 0});
    stores_.push_back(location.store);
  }
  parts_[part->second].frames += count;
  if (location.fault != nullptr) {
    const bool continues = !holes_.empty() && holes_.back().store == location.store &&
                           holes_.back().first_frame + holes_.back().frames == frames_;
    if (!continues) holes_.push_back({frames_, 0, location.store, location.fault});
    holes_.back().frames += count;
  }
  frames_ += count;
}

const Series::Segment& Series::segment_of(int64_t frame) const {
  if (frame < 0 || frame >= frames_) throw std::out_of_range("the series has no such frame");
  return std::ranges::upper_bound(segments_, frame, {}, &Segment::first_frame)[-1];
}

FrameOrigin Series::origin(int64_t frame) const {
  const Segment& segment = segment_of(frame);
  const StackRange& range = *segment.range;
  const Location location = range.stack->locate(range.image(frame - segment.first_frame));
  // Where a frame's channels are stored together, the index counts frames, and not their images.
  const bool by_frame = location.store->innermost_images == range.step;
  return {static_cast<int64_t>(part_numbers_.at({&segment - segments_.data(), location.store})),
          by_frame ? location.image / range.step : location.image};
}

std::vector<std::filesystem::path> Series::files() const {
  std::vector<std::filesystem::path> files;
  std::set<std::string> listed;
  const auto add = [&](const std::filesystem::path& file) {
    if (listed.insert(file).second) files.push_back(file);
  };
  for (const Scan& scan : scans_) {
    add(scan.file);
    for (const Store* store : scan.stores()) add(store->file);
    std::ranges::for_each(scan.other_files, add);
  }
  return files;
}

std::vector<std::filesystem::path> Series::shared_files() const {
  std::set<std::filesystem::path> files;
  for (const Scan& scan : scans_) {
    if (!hdf5::bliss_name(scan.entry)) continue;
    files.insert(scan.file);
    files.insert(scan.ranges[0].stack->store().file);  // behind the link of a proposal's file
  }
  for (const Store* store : stores_) {
    if (!store->codec.empty()) files.erase(store->file);
  }
  return {files.begin(), files.end()};
}

std::optional<uint32_t> Series::shared_files_checksum() const {
  const std::vector<std::filesystem::path> files = shared_files();
  return files.empty() ? std::nullopt : pixel_checksum(scans_, files);
}

EncodedFrame Series::open_frame(int64_t frame, const PixelRules& rules) const {
  const auto& [first_frame, scan, range] = segment_of(frame);
  if (read_ahead_) read_ahead_->reached(frame);
  prefetcher_->reach(frame);
  EncodedFrame opened = open_scan_frame(*scan, *range, frame - first_frame, rules);
  if (prefetcher_->is_fetching() && opened.bytes->data() == nullptr) {
    opened.bytes = std::make_shared<UnmappedBytes>(std::move(opened.bytes));
  }
  return opened;
}

int64_t Series::prepare(int64_t frame) const {
  const auto& [first_frame, scan, range] = segment_of(frame);
  const int64_t left = range->frames - (frame - first_frame);
  try {
    const int64_t images = range->stack->prepare(range->image(frame - first_frame));
    return std::min(left, images / range->step);
  } catch (const std::exception&) {
    return 1;  // the worker that opens the frame meets the same error, and reports it
  }
}

Image<float> Series::pending_flat() const { return read_series_flat(scans_); }

StatedGeometry Series::geometry() const {
  std::optional<StatedGeometry> first;
  OpenFile open;
  for (const Scan& scan : scans_) {
    if (scan.detector.empty() && scan.ranges[0].stack->store().fault.any()) continue;
    const StatedGeometry stated =
        hdf5::stated_geometry(scan, scan.image ? hdf5::Node() : open.root(scan.file));
    if (!first) first = stated;
    if (trust_.geometry) break;
    if (!hdf5::is_same_place(stated, *first)) {
      throw InputError(fmt::format(
          "{} states another geometry than {}; integrate them separately, or take the first for "
          "all with --trust geometry",
          stated.origin, first->origin));
    }
    const double ratio = stated.wavelength.value_or(NAN) / first->wavelength.value_or(NAN);
    if (!(std::abs(ratio - 1) <= hdf5::jitter::of_wavelength)) first->wavelength.reset();
  }
  if (!first) throw InputError("no input states a geometry; give one with --poni");
  return *first;
}

FrameValues Series::monitor(const std::string& path) const {
  return read_monitor(scans_, path, trust_);
}

std::vector<FrameValues> Series::motors_and_counters() const {
  return read_all_values(scans_, spans_);
}

std::vector<GeometryChange> Series::geometry_changes(const FrameSelection& frames) const {
  return find_geometry_changes(scans_, frames);
}

std::vector<SlowPath> Series::slow_paths() const {
  std::vector<SlowPath> slow_paths;
  for (const Scan& scan : scans_) {
    std::vector<const Store*> stores = scan.stores();
    stores.push_back(&scan.masking);
    for (const Store* store : stores) {
      if (store->why_slow.empty()) continue;
      auto same = std::ranges::find(slow_paths, store->why_slow, [](const SlowPath& slow_path) {
        return slow_path.example->why_slow;
      });
      if (same == slow_paths.end()) same = slow_paths.insert(same, {store, 0});
      ++same->stores;
    }
  }
  return slow_paths;
}

std::string Series::refusal() const {
  if (!surveys_refusal_.empty()) return surveys_refusal_;
  for (const Scan& scan : scans_) {
    for (const Store* store : scan.stores()) {
      if (!store->refusal.empty()) return store->refusal;
    }
  }
  if (frames_ == 0) return scans_[0].name() + " holds no frames";
  int64_t lost = 0;
  for (const Hole& hole : holes_) lost += hole.frames;
  if (lost < frames_ || std::ranges::any_of(scans_, &Scan::is_unlinked)) return "";
  constexpr size_t most_shown = 5;
  std::string message = fmt::format("no frame of {} can be read",
                                    scans_.size() == 1 ? scans_[0].name() : "the inputs");
  for (const Hole& hole : std::span(holes_).first(std::min(most_shown, holes_.size()))) {
    message += "\n  " + describe(hole);
  }
  if (holes_.size() > most_shown) message += "\n  and more, which `ringsum info --json` lists";
  return message;
}

std::string describe(const Hole& hole) {
  const std::string frames = hole.frames == 1 ? fmt::format("frame {} is", hole.first_frame)
                                              : fmt::format("frames {} to {} are", hole.first_frame,
                                                            hole.first_frame + hole.frames - 1);
  return fmt::format("{} {}: {}: {}", frames,
                     hole.fault->status == FrameStatus::missing ? "missing" : "damaged",
                     hole.store->file.string(), hole.fault->cause);
}

std::string describe(const SlowPath& slow_path) {
  const std::string others =
      slow_path.stores > 1 ? fmt::format(" (and {} more like it)", slow_path.stores - 1) : "";
  return fmt::format("{}{} is off the fast path: {}", slow_path.example->name(), others,
                     slow_path.example->why_slow);
}

void tell_of_slow_paths(const Series& series, const Notify& notify) {
  for (const SlowPath& slow_path : series.slow_paths()) notify(describe(slow_path));
}

std::unique_ptr<Source> accepted(std::unique_ptr<Series> series, const Notify& notify) {
  if (const std::string refusal = series->refusal(); !refusal.empty()) throw InputError(refusal);
  tell_of_slow_paths(*series, notify);
  return series;
}

std::unique_ptr<Source> open_source(const SourceOptions& options, const Notify& notify,
                                    const Notify& warn) {
  if (!options.lists_scans()) {
    return accepted(std::make_unique<Series>(survey(options, notify, warn), options.trust), notify);
  }
  const ScanList list(options, notify, warn);
  std::vector<size_t> all(list.scans().size());
  std::iota(all.begin(), all.end(), size_t{0});
  return list.open(all, notify, warn);
}

}  // namespace ringsum
