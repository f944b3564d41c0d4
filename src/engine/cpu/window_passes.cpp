// Azimuthal errors and sigma clipping, up to 16 frames at a time. No image is kept: for each pass
// the frames are decoded again. See bin_window.hpp for what a pass finds.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/parallel.hpp"
#include "engine/cpu/bin_window.hpp"
#include "engine/cpu/lane_tile.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

// The first windows come from one tile in this many.
constexpr int64_t sampled_one_in = 8;
constexpr int64_t sampled_tile = 3;
constexpr double fewest_sampled = 32;
// A smaller bin often has no spread, which looks like a centre that is far off.
constexpr double fewest_in_a_core = 16;
// A frame that needs more than this goes bin by bin.
constexpr int most_passes = 6;
constexpr int64_t listed_weights_one_in = 32;

// Adds `sign` times the sums that do not depend on the values.
void add_constants(Moments& sums, const Moments& other, double sign) {
  for (const auto sum : {&Moments::norm, &Moments::weight, &Moments::norm_squares,
                         &Moments::norm_cubes, &Moments::weight_squares, &Moments::pixels}) {
    sums.*sum += sign * other.*sum;
  }
}

void add_constants(Moments& sums, double weight, double pixel_norm) {
  const double norm = weight * pixel_norm;
  sums.norm += norm;
  sums.weight += weight;
  sums.norm_squares += norm * norm;
  sums.norm_cubes += norm * norm * norm;
  sums.weight_squares += weight * weight;
  sums.pixels += weight != 0;
}

// What passes know of one frame.
struct OpenFrame {
  int64_t index = 0;  // in the batch
  EncodedFrame encoded;
  std::vector<std::optional<Window>> windows;  // for each bin; none once it is settled
  std::vector<Moments> outside;  // for each bin: the constants of the pixels outside its core
  std::vector<OutsidePixel> listed;
  bool lists_too_many = false;
};

class WindowWorker final : public Worker {
 public:
  WindowWorker(const Plan& plan, const WeightForms& forms, const Kernel& kernel, Worker& bin_by_bin)
      : plan_(plan),
        weights_(forms.by_tile()),
        moments_(forms.moments()),
        kernel_(kernel),
        bin_by_bin_(bin_by_bin),
        rules_(error_rules(plan, {})),
        most_listed_(std::max<int64_t>(plan.weight_count() / listed_weights_one_in, 4096)),
        tile_(kernel),
        windows_(plan.bins() * 2 * lanes),
        sums_(plan.bins() * window_sums * lanes),
        is_wanted_(plan.bins()) {}

  void integrate(const Batch& batch) override {
    if (moments_.has_negative_norms) return bin_by_bin_.integrate(batch);
    pending_.clear();
    size_t held_bytes = 0;
    for (int64_t index = 0; index < batch.rows(); ++index) {
      std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, index);
      if (!frame) continue;
      if (!pending_.empty() && (frame->format.type != pending_[0]->encoded.format.type ||
                                frame->encoding != pending_[0]->encoded.encoding)) {
        integrate_pending(batch);
      }
      held_bytes = (pending_.empty() ? 0 : held_bytes) + frame->bytes->held_bytes();
      pending_.push_back(&frames_[pending_.size()]);
      pending_.back()->index = index;
      pending_.back()->encoded = std::move(*frame);
      if (pending_.size() == lanes || held_bytes >= most_held_bytes) integrate_pending(batch);
    }
    integrate_pending(batch);
    blank_failed_rows(plan_, batch);
  }

 private:
  void integrate_pending(const Batch& batch) {
    for (OpenFrame* frame : pending_) {
      frame->windows.resize(plan_.bins());
      std::ranges::transform(moments_.whole, frame->windows.begin(), [](const Moments& bin) {
        return Window{0, bin.pixels < fewest_in_a_core ? Window::nothing : Window::everything};
      });
    }
    if (!pending_.empty() && moments_.is_worth_sampling) {
      make_pass(batch, true);
      for (size_t lane = 0; lane < pending_.size(); ++lane) take_sample(lane);
    }
    for (int pass = 1; !pending_.empty(); ++pass) {
      make_pass(batch, false);
      std::vector<OpenFrame*> unsettled;
      for (size_t lane = 0; lane < pending_.size(); ++lane) {
        OpenFrame& frame = *pending_[lane];
        const bool is_done = batch.outcomes[frame.index].status != FrameStatus::integrated ||
                             (!frame.lists_too_many && settle(batch, lane));
        if (!is_done && !frame.lists_too_many && pass < most_passes) {
          unsettled.push_back(&frame);
          continue;
        }
        if (!is_done) go_bin_by_bin(batch, frame);
        frame.encoded = {};
      }
      pending_ = std::move(unsettled);
    }
  }

  void go_bin_by_bin(const Batch& batch, const OpenFrame& frame) {
    std::vector<int64_t> no_ends;
    Batch row = rows_of(plan_, batch, frame.index, frame.index + 1, no_ends);
    row.open_frame = [&](int64_t) { return frame.encoded; };
    bin_by_bin_.integrate(row);
  }

  void start_pass(const Batch& batch) {
    stride_ = pending_.size() == 1 ? 1 : lanes;
    std::fill_n(sums_.data(), plan_.bins() * window_sums * stride_, 0);
    for (int64_t bin = 0; bin < plan_.bins(); ++bin) {
      float* const centres = &windows_[bin * 2 * stride_];
      float* const reaches = centres + stride_;
      std::fill_n(centres, stride_, 0);
      std::fill_n(reaches, stride_, Window::everything);
      is_wanted_[bin] = 0;
      for (size_t lane = 0; lane < pending_.size(); ++lane) {
        const std::optional<Window>& window = pending_[lane]->windows[bin];
        if (!window) continue;
        centres[lane] = window->centre;
        reaches[lane] = window->reach;
        is_wanted_[bin] = 1;
      }
    }
    for (size_t lane = 0; lane < pending_.size(); ++lane) {
      OpenFrame& frame = *pending_[lane];
      frame.outside.assign(plan_.bins(), {});
      frame.listed.clear();
      frame.lists_too_many = false;
      FrameOutcome& outcome = batch.outcomes[frame.index] = {FrameStatus::integrated, 0, {}};
      lanes_[lane].start({plan_.pixels(), plan_.active.data(), plan_.pixel_rules}, kernel_,
                         frame.encoded, outcome);
    }
  }

  void make_pass(const Batch& batch, bool is_sample) {
    start_pass(batch);
    const std::span<FrameLane> frames(lanes_.data(), pending_.size());
    const auto step = int64_t(segment_pixels(frames[0].type()));
    WindowPass pass{
        .windows = windows_.data(),
        .sums = sums_.data(),
        .is_wanted = is_wanted_.data(),
        .least_variance = rules_.front().least_pixel_variance,
        .wants_extras = has_poisson_errors(plan_) || frames[0].type() == PixelType::float32,
        .take_outside =
            [](void* worker, size_t lane, OutsidePixel pixel) {
              static_cast<WindowWorker*>(worker)->take_outside(lane, pixel);
            },
        .context = this};
    for (first_pixel_ = 0; first_pixel_ < plan_.pixels(); first_pixel_ += tile_pixels) {
      const int64_t end = std::min<int64_t>(first_pixel_ + tile_pixels, plan_.pixels());
      const int64_t number = first_pixel_ / int64_t{tile_pixels};
      if (is_sample && number % sampled_one_in != sampled_tile) {
        for (FrameLane& frame : frames) {
          for (int64_t at = first_pixel_; at < end; at += step) frame.skip(scratch_);
        }
        continue;
      }
      const TiledWeights::Tile& tile = weights_.tiles()[number];
      const TileWeights weights{tile.runs.data(), tile.runs.size(), tile.quads.data()};
      const size_t first_quad = moments_.first_quads[number];
      pass.norms = moments_.norms.data() + first_quad;
      if (!moments_.darks.empty()) pass.darks = moments_.darks.data() + first_quad;
      if (frames.size() == 1) {
        sum_tile_alone(frames[0], end, weights, pass);
      } else {
        sum_tile_in_lanes(frames, end, weights, pass);
      }
    }
    for (FrameLane& frame : frames) frame.finish();
  }

  // Calls visit(pixel in the tile) for the invalid ones of the tile that was just decoded.
  template <class Visit>
  void for_each_invalid(const FrameLane& frame, Visit visit) const {
    const PixelSet& invalid = frame.invalid();
    for (auto word = invalid.rbegin(); word != invalid.rend() && word->index * 64 >= first_pixel_;
         ++word) {
      for_each_pixel(*word, [&](int64_t pixel) { visit(pixel - first_pixel_); });
    }
  }

  void sum_tile_alone(FrameLane& frame, int64_t end, TileWeights weights, const WindowPass& pass) {
    for (int64_t at = first_pixel_; at < end; at += int64_t(segment_pixels(frame.type()))) {
      frame.advance(scratch_);
      frame.take_floats(&values_[at - first_pixel_]);
    }
    for_each_invalid(frame, [&](int64_t pixel) { values_[pixel] = NAN; });
    kernel_.sum_windows_single(weights, values_.data(), pass);
  }

  void sum_tile_in_lanes(std::span<FrameLane> frames, int64_t end, TileWeights weights,
                         const WindowPass& pass) {
    const std::optional<Records> records =
        tile_.decode(frames, first_pixel_, end, weights.run_count > 0, nullptr);
    if (!records) return;
    bool has_invalid = false;
    for (size_t lane = 0; lane < frames.size(); ++lane) {
      for_each_invalid(frames[lane], [&](int64_t pixel) {
        invalid_[pixel] |= 1U << lane;
        has_invalid = true;
      });
    }
    kernel_.sum_windows_lanes(weights, *records, invalid_.data(), pass);
    if (has_invalid) std::fill(invalid_.begin(), invalid_.end(), 0);
  }

  void take_outside(size_t lane, OutsidePixel pixel) {
    if (lane >= pending_.size()) return;
    OpenFrame& frame = *pending_[lane];
    if (frame.lists_too_many || !frame.windows[pixel.bin]) return;
    if (std::isnan(pixel.raw)) {
      return add_constants(frame.outside[pixel.bin], pixel.weight, pixel.norm);
    }
    frame.listed.push_back(pixel);
    frame.lists_too_many = std::ssize(frame.listed) > most_listed_;
  }

  // `all` are the constants of the pixels that the pass went through.
  Core core_of(int64_t bin, size_t lane, Window window, const Moments& all) const {
    const auto sum = [&](WindowSum which) {
      return sums_[(bin * window_sums + which) * stride_ + lane];
    };
    Core core{window,
              all,
              sum(window_deviations),
              sum(window_squares),
              sum(window_cross),
              sum(window_fractions) == 0};
    add_constants(core.moments, pending_[lane]->outside[bin], -1);
    core.moments.signal = core.deviations + window.centre * core.moments.norm;
    core.moments.variance = sum(window_variance);
    return core;
  }

  void take_sample(size_t lane) {
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        std::optional<Window>& window = pending_[lane]->windows[bin];
        const Core core = core_of(bin, lane, {}, moments_.sampled[bin]);
        if (moments_.sampled[bin].pixels < fewest_sampled) {
          window = {0, Window::nothing};
        } else if (2 * core.moments.pixels >= fewest_sampled) {
          window = inner_window(core, rules);
        }
      }
    }
  }

  // Stores the bins that the pass has settled, and returns whether that is all.
  bool settle(const Batch& batch, size_t lane) {
    OpenFrame& frame = *pending_[lane];
    // A counting sort, which leaves ends_[bin] at the end of each bin's pixels.
    ends_.assign(plan_.bins() + 1, 0);
    for (const OutsidePixel& pixel : frame.listed) ++ends_[pixel.bin + 1];
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    sorted_.resize(frame.listed.size());
    for (const OutsidePixel& pixel : frame.listed) sorted_[ends_[pixel.bin]++] = pixel;

    bool is_settled = true;
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        std::optional<Window>& window = frame.windows[bin];
        if (!window) continue;
        samples_.clear();
        for (uint32_t at = bin == 0 ? 0 : ends_[bin - 1]; at < ends_[bin]; ++at) {
          const OutsidePixel& pixel = sorted_[at];
          const double raw = pixel.raw;
          add_constants(frame.outside[bin], pixel.weight, pixel.norm);
          samples_.push_back({pixel.weight, raw - pixel.dark, pixel.norm,
                              std::max<double>(raw, rules.least_pixel_variance),
                              std::abs(raw) >= 0x1p23 || raw == int32_t(raw)});
        }
        const Moments& whole = moments_.whole[bin];
        const Core core = core_of(bin, lane, *window, whole);
        if (const auto reduced = settle_bin(core, samples_, whole, rules, *window)) {
          store_bin(batch, frame.index * plan_.bins() + bin, *reduced, rules,
                    batch.exposures[frame.index]);
          window.reset();
        }
        is_settled = is_settled && !window;
      }
    }
    return is_settled;
  }

  const Plan& plan_;
  const TiledWeights& weights_;
  const PlanMoments& moments_;
  const Kernel& kernel_;
  Worker& bin_by_bin_;
  const std::vector<ErrorRules> rules_;
  const int64_t most_listed_;  // for one frame in one pass

  std::array<OpenFrame, lanes> frames_;
  std::vector<OpenFrame*> pending_;  // for each lane in use
  std::vector<FrameLane> lanes_ = std::vector<FrameLane>(lanes);
  SegmentScratch scratch_{};
  LaneTile tile_;
  int64_t first_pixel_ = 0;                // of the tile
  Buffer<float> values_{tile_pixels};      // of a lone frame
  Buffer<uint16_t> invalid_{tile_pixels};  // a bit for each lane
  Buffer<float> windows_;                  // these three as in WindowPass
  Buffer<double> sums_;
  std::vector<uint8_t> is_wanted_;
  size_t stride_ = lanes;
  std::vector<uint32_t> ends_;
  std::vector<OutsidePixel> sorted_;
  std::vector<Sample> samples_;
};

}  // namespace

PlanMoments::PlanMoments(const Plan& plan, const TiledWeights& weights, int threads)
    : first_quads{0}, whole(plan.bins()) {
  for (const TiledWeights::Tile& tile : weights.tiles()) {
    first_quads.push_back(first_quads.back() + tile.quads.size());
  }
  norms = Buffer<QuadTerms>(first_quads.back());
  darks = Buffer<QuadTerms>(plan.dark.empty() ? 0 : first_quads.back());
  std::vector parts(sampled_one_in, whole);
  parallel_for(sampled_one_in, threads, [&](int64_t part, int) {
    for (size_t tile = part; tile < weights.tiles().size(); tile += sampled_one_in) {
      size_t index = first_quads[tile];
      const Quad* quad = weights.tiles()[tile].quads.data();
      for (const Run run : weights.tiles()[tile].runs) {
        Moments sums = parts[part][run.bin];
        for (const Quad* end = quad + run.quads; quad != end; ++quad, ++index) {
          for (int place = 0; place < 4; ++place) {
            const size_t pixel = tile * tile_pixels + quad->offset[place] / 4;
            norms[index].at[place] = plan.norm[pixel];
            if (!darks.empty()) darks[index].at[place] = plan.dark.values[pixel];
            add_constants(sums, quad->weight[place], plan.norm[pixel]);
          }
        }
        parts[part][run.bin] = sums;
      }
    }
  });
  for (const std::vector<Moments>& part : parts) {
    for (int64_t bin = 0; bin < plan.bins(); ++bin) add_constants(whole[bin], part[bin], 1);
  }
  sampled = std::move(parts[sampled_tile]);
  for (int64_t pixel = 0; plan.may_be_negative && pixel < plan.pixels(); ++pixel) {
    has_negative_norms |= plan.norm[pixel] < 0 && !plan.weights(pixel).empty();
  }

  // The bins that the sample misses are listed whole, so they must be few.
  double missed = 0;
  for (int64_t bin = 0; bin < plan.bins(); ++bin) {
    if (sampled[bin].pixels < fewest_sampled) missed += whole[bin].pixels;
  }
  is_worth_sampling = missed * 2 * listed_weights_one_in < double(plan.weight_count());
}

std::unique_ptr<Worker> make_window_worker(const Plan& plan, const WeightForms& forms,
                                           const Kernel& kernel, Worker& bin_by_bin) {
  return std::make_unique<WindowWorker>(plan, forms, kernel, bin_by_bin);
}

}  // namespace ringsum::cpu
