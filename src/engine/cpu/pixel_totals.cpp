// Threads take groups of up to 16 frames, and all add to one image. A group adds a segment only
// after the group before it has, so they follow each other through the image.
#include "engine/pixel_totals.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "common/parallel.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum {
namespace cpu {
namespace {

// Whose turn it is at each part of the image.
class Turns {
 public:
  struct Cancelled {};

  explicit Turns(int64_t pixels) : parts_((pixels - 1) / part_pixels + 1) {}

  // Throws Cancelled.
  void wait(int64_t group, int64_t first_pixel, int64_t pixels) {
    for (Part& part : parts(first_pixel, pixels)) {
      std::unique_lock lock(part.mutex);
      part.passed.wait(lock, [&] { return part.group == group || part.group == nobody; });
      if (part.group == nobody) throw Cancelled();
    }
  }

  void pass_on(int64_t first_pixel, int64_t pixels) {
    for (Part& part : parts(first_pixel, pixels)) {
      const std::scoped_lock lock(part.mutex);
      part.group += part.group != nobody;
      part.passed.notify_all();
    }
  }

  void cancel() {
    for (Part& part : parts_) {
      const std::scoped_lock lock(part.mutex);
      part.group = nobody;
      part.passed.notify_all();
    }
  }

 private:
  static constexpr int64_t part_pixels = segment_bytes / 4;  // the smallest segment
  static constexpr int64_t nobody = -1;

  struct Part {
    std::mutex mutex;
    std::condition_variable passed;
    int64_t group = 0;
  };

  std::span<Part> parts(int64_t first_pixel, int64_t pixels) {
    const std::span<Part> rest = std::span(parts_).subspan(first_pixel / part_pixels);
    return rest.first(std::min<size_t>(rest.size(), (pixels - 1) / part_pixels + 1));
  }

  std::vector<Part> parts_;
};

// What the threads of one pass over the stack share.
struct StackPass {
  const PixelJob& job;
  const Kernel& kernel;
  FrameRules rules;
  // A sum's counts only go down, for each invalid pixel, until the pass has ended.
  PixelTotals totals;
  Buffer<double> means;  // for squared deviations
  Turns turns;
  std::mutex mutex{};  // for the failures, the overloads and the flag below
  bool holds_part_of_a_frame = false;
};

// One for each thread.
class GroupAdder {
 public:
  explicit GroupAdder(StackPass& pass) : pass_(pass), kernel_(pass.kernel) {}

  // Frames `first` to `end`. Those of one type and encoding go through the image together.
  void add(int64_t group, int64_t first, int64_t end,
           const std::function<EncodedFrame(int64_t)>& open) {
    group_ = group;
    count_ = 0;
    for (int64_t index = first; index < end; ++index) {
      FrameOutcome& outcome = outcomes_[index - first];
      std::optional<EncodedFrame> frame = open_frame(pass_.rules.pixels, open, index, outcome);
      if (!frame) continue;
      if (count_ > 0 && !lanes_[0].is_like(*frame)) add_started(false);
      lanes_[count_].start(pass_.rules, kernel_, std::move(*frame), outcome);
      started_[count_] = &outcome;
      count_ += outcome.status == FrameStatus::integrated;
    }
    add_started(true);

    const std::scoped_lock lock(pass_.mutex);
    for (int64_t index = first; index < end; ++index) {
      const FrameOutcome& outcome = outcomes_[index - first];
      pass_.totals.overloads += outcome.status == FrameStatus::integrated ? outcome.overloads : 0;
      if (outcome.status != FrameStatus::integrated) pass_.totals.failures[index] = outcome;
    }
  }

 private:
  void add_started(bool is_last) {
    const int64_t pixels = pass_.rules.pixels;
    const auto step = count_ == 0 ? pixels : int64_t(segment_pixels(lanes_[0].type()));
    words_seen_.fill(0);
    for (int64_t first = 0; first < pixels; first += step) {
      const size_t images = count_ == 0 ? 0 : decode();
      pass_.turns.wait(group_, first, step);
      if (images > 0 && pass_.job.total == PixelTotal::sum) {
        kernel_.add_halves(halves_.data(), images, lanes_[0].type(), &pass_.totals.values[first]);
        count_invalid();
      } else {
        for (size_t lane = 0; lane < images; ++lane) add_one_by_one(lane, first, step);
      }
      if (is_last) pass_.turns.pass_on(first, step);
    }
    for (size_t lane = 0; lane < count_; ++lane) {
      lanes_[lane].finish();
      if (started_[lane]->status == FrameStatus::integrated) continue;
      const std::scoped_lock lock(pass_.mutex);
      pass_.holds_part_of_a_frame = true;
    }
    count_ = 0;
  }

  // Fills halves_ with the next segment of each frame, or of their sum, and returns their number.
  size_t decode() {
    const std::span<FrameLane> frames(lanes_.data(), count_);
    const PixelType type = frames[0].type();
    if (frames[0].encoding() == Encoding::raw) {
      for (size_t lane = 0; lane < count_; ++lane) {
        frames[lane].advance(scratch_[0]);
        halves_[lane] = frames[lane].take_halves();
      }
      return count_;
    }
    std::array<Planes, lanes> planes{};
    planes.fill(empty_planes());
    int bits = 0;
    advance_together(kernel_, frames, scratch_.data(), [&](size_t lane) {
      planes[lane] = frames[lane].planes();
      bits = std::max(bits, frames[lane].bits());
    });
    // A negative number needs all 32 bits, so only counts are added in their planes.
    if (pass_.job.total != PixelTotal::sum || type == PixelType::float32 ||
        bits + carry_bits >= 32) {
      for (size_t lane = 0; lane < count_; ++lane) halves_[lane] = frames[lane].take_halves();
      return count_;
    }
    kernel_.sum_planes(planes.data(), type, bits, sum_planes_.data());
    halves_[0] = {sum_halves_.data(), sum_halves_.data() + segment_bytes, false};
    kernel_.planes_to_halves({sum_planes_.data(), bits + carry_bits}, type, bits + carry_bits,
                             halves_[0]);
    return 1;
  }

  // Those of the current segment.
  std::span<const PixelWord> new_invalid_words(size_t lane) {
    const PixelSet& invalid = lanes_[lane].invalid();
    return std::span(invalid).subspan(std::exchange(words_seen_[lane], invalid.size()));
  }

  // A gap is the same in every frame, so equal words of neighbouring lanes are counted together.
  void count_invalid() {
    struct Repeated {
      PixelWord word;
      int32_t frames;
    };
    const auto count = [&](const Repeated& one) {
      for_each_pixel(one.word, [&](int64_t pixel) { pass_.totals.counts[pixel] -= one.frames; });
    };
    constexpr size_t words = segment_bytes / 64;
    const auto is_done = [&](size_t lane) {
      return words_seen_[lane] == lanes_[lane].invalid().size();
    };
    size_t lane = 0;
    while (lane < count_ && is_done(lane)) ++lane;
    if (lane == count_) return;
    std::array<Repeated, words> latest{};
    for (; lane < count_; ++lane) {
      for (const PixelWord word : new_invalid_words(lane)) {
        Repeated& same = latest[word.index % words];
        if (same.word.bits != word.bits) count(std::exchange(same, {word, 0}));
        ++same.frames;
      }
    }
    std::ranges::for_each(latest, count);
  }

  void add_one_by_one(size_t lane, int64_t first, int64_t pixels) {
    double* const own = values_.data();
    std::fill_n(own, pixels, 0);
    kernel_.add_halves(&halves_[lane], 1, lanes_[lane].type(), own);
    for (const PixelWord word : new_invalid_words(lane)) {
      for_each_pixel(word, [&](int64_t pixel) { own[pixel - first] = NAN; });
    }
    double* const totals = &pass_.totals.values[first];
    int32_t* const counts = &pass_.totals.counts[first];
    double* const means = pass_.means.empty() ? nullptr : &pass_.means[first];
    for (int64_t at = 0; at < pixels; ++at) {
      if (std::isnan(own[at])) continue;
      const int32_t count = ++counts[at];
      if (means == nullptr) {
        totals[at] = count == 1 ? own[at] : std::max(totals[at], own[at]);
        continue;
      }
      // Welford's update, which a large mean cannot spoil.
      const double deviation = own[at] - means[at];
      means[at] += deviation / count;
      totals[at] += deviation * (own[at] - means[at]);
    }
  }

  StackPass& pass_;
  const Kernel& kernel_;
  int64_t group_ = 0;
  std::array<FrameOutcome, lanes> outcomes_;  // for each frame of the group
  size_t count_ = 0;                          // of the lanes in use
  std::vector<FrameLane> lanes_ = std::vector<FrameLane>(lanes);
  std::array<const FrameOutcome*, lanes> started_{};
  std::array<size_t, lanes> words_seen_{};
  std::array<Halves, lanes> halves_{};
  Buffer<SegmentScratch> scratch_{lanes};
  Buffer<uint8_t> sum_planes_{2 * segment_bytes};
  Buffer<uint16_t> sum_halves_{2 * segment_bytes};
  Buffer<double> values_{segment_bytes};
};

// Frames that a source decodes whole come in smaller groups.
int64_t frames_in_a_group(const PixelJob& job) {
  for (int64_t frame = 0; frame < job.frames - 1; ++frame) {
    try {
      const size_t held = std::max<size_t>(job.open_frame(frame).bytes->held_bytes(), 1);
      return int64_t(std::clamp<size_t>(most_held_bytes / held, 1, lanes));
    } catch (const FrameError&) {
      // The pass will say why.
    }
  }
  return lanes;
}

// Leaves out the frames in `failed`.
void make_pass(StackPass& pass, int64_t in_group, const std::map<int64_t, FrameOutcome>& failed) {
  const PixelJob& job = pass.job;
  const std::function<EncodedFrame(int64_t)> open = [&](int64_t frame) {
    const auto known = failed.find(frame);
    if (known != failed.end()) throw FrameError(known->second.status, known->second.cause);
    return job.open_frame(frame);
  };
  std::vector<std::unique_ptr<GroupAdder>> adders(job.threads);
  std::atomic<int64_t> done = 0;
  parallel_for((job.frames + in_group - 1) / in_group, job.threads, [&](int64_t group, int thread) {
    try {
      if (!adders[thread]) adders[thread] = std::make_unique<GroupAdder>(pass);
      const int64_t end = std::min(job.frames, (group + 1) * in_group);
      adders[thread]->add(group, group * in_group, end, open);
      done += end - group * in_group;
      if (thread == 0 && job.progress) job.progress(done);
    } catch (const Turns::Cancelled&) {
      // The thread that cancelled throws the cause.
    } catch (...) {
      pass.turns.cancel();
      throw;
    }
  });
}

}  // namespace
}  // namespace cpu

PixelTotals total_pixels(const PixelJob& job) {
  const int64_t pixels = job.shape.pixels();
  const size_t padded = pixels + cpu::segment_bytes;
  Buffer<uint64_t> active(padded / 64 + 1);
  for (int64_t word = 0; word * 64 < pixels; ++word) {
    const int64_t count = std::min<int64_t>(64, pixels - word * 64);
    uint64_t bits = ~uint64_t{0} >> (64 - count);
    for (int64_t bit = 0; bit < count && !job.mask.empty(); ++bit) {
      bits ^= uint64_t{job.mask.values[word * 64 + bit] != 0} << bit;
    }
    active[word] = bits;
  }
  const cpu::Kernel& kernel = cpu::find_kernel(job.kernel == "reference" ? "portable" : job.kernel);
  const int64_t in_group = cpu::frames_in_a_group(job);

  for (std::map<int64_t, FrameOutcome> failed;;) {
    cpu::StackPass pass{job,
                        kernel,
                        {pixels, active.data(), job.rules},
                        {Buffer<double>(padded), Buffer<int32_t>(padded)},
                        Buffer<double>(job.total == PixelTotal::squared_deviations ? padded : 0),
                        cpu::Turns(pixels)};
    cpu::make_pass(pass, in_group, failed);
    failed = pass.totals.failures;
    if (pass.holds_part_of_a_frame) continue;

    const auto used = int32_t(job.total == PixelTotal::sum ? job.frames - std::ssize(failed) : 0);
    int32_t* const counts = pass.totals.counts.data();
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      counts[pixel] = job.mask.empty() || job.mask.values[pixel] == 0 ? counts[pixel] + used : 0;
    }
    return std::move(pass.totals);
  }
}

}  // namespace ringsum
