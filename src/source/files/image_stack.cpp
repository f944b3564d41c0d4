#include "source/files/image_stack.hpp"

#include <fmt/format.h>

namespace ringsum {
namespace {

Store store_of(const std::filesystem::path& file, const ImageInfo& info) {
  Store store{
      .file = file, .pixel_type = info.stored_type, .codec = std::string(name(info.format))};
  if (info.compression != "none") store.codec += " (" + info.compression + ")";
  store.detour = "it is stored as " + store.codec;
  return store;
}

Scan scan_of(const std::shared_ptr<const ImageStack>& image) {
  Scan scan;
  scan.file = image->store().file;
  scan.stretches = {whole(image)};
  scan.image = image;
  return scan;
}

}  // namespace

ImageStack::ImageStack(const std::filesystem::path& file, std::string selector,
                       const ImageInfo& info, std::shared_ptr<const ImageFile> opened)
    : Stack({info.frames, info.shape.rows, info.shape.columns}, store_of(file, info)),
      selector_(std::move(selector)),
      taken_(info.planes),
      raster_(info.raster),
      opened_(std::move(opened)) {}

std::shared_ptr<const ImageFile> ImageStack::image_file() const {
  return opened_ ? opened_ : open_image_file(store().file, selector_);
}

EncodedFrame ImageStack::open(int64_t plane, const ValidityRules& validity) const {
  const auto file = image_file();
  const ImageInfo& info = file->info();
  if (info.shape != shape() || info.frames != planes()) {
    throw FrameError(FrameStatus::damaged,
                     fmt::format("the file holds {} frames of {}, where its series has {} of {}",
                                 info.frames, to_string(info.shape), planes(), to_string(shape())));
  }
  if (info.raster != raster_) {
    throw FrameError(FrameStatus::damaged,
                     fmt::format("the file is stored in orientation {}, and its series in {}",
                                 info.raster, raster_));
  }
  return file->open_frame(plane, validity.rules);
}

Location ImageStack::locate(int64_t plane) const { return {&store(), taken_.at(plane)}; }

// A file is shared out evenly among its planes, which needs no header.
void ImageStack::list_extents(int64_t plane, std::vector<Extent>& extents) const {
  if (!split_selector(selector_).slice.empty()) return;
  auto file = std::make_shared<const InputFile>(store().file);
  const uint64_t share = (std::filesystem::file_size(store().file) + planes() - 1) / planes();
  extents.push_back({std::move(file), plane * share, share});
}

Scan scan_image(const std::filesystem::path& file, const std::string& selector) {
  try {
    const std::shared_ptr<const ImageFile> opened = open_image_file(file, selector);
    return scan_of(std::make_shared<ImageStack>(file, selector, opened->info(), opened));
  } catch (const FrameError& error) {
    throw InputError(file.string() + ": " + error.what());
  }
}

Scan scan_image_like(const std::filesystem::path& file, const Scan& model) {
  return scan_of(std::make_shared<ImageStack>(file, model.image->selector(),
                                              model.image->image_file()->info(), nullptr));
}

}  // namespace ringsum
