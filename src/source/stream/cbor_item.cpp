#include "source/stream/cbor_item.hpp"

#include <cbor.h>
#include <fmt/format.h>

#include <algorithm>

namespace ringsum::stream {
namespace {

// What one call of libcbor reads: a whole scalar or string, or the opening of anything else.
struct Head {
  enum Type : uint8_t { none, other, natural, negative, real, text, bytes, array, map, tag, stop };

  Type type = other;
  uint64_t value = 0;    // an integer's argument, a tag, or a count of elements or of pairs
  bool is_open = false;  // its content runs up to a `stop`
  double real_value = 0;
  Bytes content{};
};

// The callbacks' integer types differ between versions of libcbor.
template <Head::Type type>
constexpr auto with_value =
    [](void* head, auto value) { *static_cast<Head*>(head) = {.type = type, .value = value}; };
template <Head::Type type>
constexpr auto with_content = [](void* head, cbor_data data, auto size) {
  *static_cast<Head*>(head) = {.type = type, .content = {data, static_cast<size_t>(size)}};
};
template <Head::Type type, bool is_open>
constexpr auto bare =
    [](void* head) { *static_cast<Head*>(head) = {.type = type, .is_open = is_open}; };

cbor_callbacks head_callbacks() {
  const auto with_real = [](void* head, auto value) {
    *static_cast<Head*>(head) = {.type = Head::real, .real_value = value};
  };
  cbor_callbacks calls = cbor_empty_callbacks;
  calls.uint8 = with_value<Head::natural>;
  calls.uint16 = with_value<Head::natural>;
  calls.uint32 = with_value<Head::natural>;
  calls.uint64 = with_value<Head::natural>;
  calls.negint8 = with_value<Head::negative>;
  calls.negint16 = with_value<Head::negative>;
  calls.negint32 = with_value<Head::negative>;
  calls.negint64 = with_value<Head::negative>;
  calls.float2 = calls.float4 = with_real;
  calls.float8 = with_real;
  calls.string = with_content<Head::text>;
  calls.byte_string = with_content<Head::bytes>;
  calls.string_start = calls.byte_string_start = bare<Head::other, true>;
  calls.array_start = with_value<Head::array>;
  calls.map_start = with_value<Head::map>;
  calls.indef_array_start = bare<Head::array, true>;
  calls.indef_map_start = bare<Head::map, true>;
  calls.indef_break = bare<Head::stop, false>;
  calls.tag = with_value<Head::tag>;
  calls.null = calls.undefined = bare<Head::none, false>;
  return calls;
}

class CborWalk {
 public:
  explicit CborWalk(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  Head take_head_or_tag() {
    static const cbor_callbacks callbacks = head_callbacks();
    if (++items_ > most_cbor_items) {
      throw MessageError(fmt::format("it has over {} CBOR items", most_cbor_items));
    }
    if (rest_.empty()) throw MessageError("it is cut short");
    Head head;
    const cbor_decoder_result result =
        cbor_stream_decode(rest_.data(), rest_.size(), &callbacks, &head);
    if (result.status == CBOR_DECODER_NEDATA) throw MessageError("it is cut short");
    if (result.status != CBOR_DECODER_FINISHED) throw MessageError("it is not CBOR");
    rest_ = rest_.subspan(result.read);
    return head;
  }

  Head take_head() {
    Head head = take_head_or_tag();
    while (head.type == Head::tag) head = take_head_or_tag();
    return head;
  }

  // Passes over the content of `head`. `items`, if given, gets the items that are directly in it.
  void take_content(const Head& head, int depth, std::vector<CborItem>* items) {
    if (!head.is_open && head.type != Head::array && head.type != Head::map) return;
    if (depth > most_nesting) {
      throw MessageError(fmt::format("it is nested over {} deep", most_nesting));
    }
    const uint64_t each = head.type == Head::map ? 2 : 1;
    for (uint64_t done = 0; head.is_open || done / each < head.value; ++done) {
      const CborItem item(rest_);
      const Head inner = take_head();
      if (inner.type == Head::stop) {
        if (head.is_open && done % each == 0) return;
        throw MessageError("it is not CBOR");
      }
      take_content(inner, depth + 1, nullptr);
      if (items == nullptr) continue;
      if (done / each == most_entries) {
        throw MessageError(fmt::format("it has a map or list of over {} entries", most_entries));
      }
      items->push_back(item);
    }
  }

 private:
  Bytes rest_;
  int64_t items_ = 0;
};

Head head_of(Bytes bytes) {
  return bytes.empty() ? Head{.type = Head::none} : CborWalk(bytes).take_head();
}

std::vector<CborItem> items_in(Bytes bytes, Head::Type type) {
  std::vector<CborItem> items;
  if (bytes.empty()) return items;
  CborWalk walk(bytes);
  if (const Head head = walk.take_head(); head.type == type) walk.take_content(head, 1, &items);
  return items;
}

}  // namespace

bool CborItem::has_value() const { return head_of(bytes_).type != Head::none; }

bool CborItem::is_map() const { return head_of(bytes_).type == Head::map; }

std::optional<uint64_t> CborItem::tag() const {
  const Head head = bytes_.empty() ? Head() : CborWalk(bytes_).take_head_or_tag();
  if (head.type != Head::tag) return std::nullopt;
  return head.value;
}

CborItem CborItem::untagged() const {
  if (!tag()) return *this;
  CborWalk walk(bytes_);
  walk.take_head_or_tag();
  return CborItem(walk.rest());
}

std::optional<int64_t> CborItem::integer() const {
  const Head head = head_of(bytes_);
  const auto value = static_cast<int64_t>(std::min<uint64_t>(head.value, INT64_MAX));
  if (head.type == Head::natural) return value;
  if (head.type == Head::negative) return -1 - value;
  return std::nullopt;
}

std::optional<double> CborItem::number() const {
  if (const Head head = head_of(bytes_); head.type == Head::real) {
    if (std::isfinite(head.real_value)) return head.real_value;
  }
  if (const std::optional<int64_t> whole = integer()) return static_cast<double>(*whole);
  return std::nullopt;
}

std::string_view CborItem::text() const {
  const Head head = head_of(bytes_);
  if (head.type != Head::text) return {};
  return {reinterpret_cast<const char*>(head.content.data()), head.content.size()};
}

std::optional<Bytes> CborItem::bytes() const {
  const Head head = head_of(bytes_);
  if (head.type != Head::bytes) return std::nullopt;
  return head.content;
}

std::vector<CborItem> CborItem::elements() const { return items_in(bytes_, Head::array); }

CborMap CborItem::map() const {
  const std::vector<CborItem> items = items_in(bytes_, Head::map);
  CborMap found;
  for (size_t at = 0; at < items.size(); at += 2) {
    found.entries.emplace_back(items[at].text(), items[at + 1]);
  }
  return found;
}

CborItem CborMap::operator[](std::string_view key) const {
  for (const auto& [own_key, item] : entries) {
    if (own_key == key) return item;
  }
  return {};
}

}  // namespace ringsum::stream
