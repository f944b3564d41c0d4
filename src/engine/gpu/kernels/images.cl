// Kernels that go through a whole image in the card's memory: for raw frames, unusual block sizes,
// and statistics that need the pixels more than once. An image is floats, NaN where invalid. Each
// kernel takes job `first`, or `count` jobs from there where it says so.

#define PLANES ((GLOBAL uint8_t*)image + launch.planes)

FUNCTION bool is_active(ARGUMENTS, uint32_t pixel) {
  return pixel < launch.plan.pixels && (PLAN_ARRAY(uint32_t, active)[pixel / 32] >> pixel % 32 & 1);
}

TEAM_KERNEL expand_blocks(ARGUMENTS) {
  SHARED TeamMemory team;
  GLOBAL const FrameJob* const job = JOBS + launch.first;
  const uint32_t index = get_group_id(0);
  GLOBAL const uint2* const list = SEQUENCES + list_place(BLOCK_TABLES[job->block_table + index]);
  GLOBAL uint8_t* const out = PLANES + index * job->block_pixels * (job->pixel_bits / 8);
  expand_lz4_globally(upload, list, list[0], out, &team);
}

// Bit j of byte i becomes bit i of byte j. Each step exchanges two corners of every square, of
// 2, 4 and then 8 bits a side, by flipping both where they differ. In the first, b and c lie 7 bits
// apart, and `moved` is b ^ c:
//   byte 0: ..ba -> ..ca
//   byte 1: ..dc -> ..db
FUNCTION uint64_t transpose_bytes(uint64_t bits) {
  uint64_t moved = (bits ^ bits >> 7) & 0x00aa00aa00aa00aaUL;
  bits ^= moved | moved << 7;
  moved = (bits ^ bits >> 14) & 0x0000cccc0000ccccUL;
  bits ^= moved | moved << 14;
  moved = (bits ^ bits >> 28) & 0x00000000f0f0f0f0UL;
  return bits ^ (moved | moved << 28);
}

// The bit of the invalid interval that holds the pattern; 0 if it is valid.
FUNCTION uint32_t interval_bit(GLOBAL const FrameJob* job, uint32_t pattern) {
  if (job->plain_bits >= 0 && (uint64_t)pattern >> job->plain_bits == 0) return 0;
  uint32_t found = 0;
  for (uint32_t index = 0; index < job->intervals; ++index) {
    if (job->invalid_low[index] <= pattern && pattern <= job->invalid_high[index])
      found = 1 << index;
  }
  return found;
}

FUNCTION void write_tile(TileView view, GLOBAL float* out) {
  // A thread's pixels are all in one line, whose columns it takes in turn.
  const uint32_t line_start = TRANSPOSED_PLACE(local_index());
  out += local_index();
#pragma unroll 16
  for (uint32_t column = 0; column < tile_pixels / 32; ++column) {
    out[32 * column] = read_value(view, line_start ^ 4 * column);
  }
}

// A team for each default block of `count` jobs.
TEAM_KERNEL decode_to_images(ARGUMENTS) {
  SHARED uint32_t words[default_block_bytes / 4];
  SHARED TeamMemory team;
  GLOBAL const FrameJob* const job = JOBS + launch.first + own_job(PASSED);
  const Planes block = expand_block(PASSED, job, own_block(PASSED), words, &team);
  if (block.distinct == 0) return;
  sync_team();

  const uint32_t first_pixel = own_block(PASSED) * job->block_pixels;
  const int32_t plain_bits = job->plain_bits;
  bool is_doubtful = plain_bits < 0;
  uint32_t large = 0;
#pragma unroll 1
  for (uint32_t column = local_index(); column < block.columns; column += team_size) {
    const uint32_t own = PLAN_ARRAY(uint32_t, active)[first_pixel / 32 + column];
    is_doubtful |= (at_least(block, max(plain_bits, 0), column) & own) != 0;
    large |= at_least(block, 16, column) & own;
  }
  const uint32_t votes = team_sum(is_doubtful | (large != 0) << 16, &team.ballot);
  TileView view = first_tile(block, job->is_float, votes >> 16 != 0);

  // Inactive pixels are never read, so they may get any value, as may those after the last.
  GLOBAL float* const out = image + own_job(PASSED) * launch.image_floats;
  const uint32_t end = min(first_pixel + block.columns * 32, launch.plan.pixels);
#pragma unroll 1
  for (uint32_t first = first_pixel; first < end; first += tile_pixels, next_tile(&view)) {
    // Twice, so that the usual case gets its own code.
    if (view.is_plain) {
      write_tile(view, out + first);
    } else {
      write_tile(view, out + first);
    }
    if ((votes & 0xffff) == 0) continue;
    uint32_t invalid = 0;
#pragma unroll 1
    for (uint32_t index = local_index(); index < tile_pixels; index += team_size) {
      const uint32_t rejected = interval_bit(job, read_pattern(view, TRANSPOSED_PLACE(index)));
      if (!rejected || !is_active(PASSED, first + index)) continue;
      out[first + index] = NAN;
      ++invalid;
      note_overloads(PASSED, job->frame, first + index, (rejected & job->overloads) != 0);
    }
    if (invalid) atomic_add(&WORK_ARRAY(FrameCounts, counts)[job->frame].invalid_pixels, invalid);
  }
}

// A thread for each 8 pixels, which are one byte of every plane.
KERNEL write_image(ARGUMENTS) {
  GLOBAL const FrameJob* const job = JOBS + launch.first;
  const uint32_t first = thread_index() * 8;
  if (first >= launch.plan.pixels) return;
  const uint32_t count = min(8U, launch.plan.pixels - first);
  const uint32_t pixel_bytes = job->pixel_bits / 8;
  const uint32_t block_pixels = job->block_pixels;
  uint32_t fields[8] = {0};
  if (block_pixels > 0 && count == 8) {
    const uint32_t block_first = first - first % block_pixels;
    const uint32_t plane_bytes = min(block_pixels, launch.plan.pixels - block_first) / 8;
    GLOBAL const uint8_t* at = PLANES + block_first * pixel_bytes + (first - block_first) / 8;
    for (uint32_t byte = 0; byte < pixel_bytes; ++byte) {
      uint64_t square = 0;
#pragma unroll
      for (int bit = 0; bit < 8; ++bit, at += plane_bytes) square |= (uint64_t)*at << 8 * bit;
      square = transpose_bytes(square);
#pragma unroll
      for (int k = 0; k < 8; ++k) fields[k] |= (uint32_t)(square >> 8 * k & 255) << 8 * byte;
    }
  } else if (block_pixels == 0) {
    GLOBAL const uint32_t* const values =
        (GLOBAL const uint32_t*)(upload + job->bytes + first * pixel_bytes);
#pragma unroll
    for (uint32_t k = 0; k < 8; ++k)
      fields[k] = values[k * pixel_bytes / 4] >> k * pixel_bytes % 4 * 8;
  } else {
    GLOBAL const uint8_t* const values = upload + BLOCK_TABLES[job->block_table + job->blocks];
    for (uint32_t byte = 0; byte < pixel_bytes; ++byte) {
#pragma unroll
      for (uint32_t k = 0; k < 8; ++k) {
        if (k < count) fields[k] |= (uint32_t)values[k * pixel_bytes + byte] << 8 * byte;
      }
    }
  }

  uint32_t invalid = 0;
  uint32_t overloaded = 0;
  uint32_t negative = 0;
  float out[8];
#pragma unroll
  for (uint32_t k = 0; k < 8; ++k) {
    const uint32_t pattern = to_pattern(fields[k], job->pixel_bits, job->is_signed);
    const uint32_t rejected = interval_bit(job, pattern);
    out[k] = rejected ? NAN : to_value(pattern, job->is_signed, job->is_float);
    invalid |= (rejected != 0) << k;
    overloaded |= ((rejected & job->overloads) != 0) << k;
    negative |= (out[k] < 0) << k;
  }
  const float4 low = {out[0], out[1], out[2], out[3]};
  const float4 high = {out[4], out[5], out[6], out[7]};
  ((GLOBAL float4*)(image + first))[0] = low;
  ((GLOBAL float4*)(image + first))[1] = high;

  const uint32_t active = PLAN_ARRAY(uint8_t, active)[first / 8];
  invalid &= active;
  if (invalid != 0) {
    atomic_add(&WORK_ARRAY(FrameCounts, counts)[job->frame].invalid_pixels, popcount(invalid));
  }
  note_overloads(PASSED, job->frame, first, overloaded & active);
  if (launch.work.ever_valid) {
    note_valid(PASSED, job->frame, first / 32, (active & ~invalid) << first % 32,
               negative & active);
  }
}

// A team for each tile, which it lays out as a transposed block of floats.
TEAM_KERNEL integrate_image(ARGUMENTS) {
  SHARED uint16_t halves[2 * tile_pixels];
  const size_t first_sum = first_sum_of(PASSED, JOBS + launch.first);
  const uint32_t tile = get_group_id(0);
  for (uint32_t index = local_index(); index < tile_pixels; index += team_size) {
    const uint32_t pixel = tile * tile_pixels + index;
    float value = is_active(PASSED, pixel) ? image[pixel] : 0;
    if (isnan(value)) {
      remove_pixel(PASSED, first_sum, pixel);
      value = 0;
    }
    halves[TRANSPOSED_PLACE(index) / 2] = as_uint(value);
    halves[(TRANSPOSED_PLACE(index) + upper_half_bytes) / 2] = as_uint(value) >> 16;
  }
  sync_team();
  const TileView view = {(LOCAL const uint8_t*)halves, false, 0, 32, false, true};
  add_tile(PASSED, first_sum, tile, view);
}

// Of `count` jobs, all of one row.
KERNEL add_images(ARGUMENTS) {
  const uint32_t pixel = thread_index();
  if (pixel >= launch.plan.pixels) return;
  PixelSum sum = WORK_ARRAY(PixelSum, pixel_sums)[pixel];
  for (uint32_t job = 0; job < launch.count; ++job) {
    const float value = image[job * launch.image_floats + pixel];
    const Real exposure = WORK_ARRAY(FrameTerms, frames)[JOBS[launch.first + job].frame].exposure;
    if (isnan(value)) continue;
    const PixelSum added = {plus(sum.raw, widen(value)), plus(sum.exposure, exposure),
                            plus(sum.frames, widen(1))};
    sum = added;
  }
  WORK_ARRAY(PixelSum, pixel_sums)[pixel] = sum;
}

// Turns the sums into an image with its shares, and clears them.
KERNEL finish_image(ARGUMENTS) {
  const uint32_t pixel = thread_index();
  if (pixel >= launch.plan.pixels) return;
  const PixelSum sum = WORK_ARRAY(PixelSum, pixel_sums)[pixel];
  const PixelSum none = {widen(0), widen(0), widen(0)};
  const float2 share = {narrow(sum.frames), narrow(over(sum.exposure, launch.exposure))};
  image[pixel] = is_zero(sum.frames) ? NAN : narrow(sum.raw);
  WORK_ARRAY(float2, shares)[pixel] = share;
  WORK_ARRAY(PixelSum, pixel_sums)[pixel] = none;
}
