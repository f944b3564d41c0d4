// Statistics that need a bin's pixels more than once. A thread block gathers its bin from the image
// into a contiguous array, and makes the later passes over that, striking pixels out with NaN.
#include <cmath>

#include "engine/bin_result.hpp"
#include "engine/cuda/launch.hpp"
#include "engine/cuda/warp.cuh"
#include "engine/percentile.hpp"

namespace ringsum::cuda {
namespace {

constexpr unsigned most_threads = 256;

// Every thread gets the block's totals. The order of addition is fixed.
template <class T, int count>
__device__ void block_sum(T (&values)[count]) {
  __shared__ T of_warps[most_threads / 32][count];
  __syncthreads();
#pragma unroll
  for (int index = 0; index < count; ++index) {
    const T sum = warp_sum(values[index]);
    if (lane_index() == 0) of_warps[threadIdx.x / 32][index] = sum;
  }
  __syncthreads();
#pragma unroll
  for (int index = 0; index < count; ++index) {
    values[index] = 0;
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) values[index] += of_warps[warp][index];
  }
}

struct Sample {
  uint32_t entry;
  double weight;
  double signal;
  double norm;
  double variance;
};

struct Totals {
  double signal, norm, weight, variance, norm_squares;
  double rejected;  // by the pass that made these
};

// A thread always takes the same entries, so its passes need no barrier between them.
struct Bin {
  __device__ void gather(const float* __restrict__ image) const {
    for (uint32_t entry = first + threadIdx.x; entry < end; entry += blockDim.x) {
      gathered[entry] = image[plan.entry_pixel[entry]];
    }
  }

  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
#pragma unroll 2
    for (uint32_t entry = first + threadIdx.x; entry < end; entry += blockDim.x) {
      const float raw = gathered[entry];
      Sample sample{entry, plan.entry_weight[entry], raw, plan.entry_norm[entry], fmaxf(raw, 1)};
      if (isnan(raw)) continue;
      if (shares || plan.dark || plan.variance) {
        const uint32_t pixel = plan.entry_pixel[entry];
        const Share share = shares ? shares[pixel] : Share{1, 1};
        if (plan.dark) sample.signal -= double(share.frames) * plan.dark[pixel];
        if (plan.variance) sample.variance = double(share.frames) * plan.variance[pixel];
        sample.norm *= share.exposure;
      }
      visit(sample);
    }
  }

  // Strikes out the samples that `rejects` picks, and sums the rest.
  template <class Rejects>
  __device__ Totals sum_without(const Rejects& rejects) const {
    double sums[6] = {};
    for_each([&](const Sample& sample) {
      if (rejects(sample)) {
        gathered[sample.entry] = NAN;
        sums[5] += 1;
        return;
      }
      const double norm = sample.weight * sample.norm;
      sums[0] += sample.weight * sample.signal;
      sums[1] += norm;
      sums[2] += sample.weight;
      sums[3] += sample.weight * sample.weight * sample.variance;
      sums[4] += norm * norm;
    });
    block_sum(sums);
    return {sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]};
  }

  __device__ double variance(const Totals& totals, bool spread) const {
    if (!spread) return totals.variance;
    const double mean = totals.signal / totals.norm;
    double sum[1] = {};
    for_each([&](const Sample& sample) {
      const double deviation = sample.weight * (sample.signal - mean * sample.norm);
      sum[0] += deviation * deviation;
    });
    block_sum(sum);
    return sum[0];
  }

  __device__ uint64_t key(const Sample& sample) const {
    return rank_key(float(sample.signal), float(sample.norm), sample.entry - first);
  }

  // The pixel that holds unit number `unit` of the mass, found a byte of its key at a time.
  __device__ RankedPixel select(uint64_t unit, double scale) const {
    __shared__ unsigned long long masses[256];
    __shared__ RankedPixel chosen;
    RankedPixel found{};
    uint64_t known = 0;  // the bits of found.key that are decided
    for (int shift = 56; shift >= 0; shift -= 8) {
      if (shift < 32 && (end - first) >> shift == 0) continue;  // no place has this byte
      for (unsigned digit = threadIdx.x; digit < 256; digit += blockDim.x) masses[digit] = 0;
      __syncthreads();
      // The leading bytes are mostly alike, so runs of a digit are added up before they contend.
      uint32_t run_digit = 0;
      unsigned long long run_mass = 0;
      for_each([&](const Sample& sample) {
        const uint64_t own = key(sample);
        if ((own & known) != found.key) return;
        const uint32_t digit = own >> shift & 255;
        if (digit != run_digit && run_mass > 0) atomicAdd(&masses[run_digit], run_mass);
        run_mass =
            (digit == run_digit ? run_mass : 0) + rank_mass(sample.weight * sample.norm, scale);
        run_digit = digit;
      });
      if (run_mass > 0) atomicAdd(&masses[run_digit], run_mass);
      __syncthreads();
      if (threadIdx.x == 0) {
        uint64_t digit = 0;
        uint64_t start = found.start;
        while (digit < 255 && unit >= start + masses[digit]) start += masses[digit++];
        chosen = {found.key | digit << shift, start, start + masses[digit]};
      }
      __syncthreads();
      found = chosen;
      known |= uint64_t{255} << shift;
    }
    return found;
  }

  __device__ KeyRange percentile_keys(double scale) const {
    unsigned long long total[1] = {};
    for_each([&](const Sample& s) { total[0] += rank_mass(s.weight * s.norm, scale); });
    block_sum(total);
    if (total[0] == 0) return {};
    const PercentileWindow window(plan.percentile_low, plan.percentile_high, total[0]);
    const RankedPixel low = select(window.first_unit(), scale);
    return window.kept(low, window.last_unit() < low.end ? low : select(window.last_unit(), scale));
  }

  const PlanView& plan;
  const Share* __restrict__ shares;
  float* gathered;
  uint32_t first;
  uint32_t end;
};

__global__ void __launch_bounds__(most_threads)
    reduce_bins(const __grid_constant__ PlanView plan, const float* __restrict__ image,
                const Share* __restrict__ shares, double exposure, float* gathered, RowOutput out) {
  const uint32_t index = blockIdx.x;
  const Bin bin{plan, shares, gathered, plan.bin_first[index], plan.bin_first[index + 1]};
  bin.gather(image);

  Totals totals{};
  if (plan.has_percentile) {
    const KeyRange kept = bin.percentile_keys(mass_scale(plan.magnitudes[index].norm));
    totals = bin.sum_without([&](const Sample& sample) {
      return bin.key(sample) - kept.first > kept.last - kept.first;
    });
  } else {
    totals = bin.sum_without([](const Sample&) { return false; });
  }
  for (int pass = 0; pass < plan.clip_iterations && totals.norm != 0; ++pass) {
    const double mean = totals.signal / totals.norm;
    const double reach =
        clip_reach(plan.clip_threshold, totals.weight,
                   bin.variance(totals, clips_by_spread(plan.errors)), totals.norm_squares, mean);
    totals = bin.sum_without([&](const Sample& sample) {
      return fabs(sample.signal - mean * sample.norm) > reach * fabs(sample.norm);
    });
    if (totals.rejected == 0) break;
  }
  const BinResult result =
      divide_sums(totals.signal, bin.variance(totals, plan.errors == ErrorModel::azimuthal),
                  totals.norm, exposure, plan.empty);
  if (threadIdx.x == 0) {
    out.intensity[index] = result.intensity;
    if (out.errors) out.errors[index] = result.error;
  }
}

}  // namespace

void launch_reduce_bins(const PlanView& plan, const float* image, const Share* shares,
                        double exposure, float* gathered, RowOutput out, cudaStream_t stream) {
  // The small bins of a cake would leave most of a large block idle.
  const unsigned threads = plan.entries / plan.bins >= 2 * most_threads ? most_threads : 32;
  reduce_bins<<<plan.bins, threads, 0, stream>>>(plan, image, shares, exposure, gathered, out);
  check_launch();
}

}  // namespace ringsum::cuda
