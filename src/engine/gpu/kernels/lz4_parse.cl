// The serial half of LZ4 decoding: one thread walks a whole block, checks it and lists its
// sequences, so that a warp parses 32 blocks at once. It reads untrusted bytes, and rejects the
// same blocks as the CPU kernels. Whatever it lists can be copied with no further check.

enum { last_literals = 5, last_match_start = 12, shortest_match = 4 };

// A sequence in the list: x is where its token is in the upload, y where its literals go. Before
// them comes a head: x is their number, 0 if the block is damaged, and y where expanding may stop.
// A sequence takes at least 3 bytes, and the block's length and last literals make up for the
// head, so the lists of different blocks cannot meet.
FUNCTION uint32_t list_place(uint32_t block_start) { return block_start / 3; }

// The extra bytes of a length. Running out of input leaves `at` past `end`.
FUNCTION uint32_t read_length(GLOBAL const uint8_t* in, uint32_t* at, uint32_t end) {
  for (uint32_t length = 0; *at < end && length < 0x7f000000;) {
    const uint32_t byte = in[(*at)++];
    length += byte;
    if (byte != 255) return length;
  }
  *at = end + 1;
  return 0;
}

// Lists the block from `at` to `end`, which must expand to exactly `size` bytes, and returns its
// head. The empty high planes are most of a block, and one match: with a `plane_bytes` other than
// 0, expanding may stop after the first of them.
FUNCTION uint2 parse_lz4(GLOBAL const uint8_t* in, uint32_t at, uint32_t end, uint32_t size,
                         uint32_t plane_bytes, GLOBAL uint2* list) {
  uint32_t stop = size;
  if (end - at < 2) return pair(0, 0);
  uint32_t count = 0;
  uint32_t done = 0;
  uint32_t offset = 0;
  uint32_t length = 0;  // of the match that has been read
  // Threads leave the inner loop at a long match, and so read those together and not in turn.
  for (;;) {
    for (;;) {
      if (count > 0) {
        if (at >= end || offset - 1 >= done || length > size - done - last_literals)
          return pair(0, 0);
        if (done + length + last_literals == size && (offset & (offset - 1)) == 0 &&
            offset <= plane_bytes) {
          // With planes of 256 bytes, a match at 600 of offset 1 repeats what starts at 599. The
          // first plane that holds nothing else starts at 768, so expanding can stop at 1024.
          stop = min(size, ((done - offset + plane_bytes - 1) & -plane_bytes) + plane_bytes);
        }
        done += length;
      }
      list[++count] = pair(at, done);
      const uint32_t token = in[at++];
      uint32_t literals = token >> 4;
      if (literals == 15) literals += read_length(in, &at, end);
      if (at > end || literals > end - at || literals > size - done) return pair(0, 0);
      at += literals;
      done += literals;
      if (end - at < 2 + 1 + last_literals || size - done < last_match_start) {
        return pair(at == end && done == size ? count : 0, stop);
      }

      offset = in[at] | in[at + 1] << 8;
      const uint32_t more = in[at + 2];
      const bool is_long = (more & in[at + 3] & in[at + 4]) == 255;
      at += 2;
      length = (token & 15) + shortest_match;
      if (length < 15 + shortest_match) continue;
      if (is_long) break;
      length += more == 255 ? read_length(in, &at, end) : (++at, more);
    }
    length += read_length(in, &at, end);
  }
}

// What a team needs to expand a block.
typedef struct {
  uint4 matches[team_size + 1];  // where it goes, offset, length, 65536 / offset for a short period
  uint2 literals[team_size];     // where they are, how many
  uint32_t ballot;
} TeamMemory;
