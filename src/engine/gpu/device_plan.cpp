#include "engine/gpu/device_plan.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/parallel.hpp"
#include "engine/batch_rows.hpp"
#include "engine/percentile.hpp"
#include "plan/bin_weights.hpp"
#include "plan/tiled_weights.hpp"

namespace ringsum::gpu {
namespace {

// The arrays of one buffer, whose size is known only when all are there.
class Contents {
 public:
  template <class T>
  uint64_t reserve(size_t count) {
    return layout_.add<T>(count);
  }

  // `values` must last until the upload.
  template <class T>
  uint64_t put(uint64_t place, std::span<const T> values) {
    const auto* const bytes = reinterpret_cast<const uint8_t*>(values.data());
    if (!values.empty()) pieces_.push_back({place, {bytes, values.size_bytes()}});
    return place;
  }

  template <class T>
  uint64_t add(std::span<const T> values) {
    return put(reserve<T>(values.size()), values);
  }

  template <class Array>
  uint64_t keep(Array values) {
    const auto kept = std::make_shared<Array>(std::move(values));
    owned_.push_back(kept);
    return add(std::span(std::as_const(*kept)));
  }

  Memory upload(const Device& device) const {
    Memory memory = device.allocate(layout_.size());
    const std::unique_ptr<Queue> queue = device.make_queue();
    for (const Piece& piece : pieces_) queue->write(memory, piece.place, piece.bytes);
    queue->wait();
    return memory;
  }

 private:
  struct Piece {
    uint64_t place;
    std::span<const uint8_t> bytes;
  };

  BufferLayout layout_;
  std::vector<Piece> pieces_;
  std::vector<std::shared_ptr<void>> owned_;
};

void add_by_pixel(const Plan& plan, int threads, Contents& contents, PlanLayout& layout) {
  std::vector<uint32_t> band_first{0};
  for (const Plan::Band& band : plan.bands) {
    band_first.push_back(band_first.back() + band.weights.size());
  }
  layout.pixel_weights = contents.reserve<Weight>(band_first.back());
  for (size_t band = 0; band < plan.bands.size(); ++band) {
    contents.put(layout.pixel_weights + band_first[band] * sizeof(Weight),
                 plan.bands[band].weights);
  }
  Buffer<uint32_t> first(plan.pixels() + 1);
  parallel_for(std::ssize(plan.bands), threads, [&](int64_t band, int) {
    const auto own = plan.bands[band].first;
    std::transform(own.begin(), own.end() - 1, &first[band * Plan::band_pixels],
                   [&](uint32_t start) { return band_first[band] + start; });
  });
  first[plan.pixels()] = band_first.back();
  layout.pixel_first = contents.keep(std::move(first));
}

// Each thread that is free takes the next few quads of one bin. So every step but the last is full,
// and the bins that a step ends are neighbours in memory.
void deal_quads(const TiledWeights::Tile& tile, std::span<TeamQuads> steps) {
  constexpr size_t most_quads = 4;
  std::array<size_t, team_size> busy_until{};
  const Quad* quad = tile.quads.data();
  auto run = tile.runs.begin();
  size_t taken = 0;  // of that run
  for (size_t step = 0; step < steps.size(); ++step) {
    for (int thread = 0; thread < team_size; ++thread) {
      if (busy_until[thread] > step) continue;
      const bool is_spare = run == tile.runs.end();
      const size_t count =
          is_spare ? 1 : std::min({most_quads, run->quads - taken, steps.size() - step});
      for (TeamQuads& target : steps.subspan(step, count)) {
        // A spare place has no weight, but must read a pixel that is known to be finite.
        const Quad& source = is_spare ? tile.quads.front() : *quad++;
        for (int k = 0; k < 4; ++k) {
          target.weights[thread][k] = is_spare ? 0 : source.weight[k];
          target.places[thread][k] = TRANSPOSED_PLACE(source.offset[k] / 4);
        }
        target.bins[thread] = no_bin;
      }
      if (is_spare) continue;
      busy_until[thread] = step + count;
      steps[step + count - 1].bins[thread] = run->bin;
      if ((taken += count) == run->quads) {
        taken = 0;
        ++run;
      }
    }
  }
}

void add_by_tile(const Plan& plan, int threads, Contents& contents, PlanLayout& layout) {
  const TiledWeights tiled(plan, tile_pixels, threads);
  std::vector<uint32_t> first{0};
  for (const auto& tile : tiled.tiles()) {
    first.push_back(first.back() + (tile.quads.size() + team_size - 1) / team_size);
  }
  Buffer<TeamQuads> steps(first.back());
  parallel_for(std::ssize(tiled.tiles()), threads, [&](int64_t tile, int) {
    deal_quads(tiled.tiles()[tile], {steps.data() + first[tile], steps.data() + first[tile + 1]});
  });
  layout.tile_first = contents.keep(std::move(first));
  layout.team_quads = contents.keep(std::move(steps));
}

void add_totals(const Plan& plan, bool float64, Contents& contents, PlanLayout& layout) {
  std::vector<BinTotals> totals;
  totals.reserve(plan.constants.size());
  for (const BinConstants& bin : plan.constants) {
    totals.push_back({to_real(bin.norm, float64), to_real(bin.dark, float64),
                      to_real(bin.variance, float64), to_real(bin.weights, float64)});
  }
  layout.constants = contents.keep(std::move(totals));
}

void add_by_bin(int threads, Contents& contents, DevicePlan& on_card) {
  BinWeights weights(on_card.plan, threads);
  for (const Reduction& reduction : on_card.plan.reductions) {
    on_card.reduction_entries.push_back(weights.first[reduction.end_bin()] -
                                        weights.first[reduction.first_bin]);
  }
  on_card.layout.bin_first = contents.keep(std::move(weights.first));
  on_card.layout.entry_pixel = contents.keep(std::move(weights.pixel));
  on_card.layout.entry_weight = contents.keep(std::move(weights.weight));
  on_card.layout.entry_norm = contents.keep(std::move(weights.norm));
}

void add_mass_scales(const Plan& plan, bool float64, Contents& contents, PlanLayout& layout) {
  const auto is_ranked = [](const Reduction& one) { return one.statistics.percentile.has_value(); };
  if (std::ranges::none_of(plan.reductions, is_ranked)) return;
  std::vector<Real> scales;
  scales.reserve(plan.magnitudes.size());
  for (const BinConstants& bin : plan.magnitudes) {
    scales.push_back(to_real(mass_scale(bin.norm), float64));
  }
  layout.mass_scales = contents.keep(std::move(scales));
}

}  // namespace

bool takes_single_pass(const Plan& plan, BatchKind kind) {
  // The sizes in BinSums would cost the fused kernel registers, and so every other batch time.
  if (kind.has_variances || (kind.wants_sums && !kind.has_pieces)) return false;
  return kind.adds_frames ? adds_linearly(plan) : is_linear(plan);
}

DevicePlan::DevicePlan(const Plan& host, const Device& device, bool single_pass, int threads)
    : plan(host), is_single_pass(single_pass) {
  Contents contents;
  layout.pixels = plan.pixels();
  layout.bins = plan.bins();
  layout.has_errors = plan.has_errors();
  layout.has_pedestal = plan.has_pedestal;
  layout.active = contents.add<uint64_t>(plan.active);
  layout.dark = contents.add<float>(plan.dark.values);
  layout.variance = contents.add<float>(plan.variance.values);
  if (single_pass) {
    layout.norm = contents.add<float>(plan.norm);
    add_totals(plan, device.has_float64(), contents, layout);
    add_by_pixel(plan, threads, contents, layout);
    add_by_tile(plan, threads, contents, layout);
  } else {
    add_mass_scales(plan, device.has_float64(), contents, layout);
    add_by_bin(threads, contents, *this);
  }
  memory = contents.upload(device);
}

ReductionLayout reduction_layout(const ErrorRules& rules, bool float64) {
  const auto mass = [](double percent) {
    return uint32_t(std::lround(percent / 100 * int{whole_mass}));
  };
  const Range window = rules.percentile.value_or(Range{});
  return {.errors = {.clip_threshold = to_real(rules.clip_threshold, float64),
                     .clamped_variance = to_real(rules.clamped_variance, float64),
                     .inflation = to_real(rules.inflation, float64),
                     .like_pyfai = rules.like_pyfai,
                     .is_poisson = rules.is_poisson,
                     .reports_spread = rules.reports_spread,
                     .clips_by_spread = rules.clips_by_spread,
                     .weighs_tails = rules.weighs_tails,
                     .widens_errors = rules.widens_errors,
                     .least_pixel_variance = rules.least_pixel_variance,
                     .clip_iterations = uint32_t(rules.clip_iterations)},
          .percentiles = {mass(window.low), mass(window.high), mass(rules.spread_window.low),
                          mass(rules.spread_window.high)},
          .first_bin = uint32_t(rules.first_bin),
          .bins = uint32_t(rules.end_bin - rules.first_bin),
          .has_errors = rules.has_errors,
          .empty = rules.empty};
}

}  // namespace ringsum::gpu
