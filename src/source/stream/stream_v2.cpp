// Stream V2: a message is one CBOR map. Jungfraujoch adds keys and types of message.
#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"
#include "source/stream/cbor_item.hpp"

namespace ringsum::stream {
namespace {

constexpr uint64_t row_major_tag = 40, compressed_tag = 56500;
constexpr size_t longest_name = 200;
constexpr double angstroms_at_one_ev = 12398.419843320026;

std::string name_from(std::string_view text) { return std::string(text.substr(0, longest_name)); }

// RFC 8746's typed arrays, little-endian.
PixelType type_of_tag(uint64_t tag) {
  using enum PixelType;
  constexpr std::pair<uint64_t, PixelType> tags[] = {
      {64, uint8}, {69, uint16}, {70, uint32}, {72, int8}, {77, int16}, {78, int32}, {85, float32}};
  for (const auto& [known, type] : tags) {
    if (known == tag) return type;
  }
  throw MessageError(fmt::format("its pixel type, CBOR tag {}, is unknown", tag));
}

// [algorithm, modifier, bytes]
void read_compressed(const std::vector<CborItem>& fields, Array& array) {
  const std::optional<Bytes> bytes = fields.size() == 3 ? fields[2].bytes() : std::nullopt;
  if (!bytes) throw MessageError("its compressed data are malformed");
  array.bytes = *bytes;
  const std::string_view algorithm = fields[0].text();
  if (algorithm == "lz4") {
    array.packing = Packing::lz4_chunk;
  } else if (algorithm != "bslz4" && algorithm != "bszstd") {
    throw MessageError(fmt::format("its compression, {}, is unknown", in_quotes(algorithm)));
  } else if (fields[1].integer() != pixel_bytes(array.type)) {
    throw MessageError("it is bitshuffled in elements that are not its pixels");
  } else {
    array.packing = algorithm == "bslz4" ? Packing::bitshuffle_lz4 : Packing::bitshuffle_zstd;
  }
}

// 40([[rows, columns], TYPE(bytes)]), or with 56500(compressed) for the bytes.
Array tagged_array(std::string_view channel, const CborItem& item) try {
  const std::vector<CborItem> fields = item.elements();
  const std::vector<CborItem> sizes = fields.size() == 2 ? fields[0].elements() : fields;
  if (item.tag() != row_major_tag || fields.size() != 2 || sizes.size() != 2) {
    throw MessageError("it is not an array of rows and columns");
  }
  Array array{name_from(channel),
              usable_shape(sizes[0].integer().value_or(0), sizes[1].integer().value_or(0)),
              type_of_tag(fields[1].tag().value_or(0))};
  const CborItem content = fields[1].untagged();
  if (content.tag() == compressed_tag) {
    read_compressed(content.elements(), array);
  } else if (const std::optional<Bytes> bytes = content.bytes(); bytes && !content.tag()) {
    array.bytes = *bytes;
  } else {
    throw MessageError("its pixel data are not one string of bytes");
  }
  return array;
} catch (const MessageError& error) {
  return {.channel = name_from(channel), .fault = error.what()};
}

std::vector<Array> arrays_by_channel(const CborItem& item) {
  const CborMap channels = item.map();
  std::vector<Array> arrays;
  for (const auto& [channel, array] : channels.entries) {
    if (array.has_value()) arrays.push_back(tagged_array(channel, array));
  }
  if (item.has_value() && !item.is_map()) {
    arrays.push_back({.fault = "it is not a map from channels to arrays"});
  }
  return arrays;
}

Settings settings_in_map(const CborMap& map) {
  const auto number = [&](std::string_view key) { return map[key].number().value_or(0); };
  Settings settings;
  settings.frames = map["number_of_images"].integer().value_or(0);
  if (map["image_size_x"].has_value() || map["image_size_y"].has_value()) {
    settings.shape = {map["image_size_y"].integer().value_or(0),
                      map["image_size_x"].integer().value_or(0)};
  }
  describe_values(settings, map["detector_description"].text(), number("saturation_value"));
  if (const std::optional<double> error = map["error_value"].number()) {
    settings.format.dummy = Dummy{*error, 0};
  }
  for (const CborItem& channel : map["channels"].elements()) {
    settings.channels.push_back(name_from(channel.text()));
  }
  const std::string date = name_from(map["arm_date"].text());
  if (date.find_first_not_of("0123456789-+:.TZ") == date.npos) settings.arm_date = date;

  settings.beam_x = number("beam_center_x");
  settings.beam_y = number("beam_center_y");
  settings.pixel_width = number("pixel_size_x");
  settings.pixel_height = number("pixel_size_y");
  settings.distance = number("detector_distance");
  // DECTRIS's manual has it positive, and its detectors negative.
  if (const auto shift = map["detector_translation"].elements();
      settings.distance == 0 && shift.size() == 3) {
    settings.distance = std::abs(shift[2].number().value_or(0));
  }
  settings.angstroms = number("incident_wavelength");
  if (const double energy = number("incident_energy"); settings.angstroms <= 0 && energy > 0) {
    settings.angstroms = angstroms_at_one_ev / energy;
  }
  settings.is_tilted = number("poni_rot1") != 0 || number("poni_rot2") != 0;
  return settings;
}

int64_t required_integer(const CborMap& map, const char* key) {
  if (const std::optional<int64_t> value = map[key].integer(); value && *value >= 0) return *value;
  throw MessageError(fmt::format("its {} is not a number from 0 up", key));
}

}  // namespace

Message decode_v2(Bytes content) {
  const CborMap map = CborItem(content).map();
  const std::string_view type = map["type"].text();
  if (type.empty()) throw MessageError("it is neither Stream V1 nor a CBOR map with a type");
  Message message;
  if (type != "start" && type != "image" && type != "end") return message;
  message.series = required_integer(map, "series_id");
  message.unique_id = name_from(map["series_unique_id"].text());
  message.is_jungfraujoch = map["magic_number"].has_value();
  if (type == "start") {
    message.kind = Message::Kind::start;
    message.settings = settings_in_map(map);
    message.arrays = arrays_by_channel(map["pixel_mask"]);
  } else if (type == "image") {
    message.kind = Message::Kind::image;
    message.number = required_integer(map, "image_id");
    message.arrays = arrays_by_channel(map["data"]);
    if (const std::vector<CborItem> ratio = map["start_time"].elements(); ratio.size() == 2) {
      const double ticks = ratio[1].number().value_or(0);
      if (ticks > 0) message.start_seconds = ratio[0].number().value_or(NAN) / ticks;
    }
  } else {
    message.kind = Message::Kind::end;
  }
  return message;
}

}  // namespace ringsum::stream
