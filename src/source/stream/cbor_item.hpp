// CBOR read in place, so that a byte string is a view of the message.
#pragma once

#include <string_view>
#include <utility>

#include "source/stream/message.hpp"

namespace ringsum::stream {

class CborMap;

// An accessor gives nothing for an item of another type, and looks through tags. Those that walk
// the item throw MessageError if it is malformed or past a limit.
class CborItem {
 public:
  CborItem() = default;  // absent
  // The item at the front of these bytes.
  explicit CborItem(Bytes bytes) : bytes_(bytes) {}

  // Neither absent, null nor undefined.
  bool has_value() const;
  bool is_map() const;
  // The outermost one, and the item within it.
  std::optional<uint64_t> tag() const;
  CborItem untagged() const;
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;
  std::string_view text() const;
  std::optional<Bytes> bytes() const;
  std::vector<CborItem> elements() const;
  CborMap map() const;

 private:
  Bytes bytes_;
};

// In the order of the message. A key that is not text is empty.
class CborMap {
 public:
  std::vector<std::pair<std::string_view, CborItem>> entries;

  CborItem operator[](std::string_view key) const;
};

}  // namespace ringsum::stream
