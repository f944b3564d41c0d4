// Stream V1: a message has several parts, which are JSON objects or pixels.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "source/stream/message.hpp"

namespace ringsum::stream {
namespace {

using Json = nlohmann::json;

// Null if the part is absent, or no JSON object.
Json object_at(std::span<const Bytes> parts, size_t index) {
  if (index >= parts.size() || parts[index].empty() || parts[index][0] != '{') return {};
  if (parts[index].size() > most_json_bytes) {
    throw MessageError(fmt::format("it has over {} bytes of JSON in a part", most_json_bytes));
  }
  const std::string_view text(reinterpret_cast<const char*>(parts[index].data()),
                              parts[index].size());
  // The parser has no limit of its own, and its callback makes it slow on long lists.
  int depth = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += (text[at] == '[' || text[at] == '{') - (text[at] == ']' || text[at] == '}');
    }
    if (depth > most_nesting) {
      throw MessageError(fmt::format("it is nested over {} deep", most_nesting));
    }
  }
  Json object = Json::parse(text, nullptr, false);
  return object.is_object() ? object : Json();
}

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::string text_in(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

double real_in(const Json& value) { return value.is_number() ? value.get<double>() : 0; }

// -1 unless it is a whole number from 0 up.
int64_t count_in(const Json& value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  return number >= 0 && number <= 0x1p53 && number == std::floor(number) ? int64_t(number) : -1;
}

int64_t required_count(const Json& object, const char* key) {
  if (const int64_t count = count_in(member(object, key)); count >= 0) return count;
  throw MessageError(fmt::format("its {} is not a number from 0 up", key));
}

PixelType type_named(const std::string& text) {
  for (int type = 0; type <= int(PixelType::float32); ++type) {
    if (name(PixelType(type)) == text) return PixelType(type);
  }
  throw MessageError(fmt::format("its pixel type, {}, is unknown", in_quotes(text)));
}

Packing packing_named(const std::string& text, PixelType type) {
  if (text == "<") return Packing::raw;
  if (text == "lz4<") return Packing::lz4_block;
  if (text == fmt::format("bs{}-lz4<", 8 * pixel_bytes(type))) return Packing::bitshuffle_lz4;
  throw MessageError(
      fmt::format("its encoding, {}, is unknown for {}", in_quotes(text), name(type)));
}

// The part at `index` is the one that `layout` describes. A mask's layout names no encoding.
Array described_array(const Json& layout, std::span<const Bytes> parts, size_t index,
                      bool is_mask) try {
  const Json& sizes = member(layout, "shape");
  if (!sizes.is_array() || sizes.size() != 2) throw MessageError("it states no shape");
  if (index >= parts.size()) throw MessageError("it has no pixel data");
  const PixelType type = type_named(text_in(member(layout, "type")));
  const std::string encoding = text_in(member(layout, "encoding"));
  return {"", usable_shape(count_in(sizes[1]), count_in(sizes[0])), type,
          is_mask && encoding.empty() ? Packing::raw : packing_named(encoding, type), parts[index]};
} catch (const MessageError& error) {
  return {.fault = error.what()};
}

Settings settings_in_object(const Json& object) {
  const auto number = [&](const char* key) { return real_in(member(object, key)); };
  const auto count = [&](const char* key) { return count_in(member(object, key)); };
  Settings settings;
  const std::string mode = text_in(member(object, "trigger_mode"));
  const int64_t images = mode == "inte" || mode == "exte" ? 1 : count("nimages");
  const int64_t triggers = object.contains("ntrigger") ? count("ntrigger") : 1;
  if (images > 0 && triggers > 0) {
    settings.frames = images > INT64_MAX / triggers ? INT64_MAX : images * triggers;
  }
  if (!member(object, "x_pixels_in_detector").is_null()) {
    settings.shape = {count("y_pixels_in_detector"), count("x_pixels_in_detector")};
  }
  describe_values(settings, text_in(member(object, "description")),
                  number("countrate_correction_count_cutoff"));
  if (const int64_t bits = count("bit_depth_image"); bits >= 2 && bits <= 32) {
    settings.format.bits = static_cast<int>(bits);
  }
  settings.beam_x = number("beam_center_x");
  settings.beam_y = number("beam_center_y");
  settings.pixel_width = number("x_pixel_size");
  settings.pixel_height = number("y_pixel_size");
  settings.distance = number("detector_distance");
  settings.angstroms = number("wavelength");
  return settings;
}

void read_header(std::span<const Bytes> parts, const std::string& detail, Message& message) {
  // What follows may be an appendix, which is the user's text.
  if (detail == "none") return;
  const Json settings = object_at(parts, 1);
  if (settings.is_null()) throw MessageError("its settings are not a JSON object");
  message.settings = settings_in_object(settings);
  for (size_t at = 2; detail == "all" && at < std::min<size_t>(8, parts.size()); at += 2) {
    const Json layout = object_at(parts, at);
    if (text_in(member(layout, "htype")) == "dpixelmask-1.0") {
      message.arrays = {described_array(layout, parts, at + 1, true)};
    }
  }
}

}  // namespace

Message decode_v1(std::span<const Bytes> parts) {
  const Json head = object_at(parts, 0);
  const std::string type = text_in(member(head, "htype"));
  if (type.empty()) throw MessageError("its first part is not a JSON object with an htype");
  Message message;
  if (type == "dheader-1.0") {
    message.kind = Message::Kind::start;
    read_header(parts, text_in(member(head, "header_detail")), message);
  } else if (type == "dimage-1.0") {
    message.kind = Message::Kind::image;
    message.number = required_count(head, "frame");
    message.arrays = {described_array(object_at(parts, 1), parts, 2, false)};
    const Json times = object_at(parts, 3);
    if (const Json& start = member(times, "start_time"); start.is_number()) {
      message.start_seconds = real_in(start) / 1e9;
    }
  } else if (type == "dseries_end-1.0") {
    message.kind = Message::Kind::end;
  } else {
    return message;
  }
  message.series = required_count(head, "series");
  return message;
}

}  // namespace ringsum::stream
