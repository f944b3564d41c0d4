#include "image/hot_pixels.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "common/parallel.hpp"
#include "engine/batch_rows.hpp"
#include "engine/devices.hpp"
#include "source/files/pixels.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {
namespace {

// A pixel scores 2 for a frame in which it stands out, and 1 for one in which it has no value. So
// it stands out in most of the others if its score exceeds the number of frames.
void add_scores(const Plan& plan, std::span<const float> values, std::span<const BinSums> rings,
                double threshold, std::span<int32_t> scores) {
  struct Level {
    double mean, deviation;
  };
  std::vector<Level> levels(rings.size());
  std::ranges::transform(rings, levels.begin(), [](const BinSums& ring) {
    return Level{ring.signal / ring.norm, std::sqrt(ring.variance / ring.norm_squares)};
  });
  for (int64_t pixel = 0; pixel < plan.pixels(); ++pixel) {
    const std::span<const Weight> weights = plan.weights(pixel);
    if (weights.empty()) continue;
    const float raw = values[pixel];
    const PixelConstants known = plan.pixel_constants(pixel);
    const Level ring = levels[weights[0].bin];
    const double excess = double{raw} - known.dark - ring.mean * known.norm;
    // As in sigma clipping, counts scatter by at least one, or a lone photon would stand out.
    const bool stands_out = std::isinf(raw) || (excess > threshold * ring.deviation * known.norm &&
                                                (excess > threshold || raw != std::floor(raw)));
    if (stands_out || std::isnan(raw)) std::atomic_ref(scores[pixel]) += stands_out ? 2 : 1;
  }
}

}  // namespace

HotPixels find_hot_pixels(const PixelJob& job, Recipe recipe, double threshold) {
  recipe.binning.split = Split::none;
  recipe.statistics = {ErrorModel::azimuthal, SigmaClip{threshold}};
  const std::shared_ptr<const Plan> plan = build_plan(recipe, job.threads);
  const std::unique_ptr<Engine> engine = open_cpu_engine(plan, job.kernel, job.threads);

  HotPixels found{{job.shape, std::vector<uint8_t>(plan->pixels())}};
  std::mutex mutex;  // for its failures
  std::vector<int32_t> scores(plan->pixels());
  std::vector<std::unique_ptr<Worker>> workers(job.threads);
  std::atomic<int64_t> done = 0;
  parallel_for(job.frames, job.threads, [&](int64_t number, int thread) {
    if (!workers[thread]) workers[thread] = engine->make_worker();
    EncodedFrame frame;
    const double exposure = 1;
    FrameOutcome outcome;
    std::vector<BinSums> rings(plan->bins());
    const auto open = [&](int64_t) { return frame = job.open_frame(number); };
    workers[thread]->integrate({open, {&exposure, 1}, {&outcome, 1}, {}, {}, {}, rings});
    try {
      if (outcome.status == FrameStatus::integrated) {
        const PooledBuffer values = to_valid_floats(frame, job.shape, job.rules);
        add_scores(*plan, floats_in(values), rings, threshold, scores);
      }
    } catch (const FrameError& error) {
      record_failure(outcome, error);
    }
    if (outcome.status != FrameStatus::integrated) {
      const std::scoped_lock lock(mutex);
      found.failures[number] = outcome;
    }
    ++done;
    if (thread == 0 && job.progress) job.progress(done);
  });
  const int64_t frames = job.frames - std::ssize(found.failures);
  std::ranges::transform(scores, found.mask.values.begin(),
                         [&](int32_t score) { return score > frames; });
  return found;
}

}  // namespace ringsum
