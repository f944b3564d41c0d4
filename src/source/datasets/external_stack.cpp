#include <algorithm>

#include "hdf5/linked_file.hpp"

#include "source/datasets/dataset.hpp"

namespace ringsum::hdf5 {
namespace {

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
        image_bytes_(shape().pixels() * layout.stored_sample_bytes) {
    if (layout.has_unusual_type) converter_.emplace(dataset);
    const uint64_t total = image_bytes_ * image_count();
    for (const auto& [name, offset, size] : layout.raw_files) {
      const uint64_t start = listed_bytes();
      if (start == total) break;
      RawPart part{start, start + std::min(size, total - start), offset, 0, store(), nullptr};
      part.store.dataset.clear();
      if (!is_pixel_type(type_) || converter_ || start % image_bytes_ != 0) {
        part.store.why_slow = "its pixels must be converted, or joined from several files";
      }
      open_part(part, find_linked_file(dataset.file(), name, "HDF5_EXTFILE_PREFIX"));
      if (part.end > part.start) parts_.push_back(std::move(part));
    }
    if (listed_bytes() < total) throw Error("its raw files are too few for its shape");
  }

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    if (const Fault* fault = locate(image).fault) fault->raise();
    const uint64_t start = image * image_bytes_;
    const std::span<const RawPart> parts = parts_of(image);
    if (parts.size() == 1 && !converter_) {
      return uncompressed_frame(parts[0].file, parts[0].offset + start - parts[0].start,
                                image_bytes_, type_, validity);
    }
    const size_t wanted = shape().pixels() * type_.bytes;
    PooledBuffer samples(std::max<size_t>(image_bytes_, wanted));
    for (const RawPart& part : parts) {
      const uint64_t from = std::max(start, part.start);
      const uint64_t size = std::min(start + image_bytes_, part.end) - from;
      part.file->read(part.offset + from - part.start, samples.span().subspan(from - start, size));
      part.file->expect_not_rewritten();
    }
    SampleType type = type_;
    if (converter_) {
      converter_->convert(type, shape().pixels(), samples.data());
      type.big_endian = false;
    }
    samples.resize(wanted);
    return frame_of_samples(type, to_frame_bytes(std::move(samples)), validity.conversion());
  }

  Location locate(int64_t image) const override {
    if (image >= image_count()) return Stack::locate(image);
    const uint64_t end = (image + 1) * image_bytes_;
    const auto location = [&](const RawPart& part, const Fault* fault) {
      return Location{&part.store, image - static_cast<int64_t>(part.start / image_bytes_), fault};
    };
    const std::span<const RawPart> parts = parts_of(image);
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

  std::span<const RawPart> parts_of(int64_t image) const {
    const uint64_t start = image * image_bytes_;
    return {std::ranges::upper_bound(parts_, start, {}, &RawPart::end),
            std::ranges::lower_bound(parts_, start + image_bytes_, {}, &RawPart::start)};
  }

  SampleType type_;
  std::optional<Converter> converter_;
  uint64_t image_bytes_;
  std::vector<RawPart> parts_;
  const Fault cut_short_{FrameStatus::damaged, "the file is truncated"};
};

}  // namespace

StackPointer external_stack(const Node& dataset, const Layout& layout) {
  return std::make_shared<ExternalStack>(dataset, layout);
}

}  // namespace ringsum::hdf5
