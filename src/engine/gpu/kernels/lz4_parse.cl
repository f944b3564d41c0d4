// The serial half of LZ4 decoding: one thread walks a whole block, checks it and lists its
// sequences, so that a warp parses 32 blocks at once. It reads untrusted bytes, and rejects the
// same blocks as the CPU kernels. Whatever it lists can be copied with no further check.

enum { last_literals = 5, last_match_start = 12, shortest_match = 4 };

// A sequence in the list: x is where its token is in the upload, y where its literals go. Before
// them comes a head: x is their number, 0 if there is nothing to do, and y where expanding may
// stop. A sequence takes at least 3 bytes, and the block's length and last literals make up for the
// head, so the lists of different blocks cannot meet.
FUNCTION uint32_t list_place(uint32_t block_start) { return block_start / 3; }

// The extra bytes of a length. Running out of input leaves `at` past `end`.
FUNCTION uint32_t read_length(GLOBAL const uint8_t* in, uint32_t* at, uint32_t end) {
  uint32_t length = 0;
  // The empty high planes take some 25 bytes of 255, so those are read four at a time.
  while (*at + 4 < end && length < 0x7f000000 &&
         (in[*at] & in[*at + 1] & in[*at + 2] & in[*at + 3]) == 255) {
    *at += 4;
    length += 4 * 255;
  }
  uint32_t byte = 255;
  for (int taken = 0; taken < 4 && byte == 255 && *at < end; ++taken) length += byte = in[(*at)++];
  if (byte == 255) *at = end + 1;
  return length;
}

// A block from `at` to `end`, which must expand to exactly `size` bytes. The empty high planes are
// most of it, and one match: with a `plane_bytes` other than 0, `stop` becomes the end of the first
// of them.
typedef struct {
  uint32_t at;
  uint32_t end;
  uint32_t size;
  uint32_t plane_bytes;
  uint32_t done;
  uint32_t stop;
} Parser;

FUNCTION Parser begin_block(GLOBAL const uint32_t* bounds, uint32_t size, uint32_t plane_bytes) {
  const Parser parser = {bounds[0] + 4, bounds[1], size, plane_bytes, 0, size};
  return parser;
}

typedef struct {
  uint32_t first_literal;  // in the upload
  uint32_t literals;
  uint32_t offset;
  uint32_t length;  // 0 in the last
} Sequence;

enum { inner_sequence, last_sequence, damaged_sequence };

FUNCTION int read_sequence(GLOBAL const uint8_t* in, Parser* parser, Sequence* sequence) {
  const uint32_t end = parser->end;
  const uint32_t size = parser->size;
  uint32_t at = parser->at;
  if (end - at < 2) return damaged_sequence;
  const uint32_t token = in[at++];
  uint32_t literals = token >> 4;
  if (literals == 15) literals += read_length(in, &at, end);
  if (at > end || literals > end - at || literals > size - parser->done) return damaged_sequence;
  const Sequence unmatched = {at, literals, 0, 0};
  *sequence = unmatched;
  at += literals;
  const uint32_t done = parser->done + literals;
  if (end - at < 2 + 1 + last_literals || size - done < last_match_start) {
    return at == end && done == size ? last_sequence : damaged_sequence;
  }

  const uint32_t offset = in[at] | in[at + 1] << 8;
  const uint32_t more = in[at + 2];
  at += 2;
  uint32_t length = (token & 15) + shortest_match;
  if (length == 15 + shortest_match) {
    length += more;
    ++at;
    if (more == 255) length += read_length(in, &at, end);
  }
  if (at >= end || offset - 1 >= done || length > size - done - last_literals)
    return damaged_sequence;
  const uint32_t plane_bytes = parser->plane_bytes;
  if (done + length + last_literals == size && (offset & (offset - 1)) == 0 &&
      offset <= plane_bytes) {
    // With planes of 256 bytes, a match at 600 of offset 1 repeats what starts at 599. The first
    // plane that holds nothing else starts at 768, so expanding can stop at 1024.
    parser->stop = min(size, ((done - offset + plane_bytes - 1) & -plane_bytes) + plane_bytes);
  }
  sequence->offset = offset;
  sequence->length = length;
  parser->at = at;
  parser->done = done + length;
  return inner_sequence;
}

// Lists a block, and returns its head.
FUNCTION uint2 parse_lz4(GLOBAL const uint8_t* in, Parser parser, GLOBAL uint2* list) {
  uint32_t count = 0;
  int kind = inner_sequence;
  while (kind == inner_sequence) {
    const uint2 start = pair(parser.at, parser.done);
    Sequence sequence;
    kind = read_sequence(in, &parser, &sequence);
    if (kind != damaged_sequence) list[++count] = start;
  }
  return pair(kind == last_sequence ? count : 0, parser.stop);
}

// A nearly dark block is expanded by its thread alone, into a list of its bytes that are not 0.
enum { most_lit_bytes = 112 };

// An entry is its place in the block x 256 + its byte. The lists of a team are interleaved.
#define LIT(place) lit[(place)*team_size]

// Returns how many there are up to the parser's stop, or more than most_lit_bytes.
FUNCTION uint32_t list_lit_bytes(GLOBAL const uint8_t* in, Parser* parser, LOCAL uint32_t* lit) {
  uint32_t count = 0;
  for (int kind = inner_sequence; kind == inner_sequence && count <= most_lit_bytes;) {
    uint32_t to = parser->done;
    Sequence sequence = {0, 0, 0, 0};
    kind = read_sequence(in, parser, &sequence);
    if (kind == damaged_sequence) count = most_lit_bytes + 1;
#pragma unroll 1
    for (uint32_t k = 0; k < sequence.literals && count <= most_lit_bytes; ++k, ++to) {
      const uint32_t byte = in[sequence.first_literal + k];
      LIT(count) = to << 8 | byte;
      count += byte != 0;
    }

    const uint32_t from = to - sequence.offset;
    const uint32_t end = from + min(sequence.length, parser->stop - to);
    uint32_t place = 0;
#pragma unroll
    for (uint32_t step = 64; step > 0; step /= 2) {
      if (place + step <= count && LIT(place + step - 1) >> 8 < from) place += step;
    }
    // A match that overlaps itself goes on through the entries that it makes.
#pragma unroll 1
    for (; place < count && count <= most_lit_bytes && LIT(place) >> 8 < end; ++place) {
      LIT(count++) = LIT(place) + (sequence.offset << 8);
    }
  }
  return count;
}

// What a team needs to expand a block.
typedef struct {
  uint4 matches[team_size + 1];  // where it goes, offset, length, 65536 / offset for a short period
  uint2 literals[team_size];     // where they are, how many
  uint32_t ballot;
} TeamMemory;
