#include "source/image_stack.hpp"

#include <fmt/core.h>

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

ImageStack::ImageStack(const std::filesystem::path& file, const ImageInfo& info,
                       std::shared_ptr<const ImageFile> opened)
    : Stack({info.frames, info.shape.rows, info.shape.columns}, store_of(file, info)),
      opened_(std::move(opened)) {}

std::shared_ptr<const ImageFile> ImageStack::image_file() const {
  return opened_ ? opened_ : open_image_file(store().file);
}

EncodedFrame ImageStack::open(int64_t plane, const ValidityRules& /*validity*/) const {
  const auto file = image_file();
  const ImageInfo& info = file->info();
  if (info.shape != shape() || info.frames != planes()) {
    throw FrameError(FrameStatus::damaged,
                     fmt::format("the file holds {} frames of {}, where its series has {} of {}",
                                 info.frames, to_string(info.shape), planes(), to_string(shape())));
  }
  return file->open_frame(plane);
}

// A file is shared out evenly among its planes, which needs no header.
void ImageStack::list_extents(int64_t plane, std::vector<Extent>& extents) const {
  auto file = std::make_shared<const InputFile>(store().file);
  const uint64_t share = (std::filesystem::file_size(store().file) + planes() - 1) / planes();
  extents.push_back({std::move(file), plane * share, share});
}

Scan scan_image(const std::filesystem::path& file) {
  try {
    const std::shared_ptr<const ImageFile> opened = open_image_file(file);
    return scan_of(std::make_shared<ImageStack>(file, opened->info(), opened));
  } catch (const FrameError& error) {
    throw InputError(file.string() + ": " + error.what());
  }
}

Scan scan_image_like(const std::filesystem::path& file, const Scan& model) {
  return scan_of(std::make_shared<ImageStack>(file, model.image->image_file()->info(), nullptr));
}

}  // namespace ringsum
