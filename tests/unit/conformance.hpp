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
#include "engine/batch_rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/devices.hpp"
#include "engine/gpu/workspace.hpp"
#include "ringsum/error.hpp"
#include "weights/build_plan.hpp"

namespace ringsum::cpu::portable64 {
extern const Kernel kernel;
}

namespace ringsum::conformance {

using SharedPlan = std::shared_ptr<const Plan>;

constexpr int64_t plenty_of_card_bytes = int64_t{1} << 30;

struct Subject {
  std::string name;
  bool is_cpu;
  std::function<std::unique_ptr<Engine>(SharedPlan)> open;
};

inline Subject opencl_subject(const Gpu& gpu, const std::string& variant,
                              gpu::OpenclFeatures features) {
  // Started on first use, and kept: the drivers may be gone at exit.
  auto* const pool = new std::shared_ptr<gpu::WorkspacePool>();
  return {"opencl" + std::to_string(gpu.index) + variant, false, [=](SharedPlan plan) {
            if (!*pool) {
              *pool = std::make_shared<gpu::WorkspacePool>(
                  *gpu::open_opencl_device(gpu.index, features).release());
            }
            return gpu::open_engine(std::move(plan), *pool, gpu.name(), 1, plenty_of_card_bytes);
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
      all.push_back({name, false, [gpu, kept = new StartedGpu](SharedPlan plan) {
                       *kept = start_gpu(gpu);  // so that one plan's buffers serve the next
                       return open_gpu_engine(std::move(plan), gpu, 1, plenty_of_card_bytes);
                     }});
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

// Compilers evaluate a call's arguments in different orders, so only one of them may draw.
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

inline Statistics random_statistics(Random& random) {
  Statistics statistics;
  statistics.errors = random.pick({ErrorModel::none, ErrorModel::poisson, ErrorModel::poisson,
                                   ErrorModel::azimuthal, ErrorModel::hybrid});
  if (random.chance(0.2)) {
    statistics.sigma_clip = SigmaClip{random.real(0, 4), int(random.between(1, 5))};
  } else if (random.chance(0.25)) {
    statistics.percentile =
        random.pick<Range>({{50, 50}, {0, 100}, {10, 80}, {49.9, 50.1}, {0, 0}});
  }
  if (random.chance(0.3)) statistics.empty = float(-random.between(1, 9));
  return statistics;
}

inline Reduction reduction_of(int64_t bins, const Statistics& statistics, std::string name = "") {
  return {std::move(name), {Axis{.centres = std::vector<double>(bins)}}, statistics};
}

// No geometry: any pixel in any bin, for up to three reductions, each with its own statistics.
inline SharedPlan random_csr_plan(Random& random) {
  const Shape shape{random.between(1, 70), random.between(30, 90)};
  const bool is_linear = random.chance(0.5);
  std::vector<Reduction> reductions;
  std::vector<int32_t> indptr{0}, indices;
  std::vector<float> data;
  for (int64_t left = random.between(1, 3); left > 0; --left) {
    Statistics statistics = random_statistics(random);
    while (is_linear && !ringsum::is_linear(statistics)) statistics = random_statistics(random);
    reductions.push_back(reduction_of(random.pick({1, 9, 70}), statistics,
                                      reductions.empty() ? "" : std::to_string(left)));
    for (int64_t bin = 0; bin < reductions.back().bins(); ++bin) {
      const double share = bin % 5 == 4 ? 0 : random.pick({0.002, 0.02, 0.2});
      for (int32_t pixel = 0; pixel < shape.pixels(); ++pixel) {
        if (!random.chance(share)) continue;
        indices.push_back(pixel);
        data.push_back(float(random.real(0.1, 2)));
      }
      indptr.push_back(int32_t(indices.size()));
    }
  }
  PixelTerms terms{Buffer<float>(shape.pixels())};
  for (float& norm : terms.norm) norm = float(random.real(0.5, 1));
  if (random.chance(0.3)) terms.dark = random_image(random, shape, 0, 2);
  terms.pixel_rules.like_pyfai = random.chance(0.2);
  if (random.chance(0.3)) terms.pixel_rules.valid_from = random.pick({-2.5, 0.0, 0.25, 2.0});
  if (random.chance(0.3)) terms.pixel_rules.valid_to = random.pick({90.0, 40000.5, 5e9});
  if (random.chance(0.2)) terms.pixel_rules.saturation = random.pick({60.0, 1e5});
  return make_plan(from_csr({indptr, indices, data}, shape), std::move(terms), reductions, 1);
}

inline Recipe random_recipe(Random& random) {
  const auto bins = random.pick<int64_t>({1, 7, 40, 150});
  Recipe recipe = plain_recipe({random.between(1, 130), random.between(2, 190)}, bins);
  const Shape shape = recipe.frame;
  recipe.geometry.detector.flags_invalid_pixels = random.chance(0.5);
  recipe.binning.split = random.pick({Split::none, Split::bbox, Split::full});
  if (random.chance(0.3)) {
    recipe.binning.second_bins = random.between(1, 24);
    recipe.binning.with_1d = random.chance(0.5);
  }
  if (shape.rows > 40 && shape.columns > 40 && random.chance(0.3)) {
    recipe.binning.second_range = random.pick<Range>({{100, 250}, {-5, 355}, {-60, -10}});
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

  recipe.statistics = random_statistics(random);
  if (random.chance(0.17)) {
    recipe.statistics.errors = ErrorModel::variance;
    recipe.corrections.variance = random_image(random, shape, 10, 900);
  }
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
    const bool wild = random.chance(0.5);
    const double lit = random.pick({0.0, 0.0003, 0.01, 0.1, 1.0, 1.0});
    const int bits = random.pick({1, 4, 7, 10, 16, 20, 32});
    std::vector<uint8_t> bytes = visit_pixel_type(format.type, [&](auto zero) {
      return random_pixels<decltype(zero)>(random, pixels, bits, lit, wild);
    });
    const auto block = random.pick<size_t>({0, 0, 0, 0, 0, 8, 136, 1024, 5000, 16384, 1 << 20});
    if (!raw) bytes = encode_bitshuffle_lz4(bytes, pixel_bytes(format.type), block);
    frames.push_back(
        frame_of(std::move(bytes), raw ? Encoding::raw : Encoding::bitshuffle_lz4, format));
    if (random.chance(0.02)) frames.back().bytes = nullptr;
  }
  return frames;
}

// As in Batch, for all the frames.
struct Request {
  std::vector<int64_t> row_ends{};
  bool wants_sums = false;
  std::vector<float> variances{};

  BatchKind kind() const { return {!row_ends.empty(), wants_sums, !variances.empty()}; }
  int64_t rows(int64_t frames) const { return row_ends.empty() ? frames : std::ssize(row_ends); }
  int64_t first_frame(int64_t row) const {
    return row_ends.empty() || row == 0 ? row : row_ends[row - 1];
  }
};

// Rows of 1 to 5 frames.
inline std::vector<int64_t> random_row_ends(Random& random, int64_t frames) {
  std::vector<int64_t> ends;
  for (int64_t end = 0; end < frames;) {
    ends.push_back(end = std::min(frames, end + random.between(1, 5)));
  }
  return ends;
}

struct Results {
  std::vector<FrameOutcome> outcomes;
  std::vector<float> intensity{};
  std::vector<float> errors{};
  std::vector<BinSums> sums{};
};

// `batch_rows` rows at a time. The frames' exposures are 0.5, 0.75 and so on, to 1.5 and round.
inline Results integrate(Worker& worker, const Plan& plan, const std::vector<EncodedFrame>& frames,
                         int64_t batch_rows, const Request& request = {}) {
  const int64_t count = std::ssize(frames);
  const int64_t rows = request.rows(count);
  std::vector<double> exposures;
  for (int64_t index = 0; index < count; ++index) exposures.push_back(0.5 + 0.25 * (index % 5));
  constexpr float unwritten = -12345;
  Results results{std::vector<FrameOutcome>(count)};
  if (request.wants_sums) {
    results.sums.assign(rows * plan.bins(), {unwritten, unwritten, unwritten});
  } else {
    results.intensity.assign(rows * plan.bins(), unwritten);
    if (plan.has_errors()) results.errors = results.intensity;
  }

  for (int64_t row = 0; row < rows; row += batch_rows) {
    const int64_t end = std::min(rows, row + batch_rows);
    const int64_t first = request.first_frame(row);
    const int64_t size = request.first_frame(end) - first;
    const auto part = [&](auto& values, int64_t width) {
      return values.empty() ? std::span(values)
                            : std::span(values).subspan(row * width, (end - row) * width);
    };
    std::vector<int64_t> ends;
    for (const int64_t row_end : part(request.row_ends, 1)) ends.push_back(row_end - first);
    const auto open = [&](int64_t index) {
      if (!frames[first + index].bytes) throw FrameError(FrameStatus::missing, "left out");
      return frames[first + index];
    };
    worker.integrate({open, std::span(exposures).subspan(first, size),
                      std::span(results.outcomes).subspan(first, size),
                      part(results.intensity, plan.bins()), part(results.errors, plan.bins()), ends,
                      part(results.sums, plan.bins()), part(request.variances, plan.pixels())});
  }
  return results;
}

inline Results integrate(const Engine& engine, const Plan& plan,
                         const std::vector<EncodedFrame>& frames, int64_t batch_rows,
                         const Request& request = {}) {
  return integrate(*engine.make_worker(), plan, frames, batch_rows, request);
}

inline Results reference(const SharedPlan& plan, const std::vector<EncodedFrame>& frames,
                         const Request& request = {}) {
  return integrate(*open_cpu_engine(plan, "reference", 1), *plan, frames, 1, request);
}

}  // namespace ringsum::conformance
