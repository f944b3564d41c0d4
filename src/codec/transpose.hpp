// The rearrangements that make pixels compress well. Input and output never overlap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ringsum {

// Bit plane p holds bit p % 8 of byte p / 8 of every element, eight elements to a byte with the
// first in the lowest bit. `elements` is a multiple of 8.
void to_bit_planes(const uint8_t* in, size_t elements, size_t element_bytes, uint8_t* planes);
void from_bit_planes(const uint8_t* planes, size_t elements, size_t element_bytes, uint8_t* out);

// Byte plane p holds byte p of every element.
void from_byte_planes(const uint8_t* planes, size_t elements, size_t element_bytes, uint8_t* out);

}  // namespace ringsum
