#include "run/mean_image.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codec/memory_bytes.hpp"
#include "engine/pixel_totals.hpp"
#include "ringsum/error.hpp"
#include "source/files/named_frames.hpp"
#include "source/files/pixels.hpp"

namespace ringsum {
namespace {

NamedFrames held_frame(const std::string& name, const Image<float>& image) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(image.values.data()),
                        image.values.size() * sizeof(float));
  return {name, image.shape, {}, 1, [bytes](int64_t, const PixelRules&) {
            return EncodedFrame{Encoding::raw,
                                {.type = PixelType::float32, .judged = true},
                                std::make_shared<MemoryBytes>(bytes)};
          }};
}

EncodedFrame masked(const EncodedFrame& frame, const Mask& mask, const PixelRules& rules) {
  PooledBuffer floats = to_valid_floats(frame, mask.shape, rules);
  const std::span<float> values = floats_in(floats);
  std::ranges::transform(values, mask.values, values.begin(),
                         [](float value, uint8_t is_masked) { return is_masked ? NAN : value; });
  return judged_frame(std::move(floats));
}

Image<float> mean_of_stacks(const std::vector<NamedFrames>& stacks, const PixelRules& rules) {
  const NamedFrames& first = stacks.front();
  std::vector<int64_t> ends;
  bool share_mask = true;
  for (const NamedFrames& stack : stacks) {
    if (stack.shape != first.shape) {
      throw InputError(fmt::format("{} is {}, but {} is {}", stack.name, to_string(stack.shape),
                                   first.name, to_string(first.shape)));
    }
    ends.push_back((ends.empty() ? 0 : ends.back()) + stack.frames);
    share_mask = share_mask && stack.mask.values == first.mask.values;
  }
  const auto locate = [&](int64_t frame) {
    const auto at = std::ranges::upper_bound(ends, frame) - ends.begin();
    return std::pair(&stacks[at], frame - ends[at] + stacks[at].frames);
  };
  const auto open = [&](int64_t frame) {
    const auto [stack, index] = locate(frame);
    const EncodedFrame opened = stack->open(index, rules);
    return share_mask || stack->mask.empty() ? opened : masked(opened, stack->mask, rules);
  };
  const PixelTotals totals = total_pixels({.shape = first.shape,
                                           .frames = ends.back(),
                                           .open_frame = open,
                                           .mask = share_mask ? first.mask : Mask{},
                                           .rules = rules});
  if (!totals.failures.empty()) {
    const auto& [frame, outcome] = *totals.failures.begin();
    const auto [stack, index] = locate(frame);
    if (stack->frames == 1) throw InputError(stack->name + ": " + outcome.cause);
    throw InputError(fmt::format("{}: frame {}: {}; a slice=START:STOP can leave it out",
                                 stack->name, index, outcome.cause));
  }
  Image<float> mean{first.shape, std::vector<float>(first.shape.pixels())};
  for (size_t pixel = 0; pixel < mean.values.size(); ++pixel) {
    const int32_t count = totals.counts[pixel];
    mean.values[pixel] = count > 0 ? float(totals.values[pixel] / count) : NAN;
  }
  return mean;
}

}  // namespace

Image<float> read_mean_image(const std::vector<std::string>& inputs,
                             const std::map<std::string, std::shared_ptr<const Image<float>>>& held,
                             const PixelRules& rules, bool use_file_mask, Shape stacked_shape) {
  std::vector<NamedFrames> stacks;
  for (const std::string& name : inputs) {
    if (name.empty()) continue;
    const auto image = held.find(name);
    if (image == held.end() || !image->second) {
      std::ranges::move(open_named_frames(name, use_file_mask, stacked_shape),
                        std::back_inserter(stacks));
    } else if (inputs.size() == 1) {
      return *image->second;
    } else {
      stacks.push_back(held_frame(name, *image->second));
    }
  }
  if (stacks.empty()) return {};
  return mean_of_stacks(stacks, rules);
}

}  // namespace ringsum
