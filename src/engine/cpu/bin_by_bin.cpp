// The CPU path for statistics that need a bin's pixels more than once. A bin is gathered from the
// image once, for several frames together, and each frame's later passes run in cache.
#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/bin_result.hpp"
#include "engine/cpu/clipping.hpp"
#include "engine/cpu/frame_image.hpp"
#include "engine/cpu/ranking.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

// Asks for the weights and records that the next blocks need. It does so a little at a time,
// between the frames of a block, so that the memory's delay falls beside their arithmetic.
class BlockFetcher {
 public:
  BlockFetcher(const ImageWeights& weights, const FrameImage& image)
      : weights_(weights), image_(image.words()), record_words_(image.layout().words) {}

  // After gathering the entries up to `end`, whose highest position is `highest`.
  void aim(size_t end, size_t highest, size_t steps) {
    entries_.aim(std::min(end + 4 * block_pixels, weights_.position.size()), steps);
    words_.aim(std::min(highest * record_words_ + 2048, weights_.records * record_words_), steps);
  }

  void step() {
    entries_.step([&](size_t at) {
      fetch(&weights_.position[at]);
      fetch(&weights_.weight[at]);
      fetch(&weights_.norm[at]);
      if (!weights_.dark.empty()) fetch(&weights_.dark[at]);
    });
    words_.step([&](size_t at) { fetch(image_ + at); });
  }

 private:
  // Through an array of words, a cache line at a time.
  struct Cursor {
    void aim(size_t target, size_t steps) {
      end = std::max(end, target);
      stride = end > at ? uint32_t(end - at) / uint32_t(steps) + 1 : 0;
    }
    template <class Visit>
    void step(Visit visit) {
      for (const size_t stop = std::min(end, at + stride); at < stop; at += 16) visit(at);
    }

    size_t at = 0, end = 0, stride = 0;
  };

  // The empty statement keeps g++ from dropping a loop that seems to do nothing.
  static void fetch(const void* place) {
    __builtin_prefetch(place, 0, 2);
    asm volatile("");
  }

  const ImageWeights& weights_;
  const uint32_t* image_;
  size_t record_words_;
  Cursor entries_, words_;
};

class BinByBinWorker final : public Worker {
 public:
  BinByBinWorker(const Plan& plan, const ImageWeights& weights, const Kernel& kernel)
      : plan_(plan),
        weights_(weights),
        kernel_(*kernel.bins),
        image_(plan, weights, kernel),
        stride_(bin_stride(weights.largest_bin)),
        lines_(FrameImage::most_lines * stride_),
        values_(FrameImage::most_lines * stride_),
        masses_(stride_),
        clipping_(kernel_, weights.largest_bin),
        ranking_(kernel_, weights.largest_bin) {}

  void integrate(const Batch& batch) override {
    if (std::exchange(kind_, batch.kind()) != batch.kind())
      rules_ = error_rules(plan_, batch.kind());
    if (batch.kind().adds_frames) {
      for (int64_t row = 0; row < batch.rows(); ++row) {
        rows_ = {{row, row_frames(batch, row).exposure}};
        if (image_.add_up(batch, row)) reduce_image(batch);
      }
    } else {
      integrate_frames(batch);
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  // One of the image's lines.
  struct Row {
    int64_t number;
    double exposure;
    uint64_t mass = 0;  // of the current bin's valid pixels
  };

  void integrate_frames(const Batch& batch) {
    image_.start_batch();
    for_each_group(plan_, batch, image_.most_frames(), [&](std::span<const OpenedFrame> left) {
      for (; !left.empty(); left = left.subspan(rows_.size())) {
        rows_.clear();
        for (const OpenedFrame& frame : left.first(image_.decode(batch, left))) {
          rows_.push_back({frame.index, batch.exposures[frame.index]});
        }
        reduce_image(batch);
      }
    });
  }

  void reduce_image(const Batch& batch) {
    for (OpenLook& look : looks_) kernel_.end_look(look);
    BlockFetcher fetcher(weights_, image_);
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        BinPixels pixels = pixels_of(bin, batch.kind(), rules);
        look_at_bin(bin, pixels, batch.kind(), rules, fetcher);
        for (size_t line = 0; line < rows_.size(); ++line, pixels.raw += stride_) {
          const Row& row = rows_[line];
          store_bin(batch, row.number * plan_.bins() + bin, reduce(bin, pixels, line, rules), rules,
                    row.exposure);
        }
      }
    }
  }

  // Those of the first line, once they are gathered.
  BinPixels pixels_of(int64_t bin, BatchKind kind, const ErrorRules& rules) const {
    const auto line = [&](FrameImage::Line which) { return &lines_[which * stride_]; };
    BinPixels pixels = weights_.pixels_of(bin);
    pixels.raw = line(FrameImage::raw_line);
    if (kind.has_variances) pixels.variance = line(FrameImage::variance_line);
    if (kind.adds_frames) pixels.frames = line(FrameImage::frames_line);
    if (kind.adds_frames) pixels.exposure = line(FrameImage::exposure_line);
    pixels.least_variance = rules.least_pixel_variance;
    return pixels;
  }

  // A median of counts needs only two of them again. Its blocks share a place in the L1 cache.
  bool keeps_raw(const ErrorRules& rules) const {
    return !image_.layout().has_halves || !rules.percentile ||
           rules.percentile->low != rules.percentile->high;
  }

  // Gathers the bin, and finds what its statistics need of every pixel.
  void look_at_bin(int64_t bin, const BinPixels& pixels, BatchKind kind, const ErrorRules& rules,
                   BlockFetcher& fetcher) {
    const bool wants_sums = !rules.percentile || (rules.widens_errors && rules.has_errors);
    LookParts parts = rules.percentile ? LookParts{} : Clipping::needs(rules);
    parts.no_floor = image_.layout().has_halves && rules.least_pixel_variance == 0;
    const bool shares_terms = wants_sums && !kind.adds_frames && !kind.has_variances;
    const double scale = rules.percentile ? mass_scale(plan_.magnitudes[bin].norm) : 0;
    for (Row& row : rows_) row.mass = 0;

    for (size_t first = 0; first < pixels.count; first += block_pixels) {
      BinPixels block = block_of(pixels, first);
      float* raw = &lines_[keeps_raw(rules) ? first : 0];
      const Moments& constants =
          weights_.block_constants[weights_.first_block[bin] + first / block_pixels];
      __builtin_prefetch(&constants + 4);
      const size_t entry = weights_.first[bin] + first;
      const uint32_t highest = kernel_.gather(image_.words(), image_.layout(),
                                              &weights_.position[entry], block.count, raw, stride_);
      fetcher.aim(entry + block.count, highest, rows_.size());
      if (shares_terms) kernel_.prepare_block(block, parts, terms_);
      if (rules.percentile) {
        kernel_.make_masses(block, scale, &masses_[first], terms_);
      }
      for (size_t line = 0; line < rows_.size(); ++line, raw += stride_) {
        fetcher.step();
        block.raw = raw;
        Row& row = rows_[line];
        const bool is_summed =
            shares_terms && kernel_.look_at_block(block, parts, terms_, constants, looks_[line]);
        if (block.count % bin_padding != 0) pad_with_nan(raw + block.count);
        if (wants_sums && !is_summed) {
          kernel_.add_between(block, 0, -no_limit, no_limit, looks_[line].sums);
        }
        if (rules.percentile) {
          row.mass += kernel_.make_block_values(block, &masses_[first], terms_,
                                                &values_[line * stride_ + first]);
        }
      }
    }
  }

  ReducedBin reduce(int64_t bin, const BinPixels& pixels, size_t line, const ErrorRules& rules) {
    if (pixels.count == 0) return {};
    const Row& row = rows_[line];
    const bool are_counts =
        image_.layout().has_halves || kernel_.are_whole(pixels.raw, pixels.count);
    if (!rules.percentile) {
      return clipping_.reduce(pixels, kernel_.end_look(looks_[line]), rules, are_counts);
    }

    const Candidates all{
        pixels.count, &values_[line * stride_], masses_.data(), nullptr, row.mass, 0};
    const auto gather_again = [&](size_t index) {
      if (keeps_raw(rules) || pixels.count <= block_pixels) return;
      const size_t first = index / bin_padding * bin_padding;
      kernel_.gather(image_.words(), image_.layout(),
                     &weights_.position[weights_.first[bin] + first], bin_padding, &lines_[first],
                     stride_);
    };
    const BinPixels kept = ranking_.keep(pixels, all, *rules.percentile, std::cref(gather_again));
    if (!rules.widens_errors && rules.has_errors) return clipping_.reduce(kept, rules, are_counts);
    CentredSums sums;
    kernel_.add_between(kept, 0, -no_limit, no_limit, sums);
    if (!rules.has_errors) return {sums.moments};
    const double spread =
        rules.reports_spread ? ranking_.clamped_spread(pixels, all, rules.spread_window) : 0;
    const Moments whole = kernel_.end_look(looks_[line]).sums.moments;
    return {sums.moments, rules.filtered_variance(whole, sums.moments, spread, are_counts)};
  }

  const Plan& plan_;
  const ImageWeights& weights_;
  const BinKernel& kernel_;
  std::optional<BatchKind> kind_;  // of the last batch
  std::vector<ErrorRules> rules_;
  FrameImage image_;
  std::vector<Row> rows_;

  // The current bin: [line * stride_ + index], but for the masses, which the lines share.
  size_t stride_;
  Buffer<float> lines_;
  Buffer<float> values_;
  Buffer<uint64_t> masses_;
  BlockTerms terms_{};
  std::array<OpenLook, FrameImage::most_lines> looks_{};
  Clipping clipping_;
  Ranking ranking_;
};

}  // namespace

std::unique_ptr<Worker> make_bin_by_bin_worker(const Plan& plan, const ImageWeights& weights,
                                               const Kernel& kernel) {
  return std::make_unique<BinByBinWorker>(plan, weights, kernel);
}

}  // namespace ringsum::cpu
