// Nearly dark blocks, which a team would spend on copying zeros. One thread expands a whole block
// into a list of its bytes that are not 0, and adds each of their bits to the frame's sums. It
// leaves to the teams a block that is damaged, has too many such bytes, or may have an invalid
// pixel.

// Drops the bits of inactive pixels. Returns how many entries are left, or more than most_lit_bytes
// if one lies at or past `plain_end`.
FUNCTION uint32_t keep_active(GLOBAL const uint8_t* active, uint32_t plane_bytes,
                              uint32_t plain_end, LOCAL uint32_t* lit, uint32_t count) {
  uint32_t kept = 0;
  bool is_plain = true;
#pragma unroll 1
  for (uint32_t first = 0; first < count; first += IN_FLIGHT) {
    uint32_t entries[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      entries[k] = first + k < count ? LIT(first + k) : 0;
      entries[k] &= ~255U | active[entries[k] >> 8 & (plane_bytes - 1)];
    }
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      if ((entries[k] & 255) == 0) continue;
      is_plain = is_plain && entries[k] >> 8 < plain_end;
      LIT(kept++) = entries[k];
    }
  }
  return is_plain ? kept : most_lit_bytes + 1;
}

// Takes entries off the end of the list, and puts back those that have further bits.
FUNCTION void add_lit_bits(ARGUMENTS, GLOBAL const FrameJob* job, uint32_t first_pixel,
                           LOCAL uint32_t* lit, uint32_t count) {
  const uint32_t plane_bytes = job->block_pixels / 8;
  const size_t first_sum = first_sum_of(PASSED, job);
#pragma unroll 1
  while (count > 0) {
    const uint32_t taken = min(count, (uint32_t)IN_FLIGHT);
    count -= taken;
    uint32_t entries[IN_FLIGHT];
    PixelWeights weights[IN_FLIGHT];
#pragma unroll
    for (uint32_t k = 0; k < IN_FLIGHT; ++k) {
      entries[k] = LIT(count + min(k, taken - 1));
      const uint32_t pixel = (entries[k] >> 8 & (plane_bytes - 1)) * 8 + lowest_bit(entries[k]);
      weights[k] = weights_of(PASSED, first_pixel + pixel);
    }
#pragma unroll
    for (uint32_t k = 0; k < IN_FLIGHT; ++k) {
      if (k >= taken) break;
      add_pixel(PASSED, first_sum, weights[k], 1U << (entries[k] >> 8 >> lowest_bit(plane_bytes)));
      const uint32_t rest = entries[k] & (entries[k] - 1);
      if ((rest & 255) != 0) LIT(count++) = rest;
    }
  }
}

// A thread for each block of `count` jobs. Neighbours take the same pixels of different frames.
TEAM_KERNEL add_sparse_blocks(ARGUMENTS) {
  SHARED uint32_t lists[(most_lit_bytes + 1) * team_size];
  LOCAL uint32_t* const lit = lists + local_index();
  GLOBAL const FrameJob* const job = JOBS + launch.first + thread_index() % launch.count;
  const uint32_t index = thread_index() / launch.count;
  if (!job->is_sparse || index >= job->blocks) return;
  GLOBAL const uint32_t* const bounds = BLOCK_TABLES + job->block_table + index;
  const uint32_t first_pixel = index * job->block_pixels;
  const uint32_t plane_bytes = job->block_pixels / 8;

  uint32_t count = most_lit_bytes + 1;
  Parser parser = begin_block(bounds, default_block_bytes, plane_bytes);
  if (first_pixel + job->block_pixels <= launch.plan.pixels)
    count = list_lit_bytes(upload, &parser, lit);
  if (count <= most_lit_bytes) {
    // The last plane before the stop stands for all higher ones. A float32 holds 24 bits exactly.
    const uint32_t plain_end =
        min(parser.stop - plane_bytes, min(job->plain_bits, 24) * plane_bytes);
    count = keep_active(PLAN_ARRAY(uint8_t, active) + first_pixel / 8, plane_bytes, plain_end, lit,
                        count);
  }
  const bool is_added = count <= most_lit_bytes;
  SEQUENCES[list_place(bounds[0])] = pair(0, is_added ? block_is_added : 0);
  if (is_added) add_lit_bits(PASSED, job, first_pixel, lit, count);
}
