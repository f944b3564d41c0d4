// Frames without a header: those whose layout the user states, and the EMPAD detector's.
#include <map>

#include "source/images/header_text.hpp"
#include "source/images/uniform_file.hpp"

namespace ringsum::images {
namespace {

constexpr std::string_view layout_syntax =
    "shape=ROWSxCOLUMNS,dtype=TYPE[,offset=BYTES][,gap=BYTES][,frames=COUNT]";

// A comma starts an entry only where a key follows, so shape=(40,48) stays whole.
std::map<std::string, std::string> parse_entries(std::string_view layout) {
  std::map<std::string, std::string> entries;
  std::string* value = nullptr;
  for (const std::string_view piece : split_words(layout, ",;")) {
    const size_t equals = piece.find('=');
    if (equals == piece.npos && value) {
      value->append(",").append(trim(piece));
      continue;
    }
    const std::string key = lower_case(trim(piece.substr(0, equals)));
    if (key != "shape" && key != "dtype" && key != "offset" && key != "gap" && key != "frames") {
      fail("{} is no part of a raw layout, which is {}", quote(key), layout_syntax);
    }
    if (entries.contains(key)) fail("the raw layout states {} twice", key);
    value = &(entries[key] = trim(piece.substr(equals + 1)));
  }
  for (const char* key : {"shape", "dtype"}) {
    if (!entries.contains(key)) fail("the raw layout lacks {}; it is {}", key, layout_syntax);
  }
  return entries;
}

// As NumPy spells them: uint16, u2, >u2. The width of "float" or "int" depends on the language.
SampleType parse_dtype(std::string_view stated) {
  const auto words = split_words(stated, "'\" ");
  const std::string lowered = words.size() == 1 ? lower_case(words[0]) : "";
  std::string_view type = lowered;
  const bool big_endian = type.starts_with('>');
  type.remove_prefix(std::min(type.find_first_not_of("<>=|"), size_t{!type.empty()}));
  if (type == "bool" || type == "?" || type == "b1") return {SampleType::boolean};
  const size_t digits = std::min(type.find_first_of("0123456789"), type.size());
  constexpr std::string_view kinds[] = {"uint", "int",
                                        "float"};  // in the order of SampleType::Kind
  for (int kind = 0; kind < 3 && digits < type.size() && type.size() - digits <= 2; ++kind) {
    const bool in_bits = type.substr(0, digits) == kinds[kind];
    if (!in_bits && type.substr(0, digits) != kinds[kind].substr(0, 1)) continue;
    const int64_t width = to_count(type.substr(digits), "the dtype's width");
    return checked_sample(static_cast<SampleType::Kind>(kind), in_bits ? width : 8 * width,
                          big_endian);
  }
  fail("the dtype {} is unknown: give one such as uint16, int32, float32 or >u2", quote(stated));
}

Shape parse_raw_shape(std::string_view stated) {
  const auto sizes = split_words(stated, "xX*,()[] \xc3\x97");  // the last is a multiplication sign
  if (sizes.size() != 2) fail("the shape {} is not ROWSxCOLUMNS", quote(stated));
  return checked_shape(to_count(sizes[0], "the number of rows"),
                       to_count(sizes[1], "the number of columns"));
}

// Nothing else shows that the layout is wrong, so a length that does not fit it is refused.
int64_t count_whole_frames(const Content& content, const UniformFrames& frames) {
  const size_t size = frames.layout.bytes(), stride = size + frames.gap;
  if (content.size() <= frames.offset) {
    fail("the file has {} bytes, so no frame follows byte {}", content.size(), frames.offset);
  }
  const size_t length = content.size() - frames.offset, rest = length % stride;
  if (rest == 0 || rest == size) return int64_t(length / stride) + (rest != 0);
  fail(
      "the file is not a whole number of frames: {} bytes are {} times {} and {} more; check the "
      "shape, dtype, offset and gap, or add frames=COUNT if it is cut short or has a trailer",
      length, length / stride, stride, rest);
}

// From a name such as scan_x256_y256.raw, or series_x100.raw.
std::optional<int64_t> empad_positions(const std::filesystem::path& file) {
  if (suffix_of(file) != "raw") return std::nullopt;
  const std::string name = lower_case(file.filename().native());
  auto words = split_words(std::string_view(name).substr(0, name.rfind(".raw")), "_");
  const auto take = [&](char axis) -> std::optional<int64_t> {
    const std::string_view word = words.empty() ? "" : words.back();
    if (word.size() < 2 || word.size() > 8 || word[0] != axis ||
        word.find_first_not_of("0123456789", 1) != word.npos) {
      return std::nullopt;
    }
    words.pop_back();
    return to_count(word.substr(1), "the scan's size");
  };
  const int64_t lines = take('y').value_or(1);
  const std::optional<int64_t> points = take('x');
  return points ? std::optional(*points * lines) : std::nullopt;
}

}  // namespace

std::unique_ptr<ImageDecoder> open_raw(const std::filesystem::path& file, const Content& content,
                                       std::string_view layout) {
  auto entries = parse_entries(layout);
  const auto bytes = [&](const std::string& key) -> size_t {
    constexpr int64_t most = int64_t{1} << 38;  // so that no frame's offset overflows
    const int64_t count = entries.contains(key) ? to_count(entries[key], key) : 0;
    if (count > most) fail("{}={} is past the limit of {} bytes", key, count, most);
    return count;
  };
  UniformFrames frames{.layout = {parse_raw_shape(entries["shape"]), parse_dtype(entries["dtype"])},
                       .offset = bytes("offset"),
                       .gap = bytes("gap")};
  frames.count = entries.contains("frames") ? to_count(entries["frames"], "frames")
                                            : count_whole_frames(content, frames);
  return std::make_unique<UniformFile>(ImageFormat::raw, file, content, std::move(frames));
}

bool is_empad(const std::filesystem::path& file) { return empad_positions(file).has_value(); }

// Two rows of metadata follow each frame.
std::unique_ptr<ImageDecoder> open_empad(const std::filesystem::path& file,
                                         const Content& content) {
  UniformFrames frames{.layout = {{128, 128}, {SampleType::floating, 4}},
                       .count = checked_frame_count(empad_positions(file).value_or(1)),
                       .gap = size_t{2} * 128 * 4};
  const size_t size = content.size(), stride = frames.layout.bytes() + frames.gap;
  // Other cameras name their files so too, and nothing but the length tells them apart. Their
  // frames come in multiples of 32 kB.
  const bool is_cut =
      size < frames.count * stride && size != frames.count * frames.layout.bytes() &&
      (size % stride == 0 || (file.filename().native().starts_with("scan_x") && size % 32768 != 0));
  if (size != frames.count * stride && !is_cut) {
    fail(
        "the name promises {} EMPAD frames, or {} bytes, but the file has {}; to read it "
        "otherwise, name it as FILE::{}",
        frames.count, frames.count * stride, size, layout_syntax);
  }
  return std::make_unique<UniformFile>(ImageFormat::empad, file, content, std::move(frames));
}

}  // namespace ringsum::images
