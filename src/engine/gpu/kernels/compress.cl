// Rows of floats to bitshuffle-LZ4 chunks, for `count` rows of one reduction. A team takes a block,
// and searches 32 places for a match at once.

enum { hash_bits = 10 };

#define CHUNK_ARRAY(type, name) ((GLOBAL type*)(index_memory + launch.chunk.name))

// In each row; the last may be short, or hold only loose values.
FUNCTION uint32_t blocks_of_row(ARGUMENTS) {
  return (launch.reduction.bins + block_floats - 1) / block_floats;
}

FUNCTION GLOBAL const uint32_t* own_values(ARGUMENTS) {
  const size_t row = (uint32_t)get_group_id(0) / blocks_of_row(PASSED);
  const uint32_t index = (uint32_t)get_group_id(0) % blocks_of_row(PASSED);
  return (GLOBAL const uint32_t*)(work_memory + launch.chunk.values) + row * launch.plan.bins +
         launch.reduction.first_bin + index * block_floats;
}

// Each 8 values give one byte of every plane.
FUNCTION void shuffle_bits(GLOBAL const uint32_t* values, uint32_t plane_bytes,
                           LOCAL uint8_t* planes) {
#pragma unroll 1
  for (uint32_t place = local_index(); place < plane_bytes; place += team_size) {
    uint32_t own[8];
#pragma unroll
    for (int k = 0; k < 8; ++k) own[k] = values[8 * place + k];
#pragma unroll 1
    for (uint32_t first_bit = 0; first_bit < 32; first_bit += 8) {
      uint64_t square = 0;
#pragma unroll
      for (int k = 0; k < 8; ++k) square |= (uint64_t)(own[k] >> first_bit & 255) << 8 * k;
      square = transpose_bytes(square);
#pragma unroll
      for (int k = 0; k < 8; ++k) planes[(first_bit + k) * plane_bytes + place] = square >> 8 * k;
    }
  }
}

FUNCTION uint32_t word_at(LOCAL const uint32_t* words, uint32_t at) {
  return ((uint64_t)words[at / 4 + 1] << 32 | words[at / 4]) >> at % 4 * 8;
}

FUNCTION uint32_t hash_of(uint32_t word) { return word * 0x9e3779b1U >> (32 - hash_bits); }

// Of an earlier copy of the 4 bytes at `at`, or 0. A run of one byte is always matched with itself,
// since the table's last such word lies at the very end of another run.
FUNCTION uint32_t match_offset(LOCAL const uint32_t* words, LOCAL const uint32_t* latest,
                               uint32_t at) {
  const uint32_t word = word_at(words, at);
  const uint32_t from = (word & 0xffffff) == word >> 8 ? at - 1 : latest[hash_of(word)];
  return from < at && word_at(words, from) == word ? at - from : 0;
}

// How many of the 4 bytes at `at` go on with the match, which must stop at `end`.
FUNCTION uint32_t matching_bytes(LOCAL const uint32_t* words, uint32_t at, uint32_t offset,
                                 uint32_t end) {
  if (at >= end) return 0;
  const uint32_t unlike = word_at(words, at) ^ word_at(words, at - offset);
  return min(unlike == 0 ? 4 : lowest_bit(unlike) / 8, end - at);
}

// The bytes that follow a field of the token. This and the next return where they end.
FUNCTION uint32_t write_length(GLOBAL uint8_t* out, uint32_t at, uint32_t length) {
  if (length < 15) return at;
  const uint32_t full = (length - 15) / 255;
  for (uint32_t index = local_index(); index <= full; index += team_size) {
    out[at + index] = index < full ? 255 : (length - 15) % 255;
  }
  return at + full + 1;
}

// The last sequence has a match of no length.
FUNCTION uint32_t write_sequence(GLOBAL uint8_t* out, uint32_t at, LOCAL const uint8_t* literals,
                                 uint32_t count, uint32_t offset, uint32_t length) {
  const uint32_t extra = length == 0 ? 0 : length - shortest_match;
  if (local_index() == 0) out[at] = min(count, 15U) << 4 | min(extra, 15U);
  at = write_length(out, at + 1, count);
#pragma unroll 2
  for (uint32_t index = local_index(); index < count; index += team_size) {
    out[at + index] = literals[index];
  }
  at += count;
  if (length == 0) return at;
  if (local_index() < 2) out[at + local_index()] = offset >> 8 * local_index();
  return write_length(out, at + 2, extra);
}

FUNCTION void write_big_endian(GLOBAL uint8_t* out, uint32_t number) {
  if (local_index() < 4) out[local_index()] = number >> (24 - 8 * local_index());
}

// Writes the block as the chunk will hold it, with its length, and after the last the loose values.
TEAM_KERNEL compress_blocks(ARGUMENTS) {
  SHARED uint32_t words[block_floats + 2];
  SHARED uint32_t latest[1 << hash_bits];  // where a word with that hash was last seen
  SHARED uint32_t ballot;
  const uint32_t index = (uint32_t)get_group_id(0) % blocks_of_row(PASSED);
  const uint32_t size = 4 * pixels_in_block(index, block_floats, launch.reduction.bins);
  LOCAL const uint8_t* const bytes = (LOCAL const uint8_t*)words;
  GLOBAL uint8_t* const out =
      CHUNK_ARRAY(uint8_t, blocks) + get_group_id(0) * (size_t)most_block_bytes;
  shuffle_bits(own_values(PASSED), size / 32, (LOCAL uint8_t*)words);
  for (uint32_t hash = local_index(); hash < 1 << hash_bits; hash += team_size) latest[hash] = 0;
  sync_team();

  // Each turn either looks for a match at 32 places, or follows one for 128 bytes.
  uint32_t written = 4;
  uint32_t first_literal = 0;
  uint32_t match_start = 0;
  uint32_t offset = 0;  // while there is a match
#pragma unroll 1
  for (uint32_t at = 0; offset != 0 || at + last_match_start <= size;) {
    const uint32_t end = size - last_literals;
    const uint32_t own = at + local_index();
    const bool may_start = own + last_match_start <= size;
    const bool stops = offset != 0 ? matching_bytes(words, at + 4 * local_index(), offset, end) < 4
                                   : may_start && match_offset(words, latest, own) != 0;
    const uint32_t votes = team_vote(stops, &ballot);
    const uint32_t passed = votes != 0 ? lowest_bit(votes) : team_size;
    const uint32_t found = offset == 0 && votes != 0 ? match_offset(words, latest, at + passed) : 0;
    sync_team();
    if (offset == 0) {
      if (may_start && local_index() <= passed)
        atomic_max(latest + hash_of(word_at(words, own)), own);
      match_start = at += passed;
      offset = found;
    } else {
      at += 4 * passed;
      if (votes != 0) {
        at += matching_bytes(words, at, offset, end);
        written = write_sequence(out, written, bytes + first_literal, match_start - first_literal,
                                 offset, at - match_start);
        first_literal = at;
        offset = 0;
      }
    }
    sync_team();
  }

  written = write_sequence(out, written, bytes + first_literal, size - first_literal, 0, 0);
  write_big_endian(out, written - 4);
  // A last block of loose values alone has neither length nor sequence.
  sync_team_global();
  if (size == 0) written = 0;
  const uint32_t loose = index + 1 == blocks_of_row(PASSED) ? launch.reduction.bins % 8 * 4 : 0;
  if (local_index() < loose) {
    out[written + local_index()] =
        ((GLOBAL const uint8_t*)own_values(PASSED))[size + local_index()];
  }
  if (local_index() == 0) CHUNK_ARRAY(uint32_t, block_sizes)[get_group_id(0)] = written + loose;
}

// Puts each row's blocks one after the other, behind the chunk's header.
TEAM_KERNEL join_blocks(ARGUMENTS) {
  SHARED uint32_t total;
  const size_t row = (uint32_t)get_group_id(0) / blocks_of_row(PASSED);
  const uint32_t index = (uint32_t)get_group_id(0) % blocks_of_row(PASSED);
  GLOBAL const uint32_t* const sizes =
      CHUNK_ARRAY(uint32_t, block_sizes) + row * blocks_of_row(PASSED);
  uint32_t before = 0;
  for (uint32_t other = local_index(); other < index; other += team_size) before += sizes[other];
  before = team_sum(before, &total);

  GLOBAL uint8_t* const chunk = CHUNK_ARRAY(uint8_t, chunks) + row * launch.chunk.chunk_bytes;
  copy_literals_globally(CHUNK_ARRAY(uint8_t, blocks) + get_group_id(0) * (size_t)most_block_bytes,
                         0, chunk, chunk_header_bytes + before, sizes[index]);
  if (index != 0) return;
  write_big_endian(chunk, 0);
  write_big_endian(chunk + 4, 4 * launch.reduction.bins);
  write_big_endian(chunk + 8, default_block_bytes);
}
