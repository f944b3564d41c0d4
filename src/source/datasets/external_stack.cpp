#include "source/datasets/external_stack.hpp"

#include <algorithm>
#include <climits>

#include "hdf5/linked_file.hpp"
#include "source/datasets/stored_stack.hpp"

namespace ringsum::hdf5 {
namespace {

constexpr std::string_view no_raw_files = "its list of raw files cannot be read";

// The dataset's bytes from `start` up to `end` lie in this file, from `offset` on.
struct RawPart {
  uint64_t start = 0, end = 0, offset = 0;
  uint64_t held = 0;  // how many of them the file has
  Store store;
  std::shared_ptr<const InputFile> file;
};

void open_part(RawPart& part, const LinkedFile& found) {
  part.store.file = found.path;
  part.store.fault.cause = found.absence;
  if (part.store.fault.any()) return;
  try {
    const auto file = std::make_shared<InputFile>(found.path);
    file->set_landmark(part.offset, part.end - part.start);
    part.held = file->size() - std::min(file->size(), part.offset);
    part.file = file;
  } catch (const FrameError& error) {
    part.store.fault = {error.status(), error.what()};
  }
}

class ExternalStack final : public Stack {
 public:
  ExternalStack(const Node& dataset, const Layout& layout)
      : Stack(layout.dimensions, store_of(dataset, layout)),
        type_(layout.type),
        stored_type_(H5Dget_type(dataset.id()), no_raw_files),
        plane_bytes_(shape().pixels() * H5Tget_size(stored_type_)) {
    const Handle properties(H5Dget_create_plist(dataset.id()), no_raw_files);
    const uint64_t total = plane_bytes_ * planes();
    for (int i = 0; i < H5Pget_external_count(properties) && listed_bytes() < total; ++i) {
      char name[PATH_MAX + 1]{};
      off_t offset = 0;
      hsize_t size = 0;
      check(H5Pget_external(properties, i, PATH_MAX, name, &offset, &size), no_raw_files);
      const uint64_t start = listed_bytes();
      RawPart part{
          start,  start + std::min<uint64_t>(size, total - start), uint64_t(offset), 0, store(),
          nullptr};
      part.store.dataset.clear();
      if (!type_.is_pixel_type() || type_.converted || start % plane_bytes_ != 0) {
        part.store.detour = "its pixels must be converted, or joined from several files";
      }
      open_part(part, find_linked_file(dataset.file(), name, "HDF5_EXTFILE_PREFIX"));
      if (part.end > part.start) parts_.push_back(std::move(part));
    }
    if (listed_bytes() < total) throw Error("its raw files are too few for its shape");
  }

  EncodedFrame open(int64_t plane, const ValidityRules& validity) const override {
    if (const Fault* fault = locate(plane).fault) fault->raise();
    const uint64_t start = plane * plane_bytes_;
    const std::span<const RawPart> parts = parts_of(plane);
    if (parts.size() == 1 && !type_.converted) {
      return uncompressed_frame(parts[0].file, parts[0].offset + start - parts[0].start,
                                plane_bytes_, type_, validity);
    }
    const size_t wanted = shape().pixels() * type_.bytes;
    PooledBuffer samples(std::max<size_t>(plane_bytes_, wanted));
    for (const RawPart& part : parts) {
      const uint64_t from = std::max(start, part.start);
      const uint64_t size = std::min(start + plane_bytes_, part.end) - from;
      part.file->read(part.offset + from - part.start, samples.span().subspan(from - start, size));
      part.file->expect_not_rewritten();
    }
    SampleType type = type_;
    if (type.converted) {
      const Lock lock;
      if (H5Tconvert(stored_type_, type.memory_type(), shape().pixels(), samples.data(), nullptr,
                     H5P_DEFAULT) < 0) {
        throw FrameError(FrameStatus::damaged, "its numbers cannot be converted: " + last_error());
      }
      type.big_endian = false;
    }
    samples.resize(wanted);
    return frame_of_samples(type, std::move(samples), validity);
  }

  Location locate(int64_t plane) const override {
    if (plane >= planes()) return Stack::locate(plane);
    const uint64_t end = (plane + 1) * plane_bytes_;
    const auto location = [&](const RawPart& part, const Fault* fault) {
      return Location{&part.store, plane - static_cast<int64_t>(part.start / plane_bytes_), fault};
    };
    const std::span<const RawPart> parts = parts_of(plane);
    for (const RawPart& part : parts) {
      if (part.store.fault.any()) return location(part, &part.store.fault);
      if (std::min(end, part.end) - part.start > part.held) return location(part, &cut_short_);
    }
    return location(parts[0], nullptr);
  }

  void list_stores(std::vector<const Store*>& stores) const override {
    stores.push_back(&store());
    for (const RawPart& part : parts_) stores.push_back(&part.store);
  }

 private:
  uint64_t listed_bytes() const { return parts_.empty() ? 0 : parts_.back().end; }

  std::span<const RawPart> parts_of(int64_t plane) const {
    const uint64_t start = plane * plane_bytes_;
    return {std::ranges::upper_bound(parts_, start, {}, &RawPart::end),
            std::ranges::lower_bound(parts_, start + plane_bytes_, {}, &RawPart::start)};
  }

  SampleType type_;
  Handle stored_type_;
  uint64_t plane_bytes_;
  std::vector<RawPart> parts_;
  const Fault cut_short_{FrameStatus::damaged, "the file is truncated"};
};

}  // namespace

StackPointer external_stack(const Node& dataset, const Layout& layout) {
  const Lock lock;
  return std::make_shared<ExternalStack>(dataset, layout);
}

}  // namespace ringsum::hdf5
