// The parallel half of LZ4 decoding: a team copies what parse_lz4 listed. Each thread reads one
// sequence and copies its literals; then the team copies the matches together, in order.

// Byte i of a match is byte i % offset of its source, which lies wholly before the match, so the
// threads need not wait for each other. There is no division. With offset 3, match.w is 21846:
//   thread 7 starts at byte 7 - (7 x 21846 >> 16) x 3 = 1, and `step` is 32 % 3 = 2;
//   then min(1 + 2, 1 + 2 - 3) = 0, and min(0 + 2, 0 + 2 - 3) = 2, as the negative one wraps.
// For an offset over 32, match.w is 0, and both remainders are right as they stand.
FUNCTION void IN_TARGET(copy_match)(TARGET uint8_t* out, uint4 match) {
  const uint32_t offset = match.y;
  const uint32_t length = match.z;
  const uint32_t from = match.x - offset;
  uint32_t source =
      local_index() - (local_index() * match.w >> 16) * offset;  // local_index() % offset
  if (local_index() < length) out[match.x + local_index()] = out[from + source];
  if (length <= team_size) return;

  const uint32_t end = match.x + length;
  const uint32_t step = team_size - (team_size * match.w >> 16) * offset;
  if (step == 0) {
    const uint8_t byte = out[from + source];
#pragma unroll 1
    for (uint32_t to = match.x + local_index() + team_size; to < end; to += team_size)
      out[to] = byte;
    return;
  }
#pragma unroll 1
  for (uint32_t to = match.x + local_index() + team_size; to < end; to += team_size) {
    source = min(source + step, source + step - offset);
    out[to] = out[from + source];
  }
}

FUNCTION uint4 IN_TARGET(describe_match)(uint32_t to, uint32_t offset, uint32_t length) {
  return quartet(to, offset, length, offset <= team_size ? 65536 / offset + 1 : 0);
}

// More than 3 bytes, by aligned words. Both `in` and `out` are aligned. For 10 bytes to place 5:
// threads 0 to 2 copy the `lead` bytes to 5, 6 and 7; one word, shifted out of two of the source's,
// goes to 8; and threads 3 to 5 copy the rest to 12, 13 and 14.
FUNCTION void IN_TARGET(copy_literals)(GLOBAL const uint8_t* in, uint32_t from, TARGET uint8_t* out,
                                       uint32_t to, uint32_t count) {
  const uint32_t lead = -to & 3;
  const uint32_t words = (count - lead) / 4;
  const uint32_t edge = local_index() < lead ? local_index() : local_index() + 4 * words;
  if (edge < count) out[to + edge] = in[from + edge];

  GLOBAL const uint32_t* const source = (GLOBAL const uint32_t*)in + (from + lead) / 4;
  TARGET uint32_t* const target = (TARGET uint32_t*)(out + to + lead);
  const uint32_t shift = (from + lead) % 4 * 8;
#pragma unroll 4
  for (uint32_t word = local_index(); word < words; word += team_size) {
    target[word] = (uint32_t)(((uint64_t)source[word + 1] << 32 | source[word]) >> shift);
  }
}

// Expands a block up to the stop in its head, and its last literals. Loops with barriers run at
// least once, even for a damaged block, or PoCL would compile all that follows them twice.
FUNCTION void IN_TARGET(expand_lz4)(GLOBAL const uint8_t* in, GLOBAL const uint2* list, uint2 head,
                                    TARGET uint8_t* out, LOCAL TeamMemory* team) {
  const uint32_t most_alone = 12;  // literals that one thread copies
  uint32_t first = 1;
  do {
    const uint32_t own = first + local_index();
    uint32_t literals = 0;
    if (head.x == 0) team->matches[local_index()] = quartet(0, 0, 0, 0);
    if (own <= head.x) {
      const uint2 sequence = list[own];
      const uint32_t next = own < head.x ? list[own + 1].y : 0;
      uint32_t at = sequence.x;
      literals = in[at++] >> 4;
      if (literals == 15) literals += read_length(in, &at, ~0U);
      const uint32_t to = sequence.y + literals;
      uint4 match = quartet(to, 0, 0, 0);
      if (own < head.x) {
        const uint32_t offset = in[at + literals] | in[at + literals + 1] << 8;
        match = IN_TARGET(describe_match)(to, offset, min(next, head.y) - to);
      }
      team->matches[local_index()] = match;
      team->literals[local_index()] = pair(at, literals);
#pragma unroll 2
      for (uint32_t index = 0; index < (literals <= most_alone ? literals : 0); ++index) {
        out[sequence.y + index] = in[at + index];
      }
    }

    for (uint32_t left = team_vote(literals > most_alone, &team->ballot); left; left &= left - 1) {
      const uint32_t owner = lowest_bit(left);
      const uint2 run = team->literals[owner];
      IN_TARGET(copy_literals)(in, run.x, out, team->matches[owner].x - run.y, run.y);
    }
    SYNC_TARGET();
    const uint32_t count = min((uint32_t)team_size, head.x + 1 - first);
    uint4 match = team->matches[0];
    uint32_t index = 1;
#pragma unroll 2
    do {
      const uint4 next = team->matches[index];  // read early; the last is not used
      IN_TARGET(copy_match)(out, match);
      match = next;
      SYNC_TARGET();
    } while (++index <= count);
  } while ((first += team_size) <= head.x);
}

#undef TARGET
#undef SYNC_TARGET
#undef IN_TARGET
