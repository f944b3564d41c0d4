// Threads take groups of up to 16 frames, and all add to one image. A group adds a segment only
// after the group before it has, so they follow each other through the image.
#include "engine/cpu/frame_adder.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "common/parallel.hpp"
#include "engine/batch_rows.hpp"

namespace ringsum::cpu {
namespace {

// Fewer frames than this are quicker to add one by one than in their planes.
constexpr size_t fewest_added_in_planes = 4;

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

// Frames that a source decodes whole come in smaller groups. A group that had to go through the
// image in parts would hold up the next.
int64_t frames_in_a_group(const FrameStack& stack) {
  for (int64_t frame = 0; stack.threads > 1 && frame < stack.frames - 1; ++frame) {
    try {
      const size_t held = std::max<size_t>(stack.open_frame(frame).bytes->held_bytes(), 1);
      return int64_t(std::clamp<size_t>(most_held_bytes / held, 1, lanes));
    } catch (const FrameError&) {
      // The pass will say why.
    }
  }
  return lanes;
}

}  // namespace

// What the threads of one pass over a stack share.
struct FrameAdder::Pass {
  const FrameStack& stack;
  Turns turns;
  std::mutex mutex{};  // for the reports
  std::atomic<bool> holds_part_of_a_frame = false;
};

class FrameAdder::GroupAdder {
 public:
  explicit GroupAdder(FrameAdder& owner)
      : rules_(owner.rules_), kernel_(owner.kernel_), total_(owner.total_), image_(owner.image) {}

  // Frames `first` to `end`. Those of one type and encoding go through the image together.
  void add(Pass& pass, int64_t group, int64_t first, int64_t end) {
    const FrameStack& stack = pass.stack;
    pass_ = &pass;
    group_ = group;
    count_ = held_bytes_ = 0;
    for (int64_t index = first; index < end; ++index) {
      FrameOutcome& outcome = outcomes_[index - first];
      std::optional<EncodedFrame> frame =
          open_frame(rules_.pixels, stack.open_frame, index, outcome);
      if (!frame) continue;
      const size_t held = frame->bytes->held_bytes();
      if (count_ > 0 && (!lanes_[0].is_like(*frame) || held_bytes_ + held > most_held_bytes)) {
        add_started(false);
      }
      held_bytes_ += held;
      lanes_[count_].start(rules_, kernel_, std::move(*frame), outcome);
      started_[count_] = &outcome;
      exposures_[count_] = stack.exposures.empty() ? 0 : stack.exposures[index];
      count_ += outcome.status == FrameStatus::integrated;
    }
    add_started(true);

    const std::scoped_lock lock(pass.mutex);
    for (int64_t index = first; index < end; ++index) stack.report(index, outcomes_[index - first]);
  }

 private:
  void add_started(bool is_last) {
    const int64_t pixels = rules_.pixels;
    const auto step = count_ == 0 ? pixels : int64_t(segment_pixels(lanes_[0].type()));
    words_seen_.fill(0);
    for (int64_t first = 0; first < pixels; first += step) {
      const size_t images = count_ == 0 ? 0 : decode();
      pass_->turns.wait(group_, first, step);
      if (images > 0 && total_ == PixelTotal::sum) {
        kernel_.add_halves(halves_.data(), images, lanes_[0].type(), &image_.values[first]);
        count_invalid();
      } else {
        for (size_t lane = 0; lane < images; ++lane) add_one_by_one(lane, first, step);
      }
      if (is_last) pass_->turns.pass_on(first, step);
    }
    for (size_t lane = 0; lane < count_; ++lane) {
      lanes_[lane].finish();
      if (started_[lane]->status != FrameStatus::integrated) pass_->holds_part_of_a_frame = true;
    }
    count_ = held_bytes_ = 0;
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
    if (total_ != PixelTotal::sum || type == PixelType::float32 || bits + carry_bits >= 32 ||
        count_ < fewest_added_in_planes) {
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
      int64_t exposure;
    };
    const auto count = [&](const Repeated& one) {
      for_each_pixel(one.word, [&](int64_t pixel) { image_.counts[pixel] -= one.frames; });
      if (one.exposure == 0) return;
      for_each_pixel(one.word, [&](int64_t pixel) { image_.lost_exposure[pixel] += one.exposure; });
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
        if (same.word.bits != word.bits) count(std::exchange(same, {word, 0, 0}));
        ++same.frames;
        same.exposure += exposures_[lane];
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
    double* const totals = &image_.values[first];
    int32_t* const counts = &image_.counts[first];
    double* const means = image_.means.empty() ? nullptr : &image_.means[first];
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

  const FrameRules& rules_;
  const Kernel& kernel_;
  const PixelTotal total_;
  AddedPixels& image_;
  Pass* pass_ = nullptr;
  int64_t group_ = 0;
  std::array<FrameOutcome, lanes> outcomes_;  // for each frame of the group
  size_t count_ = 0;                          // of the lanes in use
  size_t held_bytes_ = 0;                     // by their frames
  std::vector<FrameLane> lanes_ = std::vector<FrameLane>(lanes);
  std::array<const FrameOutcome*, lanes> started_{};
  std::array<int64_t, lanes> exposures_{};
  std::array<size_t, lanes> words_seen_{};
  std::array<Halves, lanes> halves_{};
  Buffer<SegmentScratch> scratch_{lanes};
  Buffer<uint8_t> sum_planes_{2 * segment_bytes};
  Buffer<uint16_t> sum_halves_{2 * segment_bytes};
  Buffer<double> values_{segment_bytes};
};

FrameAdder::FrameAdder(const FrameRules& rules, const Kernel& kernel, PixelTotal total)
    : rules_(rules), kernel_(kernel), total_(total) {
  const size_t padded = rules.pixels + segment_bytes;
  image.values = Buffer<double>(padded);
  image.counts = Buffer<int32_t>(padded);
  if (total == PixelTotal::squared_deviations) image.means = Buffer<double>(padded);
}

FrameAdder::~FrameAdder() = default;

bool FrameAdder::add(const FrameStack& stack) {
  if (!stack.exposures.empty() && image.lost_exposure.empty()) {
    image.lost_exposure = Buffer<int64_t>(image.counts.size());
  }
  const int64_t in_group = frames_in_a_group(stack);
  adders_.resize(stack.threads);
  Pass pass{stack, Turns(rules_.pixels)};
  std::atomic<int64_t> done = 0;
  const auto add_group = [&](int64_t group, int thread) {
    try {
      if (!adders_[thread]) adders_[thread] = std::make_unique<GroupAdder>(*this);
      const int64_t end = std::min(stack.frames, (group + 1) * in_group);
      adders_[thread]->add(pass, group, group * in_group, end);
      done += end - group * in_group;
      if (thread == 0 && stack.progress) stack.progress(done);
    } catch (const Turns::Cancelled&) {
      // The thread that cancelled throws the cause.
    } catch (...) {
      pass.turns.cancel();
      throw;
    }
  };
  parallel_for((stack.frames + in_group - 1) / in_group, stack.threads, add_group);
  return !pass.holds_part_of_a_frame;
}

}  // namespace ringsum::cpu
