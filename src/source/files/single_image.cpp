// Images that options name: read_image and read_mask of source.hpp, and named_frames.hpp.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/input_name.hpp"
#include "hdf5/samples.hpp"
#include "source/files/image_stack.hpp"
#include "source/files/named_frames.hpp"
#include "source/files/pixels.hpp"
#include "source/files/scan_pixels.hpp"
#include "source/hdf5/discovery.hpp"
#include "source/hdf5/scanner.hpp"
#include "source/source.hpp"

namespace ringsum {
namespace {

[[noreturn]] void refuse_stack(const std::string& name, const InputName& input, int64_t frames) {
  const std::string& path = input.path;
  throw InputError(fmt::format(
      "{} holds {} frames, where one image is needed; choose one, as in {}::{}{}slice=0", name,
      frames, input.file.string(), path, path.empty() ? "" : ","));
}

std::vector<Scan> find_hdf5_images(const std::filesystem::path& file, const std::string& path,
                                   const SourceOptions& options) {
  hdf5::Scanner scanner(options);
  try {
    return scanner.scan(file, path);
  } catch (const NoFrames&) {  // a dataset called "flat" is not taken for frames
    const hdf5::Node image = hdf5::find_image(hdf5::Node::root(file) / path, false);
    return scanner.scan(image.file(), image.path());
  }
}

// Empty if there is a channel to choose. The file's default need not be that of the frames.
std::vector<Scan> find_one_channel(const std::filesystem::path& file, const std::string& path,
                                   const SourceOptions& options) try {
  std::vector<Scan> scans = find_hdf5_images(file, path, options);
  const auto has_channels = [](const Scan& scan) { return scan.ranges[0].step > 1; };
  if (std::ranges::any_of(scans, has_channels)) return {};
  return scans;
} catch (const ChoiceNeeded&) {
  return {};
}

std::vector<Scan> scan_hdf5_images(const InputName& input, SourceOptions options) {
  const std::string &path = input.path, &slice = input.slice;
  std::vector<Scan> scans = find_one_channel(input.file, path, options);
  if (scans.empty()) {
    options.channel = "all";
    scans = find_hdf5_images(input.file, path, options);
    if (slice.empty()) {
      throw InputError(fmt::format(
          "{0} may have channels; choose one, as in {0},slice=:,0, or average all with slice=:",
          scans[0].name()));
    }
  }
  for (Scan& scan : scans) {
    for (const Store* store : scan.stores()) {
      if (!store->refusal.empty()) throw InputError(store->refusal);
    }
    if (!slice.empty()) narrow_to_slice(scan, slice);
  }
  return scans;
}

std::vector<Scan> scan_images(const InputName& input, bool use_file_mask, Shape stacked_shape) {
  SourceOptions options;
  options.use_file_mask = use_file_mask;
  options.stacked_shape = stacked_shape;
  if (hdf5::has_hdf5_signature(input.file)) return scan_hdf5_images(input, options);
  return {scan_image(input, stacked_shape)};
}

void append_frames(Scan scan, std::vector<NamedFrames>& all) {
  if (scan.frames() == 0) throw InputError(scan.name() + " holds no frames");
  const auto alone = std::make_shared<std::vector<Scan>>();
  alone->push_back(std::move(scan));
  Mask mask = read_series_mask(*alone);
  const Scan& kept = alone->front();
  std::vector<int64_t> ends;
  for (const StackRange& range : kept.ranges) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + range.frames);
  }
  all.push_back({kept.name(), kept.ranges[0].stack->shape(), std::move(mask), kept.frames(),
                 [alone, ends](int64_t frame, const PixelRules& rules) {
                   const auto at = std::ranges::upper_bound(ends, frame) - ends.begin();
                   const StackRange& range = alone->front().ranges[at];
                   return open_scan_frame(alone->front(), range, frame - ends[at] + range.frames,
                                          rules);
                 }});
}

// Read through libhdf5: the chunks of a mask that were never written are meant to be zeros.
Mask read_hdf5_mask(const std::string& name, const InputName& input, Shape stacked_shape) {
  const std::string &path = input.path, &slice = input.slice;
  hdf5::Opener opener;
  const hdf5::Node dataset = hdf5::find_image(hdf5::Node::root(input.file) / path, true);
  const StackPointer stack = opener.open(dataset);
  if (stack->image_count() == 0) throw InputError(dataset.name() + " holds no image");
  const SlicedImages images = select_images(slice, stack->dimensions(), dataset.name());
  const bool is_stacked = images.count > 1 && images.count == stack->image_count() &&
                          images.count == stack->dimensions().end()[-3] &&
                          stacks_up_to(stack->dimensions(), stacked_shape);
  if (images.count != 1 && !is_stacked) refuse_stack(name, input, images.count);
  if (!stack->store().refusal.empty()) throw InputError(stack->store().refusal);
  for (int64_t i = 0; i < images.count; ++i) {
    const Location place = stack->locate(images.at(i));
    if (place.fault != nullptr) throw InputError(place.store->name() + ": " + place.fault->cause);
  }
  try {
    constexpr SampleType doubles{SampleType::floating, sizeof(double)};
    const auto samples =
        to_frame_bytes(hdf5::read_samples(dataset, doubles, images.first, is_stacked ? 3 : 2));
    return {is_stacked ? stacked_shape : stack->shape(), nonzero_samples(doubles, *samples)};
  } catch (const hdf5::Error& error) {
    throw InputError(dataset.name() + ": " + error.what());
  }
}

}  // namespace

std::vector<NamedFrames> open_named_frames(const std::string& input, bool use_file_mask,
                                           Shape stacked_shape) {
  std::vector<NamedFrames> all;
  for (Scan& scan : scan_images(parse_input_name(input), use_file_mask, stacked_shape)) {
    append_frames(std::move(scan), all);
  }
  return all;
}

Image<float> read_image(const std::string& name) { return read_stacked_image(name, {}); }

Mask read_mask(const std::string& input) { return read_stacked_mask(input, {}); }

Image<float> read_stacked_image(const std::string& name, Shape stacked_shape) {
  const InputName input = parse_input_name(name);
  std::vector<Scan> scans = scan_images(input, false, stacked_shape);
  int64_t frames = 0;
  for (Scan& scan : scans) {
    frames += scan.frames();
    scan.holds_counts = false;
  }
  if (frames > 1) refuse_stack(name, input, frames);
  if (scans[0].image && scans[0].image->image_file()->info().has_error_blocks) {
    throw InputError(
        fmt::format("{} holds an image and its variances; choose {}::block=image or "
                    "block=error",
                    name, input.file.string()));
  }
  std::vector<NamedFrames> found;
  for (Scan& scan : scans) append_frames(std::move(scan), found);
  const NamedFrames& one = found.front();
  try {
    const PooledBuffer floats = to_valid_floats(one.open(0, {}), one.shape, {});
    Image<float> image{one.shape, std::vector<float>(one.shape.pixels())};
    const std::span<const float> values = floats_in(floats);
    for (size_t at = 0; at < values.size(); ++at) {
      const bool is_covered = one.mask.empty() || one.mask.values[at] == 0;
      image.values[at] = is_covered && std::isfinite(values[at]) ? values[at] : NAN;
    }
    return image;
  } catch (const FrameError& error) {
    throw InputError(one.name + ": " + error.what());
  }
}

Mask read_stacked_mask(const std::string& name, Shape stacked_shape) {
  const InputName input = parse_input_name(name);
  if (hdf5::has_hdf5_signature(input.file)) return read_hdf5_mask(name, input, stacked_shape);
  try {
    const auto file = open_image_file(input);
    const int64_t frames = file->info().frames;
    Mask mask = file->read_mask(frames - 1);  // if damage made the count, this says so
    if (frames == 1) return mask;
    if (!stacks_up_to({frames, mask.shape.rows, mask.shape.columns}, stacked_shape)) {
      refuse_stack(name, input, frames);
    }
    mask = {stacked_shape, {}};
    for (int64_t module = 0; module < frames; ++module) {
      std::ranges::copy(file->read_mask(module).values, std::back_inserter(mask.values));
    }
    return mask;
  } catch (const FrameError& error) {
    throw InputError(input.file.string() + ": " + error.what());
  }
}

}  // namespace ringsum
