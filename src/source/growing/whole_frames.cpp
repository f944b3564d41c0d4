#include "source/growing/whole_frames.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>

#include "hdf5/node.hpp"

namespace ringsum {
namespace {

// These may show a chunk's entry in the index before its bytes.
bool reorders_writes(const std::filesystem::path& file) {
  constexpr uint32_t cifs = 0xFF534D42, smb2 = 0xFE534D42;
  struct statfs system {};
  if (statfs(file.c_str(), &system) != 0) return true;
  const auto kind = static_cast<uint32_t>(system.f_type);
  return kind == NFS_SUPER_MAGIC || kind == cifs || kind == smb2;
}

Fault still_written() { return {FrameStatus::damaged, "the file was still being written"}; }

}  // namespace

FileStamp FileWatch::note(const std::filesystem::path& file) {
  const FileStamp stamp = stamp_of(file).value_or(FileStamp{});
  const auto [seen, is_new] = files_.try_emplace(file);
  const FileStamp& before = seen->second.stamp;
  if (is_new || stamp.size != before.size || stamp.modified != before.modified) {
    seen->second = {stamp, PollClock::now()};
  }
  return stamp;
}

bool FileWatch::is_settled(const std::filesystem::path& file) {
  return note(file).size > 0 && poll_start_ - files_[file].since > poll_pause * 0.8;
}

WholeFrames::WholeFrames(const Scan& scan, FileWatch& watch, bool has_ended)
    : scan_(scan), watch_(watch), has_ended_(has_ended), stores_(scan.stores()) {
  // Those without a codec are virtual datasets, and places where frames are only promised.
  std::erase_if(stores_,
                [](const Store* store) { return store->codec.empty() && !store->fault.any(); });
}

bool WholeFrames::is_finished(const std::filesystem::path& file) {
  const auto [known, is_new] = finished_.try_emplace(file);
  if (!is_new) return known->second;
  if (has_ended_ && file == scan_.file) return known->second = true;
  const auto store = std::ranges::find(stores_, file, &Store::file);
  const bool is_hdf5 = store == stores_.end() || !(*store)->dataset.empty();
  // In this order, so that it cannot have been closed only after the scan was read.
  known->second =
      (!is_hdf5 || hdf5::is_closed(file)) && (watch_.is_settled(file) || (has_ended_ && is_hdf5));
  if (!known->second && store != stores_.end() && (*store)->chunks_prove_images &&
      !hdf5::is_closed(file) && !reorders_writes(file)) {
    provable_[file] = watch_.note(file).size;
  }
  return known->second;
}

bool WholeFrames::are_files_finished() {
  return std::ranges::all_of(
      stores_, [&](const Store* store) { return !store->fault.any() && is_finished(store->file); });
}

Fault WholeFrames::check(int64_t frame) {
  while (frame >= range_start_ + scan_.ranges[range_].frames)
    range_start_ += scan_.ranges[range_++].frames;
  const StackRange& range = scan_.ranges[range_];
  const int64_t image = range.image(frame - range_start_);
  const Location location = range.stack->locate(image);
  if (location.fault != nullptr) return *location.fault;
  // A frame that is pieced together, or that libhdf5 assembles, may lie in other files too.
  const bool is_in_one_file = range.stack->store().why_slow.empty() || stores_.size() == 1;
  if (is_in_one_file ? is_finished(location.store->file) : are_files_finished()) return {};
  return check_stored(*range.stack, image);
}

Fault WholeFrames::check_stored(const Stack& stack, int64_t image) try {
  std::vector<Extent> extents;
  stack.list_extents(image, extents);
  const auto is_there = [&](const Extent& extent) {
    if (is_finished(extent.file->path())) return true;
    const auto file = provable_.find(extent.file->path());
    return file != provable_.end() && extent.offset + extent.size <= file->second;
  };
  return !extents.empty() && std::ranges::all_of(extents, is_there) ? Fault{} : still_written();
} catch (const FrameError& error) {
  return {error.status(), error.what()};
} catch (const std::filesystem::filesystem_error&) {
  return still_written();
}

Fault check_last_image(const Scan& scan) try {
  const StackRange& range = scan.ranges.back();
  const EncodedFrame frame = range.stack->open(range.image(range.frames - 1), {});
  uint8_t last = 0;
  frame.bytes->read(frame.bytes->size() - 1, {&last, 1});
  return {};
} catch (const FrameError& error) {
  return {error.status(), error.what()};
}

}  // namespace ringsum
