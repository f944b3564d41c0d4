// A default block's bit planes, in local memory. A column is 32 pixels: one word of every plane.
// Each thread keeps to its own columns, which are team_size apart.

typedef struct {
  LOCAL uint32_t* words;
  uint32_t bits;
  uint32_t columns;
  uint32_t distinct;  // planes from here on repeat the last, and are not stored
  bool is_signed;
} Planes;

FUNCTION uint32_t plane(Planes block, uint32_t bit, uint32_t column) {
  return block.words[min(bit, block.distinct - 1) * block.columns + column];
}

// The pixels of a column whose stored bits from `bit` up are not all 0.
FUNCTION uint32_t at_least(Planes block, uint32_t bit, uint32_t column) {
  LOCAL const uint32_t* word = block.words + (block.distinct - 1) * block.columns + column;
  uint32_t found = *word;
#pragma unroll 1
  for (++bit; bit < block.distinct; ++bit) found |= *(word -= block.columns);
  return found;
}

FUNCTION uint32_t pattern_at(Planes block, uint32_t column, uint32_t index) {
  uint32_t field = 0;
#pragma unroll 1
  for (uint32_t bit = 0; bit < block.distinct; ++bit) {
    field |= (block.words[bit * block.columns + column] >> index & 1) << bit;
  }
  // The repeated planes extend it as a sign would: 3 planes of a uint16 with 110 give 0xfffe.
  return to_pattern(to_pattern(field, block.distinct, true), block.bits, block.is_signed);
}

// The pixels of a column whose patterns lie from `low` to `high`, compared 32 at a time: going up
// through the bits, each one that differs from the bound's overrules the verdict so far.
// From 2 (010) to 5 (101), for pixels of 1, 2, 5 and 6:
//   bit   ones   from_low     to_high
//    0    1010   | 1111       | ~ 1111
//    1    0101   & 0101       & ~ 1010
//    2    0011   | 0111       | ~ 1110    both: 0110
FUNCTION uint32_t within(Planes block, uint32_t column, uint32_t low, uint32_t high) {
  uint32_t from_low = ~0U;
  uint32_t to_high = ~0U;
#pragma unroll 1
  for (uint32_t bit = 0; bit < block.distinct; ++bit) {
    const uint32_t ones = block.words[bit * block.columns + column];
    from_low = low >> bit & 1 ? from_low & ones : from_low | ones;
    to_high = high >> bit & 1 ? to_high | ~ones : to_high & ~ones;
  }
  // The remaining bits of a pattern are `set` for pixels of the last plane, and 0 for the others.
  const uint32_t rest = ~1U << (block.distinct - 1);
  const uint32_t set = block.is_signed ? rest : to_pattern(rest, block.bits, false);
  const uint32_t top = plane(block, 31, column);
  low &= rest;
  high &= rest;
  const uint32_t if_set = (set == low  ? from_low
                           : set > low ? ~0U
                                       : 0) &
                          (set == high  ? to_high
                           : set < high ? ~0U
                                        : 0);
  const uint32_t if_clear = (low == 0 ? from_low : 0) & (high == 0 ? to_high : ~0U);
  return (top & if_set) | (~top & if_clear);
}

// Within each half word, bit j of word i becomes bit i of word j. Two corners of the whole square
// are exchanged, then those of each quarter, and so on. With 4 words, highest bit first:
//   dcba    jiba    miea
//   hgfe -> nmfe -> njfb
//   lkji    lkdc    okgc
//   ponm    pohg    plhd
FUNCTION void transpose(uint32_t* words) {
#pragma unroll
  for (uint32_t stage = 0; stage < 4; ++stage) {
    const uint32_t apart = 8 >> stage;
    const uint32_t low = ~0U / ((1U << apart) + 1);  // 0x00ff00ff, 0x0f0f0f0f ... 0x55555555
#pragma unroll
    for (uint32_t index = 0; index < 16; ++index) {
      if (index & apart) continue;
      const uint32_t a = words[index];
      const uint32_t b = words[index + apart];
      words[index] = bitselect(b << apart, a, low);
      words[index + apart] = bitselect(b, a >> apart, low);
    }
  }
}

// Sixteen of the 32 planes that `column` has in all the block's tiles together.
FUNCTION void read_half(Planes block, uint32_t column, uint32_t first, uint32_t* words) {
#pragma unroll
  for (uint32_t octet = 0; octet < 16; octet += 8) {
    const uint32_t bit = (first + octet) & (block.bits - 1);
    const uint32_t tile = (first + octet - bit) * block.columns / tile_pixels;
#pragma unroll
    for (uint32_t index = 0; index < 8; ++index) {
      words[octet + index] = plane(block, bit + index, column + tile * (line_words / 2));
    }
  }
}

FUNCTION void write_half(LOCAL uint32_t* lines, uint32_t column, uint32_t* words) {
  transpose(words);
#pragma unroll
  for (uint32_t line = 0; line < 16; ++line) lines[TRANSPOSED_WORD(line, column)] = words[line];
}

// In place, as a team's columns and their transposes have the same addresses modulo 64.
FUNCTION void transpose_block(Planes block, bool with_upper_halves) {
#pragma unroll 1
  for (uint32_t first = 0; first < line_words / 2; first += team_size) {
    const uint32_t column = first + local_index();
    uint32_t lower[16];
    uint32_t upper[16];
    read_half(block, column, 0, lower);
    if (with_upper_halves) read_half(block, column, 16, upper);
    sync_team();
    write_half(block.words, column, lower);
    if (with_upper_halves) write_half(block.words + line_words / 2, column, upper);
  }
}

// A frame's last block has shorter planes, and the loose pixels follow it. This makes a whole block
// of them, with zeros after the frame's end, and leaves a whole block as it is. Its barriers lie in
// no branch, since PoCL compiles all that follows such a branch twice.
FUNCTION void complete_block(Planes block, uint32_t pixels, GLOBAL const uint8_t* loose,
                             uint32_t loose_pixels) {
  LOCAL const uint8_t* const bytes = (LOCAL const uint8_t*)block.words;
  const uint32_t short_bytes = pixels / 8;
  const bool is_short = pixels < block.columns * 32;
  // Bytes only move up, so going downwards overwrites nothing that is still to be read.
  int32_t first = is_short ? default_block_bytes / 4 - team_size : 0;
#pragma unroll 1
  do {
    uint32_t word = 0;
    if (is_short) {
      const uint32_t bit = first / block.columns;
      const uint32_t start = (first % block.columns + local_index()) * 4;
#pragma unroll 1
      for (uint32_t index = start; index < min(start + 4, short_bytes + 1); ++index) {
        uint32_t byte = index < short_bytes ? bytes[bit * short_bytes + index] : 0;
        for (uint32_t pixel = 0; index == short_bytes && pixel < loose_pixels; ++pixel) {
          byte |= (loose[pixel * (block.bits / 8) + bit / 8] >> bit % 8 & 1) << pixel;
        }
        word |= byte << (index - start) * 8;
      }
    }
    sync_team();
    if (is_short) block.words[first + local_index()] = word;
  } while ((first -= team_size) >= 0);
  sync_team();
}
