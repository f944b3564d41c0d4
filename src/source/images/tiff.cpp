// TIFF. libtiff reads the directories and decompresses; plain pixels are read where they lie.
#include "source/images/decoder.hpp"

#ifdef RINGSUM_HAVE_TIFF

#include <algorithm>
#include <cmath>

#include "source/images/header_text.hpp"
#include "source/images/tiff_handle.hpp"

namespace ringsum::images {
namespace {

struct Page {
  uint64_t directory = 0;
  Layout layout;                       // a 1-bit pixel is a boolean
  std::optional<size_t> plain_offset;  // of pixels that are uncompressed and in one piece
  Meaning meaning;
  int64_t frames = 1;  // which lie one after another, under this one directory
  int64_t first_frame = 0;
  std::string fault;  // why the page cannot be read
};

SampleType parse_sample(const TiffHandle& tiff) {
  if (const int samples = tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL); samples != 1) {
    fail("the TIFF has {} samples in each pixel (colour or alpha): save it as greyscale", samples);
  }
  if (tiff.field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1) fail("TIFF volumes are not supported");
  const int bits = tiff.field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  if (bits == 1) return {SampleType::boolean};
  const bool big = TIFFIsBigEndian(tiff.get());
  switch (tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT)) {
    case SAMPLEFORMAT_UINT:
    case SAMPLEFORMAT_VOID:
      return checked_sample(SampleType::unsigned_integer, bits, big);
    case SAMPLEFORMAT_INT:
      return checked_sample(SampleType::signed_integer, bits, big);
    case SAMPLEFORMAT_IEEEFP:
      return checked_sample(SampleType::floating, bits, big);
    default:
      fail("complex TIFF pixels are not supported");
  }
}

std::string compression_name(const TiffHandle& tiff) {
  const uint16_t scheme = tiff.field<uint16_t>(TIFFTAG_COMPRESSION);
  if (scheme == COMPRESSION_ADOBE_DEFLATE) return "deflate";
  const TIFFCodec* codec = TIFFFindCODEC(scheme);
  return codec ? lower_case(codec->name) : fmt::format("number {}", scheme);
}

std::optional<size_t> find_plain_pixels(const TiffHandle& tiff, const Layout& layout) {
  if (tiff.field<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE || TIFFIsTiled(tiff.get()) ||
      tiff.field<uint16_t>(TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB ||
      layout.sample.kind == SampleType::boolean) {
    return std::nullopt;
  }
  const uint64_t start = TIFFGetStrileOffset(tiff.get(), 0);
  const uint64_t strip_bytes = TIFFStripSize64(tiff.get());
  if (start == 0 || strip_bytes == 0) return std::nullopt;
  for (uint64_t strip = 0, done = 0; done < layout.bytes(); ++strip, done += strip_bytes) {
    const uint64_t needed = std::min(strip_bytes, layout.bytes() - done);
    if (TIFFGetStrileOffset(tiff.get(), strip) != start + done ||
        TIFFGetStrileByteCount(tiff.get(), strip) < needed) {
      return std::nullopt;
    }
  }
  return start;
}

Meaning parse_meaning(const TiffHandle& tiff, const std::string& description, SampleType sample) {
  constexpr uint32_t gdal_nodata = 42113;
  const Fields fields(description, "\r\n", '=');
  Meaning meaning = dectris_meaning(description, sample);
  meaning.flags_invalid_pixels |= fields.names_dectris_detector() ||
                                  is_dectris_model(tiff.text(TIFFTAG_MAKE)) ||
                                  is_dectris_model(tiff.text(TIFFTAG_MODEL));
  meaning.dummy = edf_dummy(fields);
  if (const auto value = parse_number(trim(tiff.text(gdal_nodata)));
      value && std::isfinite(*value)) {
    meaning.dummy = Dummy{*value, 0};
  }
  // ImageJ stores signed 16-bit pixels as unsigned ones, with a straight line to undo it.
  if (description.starts_with("ImageJ=") && fields.find("cf") == "0") {
    meaning.offset = fields.number("c0").value_or(0);
    meaning.factor = fields.number("c1").value_or(1);
  }
  return meaning;
}

// tifffile describes a stack in JSON. If it is truncated, only its first frame has a directory.
int64_t frames_under_directory(std::string_view description, Shape shape) {
  const auto value_of = [&](std::string_view key) {
    const size_t colon = description.find(':', description.find(key));
    return colon == description.npos ? "" : trim(description.substr(colon + 1));
  };
  if (!description.starts_with('{') || !value_of("\"truncated\"").starts_with("true")) return 1;
  const std::string_view sizes = value_of("\"shape\"");
  double pixels = 1;
  for (const std::string_view size : split_words(sizes.substr(0, sizes.find(']')), "[, ")) {
    pixels *= double(to_count(size, "a size in tifffile's description"));
  }
  const double frames = pixels / double(shape.pixels());
  if (!(frames < 1e18) || frames != std::floor(frames)) {
    fail("the shape in tifffile's description is no stack of {}", to_string(shape));
  }
  return checked_frame_count(static_cast<int64_t>(frames));
}

bool is_frame(const TiffHandle& tiff) {
  return !(tiff.field<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
}

Page parse_page(const TiffHandle& tiff) {
  Page page;
  page.directory = TIFFCurrentDirOffset(tiff.get());
  try {
    page.layout = {checked_shape(tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH),
                                 tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
                   parse_sample(tiff), tiff.field<uint16_t>(TIFFTAG_ORIENTATION)};
    if (!TIFFIsCODECConfigured(tiff.field<uint16_t>(TIFFTAG_COMPRESSION))) {
      fail("libtiff cannot decode this TIFF's compression ({})", compression_name(tiff));
    }
    page.plain_offset = find_plain_pixels(tiff, page.layout);
    const std::string description = tiff.text(TIFFTAG_IMAGEDESCRIPTION);
    page.meaning = parse_meaning(tiff, description, page.layout.sample);
    page.frames = frames_under_directory(description, page.layout.shape);
  } catch (const FrameError& error) {
    page.fault = error.what();
  }
  return page;
}

// A strip or a tile.
struct Piece {
  int64_t top, left;
  Shape inside;  // the part that lies in the image
  size_t row_bytes;
};

void place(const uint8_t* decoded, const Piece& piece, const Layout& layout, uint8_t* image) {
  const size_t width = layout.sample.bytes;
  for (int64_t row = 0; row < piece.inside.rows; ++row) {
    const uint8_t* in = decoded + row * piece.row_bytes;
    uint8_t* out = image + ((piece.top + row) * layout.shape.columns + piece.left) * width;
    if (layout.sample.kind != SampleType::boolean) {
      std::copy_n(in, piece.inside.columns * width, out);
      continue;
    }
    for (int64_t i = 0; i < piece.inside.columns; ++i) out[i] = in[i / 8] >> (7 - i % 8) & 1;
  }
}

// The pixels come out in the machine's byte order.
PooledBuffer decode(TiffHandle& tiff, const Layout& layout) {
  const Shape shape = layout.shape;
  const bool tiled = TIFFIsTiled(tiff.get());
  const int64_t strip_rows = tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP);
  const Shape step = tiled ? checked_shape(tiff.field<uint32_t>(TIFFTAG_TILELENGTH),
                                           tiff.field<uint32_t>(TIFFTAG_TILEWIDTH))
                           : checked_shape(std::min(strip_rows, shape.rows), shape.columns);
  if (step.pixels() > std::max(4 * shape.pixels(), int64_t{1} << 24)) {
    fail("tiles of {} are far larger than the image", to_string(step));
  }
  const bool bits = layout.sample.kind == SampleType::boolean;
  const size_t row_bytes = bits ? (step.columns + 7) / 8 : step.columns * layout.sample.bytes;
  const bool in_place = !tiled && !bits;
  PooledBuffer image(layout.bytes());
  const PooledBuffer scratch(in_place ? 0 : step.rows * row_bytes);
  uint32_t number = 0;
  for (int64_t top = 0; top < shape.rows; top += step.rows) {
    for (int64_t left = 0; left < shape.columns; left += step.columns) {
      const Shape inside{std::min(step.rows, shape.rows - top),
                         std::min(step.columns, shape.columns - left)};
      uint8_t* target = in_place ? image.data() + top * row_bytes : scratch.data();
      tiff.read_piece(number++, {target, (tiled ? step.rows : inside.rows) * row_bytes});
      if (!in_place) place(target, {top, left, inside, row_bytes}, layout, image.data());
    }
  }
  return image;
}

class TiffFile final : public ImageDecoder {
 public:
  TiffFile(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    TiffHandle tiff(content);
    while (!is_frame(tiff)) {
      if (!tiff.next_directory()) fail("the TIFF holds only a thumbnail or a transparency mask");
    }
    pages_.push_back(parse_page(tiff));
    if (!pages_[0].fault.empty()) fail("{}", pages_[0].fault);
    const std::string compression = compression_name(tiff);
    const std::string description = tiff.text(TIFFTAG_IMAGEDESCRIPTION);
    find_further_pages(tiff);
    int64_t frames = pages_.back().first_frame + pages_.back().frames;
    // ImageJ counts its images, and past 4 GB writes a directory for the first one only.
    if (description.starts_with("ImageJ=")) {
      frames = std::max(frames, Fields(description, "\n", '=').count("images", frames));
      if (pages_.size() == 1) pages_[0].frames = frames;
    }
    describe(ImageFormat::tiff, content, pages_[0].layout, frames, compression, pages_[0].meaning);
  }

 private:
  void find_further_pages(TiffHandle& tiff) {
    const auto add = [&](Page page) {
      page.first_frame = pages_.back().first_frame + pages_.back().frames;
      pages_.push_back(std::move(page));
    };
    try {
      while (tiff.next_directory()) {
        if (!is_frame(tiff)) continue;
        Page page = parse_page(tiff);
        // Writers describe a stack on its first page only.
        if (tiff.text(TIFFTAG_IMAGEDESCRIPTION).empty()) {
          const std::optional<Dummy> own = page.meaning.dummy;
          page.meaning = pages_[0].meaning;
          if (own) page.meaning.dummy = own;
        }
        add(std::move(page));
      }
    } catch (const FrameError& error) {
      Page lost;
      lost.fault = fmt::format("{}; any later frames of the file are lost too", error.what());
      add(std::move(lost));
    }
  }

  const Page& page_of(int64_t index) const {
    const Page& page = std::ranges::upper_bound(pages_, index, {}, &Page::first_frame)[-1];
    if (!page.fault.empty()) fail("{}", page.fault);
    if (index - page.first_frame >= (page.plain_offset ? page.frames : 1)) {
      fail("the TIFF has fewer pages than its description states");
    }
    return page;
  }

  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    const Page& page = page_of(index);
    Layout layout = page.layout;
    if (page.plain_offset) {
      const size_t skipped = (index - page.first_frame) * layout.bytes();
      return {layout, content.window(*page.plain_offset + skipped, layout.bytes()), page.meaning};
    }
    TiffHandle tiff(content, page.directory);
    layout.sample.big_endian = false;
    return {layout, to_frame_bytes(decode(tiff, layout)), page.meaning};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t index) const override {
    const std::string description =
        TiffHandle(content, page_of(index).directory).text(TIFFTAG_IMAGEDESCRIPTION);
    if (description.starts_with("ImageJ=")) return {};  // display settings, not measurements
    std::vector<HeaderValue> values = dectris_values(description);
    return values.empty() ? Fields(description, "\r\n", '=').numbers() : values;
  }

  std::vector<Page> pages_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_tiff(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<TiffFile>(file, content);
}

}  // namespace ringsum::images

#else

std::unique_ptr<ringsum::images::ImageDecoder> ringsum::images::open_tiff(
    const std::filesystem::path&, const Content&) {
  fail("this build cannot read TIFF: install libtiff-dev and build again");
}

#endif
