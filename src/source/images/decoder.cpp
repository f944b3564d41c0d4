#include "source/images/decoder.hpp"

#include <array>

namespace ringsum::images {

ImageInfo& ImageDecoder::describe(ImageFormat format, const Content& content, const Layout& first,
                                  int64_t frames, std::string_view compression,
                                  const Meaning& meaning) {
  info_ = {.format = format,
           .shape = first.shape,
           .type = delivered_type(first.sample, meaning),
           .stored_type = type_name(first.sample),
           .compression = std::string(compression),
           .frames = checked_frame_count(frames),
           .selected = {0, frames, 1},
           .saturation = meaning.saturation,
           .raster = first.raster};
  version_ = content.version();
  is_packed_ = content.packing() != Packing::none;
  if (is_packed_) {
    info_.compression = compression == "none" ? "" : info_.compression + ", ";
    info_.compression += name(content.packing());
  }
  return info_;
}

void ImageDecoder::select(std::string_view slice) try {
  const std::array dimensions{info_.frames, info_.shape.rows, info_.shape.columns};
  info_.selected = select_images(slice, dimensions, "the stack");
  info_.frames = info_.selected.count;
} catch (const InputError& error) {
  fail("{}", error.what());
}

std::shared_ptr<const Content> ImageDecoder::content_for(int64_t index) const {
  if (index < 0 || index >= info_.frames) {
    throw FrameError(FrameStatus::missing, fmt::format("the file has no frame {}", index));
  }
  const std::lock_guard lock(mutex_);
  auto content = content_.lock();
  if (!content) content_ = content = Content::open(file_, is_packed_, &version_);
  if (is_packed_ && info_.frames > 1) {
    // Or the file would be unpacked again whenever none of its frames happens to be in use.
    thread_local std::shared_ptr<const Content> last_unpacked;
    last_unpacked = index + 1 < info_.frames ? content : nullptr;
  }
  return content;
}

StoredFrame ImageDecoder::checked_frame(int64_t index) const {
  const auto content = content_for(index);
  StoredFrame frame = stored_frame(*content, info_.selected.at(index));
  content->expect_unchanged();
  if (frame.layout.shape != info_.shape) {
    fail("the frame is {}, but the first of its file is {}", to_string(frame.layout.shape),
         to_string(info_.shape));
  }
  if (frame.layout.raster != info_.raster) {
    fail("the frame is stored in orientation {}, but the first of its file in {}",
         frame.layout.raster, info_.raster);
  }
  return frame;
}

EncodedFrame ImageDecoder::open_frame(int64_t index, const PixelRules& rules) const {
  return deliver_frame(checked_frame(index), rules);
}

Mask ImageDecoder::read_mask(int64_t index) const { return deliver_mask(checked_frame(index)); }

std::vector<HeaderValue> ImageDecoder::header_values(int64_t index) const {
  return stored_values(*content_for(index), info_.selected.at(index));
}

}  // namespace ringsum::images
