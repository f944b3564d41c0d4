// The fast path. After parse_blocks, a team takes one default block from LZ4 to the frame's sums,
// in local memory.

FUNCTION uint32_t pixels_in_block(uint32_t block, uint32_t block_pixels, uint32_t pixels) {
  return min(block_pixels, (pixels - block * block_pixels) / 8 * 8);
}

// A thread for each block of `count` jobs.
KERNEL parse_blocks(ARGUMENTS) {
  if (thread_index() >= launch.count * launch.blocks) return;
  GLOBAL const FrameJob* const job = JOBS + launch.first + thread_index() / launch.blocks;
  const uint32_t index = thread_index() % launch.blocks;
  if (index >= job->blocks) return;
  GLOBAL const uint32_t* const bounds = BLOCK_TABLES + job->block_table + index;
  const uint32_t pixels = pixels_in_block(index, job->block_pixels, launch.plan.pixels);
  const uint32_t size = pixels * (job->pixel_bits / 8);
  const bool may_stop = job->is_fused && pixels == job->block_pixels;
  GLOBAL uint2* const list = SEQUENCES + list_place(bounds[0]);
  const uint2 head =
      parse_lz4(upload, bounds[0] + 4, bounds[1], size, may_stop ? pixels / 8 : 0, list);
  list[0] = head;
  if (head.x == 0) atomic_max(&WORK_ARRAY(FrameCounts, counts)[job->frame].damage, ~index);
}

// Expanding stopped at `stop`, as the last match makes all later planes repeat the one before. That
// holds if the block's last literals repeat it too; otherwise the rest of the match is copied after
// all. Returns the bytes now in place.
FUNCTION uint32_t settle_tail(LOCAL uint32_t* words, uint32_t stop, uint32_t plane_bytes) {
  LOCAL uint8_t* const bytes = (LOCAL uint8_t*)words;
  if (words[stop / 4 - 1] == words[default_block_bytes / 4 - 1] &&
      bytes[stop - last_literals] == bytes[default_block_bytes - last_literals]) {
    return stop;
  }
  const uint32_t length = default_block_bytes - last_literals - stop;
  copy_match_locally(bytes, describe_match_locally(stop, plane_bytes, length));
  return default_block_bytes;
}

// Takes a column's invalid pixels out of the frame's constants, and sets them to 0.
FUNCTION void remove_invalid(ARGUMENTS, GLOBAL const FrameJob* job, Planes block, uint32_t column,
                             uint32_t first_pixel, uint32_t active) {
  uint32_t invalid = 0;
  uint32_t overloaded = 0;
#pragma unroll 1
  for (uint32_t index = 0; index < job->intervals; ++index) {
    const uint32_t found = within(block, column, job->invalid_low[index], job->invalid_high[index]);
    invalid |= found;
    if (job->overloads >> index & 1) overloaded |= found;
  }
  invalid &= active;
  if (invalid == 0) return;
  atomic_add(&WORK_ARRAY(FrameCounts, counts)[job->frame].invalid_pixels, popcount(invalid));
  note_overloads(PASSED, job->frame, first_pixel + column * 32, overloaded & active);
#pragma unroll 1
  for (uint32_t bit = 0; bit < block.distinct; ++bit) {
    block.words[bit * block.columns + column] &= ~invalid;
  }
  for (; invalid != 0; invalid &= invalid - 1) {
    remove_pixel(PASSED, (size_t)job->frame * launch.plan.bins,
                 first_pixel + column * 32 + lowest_bit(invalid));
  }
}

// Where few pixels are lit, adding them one by one beats going through all the weights.
enum { most_lit_in_column = 16, most_lit_in_block = sizeof(uint4) * team_size / 2 };

// Lists a column's lit pixels, unless there are too many. Returns whether it did.
FUNCTION bool list_lit(uint32_t column, uint32_t lit, LOCAL uint16_t* list,
                       LOCAL uint32_t* listed) {
  const uint32_t count = popcount(lit);
  if (count == 0 || count > most_lit_in_column) return count == 0;
  uint32_t place = atomic_add(listed, count);
  if (place + count > most_lit_in_block) return false;
  for (; lit != 0; lit &= lit - 1) list[place++] = column * 32 + lowest_bit(lit);
  return true;
}

// Neighbouring teams take the same pixels of different frames, and so find the weights in cache.
// The frames' last blocks, which take longest, go first.
TEAM_KERNEL decode_and_integrate(ARGUMENTS) {
  SHARED uint32_t words[default_block_bytes / 4];
  SHARED TeamMemory team;
  SHARED uint32_t listed;
  GLOBAL const FrameJob* const job = JOBS + launch.first + (uint32_t)get_group_id(0) % launch.count;
  const uint32_t index = launch.blocks - 1 - (uint32_t)get_group_id(0) / launch.count;
  const uint32_t block_pixels = job->block_pixels;
  const uint32_t first_pixel = index * block_pixels;
  const uint32_t pixels = pixels_in_block(index, block_pixels, launch.plan.pixels);
  GLOBAL const uint32_t* const table = BLOCK_TABLES + job->block_table;
  Planes block = {words, job->pixel_bits, block_pixels / 32, job->pixel_bits, job->is_signed != 0};

  GLOBAL const uint32_t* const active = PLAN_ARRAY(uint32_t, active) + first_pixel / 32;
  GLOBAL const uint2* const list = SEQUENCES + list_place(table[index]);
  // Prefetched together, or each load would stall the team in turn.
  if (pixels > 0) {
    const uint32_t own = table[index] + local_index() * 128;
    if (own < table[index + 1]) prefetch(upload + own, 1);
    if (local_index() * team_size < block.columns) prefetch(active + local_index() * team_size, 1);
  }

  // A last block of loose pixels alone has no sequences.
  const uint2 head = pixels > 0 ? list[0] : pair(0, 0);
  if (pixels > 0 && head.x == 0) return;
  expand_lz4_locally(upload, list, head, (LOCAL uint8_t*)words, &team);
  if (pixels < block_pixels) {
    complete_block(block, pixels, upload + table[job->blocks], launch.plan.pixels % 8);
  } else {
    block.distinct =
        settle_tail(words, head.y, block.columns * 4) * block.bits / default_block_bytes;
  }
  if (local_index() == 0) listed = 0;
  sync_team();

  // A negative number has the top stored bit set, and at_least always looks at that.
  const int32_t plain_bits = job->plain_bits;
  const size_t first_sum = (size_t)job->frame * launch.plan.bins;
  LOCAL uint16_t* const lit_pixels = (LOCAL uint16_t*)team.matches;  // no longer needed
  bool is_sparse = true;
  uint32_t large = 0;
#pragma unroll 1
  for (uint32_t column = local_index(); column < block.columns; column += team_size) {
    const uint32_t own = active[column];
    if (own & (plain_bits < 0 ? ~0U : at_least(block, plain_bits, column))) {
      remove_invalid(PASSED, job, block, column, first_pixel, own);
    }
    is_sparse =
        is_sparse && list_lit(column, at_least(block, 0, column) & own, lit_pixels, &listed);
    large |= at_least(block, 16, column) & own;
  }
  // Two counts in one sum: threads with unlisted pixels in the low half, and above them those with
  // values over 16 bits.
  const uint32_t votes = team_sum(!is_sparse | (large != 0) << 16, &team.ballot);
  if ((votes & 0xffff) == 0) {
    for (uint32_t place = local_index(); place < listed; place += team_size) {
      const uint32_t pixel = lit_pixels[place];
      const uint32_t pattern = pattern_at(block, pixel / 32, pixel % 32);
      add_pixel(PASSED, first_sum, first_pixel + pixel,
                to_value(pattern, block.is_signed, job->is_float));
    }
    return;
  }

  const bool is_plain =
      block.bits == 32 ? votes >> 16 == 0 && !job->is_float : block.bits == 16 && !block.is_signed;
  transpose_block(block, block.bits < 32 || !is_plain);
  sync_team();
  TileView view = {(LOCAL const uint8_t*)words, is_plain, 0, block.bits, block.is_signed,
                   job->is_float != 0};
  const uint32_t end = min(first_pixel + block_pixels, launch.plan.pixels);
#pragma unroll 1
  for (uint32_t pixel = first_pixel; pixel < end; pixel += tile_pixels) {
    add_tile(PASSED, first_sum, pixel / tile_pixels, view);
    view.shift += block.bits;
    if (is_plain) view.block += upper_half_bytes;
  }
}
