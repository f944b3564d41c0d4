// The MD5 digest (RFC 1321), as CBF headers state it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace ringsum::images {

std::string md5_base64(std::span<const uint8_t> bytes);

}  // namespace ringsum::images
