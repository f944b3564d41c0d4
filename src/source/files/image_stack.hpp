// An image file as a stack.
#pragma once

#include <memory>

#include "source/files/scan.hpp"
#include "source/images/image_file.hpp"

namespace ringsum {

class ImageStack final : public Stack {
 public:
  // Without `opened`, the file is taken to be like `info`, and is checked when it is read.
  ImageStack(InputName name, const ImageInfo& info, std::shared_ptr<const ImageFile> opened);

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override;
  void list_extents(int64_t image, std::vector<Extent>& extents) const override;
  Location locate(int64_t image) const override;
  int64_t raster() const { return raster_; }
  // Throws FrameError.
  std::shared_ptr<const ImageFile> image_file(ImageUse use = ImageUse::header_values) const;

 private:
  InputName name_;
  SlicedImages taken_;  // of the file's frames
  int64_t raster_;
  std::shared_ptr<const ImageFile> opened_;
};

// Reads the file's headers. Thread-safe; throws InputError.
Scan scan_image(const InputName& name, Shape stacked_shape);
// Reads nothing: the file is taken to be like one that has been read.
Scan scan_image_like(const std::filesystem::path& file, const Scan& model);

}  // namespace ringsum
