// From an upload to the bit planes of one default block, in local memory.

FUNCTION uint32_t pixels_in_block(uint32_t block, uint32_t block_pixels, uint32_t pixels) {
  return min(block_pixels, (pixels - block * block_pixels) / 8 * 8);
}

enum { block_is_added = 1 };  // the stop in a head that add_sparse_blocks has written

// A thread for each block of `count` jobs.
KERNEL parse_blocks(ARGUMENTS) {
  if (thread_index() >= launch.count * launch.blocks) return;
  GLOBAL const FrameJob* const job = JOBS + launch.first + thread_index() / launch.blocks;
  const uint32_t index = thread_index() % launch.blocks;
  if (index >= job->blocks) return;
  GLOBAL const uint32_t* const bounds = BLOCK_TABLES + job->block_table + index;
  const uint32_t pixels = pixels_in_block(index, job->block_pixels, launch.plan.pixels);
  const uint32_t size = pixels * (job->pixel_bits / 8);
  const bool may_stop = job->is_default && pixels == job->block_pixels;
  GLOBAL uint2* const list = SEQUENCES + list_place(bounds[0]);
  if (launch.has_sparse && job->is_sparse && list[0].y == block_is_added) return;
  const uint2 head = parse_lz4(upload, begin_block(bounds, size, may_stop ? pixels / 8 : 0), list);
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

// Neighbouring teams take the same pixels of different frames, and so find the weights in cache.
// The frames' last blocks, which take longest, go first.
FUNCTION uint32_t own_job(ARGUMENTS) { return (uint32_t)get_group_id(0) % launch.count; }
FUNCTION uint32_t own_block(ARGUMENTS) {
  return launch.blocks - 1 - (uint32_t)get_group_id(0) / launch.count;
}

// A block that is damaged, or added already, has no distinct planes. A barrier must follow.
FUNCTION Planes expand_block(ARGUMENTS, GLOBAL const FrameJob* job, uint32_t index,
                             LOCAL uint32_t* words, LOCAL TeamMemory* team) {
  const uint32_t block_pixels = job->block_pixels;
  const uint32_t pixels = pixels_in_block(index, block_pixels, launch.plan.pixels);
  GLOBAL const uint32_t* const table = BLOCK_TABLES + job->block_table;
  Planes block = {words, job->pixel_bits, block_pixels / 32, job->pixel_bits, job->is_signed != 0};

  GLOBAL const uint32_t* const active = PLAN_ARRAY(uint32_t, active) + index * block.columns;
  GLOBAL const uint2* const list = SEQUENCES + list_place(table[index]);
  // Prefetched together, or each load would stall the team in turn.
  if (pixels > 0) {
    const uint32_t own = table[index] + local_index() * 128;
    if (own < table[index + 1]) prefetch(upload + own, 1);
    if (local_index() < 8 && own < table[index + 1] + 256) prefetch(list + 16 * local_index(), 1);
    if (local_index() * team_size < block.columns) prefetch(active + local_index() * team_size, 1);
  }

  // A last block of loose pixels alone has no sequences.
  const uint2 head = pixels > 0 ? list[0] : pair(0, 0);
  expand_lz4_locally(upload, list, head, (LOCAL uint8_t*)words, team);
  complete_block(block, pixels, upload + table[job->blocks], launch.plan.pixels % 8);
  if (pixels > 0 && head.x == 0) {
    block.distinct = 0;
  } else if (pixels == block_pixels) {
    block.distinct =
        settle_tail(words, head.y, block.columns * 4) * block.bits / default_block_bytes;
  }
  return block;
}
