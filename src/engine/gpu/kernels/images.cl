// Kernels that go through a whole image in the card's memory: for raw frames, unusual block sizes,
// sums of frames, and statistics that need the pixels more than once. Each takes job `first`.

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

// Floats, NaN where invalid. A thread for each 8 pixels, which are one byte of every plane.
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
  } else {
    GLOBAL const uint8_t* const values =
        upload + (block_pixels > 0 ? BLOCK_TABLES[job->block_table + job->blocks]
                                   : job->bytes + first * pixel_bytes);
    for (uint32_t byte = 0; byte < pixel_bytes; ++byte) {
#pragma unroll
      for (uint32_t k = 0; k < 8; ++k) {
        if (k < count) fields[k] |= (uint32_t)values[k * pixel_bytes + byte] << 8 * byte;
      }
    }
  }

  uint32_t invalid = 0;
  uint32_t overloaded = 0;
  float out[8];
#pragma unroll
  for (uint32_t k = 0; k < 8; ++k) {
    const uint32_t pattern = to_pattern(fields[k], job->pixel_bits, job->is_signed);
    const uint32_t rejected = interval_bit(job, pattern);
    out[k] = rejected ? NAN : to_value(pattern, job->is_signed, job->is_float);
    if (!rejected || !is_active(PASSED, first + k)) continue;
    ++invalid;
    if (rejected & job->overloads) overloaded |= 1 << k;
  }
  const float4 low = {out[0], out[1], out[2], out[3]};
  const float4 high = {out[4], out[5], out[6], out[7]};
  ((GLOBAL float4*)(image + first))[0] = low;
  ((GLOBAL float4*)(image + first))[1] = high;
  if (invalid > 0) atomic_add(&WORK_ARRAY(FrameCounts, counts)[job->frame].invalid_pixels, invalid);
  note_overloads(PASSED, job->frame, first, overloaded);
}

// A team for each tile, which it lays out as a transposed block of floats.
TEAM_KERNEL integrate_image(ARGUMENTS) {
  SHARED uint16_t halves[2 * tile_pixels];
  const size_t first_sum = (size_t)JOBS[launch.first].frame * launch.plan.bins;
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

KERNEL add_image(ARGUMENTS) {
  const uint32_t pixel = thread_index();
  if (pixel >= launch.plan.pixels || isnan(image[pixel])) return;
  GLOBAL PixelSum* const sum = WORK_ARRAY(PixelSum, pixel_sums) + pixel;
  const PixelSum added = {plus(sum->raw, widen(image[pixel])), plus(sum->exposure, launch.exposure),
                          plus(sum->frames, widen(1))};
  *sum = added;
}

// Turns the sums into an image with its shares, and clears them.
KERNEL finish_sum(ARGUMENTS) {
  const uint32_t pixel = thread_index();
  if (pixel >= launch.plan.pixels) return;
  const PixelSum sum = WORK_ARRAY(PixelSum, pixel_sums)[pixel];
  const PixelSum none = {widen(0), widen(0), widen(0)};
  const float2 share = {narrow(sum.frames), narrow(over(sum.exposure, launch.exposure))};
  image[pixel] = is_zero(sum.frames) ? NAN : narrow(sum.raw);
  WORK_ARRAY(float2, shares)[pixel] = share;
  WORK_ARRAY(PixelSum, pixel_sums)[pixel] = none;
}
