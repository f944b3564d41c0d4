#include <cuda_fp16.h>

#include <algorithm>

#include "engine/cuda/pack_pixels.hpp"

namespace ringsum::gpu {
namespace {

constexpr int64_t pack_threads = 128;
// Each thread takes so many rows, so that several of its loads are under way at once.
constexpr int64_t rows_per_thread = 8;
constexpr int64_t most_row_groups = 65535;

struct Unchanged {
  template <class T>
  __device__ T operator()(T stored) const {
    return stored;
  }
};

struct Rounded {
  template <class T>
  __device__ float operator()(T stored) const {
    return float(stored);
  }
};

struct Judged {
  PixelFormat format;
  PixelRules rules;

  template <class T>
  __device__ float operator()(T stored) const {
    const PixelState state = judge_pixel(stored, format, rules);
    if (state == PixelState::overload) return INFINITY;
    return state == PixelState::invalid || isinf(float(stored)) ? NAN : float(stored);
  }
  __device__ float operator()(__half stored) const { return (*this)(float(stored)); }
};

template <class Stored, class Packed, class Convert>
__global__ void pack(const std::byte* __restrict__ first, Shape shape, Strides strides,
                     Convert convert, Packed* __restrict__ to) {
  const int64_t column = blockIdx.x * pack_threads + threadIdx.x;
  if (column >= shape.columns) return;
#pragma unroll 4
  for (int64_t row = blockIdx.y; row < shape.rows; row += gridDim.y) {
    const std::byte* const pixel = first + row * strides.row + column * strides.column;
    to[row * shape.columns + column] = convert(*reinterpret_cast<const Stored*>(pixel));
  }
}

struct Packer {
  CardPixels pixels;
  void* to;
  cudaStream_t stream;

  // Unlike <<<>>> with cudaGetLastError, it reports no earlier call's failure.
  template <class Stored, class Packed, class Convert>
  cudaError_t launch(Convert convert) {
    const Shape& shape = pixels.shape;
    const dim3 groups(unsigned((shape.columns - 1) / pack_threads + 1),
                      unsigned(std::min((shape.rows - 1) / rows_per_thread + 1, most_row_groups)));
    void* arguments[] = {&pixels.first, &pixels.shape, &pixels.strides, &convert, &to};
    return cudaLaunchKernel(pack<Stored, Packed, Convert>, groups, dim3(pack_threads), arguments, 0,
                            stream);
  }

  template <class Stored>
  cudaError_t narrow(const Narrowing& how) {
    return how.judges ? launch<Stored, float>(Judged{how.format, how.rules})
                      : launch<Stored, float>(Rounded());
  }

  template <class Word>
  cudaError_t move() {
    return launch<Word, Word>(Unchanged());
  }
};

}  // namespace

cudaError_t launch_pack(const CardPixels& pixels, const Narrowing& narrowing, void* to,
                        cudaStream_t stream) {
  Packer packer = {pixels, to, stream};
  if (narrowing.type == WideType::uint64) return packer.narrow<uint64_t>(narrowing);
  if (narrowing.type == WideType::int64) return packer.narrow<int64_t>(narrowing);
  if (narrowing.type == WideType::float64) return packer.narrow<double>(narrowing);
  if (narrowing.type == WideType::float16) return packer.narrow<__half>(narrowing);
  if (pixels.width == 1) return packer.move<uint8_t>();
  if (pixels.width == 2) return packer.move<uint16_t>();
  return pixels.width == 4 ? packer.move<uint32_t>() : packer.move<uint64_t>();
}

}  // namespace ringsum::gpu
