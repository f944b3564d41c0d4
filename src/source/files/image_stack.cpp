#include "source/files/image_stack.hpp"

#include <fmt/format.h>

namespace ringsum {
namespace {

Store store_of(const std::filesystem::path& file, const ImageInfo& info) {
  Store store{
      .file = file, .pixel_type = info.stored_type, .codec = std::string(name(info.format))};
  if (info.compression != "none") store.codec += " (" + info.compression + ")";
  store.why_slow = "it is stored as " + store.codec;
  return store;
}

Scan scan_of(const std::shared_ptr<const ImageStack>& image) {
  Scan scan;
  scan.file = image->store().file;
  scan.ranges = {whole(image)};
  scan.image = image;
  return scan;
}

}  // namespace

ImageStack::ImageStack(InputName name, const ImageInfo& info,
                       std::shared_ptr<const ImageFile> opened)
    : Stack({info.frames, info.shape.rows, info.shape.columns}, store_of(name.file, info)),
      name_(std::move(name)),
      taken_(info.selected),
      raster_(info.raster),
      opened_(std::move(opened)) {}

std::shared_ptr<const ImageFile> ImageStack::image_file(ImageUse use) const {
  return opened_ ? opened_ : open_image_file(name_, use);
}

EncodedFrame ImageStack::open(int64_t image, const ValidityRules& validity) const {
  const auto file = image_file(ImageUse::pixels);
  const ImageInfo& info = file->info();
  if (info.shape != shape() || info.frames != image_count()) {
    throw FrameError(
        FrameStatus::damaged,
        fmt::format("the file holds {} frames of {}, where its series has {} of {}", info.frames,
                    to_string(info.shape), image_count(), to_string(shape())));
  }
  if (info.raster != raster_) {
    throw FrameError(FrameStatus::damaged,
                     fmt::format("the file is stored in orientation {}, and its series in {}",
                                 info.raster, raster_));
  }
  return file->open_frame(image, validity.rules);
}

Location ImageStack::locate(int64_t image) const { return {&store(), taken_.at(image)}; }

// A file is shared out evenly among its images, which needs no header.
void ImageStack::list_extents(int64_t image, std::vector<Extent>& extents) const {
  if (!name_.slice.empty()) return;
  auto file = std::make_shared<const InputFile>(store().file);
  const uint64_t share =
      (std::filesystem::file_size(store().file) + image_count() - 1) / image_count();
  extents.push_back({std::move(file), image * share, share});
}

Scan scan_image(const InputName& name, Shape stacked_shape) {
  try {
    const std::shared_ptr<const ImageFile> opened = open_image_file(name);
    Scan scan = scan_of(std::make_shared<ImageStack>(name, opened->info(), opened));
    if (stacks_up_to(scan.image->dimensions(), stacked_shape)) {
      scan.ranges = {whole(modules_above_each_other(scan.image, 0))};
    }
    return scan;
  } catch (const FrameError& error) {
    throw InputError(name.file.string() + ": " + error.what());
  }
}

Scan scan_image_like(const std::filesystem::path& file, const Scan& model) {
  return scan_of(
      std::make_shared<ImageStack>(InputName{file}, model.image->image_file()->info(), nullptr));
}

}  // namespace ringsum
