// What the decoders of all formats share: each yields stored pixels, and the base converts them.
#pragma once

#include <mutex>

#include "source/images/content.hpp"
#include "source/images/image_file.hpp"
#include "source/images/stored_frame.hpp"

namespace ringsum::images {

class ImageDecoder : public ImageFile {
 public:
  const ImageInfo& info() const final { return info_; }
  EncodedFrame open_frame(int64_t index, const PixelRules& rules) const final;
  Mask read_mask(int64_t index) const final;
  std::vector<HeaderValue> header_values(int64_t index) const final;

  // Keeps the frames that a slice takes. Call it at most once, before any is read.
  void select(std::string_view slice);
  void hold(const std::shared_ptr<const Content>& content) { content_ = held_ = content; }

 protected:
  explicit ImageDecoder(std::filesystem::path file) : file_(std::move(file)) {}

  // Each constructor calls this once.
  ImageInfo& describe(ImageFormat format, const Content& content, const Layout& first,
                      int64_t frames, std::string_view compression = "none",
                      const Meaning& meaning = {});

  // `index` counts all the file's frames, whatever is selected.
  virtual StoredFrame stored_frame(const Content& content, int64_t index) const = 0;
  virtual std::vector<HeaderValue> stored_values(const Content& /*content*/,
                                                 int64_t /*index*/) const {
    return {};
  }

 private:
  std::shared_ptr<const Content> content_for(int64_t index) const;
  StoredFrame checked_frame(int64_t index) const;

  std::filesystem::path file_;
  ImageInfo info_;
  Version version_;  // that the headers were read from
  bool is_packed_ = false;
  std::shared_ptr<const Content> held_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Content> content_;  // shared by the frames in use
};

using OpenFormat = std::unique_ptr<ImageDecoder>(const std::filesystem::path&, const Content&);
OpenFormat open_tiff, open_cbf, open_edf, open_edf_images, open_edf_errors, open_npy, open_smv,
    open_mar345, open_ge, open_bruker, open_spe, open_empad, open_fit2d_mask, open_text;
// `layout` is shape=ROWSxCOLUMNS,dtype=TYPE and so on.
std::unique_ptr<ImageDecoder> open_raw(const std::filesystem::path& file, const Content& content,
                                       std::string_view layout);

// All the values of a .npy array, in row-major order.
std::vector<double> read_npy_list(const Content& content);

// For formats that no magic number at the start tells. `start` is the file's first bytes.
bool is_ge(const std::filesystem::path& file, const Content& content, std::string_view start);
bool is_spe(const std::filesystem::path& file, std::string_view start);
bool is_empad(const std::filesystem::path& file);
bool starts_with_number_row(std::string_view start);
// What spoils text that goes on as a table; empty for anything else.
std::string why_not_table(std::string_view start);

// In lower case, without its dot, and with any .gz or .bz2 passed over.
std::string suffix_of(const std::filesystem::path& file);

}  // namespace ringsum::images
