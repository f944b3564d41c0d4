// The fast path. After parse_blocks, a team takes one default block from LZ4 to the frame's sums,
// in local memory.

// Takes a column's invalid pixels out of the frame's constants, sets them to 0, and returns them.
FUNCTION uint32_t remove_invalid(ARGUMENTS, GLOBAL const FrameJob* job, Planes block,
                                 uint32_t column, uint32_t first_pixel, uint32_t active) {
  uint32_t invalid = 0;
  uint32_t overloaded = 0;
#pragma unroll 1
  for (uint32_t index = 0; index < job->intervals; ++index) {
    const uint32_t found = within(block, column, job->invalid_low[index], job->invalid_high[index]);
    invalid |= found;
    if (job->overloads >> index & 1) overloaded |= found;
  }
  invalid &= active;
  if (invalid == 0) return 0;
  atomic_add(&WORK_ARRAY(FrameCounts, counts)[job->frame].invalid_pixels, popcount(invalid));
  note_overloads(PASSED, job->frame, first_pixel + column * 32, overloaded & active);
#pragma unroll 1
  for (uint32_t bit = 0; bit < block.distinct; ++bit) {
    block.words[bit * block.columns + column] &= ~invalid;
  }
  for (uint32_t left = invalid; left != 0; left &= left - 1) {
    remove_pixel(PASSED, first_sum_of(PASSED, job), first_pixel + column * 32 + lowest_bit(left));
  }
  return invalid;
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

// Two for each thread at once, as most of the time goes into waiting for their weights.
FUNCTION void add_lit(ARGUMENTS, GLOBAL const FrameJob* job, Planes block, uint32_t first_pixel,
                      LOCAL const uint16_t* list, uint32_t count) {
#pragma unroll 1
  for (uint32_t first = local_index(); first < count; first += 2 * team_size) {
    uint32_t pixels[2];
    PixelWeights weights[2];
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      pixels[k] = list[first + k * team_size < count ? first + k * team_size : first];
      weights[k] = weights_of(PASSED, first_pixel + pixels[k]);
    }
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      if (first + k * team_size >= count) break;
      const uint32_t pattern = pattern_at(block, pixels[k] / 32, pixels[k] % 32);
      add_pixel(PASSED, first_sum_of(PASSED, job), weights[k],
                to_value(pattern, block.is_signed, job->is_float));
    }
  }
}

TEAM_KERNEL decode_and_integrate(ARGUMENTS) {
  SHARED uint32_t words[default_block_bytes / 4];
  SHARED TeamMemory team;
  SHARED uint32_t listed;
  SHARED uint32_t large_ballot;
  GLOBAL const FrameJob* const job = JOBS + launch.first + own_job(PASSED);
  const uint32_t first_pixel = own_block(PASSED) * job->block_pixels;
  const Planes block = expand_block(PASSED, job, own_block(PASSED), words, &team);
  if (block.distinct == 0) return;
  if (local_index() == 0) listed = 0;
  sync_team();

  // A negative number has the top stored bit set, and at_least always looks at that.
  const int32_t plain_bits = job->plain_bits;
  const size_t first_sum = first_sum_of(PASSED, job);
  LOCAL uint16_t* const lit_pixels = (LOCAL uint16_t*)team.matches;  // no longer needed
  bool is_sparse = true;
#pragma unroll 1
  for (uint32_t column = local_index(); column < block.columns; column += team_size) {
    const uint32_t word = first_pixel / 32 + column;
    uint32_t own = PLAN_ARRAY(uint32_t, active)[word];
    if (own & (plain_bits < 0 ? ~0U : at_least(block, plain_bits, column))) {
      own &= ~remove_invalid(PASSED, job, block, column, first_pixel, own);
    }
    if (launch.work.ever_valid) {
      const uint32_t signs = job->is_signed | job->is_float ? plane(block, 31, column) : 0;
      note_valid(PASSED, job->frame, word, own, own & signs);
    }
    is_sparse =
        is_sparse && list_lit(column, at_least(block, 0, column) & own, lit_pixels, &listed);
  }
  if (team_vote(!is_sparse, &team.ballot) == 0) {
    add_lit(PASSED, job, block, first_pixel, lit_pixels, listed);
    return;
  }

  uint32_t large = 0;
#pragma unroll 1
  for (uint32_t column = local_index(); block.bits == 32 && column < block.columns;
       column += team_size) {
    large |= at_least(block, 16, column) & PLAN_ARRAY(uint32_t, active)[first_pixel / 32 + column];
  }
  TileView view = first_tile(block, job->is_float, team_vote(large != 0, &large_ballot) != 0);
  const uint32_t end = min(first_pixel + block.columns * 32, launch.plan.pixels);
#pragma unroll 1
  for (uint32_t pixel = first_pixel; pixel < end; pixel += tile_pixels) {
    add_tile(PASSED, first_sum, pixel / tile_pixels, view);
    next_tile(&view);
  }
}
