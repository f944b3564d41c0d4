// What the engines' tests share: every engine here, random frames and recipes, and running a batch.
#pragma once

#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "codec/bitshuffle.hpp"
#include "codec/memory_bytes.hpp"
#include "common/error.hpp"
#include "engine/batch_rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/devices.hpp"
#include "engine/gpu/device.hpp"

namespace ringsum::cpu::portable64 {
extern const Kernel kernel;
}

namespace ringsum::conformance {

using SharedPlan = std::shared_ptr<const Plan>;

struct Subject {
  std::string name;
  bool is_cpu;
  std::function<std::unique_ptr<Engine>(SharedPlan)> open;
};

inline Subject opencl_subject(const Gpu& gpu, const std::string& variant,
                              gpu::OpenclFeatures features) {
  // Started on first use, and kept: the drivers may be gone at exit.
  auto* const device = new std::unique_ptr<gpu::Device>();
  return {"opencl" + std::to_string(gpu.index) + variant, false, [=](SharedPlan plan) {
            if (!*device) *device = gpu::open_opencl_device(gpu.index, features);
            return gpu::open_engine(std::move(plan), **device, gpu.name(), 1);
          }};
}

inline std::vector<Subject> subjects() {
  std::vector<Subject> all;
  auto kernels = cpu::built_kernels();
  kernels.push_back({&cpu::portable64::kernel, true});
  for (const cpu::BuiltKernel built : kernels) {
    if (!built.runs_here) continue;
    all.push_back({built.kernel->name, true, [built](SharedPlan plan) {
                     return cpu::open_engine(std::move(plan), *built.kernel, 1);
                   }});
  }
  for (const GpuApi api : {GpuApi::cuda, GpuApi::opencl}) {
    for (const Gpu& gpu : find_gpus(api).gpus) {
      std::string name = gpu.name();
      std::erase(name, ':');
      all.push_back({name, false,
                     [gpu](SharedPlan plan) { return open_gpu_engine(std::move(plan), gpu, 1); }});
    }
  }
  // As on a device that has less to offer.
  for (const Gpu& gpu : find_gpus(GpuApi::opencl).gpus) {
    all.push_back(opencl_subject(gpu, "DoubleFloat", {.float64 = false}));
    if (gpu.model.starts_with("NVIDIA")) {
      all.push_back(opencl_subject(gpu, "PortableAtomics", {.vendor_atomics = false}));
    }
  }
  return all;
}

class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}
  uint64_t bits() { return bits_(); }
  int64_t between(int64_t low, int64_t high) { return low + int64_t(bits() % (high - low + 1)); }
  double real(double low, double high) {
    return low + (high - low) * double(bits() >> 11) * 0x1p-53;
  }
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }

 private:
  std::mt19937_64 bits_;
};

inline Recipe plain_recipe(Shape shape, int64_t bins) {
  Recipe recipe;
  recipe.frame = shape;
  recipe.geometry.detector.pixel1 = recipe.geometry.detector.pixel2 = 1e-4;
  recipe.geometry.distance = 0.03;
  recipe.geometry.poni1 = 0.413e-4 * shape.rows;
  recipe.geometry.poni2 = 0.561e-4 * shape.columns;
  recipe.geometry.rot1 = 0.01;
  recipe.geometry.wavelength = 1e-10;
  recipe.binning.radial_bins = bins;
  return recipe;
}

inline Image<float> random_image(Random& random, Shape shape, double low, double high) {
  Image<float> image{shape, std::vector<float>(shape.pixels())};
  for (float& value : image.values) value = float(random.real(low, high));
  return image;
}

inline Recipe random_recipe(Random& random) {
  Recipe recipe = plain_recipe({random.between(1, 130), random.between(2, 190)},
                               random.pick<int64_t>({1, 7, 40, 150}));
  const Shape shape = recipe.frame;
  recipe.geometry.detector.flags_invalid_pixels = random.chance(0.5);
  recipe.binning.split = random.pick({Split::none, Split::bbox, Split::full});
  if (random.chance(0.3)) {
    recipe.binning.azimuthal_bins = random.between(1, 24);
    recipe.binning.with_1d = random.chance(0.5);
  }
  if (shape.rows > 40 && shape.columns > 40 && random.chance(0.3)) {
    recipe.binning.azimuth_range = random.pick<Range>({{100, 250}, {-5, 355}, {-60, -10}});
  }
  if (shape.pixels() > 100 && random.chance(0.4)) {
    Mask mask{shape, std::vector<uint8_t>(shape.pixels())};
    for (uint8_t& masked : mask.values) masked = random.chance(0.1);
    recipe.corrections.mask = mask;
  }
  if (random.chance(0.3)) {
    // The larger cancels counts of 10 bits, and needs float64 to stay within the tolerance.
    recipe.corrections.dark = random_image(random, shape, 0, random.pick({2, 1024}));
  }
  if (random.chance(0.3)) recipe.corrections.flat = random_image(random, shape, 0.7, 0.9);
  if (random.chance(0.2)) recipe.dummy = random.pick<Dummy>({{0, 0}, {5, 1}, {-1, 1.5}, {300, 50}});
  recipe.corrections.solid_angle = random.chance(0.7);

  Statistics& statistics = recipe.statistics;
  statistics.errors =
      random.pick({ErrorModel::none, ErrorModel::poisson, ErrorModel::poisson,
                   ErrorModel::azimuthal, ErrorModel::hybrid, ErrorModel::variance});
  if (statistics.errors == ErrorModel::variance) {
    recipe.corrections.variance = random_image(random, shape, 10, 900);
  }
  if (random.chance(0.2)) {
    statistics.sigma_clip = SigmaClip{random.real(0, 4), int(random.between(1, 5))};
  } else if (random.chance(0.25)) {
    statistics.percentile =
        random.pick<Range>({{50, 50}, {0, 100}, {10, 80}, {49.9, 50.1}, {0, 0}});
  }
  if (random.chance(0.15)) recipe.frames_per_row = random.between(2, 5);
  if (random.chance(0.3)) statistics.empty = -7;
  recipe.like_pyfai = random.chance(0.2);
  if (random.chance(0.2)) recipe.overloads = Overloads::keep;
  return recipe;
}

// Mostly counts of `bits` bits, in a fraction `lit` of the pixels; here and there, if `wild`, any
// value of the type; and the type's flags for invalid pixels, alone and in a gap.
template <class T>
std::vector<uint8_t> random_pixels(Random& random, int64_t pixels, int bits, double lit,
                                   bool wild) {
  constexpr T flag = std::is_floating_point_v<T> ? std::numeric_limits<T>::quiet_NaN() : T(-1);
  std::vector<T> values(pixels);
  for (T& value : values) {
    if (random.chance(lit)) value = T(random.bits() >> (64 - bits));
    if (wild && random.chance(0.002)) {
      value = random.pick<T>({flag, T(-2), T(-3), T(-4), T(int32_t(random.bits())),
                              std::numeric_limits<T>::infinity(), T(0.25)});
    }
  }
  if (random.chance(0.5)) std::fill_n(values.begin() + pixels / 3, pixels / 9, flag);
  std::vector<uint8_t> bytes(pixels * sizeof(T));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

inline EncodedFrame frame_of(std::vector<uint8_t> stored, Encoding encoding, PixelFormat format) {
  return {encoding, format, std::make_shared<MemoryBytes>(std::move(stored))};
}

// In runs of one kind, so that lanes fill up and are also cut short. Null bytes mean a missing
// frame.
inline std::vector<EncodedFrame> random_frames(Random& random, int64_t pixels, int64_t count) {
  std::vector<EncodedFrame> frames;
  PixelFormat format;
  bool raw = false;
  for (int64_t index = 0; index < count; ++index) {
    if (index == 0 || random.chance(0.05)) {
      format = {PixelType(random.between(0, 6))};
      if (random.chance(0.3)) format.highest_valid = random.pick({100.0, 70000.5, 3e9});
      if (random.chance(0.1)) format.lowest_valid = random.pick({-3.0, 1.0});
      if (random.chance(0.15)) format.bits = random.pick({4, 12, 16, 20});
      if (random.chance(0.15)) format.dummy = random.pick<Dummy>({{-1.5, 0.6}, {9, 2}});
      format.flags_invalid_pixels = random.chance(0.2);
      format.judged = format.type == PixelType::float32 && random.chance(0.3);
      raw = random.chance(0.25);
    }
    std::vector<uint8_t> bytes = visit_pixel_type(format.type, [&](auto zero) {
      return random_pixels<decltype(zero)>(random, pixels, random.pick({1, 4, 7, 10, 16, 20, 32}),
                                           random.pick({0.0, 0.0003, 0.01, 0.1, 1.0, 1.0}),
                                           random.chance(0.5));
    });
    const auto block = random.pick<size_t>({0, 0, 0, 0, 0, 8, 136, 1024, 5000, 16384, 1 << 20});
    if (!raw) bytes = encode_bitshuffle_lz4(bytes, pixel_bytes(format.type), block);
    frames.push_back(
        frame_of(std::move(bytes), raw ? Encoding::raw : Encoding::bitshuffle_lz4, format));
    if (random.chance(0.02)) frames.back().bytes = nullptr;
  }
  return frames;
}

struct Results {
  std::vector<FrameOutcome> outcomes;
  std::vector<float> intensity;
  std::vector<float> errors;
};

// One worker takes all the frames, `batch_rows` rows at a time.
inline Results integrate(const Engine& engine, const Plan& plan,
                         const std::vector<EncodedFrame>& frames, int64_t batch_rows) {
  const int64_t count = std::ssize(frames);
  const int64_t per_row = plan.recipe.frames_per_row;
  const int64_t bins = plan.bins();
  std::vector<double> exposures;
  for (int64_t index = 0; index < count; ++index) exposures.push_back(0.5 + 0.25 * (index % 5));
  constexpr float unwritten = -12345;
  Results results{std::vector<FrameOutcome>(count),
                  std::vector<float>((count + per_row - 1) / per_row * bins, unwritten),
                  {}};
  if (plan.recipe.statistics.errors != ErrorModel::none) results.errors = results.intensity;

  const std::unique_ptr<Worker> worker = engine.make_worker();
  for (int64_t first = 0; first < count; first += batch_rows * per_row) {
    const int64_t size = std::min(count - first, batch_rows * per_row);
    const auto rows = [&](std::vector<float>& values) {
      if (values.empty()) return std::span<float>();
      return std::span(values).subspan(first / per_row * bins,
                                       (size + per_row - 1) / per_row * bins);
    };
    const auto open = [&](int64_t index) {
      if (!frames[first + index].bytes) throw FrameError(FrameStatus::missing, "left out");
      return frames[first + index];
    };
    worker->integrate({open, std::span(exposures).subspan(first, size),
                       std::span(results.outcomes).subspan(first, size), rows(results.intensity),
                       rows(results.errors)});
  }
  return results;
}

}  // namespace ringsum::conformance
