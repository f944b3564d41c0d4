#include "plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/parallel.hpp"
#include "weights/grid.hpp"
#include "weights/splitting.hpp"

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
  const bool has_axis_anyway = recipe.like_pyfai && recipe.binning.radial_range;
  if (!has_axis_anyway && std::ranges::find(mask.values, 0) == mask.values.end()) {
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
        splitter_(grid, recipe_, locator_) {}

  // Returns the number of weights.
  int64_t build(int64_t band) {
    const int64_t columns = recipe_.frame.columns;
    const int64_t end = std::min(plan_.pixels(), (band + 1) * Plan::band_pixels);
    const int64_t begin = band * Plan::band_pixels;
    first_.assign(end - begin + 1, 0);
    weights_.shorten(0);
    for (int64_t pixel = begin; pixel < end;) {
      const PixelRow& row = locator_.locate(pixel / columns);
      const int64_t column = pixel % columns;
      const int64_t count = std::min(columns - column, end - pixel);
      find_norms(row, column, pixel, count);
      find_usable(pixel, count);
      splitter_.split(row, column, usable_, weights_, &first_[pixel - begin + 1]);
      pixel += count;
      // Checked as it grows, as one band of a hopeless plan could fill the memory.
      if (int64_t(weights_.size()) > limits::plan_weights / std::ssize(plan_.bands) * 4) {
        return limits::plan_weights + 1;
      }
    }
    mark_active(begin);
    plan_.bands[band] = {plan_.storage.keep<uint32_t>(first_),
                         plan_.storage.keep<Weight>(weights_.all())};
    return int64_t(weights_.size());
  }

 private:
  static RowRequest request(const Recipe& recipe, const Grid& grid) {
    RowRequest request = Splitter::request(grid, recipe.binning.split);
    request.solid_angle = recipe.corrections.solid_angle;
    request.polarization = recipe.corrections.polarization;
    return request;
  }

  void find_norms(const PixelRow& row, int64_t column, int64_t pixel, int64_t count) {
    const Corrections& corrections = recipe_.corrections;
    float* const norms = &plan_.norm[pixel];
    const auto multiply = [&](const float* factors) {
      for (int64_t at = 0; at < count; ++at) norms[at] *= factors[at];
    };
    std::fill_n(norms, count, 1);
    if (!corrections.flat.empty()) multiply(&corrections.flat.values[pixel]);
    if (corrections.polarization) multiply(&row.polarization[column]);
    if (corrections.solid_angle) multiply(&row.solid_angle[column]);
    if (!corrections.absorption.empty()) multiply(&corrections.absorption.values[pixel]);
  }

  void find_usable(int64_t pixel, int64_t count) {
    usable_.assign(count, 1);
    const auto require = [&, usable = usable_.data()](const auto& values, auto test) {
      if (values.empty()) return;
      const auto* const own = values.data() + pixel;
      for (int64_t at = 0, end = count; at < end; ++at) usable[at] &= test(own[at]);
    };
    require(mask_.values, [](uint8_t masked) { return masked == 0; });
    require(plan_.norm, [](float norm) { return norm != 0 && std::isfinite(norm); });
    if (!recipe_.like_pyfai) {
      const auto is_efficiency = [](float factor) { return factor > 0; };
      require(recipe_.corrections.flat.values, is_efficiency);
      require(recipe_.corrections.absorption.values, is_efficiency);
    }
    require(recipe_.corrections.dark.values, [](float dark) { return std::isfinite(dark); });
    require(recipe_.statistics.variance.values, [](float variance) { return variance >= 0; });
    require(recipe_.corrections.flat.values, [rules = recipe_.pixel_rules()](float flat) {
      return judge_pixel(flat, {PixelType::float32}, rules) == PixelState::valid;
    });
  }

  void mark_active(int64_t begin) {
    const int64_t pixels = std::ssize(first_) - 1;
    for (int64_t word = 0; word < pixels; word += 64) {
      uint64_t bits = 0;
      for (int64_t at = std::min(word + 64, pixels); at > word; --at) {
        bits = 2 * bits + (first_[at] > first_[at - 1]);
      }
      plan_.active[(begin + word) / 64] = bits;
    }
  }

  Plan& plan_;
  const Recipe& recipe_;
  const Mask& mask_;
  PixelLocator locator_;
  Splitter splitter_;
  std::vector<uint32_t> first_;
  std::vector<uint8_t> usable_;
  WeightList weights_;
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
  if (weights == 0 && !plan.recipe.like_pyfai) {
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
  // Otherwise no term is negative, and the sums are their own magnitudes.
  const bool has_signs = plan.recipe.like_pyfai || !plan.recipe.corrections.dark.empty();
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
        if (!has_signs) continue;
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
    if (!has_signs) plan.magnitudes[bin] = plan.constants[bin];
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
