// The ESRF data format: blocks of "{ key = value ; ... }", each followed by its binary data.
#include <algorithm>

#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

struct Block {
  Layout layout;
  Meaning meaning;
  Packing packing = Packing::none;
  int64_t first_frame = 0;
  int64_t frames = 1;  // Dim_3
  size_t header_offset = 0;
  size_t data_offset = 0;
  size_t data_size = 0;
};

SampleType parse_data_type(const Fields& fields) {
  struct Type {
    std::string_view names;
    SampleType::Kind kind;
    int bits;
  };
  constexpr Type types[] = {
      {"signedbyte signed8", SampleType::signed_integer, 8},
      {"unsignedbyte unsigned8", SampleType::unsigned_integer, 8},
      {"signedshort signed16", SampleType::signed_integer, 16},
      {"unsignedshort unsigned16 unsignedshortinteger", SampleType::unsigned_integer, 16},
      {"signedinteger signed32 signedlong", SampleType::signed_integer, 32},
      {"unsignedinteger unsigned32 unsignedlong", SampleType::unsigned_integer, 32},
      {"signed64", SampleType::signed_integer, 64},
      {"unsigned64", SampleType::unsigned_integer, 64},
      {"floatvalue float floatieee32 float32", SampleType::floating, 32},
      {"doublevalue double floatieee64 doubleieee64", SampleType::floating, 64},
  };
  const std::string wanted = lower_case(fields.text("DataType"));
  for (const Type& type : types) {
    const auto names = split_words(type.names, " ");
    if (std::find(names.begin(), names.end(), wanted) == names.end()) continue;
    const std::string order = type.bits == 8 ? "low" : lower_case(fields.text("ByteOrder"));
    if (!order.starts_with("low") && !order.starts_with("high")) {
      fail("the EDF ByteOrder {} is unknown", quote(fields.text("ByteOrder")));
    }
    return checked_sample(type.kind, type.bits, order.starts_with("high"));
  }
  fail("the EDF DataType {} is not supported", quote(fields.text("DataType")));
}

Packing parse_packing(const Fields& fields) {
  const std::string scheme = lower_case(fields.find("Compression").value_or(""));
  if (scheme.empty() || scheme.starts_with("no") || scheme == "uncompressed") return Packing::none;
  if (scheme.starts_with("gz")) return Packing::gzip;
  if (scheme.starts_with("bz")) return Packing::bzip2;
  if (scheme == "z" || scheme == "zlib" || scheme == "zcompression") return Packing::zlib;
  fail("the EDF compression {} is not supported", quote(fields.text("Compression")));
}

Meaning parse_meaning(const Fields& fields, SampleType sample) {
  return {.saturation = edf_cutoff(fields, sample),
          .dummy = edf_dummy(fields),
          .flags_invalid_pixels = fields.names_dectris_detector(),
          .offset = fields.number("DataValueOffset").value_or(0)};
}

// A block's name is SEQUENCE.CLASS.INSTANCE, as in 1.Image.Psd. Errors are stored as variances.
bool holds_errors(const Fields& fields) {
  return lower_case(fields.find("EDF_DataBlockID").value_or("")).find(".error") !=
         std::string::npos;
}

Block parse_block(const Fields& fields) {
  if (const auto other = fields.find("EDF_BinaryFileName")) {
    fail("EDF pixels that lie in another file ({}) are not supported", quote(*other));
  }
  if (fields.count("Dim_4", 1) != 1) fail("four-dimensional EDF data are not supported");
  Block block;
  block.layout = {checked_shape(fields.count("Dim_2", 1), fields.count("Dim_1")),
                  parse_data_type(fields), fields.count("DataRasterConfiguration", 1)};
  block.meaning = parse_meaning(fields, block.layout.sample);
  block.packing = parse_packing(fields);
  block.frames = checked_frame_count(fields.count("Dim_3", 1));
  const int64_t needed = block.frames * block.layout.bytes();
  if (block.packing != Packing::none) {
    if (block.frames > 1) fail("compressed three-dimensional EDF data are not supported");
    block.data_size = fields.count(fields.find("Size") ? "Size" : "EDF_BinarySize");
    return block;
  }
  const int64_t stated = fields.count("Size", fields.count("EDF_BinarySize", needed));
  if (stated < needed) fail("the EDF block has {} bytes, but its pixels need {}", stated, needed);
  block.data_size = stated;
  return block;
}

// Empty if nothing but padding is left.
std::string read_header(const Content& content, size_t offset) {
  std::string text = read_until(content, offset, {"}\n", "}\r\n"});
  const std::string_view trimmed = trim(text);
  if (trimmed.empty()) return {};
  if (!trimmed.starts_with('{')) fail("no EDF header starts at byte {}", offset);
  if (!trimmed.ends_with('}') || !text.ends_with('\n')) fail("the EDF header is cut short");
  return text;
}

std::string_view inside_braces(std::string_view header) {
  const std::string_view trimmed = trim(header);
  return trimmed.size() < 2 ? "" : trimmed.substr(1, trimmed.size() - 2);
}

bool describes_storage(std::string_view name) {
  const std::string key = lower_case(name);
  return key.starts_with("edf_") || key.starts_with("dim_") || key == "size" || key == "image" ||
         key == "headerid" || key.ends_with("_pos");
}

// SPEC writes "counter_mne = mon det ;" and "counter_pos = 1200 17 ;", and the same for motors.
void add_listed(const Fields& fields, const std::string& kind, std::vector<HeaderValue>& values) {
  const auto names = split_words(fields.find(kind + "_mne").value_or(""), blanks);
  const auto numbers = split_words(fields.find(kind + "_pos").value_or(""), blanks);
  if (names.size() != numbers.size()) return;
  for (size_t i = 0; i < names.size(); ++i) {
    if (const auto value = parse_number(numbers[i]))
      values.push_back({std::string(names[i]), *value, kind});
  }
}

enum class Blocks : uint8_t { unspecified, images, errors };

class EdfFile final : public ImageDecoder {
 public:
  EdfFile(const std::filesystem::path& file, const Content& content, Blocks wanted)
      : ImageDecoder(file), wants_errors_(wanted == Blocks::errors) {
    try {
      find_blocks(content);
    } catch (const FrameError& error) {
      if (blocks_.empty()) throw;
      // Nothing after a broken header can be found. One damaged frame stands for all of it.
      if (!ends_inside_last_block(content)) broken_tail_ = error.what();
    }
    if (blocks_.empty() && others_ == 0) fail("the EDF file holds no frames");
    if (blocks_.empty()) {
      fail("the EDF file holds only {0} blocks, which FILE::block={0} names",
           wants_errors_ ? "image" : "error");
    }
    const Block& first = blocks_[0];
    describe(ImageFormat::edf, content, first.layout, frames_ + !broken_tail_.empty(),
             name(first.packing), first.meaning)
        .has_error_blocks = wanted == Blocks::unspecified && others_ > 0;
  }

 private:
  // A packed file that cannot be unpacked fails in the frames already found.
  bool ends_inside_last_block(const Content& content) const {
    try {
      content.require(blocks_.back().data_offset, blocks_.back().data_size);
      return false;
    } catch (const FrameError&) {
      return true;
    }
  }

  void find_blocks(const Content& content) {
    size_t offset = 0;
    double promised = 0;
    do {
      const std::string header = read_header(content, offset);
      if (header.empty()) {
        expect_only_padding(content, offset);
        break;
      }
      const std::string_view entries = inside_braces(header);
      const Fields own(entries, ";", '=');
      if (offset == 0 && own.find("EDF_DataFormatVersion") && !own.find("EDF_DataBlockID")) {
        keep_defaults(entries);
        // It may be "Undetermined".
        promised = parse_number(own.find("EDF_DataBlocks").value_or("")).value_or(0);
        offset = header.size() + own.count("EDF_BinarySize", 0);
        continue;
      }
      const std::string text = defaults_ + std::string(entries);
      Block block = parse_block(Fields(text, ";", '='));
      block.first_frame = frames_;
      block.header_offset = offset;
      block.data_offset = offset + header.size();
      offset = block.data_offset + block.data_size;
      if (holds_errors(own) != wants_errors_) {
        ++others_;
        continue;
      }
      frames_ = checked_frame_count(frames_ + block.frames);
      blocks_.push_back(block);
    } while (blocks_.empty() || !content.ends_at(offset));
    if (double(std::ssize(blocks_) + others_) < promised) {
      fail("the EDF file ends before the last of its {} blocks", promised);
    }
  }

  // A file whose end never reached the disk reads as zeros. They may begin within the last block.
  void expect_only_padding(const Content& content, size_t offset) {
    if (blocks_.empty()) return;
    const Block& last = blocks_.back();
    const size_t end = last.data_offset + last.data_size;
    if (offset > content.size() || content.size() - offset < end - last.header_offset) return;
    const size_t telling = std::min<size_t>(last.data_size, 64);
    last_block_is_cut_ = content.text(end - telling, telling) == std::string(telling, '\0');
    fail("the file is blank from byte {} on, where another frame would be", offset);
  }

  // A general block lends its entries to every frame, except those about the block itself.
  void keep_defaults(std::string_view entries) {
    constexpr size_t longest = 1 << 16;  // as they are parsed again for each frame
    if (entries.size() > longest) fail("the general header is past the limit of {} bytes", longest);
    for (const std::string_view entry : split_words(entries, ";")) {
      const std::string key = lower_case(trim(entry.substr(0, entry.find('='))));
      if (!key.starts_with("edf_") && key != "size") defaults_.append(entry).push_back(';');
    }
  }

  const Block& block_of(int64_t index) const {
    if (index >= frames_) fail("{}; any later frames of the file are lost too", broken_tail_);
    return *std::prev(std::partition_point(blocks_.begin(), blocks_.end(), [&](const Block& block) {
      return block.first_frame <= index;
    }));
  }

  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    const Block& block = block_of(index);
    if (last_block_is_cut_ && &block == &blocks_.back()) {
      fail("the pixels end in zeros, as does the rest of the file, so they are incomplete");
    }
    const size_t size = block.layout.bytes();
    if (block.packing == Packing::none) {
      const size_t offset = block.data_offset + (index - block.first_frame) * size;
      return {block.layout, content.window(offset, size), block.meaning};
    }
    const PooledBuffer packed = content.load(block.data_offset, block.data_size);
    PooledBuffer pixels = unpack(block.packing, packed.span(), size, size);
    if (pixels.size() != size) fail("the pixels unpack to {} bytes, not {}", pixels.size(), size);
    return {block.layout, to_frame_bytes(std::move(pixels)), block.meaning};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t index) const override {
    const std::string header = read_header(content, block_of(index).header_offset);
    const std::string text = defaults_ + std::string(inside_braces(header));
    const Fields fields(text, ";", '=');
    std::vector<HeaderValue> values = fields.numbers();
    std::erase_if(values, [](const HeaderValue& value) { return describes_storage(value.name); });
    add_listed(fields, "motor", values);
    add_listed(fields, "counter", values);
    return values;
  }

  bool wants_errors_;
  bool last_block_is_cut_ = false;
  int64_t others_ = 0;  // blocks of the kind that is not wanted
  std::string defaults_;
  std::vector<Block> blocks_;
  int64_t frames_ = 0;       // in blocks_
  std::string broken_tail_;  // why what follows the last block cannot be read
};

}  // namespace

std::unique_ptr<ImageDecoder> open_edf(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<EdfFile>(file, content, Blocks::unspecified);
}

std::unique_ptr<ImageDecoder> open_edf_images(const std::filesystem::path& file,
                                              const Content& content) {
  return std::make_unique<EdfFile>(file, content, Blocks::images);
}

std::unique_ptr<ImageDecoder> open_edf_errors(const std::filesystem::path& file,
                                              const Content& content) {
  return std::make_unique<EdfFile>(file, content, Blocks::errors);
}

}  // namespace ringsum::images
