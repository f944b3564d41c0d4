#include "plan/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/parallel.hpp"
#include "plan/dummy.hpp"
#include "plan/grid.hpp"
#include "plan/splitting.hpp"

namespace ringsum {
namespace {

Mask static_mask(const Recipe& recipe) {
  const Shape frame = recipe.frame;
  Mask mask = recipe.corrections.detector_gaps ? gap_mask(recipe.geometry.detector, frame) : Mask{};
  if (mask.empty()) mask = {frame, std::vector<uint8_t>(frame.pixels())};
  uint8_t* masked = mask.values.data();
  for (int64_t row = 0; recipe.flip_rows && row < frame.rows / 2; ++row) {
    std::swap_ranges(masked + row * frame.columns, masked + (row + 1) * frame.columns,
                     masked + (frame.rows - 1 - row) * frame.columns);
  }
  const std::vector<uint8_t>& users = recipe.corrections.mask.values;
  std::transform(users.begin(), users.end(), masked, masked,
                 [](uint8_t a, uint8_t b) { return a | b; });
  if (std::find(mask.values.begin(), mask.values.end(), 0) == mask.values.end()) {
    throw InputError("every pixel is masked (a mask excludes the pixels where it is not 0)");
  }
  return mask;
}

// Fills in a plan band by band. One for each thread.
class BandBuilder {
 public:
  BandBuilder(Plan& plan, const Grid& grid, const Mask& mask)
      : plan_(plan),
        recipe_(plan.recipe),
        mask_(mask),
        locator_(recipe_.geometry, recipe_.frame, recipe_.binning.unit, recipe_.flip_rows,
                 request(recipe_, grid)),
        splitter_(grid, recipe_.binning, locator_.mirrored()),
        flat_dummy_(dummy_for<float>(recipe_)) {}

  // Returns the number of weights.
  int64_t build(int64_t band) {
    const int64_t columns = recipe_.frame.columns;
    const int64_t end = std::min(plan_.pixels(), (band + 1) * Plan::band_pixels);
    first_.assign(1, 0);
    weights_.clear();
    for (int64_t pixel = band * Plan::band_pixels; pixel < end;) {
      const PixelRow& row = locator_.locate(pixel / columns);
      for (int64_t column = pixel % columns; column < columns && pixel < end; ++column, ++pixel) {
        add_pixel(row, column, pixel);
      }
      // Checked as it grows, as one band of a hopeless plan could fill the memory.
      if (std::ssize(weights_) > limits::plan_weights / std::ssize(plan_.bands) * 4) {
        return limits::plan_weights + 1;
      }
    }
    plan_.bands[band] = {plan_.storage.keep<uint32_t>(first_),
                         plan_.storage.keep<Weight>(weights_)};
    return std::ssize(weights_);
  }

 private:
  static RowRequest request(const Recipe& recipe, const Grid& grid) {
    RowRequest request = Splitter::request(grid, recipe.binning.split);
    request.solid_angle = recipe.corrections.solid_angle;
    request.polarization = recipe.corrections.polarization;
    return request;
  }

  void add_pixel(const PixelRow& row, int64_t column, int64_t pixel) {
    plan_.norm[pixel] = norm(row, column, pixel);
    if (usable(pixel)) splitter_.split(row, column, weights_);
    plan_.active[pixel / 64] |= uint64_t{weights_.size() > first_.back()} << pixel % 64;
    first_.push_back(weights_.size());
  }

  float norm(const PixelRow& row, int64_t column, int64_t pixel) const {
    const Corrections& corrections = recipe_.corrections;
    float product = corrections.flat.empty() ? 1 : corrections.flat.values[pixel];
    if (corrections.polarization) product *= row.polarization[column];
    if (corrections.solid_angle) product *= row.solid_angle[column];
    if (!corrections.absorption.empty()) product *= corrections.absorption.values[pixel];
    return product;
  }

  bool usable(int64_t pixel) const {
    const Image<float>& flat = recipe_.corrections.flat;
    if (mask_.values[pixel]) return false;
    if (!flat.empty() && flat_dummy_ && is_dummy(flat.values[pixel], *flat_dummy_)) return false;
    const PixelConstants known = plan_.pixel_constants(pixel);
    return known.norm != 0 && std::isfinite(known.norm) && std::isfinite(known.dark) &&
           known.variance >= 0;
  }

  Plan& plan_;
  const Recipe& recipe_;
  const Mask& mask_;
  PixelLocator locator_;
  Splitter splitter_;
  std::optional<Dummy> flat_dummy_;
  std::vector<uint32_t> first_;
  std::vector<Weight> weights_;
};

void build_bands(Plan& plan, const Grid& grid, const Mask& mask, int threads) {
  std::vector<std::unique_ptr<BandBuilder>> builders(threads);
  std::atomic<int64_t> weights = 0;
  parallel_for(std::ssize(plan.bands), threads, [&](int64_t band, int worker) {
    if (!builders[worker]) builders[worker] = std::make_unique<BandBuilder>(plan, grid, mask);
    if ((weights += builders[worker]->build(band)) > limits::plan_weights) {
      throw InputError(fmt::format(
          "the bins are so much finer than the pixels that splitting would pass the limit of {} "
          "weights: use fewer bins, or no splitting",
          limits::plan_weights));
    }
  });
  if (weights == 0) {
    throw InputError(
        "no usable pixel falls in any bin: check the ranges, their unit and the correction images");
  }
}

// Sums a fixed number of parts and adds them in order, whatever the number of threads.
void sum_constants(Plan& plan, int threads) {
  struct Sums {
    BinConstants value, magnitude;
  };
  const int64_t part_count = std::clamp<int64_t>((int64_t{1} << 20) / plan.bins(), 1, 16);
  std::vector<Buffer<Sums>> parts(part_count);
  parallel_for(part_count, threads, [&](int64_t part, int) {
    parts[part] = Buffer<Sums>(plan.bins());
    Sums* sums = parts[part].data();
    const int64_t end = plan.pixels() * (part + 1) / part_count;
    for (int64_t pixel = plan.pixels() * part / part_count; pixel < end; ++pixel) {
      const PixelConstants known = plan.pixel_constants(pixel);
      for (const Weight weight : plan.weights(pixel)) {
        const BinConstants term = known.times(weight.value);
        Sums& sum = sums[weight.bin];
        sum.value = sum.value + term;
        sum.magnitude.norm += std::abs(term.norm);
        sum.magnitude.dark += std::abs(term.dark);
      }
    }
  });
  plan.constants.resize(plan.bins());
  plan.magnitudes.resize(plan.bins());
  for (int64_t bin = 0; bin < plan.bins(); ++bin) {
    for (const Buffer<Sums>& part : parts) {
      plan.constants[bin] = plan.constants[bin] + part[bin].value;
      plan.magnitudes[bin] = plan.magnitudes[bin] + part[bin].magnitude;
    }
    plan.magnitudes[bin].variance = plan.constants[bin].variance;
    plan.magnitudes[bin].weights = plan.constants[bin].weights;
  }
}

// Photon counters have next to no dark; integrating detectors have hundreds of counts.
bool has_pedestal(const Plan& plan) {
  constexpr double pedestal_counts = 64;
  const std::vector<float>& dark = plan.recipe.corrections.dark.values;
  double total = 0;
  int64_t pixels = 0;
  for (int64_t pixel = 0; pixel < std::ssize(dark); ++pixel) {
    if ((plan.active[pixel / 64] >> pixel % 64 & 1) == 0) continue;
    total += std::abs(dark[pixel]);
    ++pixels;
  }
  return total > pedestal_counts * pixels;
}

}  // namespace

std::shared_ptr<const Plan> build_plan(Recipe recipe, int threads) {
  check_recipe(recipe);
  threads = std::max(threads, 1);

  auto plan = std::make_shared<Plan>();
  plan->recipe = std::move(recipe);
  const Mask mask = static_mask(plan->recipe);
  const Grid grid = make_grid(plan->recipe, mask, threads);
  plan->axes = make_axes(grid, plan->recipe.binning);
  plan->bands.resize((plan->pixels() + Plan::band_pixels - 1) / Plan::band_pixels);
  plan->norm = Buffer<float>(plan->pixels());
  plan->active = Buffer<uint64_t>(plan->bands.size() * Plan::band_pixels / 64);
  build_bands(*plan, grid, mask, threads);
  sum_constants(*plan, threads);
  plan->has_pedestal = has_pedestal(*plan);
  return plan;
}

}  // namespace ringsum
