#include "run/load_recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <numbers>

#include "common/text.hpp"
#include "geometry/mask_polarity.hpp"
#include "geometry_files/poni.hpp"
#include "ringsum/error.hpp"
#include "run/load_binning.hpp"
#include "run/mean_image.hpp"

namespace ringsum {
namespace {

void check_shape(Shape shape, Shape frame, const char* role, const std::string& input) {
  if (shape == frame) return;
  const bool transposed = shape == Shape{frame.columns, frame.rows};
  throw InputError(fmt::format("the {} {} is {}, but the frames are {}{}", role, input,
                               to_string(shape), to_string(frame),
                               transposed ? "; it looks transposed" : ""));
}

template <class T>
using HeldImages = std::map<std::string, std::shared_ptr<const Image<T>>>;

template <class T>
using ReadImage = Image<T> (*)(const std::string&, Shape);

// Reads the file only if the image is not held. An array of modules that make up `frame` is
// stacked.
template <class T>
std::shared_ptr<const Image<T>> held_or(const HeldImages<T>& held, const std::string& name,
                                        ReadImage<T> read, Shape frame) {
  const auto found = held.find(name);
  if (found == held.end() || !found->second) return std::make_shared<Image<T>>(read(name, frame));
  const Image<T>& image = *found->second;
  if (image.empty() || std::ssize(image.values) != image.shape.pixels()) {
    throw InputError(fmt::format("the image {} is said to be {}, but has {} values", name,
                                 to_string(image.shape), image.values.size()));
  }
  return found->second;
}

// Under which the mean of darks or flats is held. They may be stacks, so they are not held too.
std::string name_of_mean(const char* role, const std::vector<std::string>& names) {
  if (names.size() == 1) return names[0];
  return fmt::format("<mean {} of {}>", role, fmt::join(names, ", "));
}

// Empty without names.
std::shared_ptr<const Image<float>> mean_of(const Options& options, const char* role,
                                            const std::vector<std::string>& names,
                                            const Geometry* geometry, Shape frame) {
  const HeldImages<float>& held = options.images_in_memory;
  if (const std::string name = name_of_mean(role, names); held.contains(name)) {
    return held_or(held, name, read_stacked_image, frame);
  }
  for (const std::string& name : names) {
    if (held.contains(name)) held_or(held, name, read_stacked_image, frame);  // checks its size
  }
  PixelRules rules;
  rules.flags_invalid_pixels = geometry != nullptr && geometry->detector.flags_invalid_pixels;
  return std::make_shared<Image<float>>(
      read_mean_image(names, held, rules, options.use_file_mask, frame));
}

// In labels, a type's largest value, such as 255, is a number like any other.
Image<float> read_labels(const std::string& input, Shape frame) {
  return read_mean_image({input}, {}, {.keep_overloads = true}, false, frame);
}

SharedImage<float> load_image(const Options& options, const std::string& input, Shape frame,
                              const char* role, ReadImage<float> read = read_stacked_image) {
  if (input.empty()) return {};
  SharedImage<float> image = held_or(options.images_in_memory, input, read, frame);
  check_shape(image.shape, frame, role, input);
  return image;
}

SharedImage<float> load_mean(const Options& options, const std::vector<std::string>& inputs,
                             const Recipe& recipe, const char* role) {
  if (inputs.empty()) return {};
  SharedImage<float> mean = mean_of(options, role, inputs, &recipe.geometry, recipe.frame);
  check_shape(mean.shape, recipe.frame, role, inputs.front());
  return mean;
}

template <class T>
Image<T> flipped_if(bool flip, Image<T> image) {
  const auto line = [&](int64_t index) {
    return image.values.begin() + index * image.shape.columns;
  };
  for (int64_t top = 0; flip && !image.empty() && top < image.shape.rows / 2; ++top) {
    std::swap_ranges(line(top), line(top + 1), line(image.shape.rows - 1 - top));
  }
  return image;
}

void join(Mask& joined, const Mask& mask) {
  if (mask.empty()) return;
  if (joined.empty()) joined = {mask.shape, std::vector<uint8_t>(mask.values.size())};
  std::ranges::transform(joined.values, mask.values, joined.values.begin(), std::bit_or<>());
}

// Dioptas shows images upside down. From 0.7 on its PONI files say so, with orientation 1 or 2.
bool counts_rows_from_the_end(const Detector& detector) { return detector.orientation <= 2; }

void check_flips(const Options& options) {
  const std::shared_ptr<const Geometry>& geometry = options.geometry;
  if (!options.flip_rows) return;
  if (!geometry) {
    throw InputError("--flip-rows needs --poni: an input's own geometry is never upside down");
  }
  if (options.flip_mask) {
    throw InputError("--flip-rows turns the mask over already, so leave out --flip-mask");
  }
  if (!counts_rows_from_the_end(geometry->detector) || options.trust.geometry) return;
  throw InputError(fmt::format(
      "the geometry's orientation, {}, turns the frames upside down already, as in files of "
      "Dioptas 0.7 and later, and --flip-rows would turn them back. Leave it out, and give "
      "--flip-mask for a mask from Dioptas; or give --trust geometry to turn them twice",
      geometry->detector.orientation));
}

// Dioptas saves a .mask file as it shows the image, whatever its PONI file says.
void check_dioptas_mask(const Options& options, const Detector& detector, const Mask& mask,
                        const std::string& input) {
  if (options.flip_rows || options.flip_mask || !lower_case(input).ends_with(".mask")) return;
  if (flipped_if(true, mask).values == mask.values) return;
  throw InputError(fmt::format(
      "the mask {} is named as Dioptas names its own, which are upside down: give --flip-mask{}; "
      "or give --trust mask to take it as it is",
      input,
      counts_rows_from_the_end(detector) ? ""
                                         : ", or --flip-rows if Dioptas made the geometry too"));
}

void check_polarity(const Options& options, const Recipe& recipe, const Mask& own, const Mask& mask,
                    const std::string& input, const Notify& notify) {
  const int64_t kept = std::ranges::count(mask.values, 0);
  if (2 * kept > mask.shape.pixels()) return;
  require_fit(recipe.geometry.detector, recipe.frame);
  Mask dead = flipped_if(recipe.flip_rows, gap_mask(recipe.geometry.detector, recipe.frame));
  join(dead, own);
  const std::string fact =
      fmt::format("the mask {} leaves only {} of {} pixels", input, kept, mask.shape.pixels());
  const char* remedy = options.invert_mask ? "if it marks the bad pixels, leave out --invert-mask"
                                           : "if it marks the good pixels, give --invert-mask";
  if (const auto faults = leaves_only_faults(mask, dead)) {
    throw InputError(
        fmt::format("{}, which are {}: {}; if those are the ones to integrate, give --trust mask",
                    fact, *faults, remedy));
  }
  if (10 * kept <= mask.shape.pixels()) notify(fmt::format("{}; {}", fact, remedy));
}

SharedImage<uint8_t> load_mask(const Options& options, const Recipe& recipe,
                               const SourceSetup& setup, const Notify& notify) {
  if (options.masks.empty()) return setup.mask;
  const Mask& own = *setup.mask;
  Mask joined = own;
  for (const std::string& input : options.masks) {
    Mask mask = *held_or(options.masks_in_memory, input, read_stacked_mask, recipe.frame);
    check_shape(mask.shape, recipe.frame, "mask", input);
    if (options.invert_mask) {
      for (uint8_t& value : mask.values) value = value == 0;
    }
    mask = flipped_if(options.flip_rows || options.flip_mask, std::move(mask));
    if (!options.trust.mask) {
      check_dioptas_mask(options, recipe.geometry.detector, mask, input);
      check_polarity(options, recipe, own, mask, input, notify);
    }
    join(joined, mask);
  }
  return joined;
}

// An option stands in for the file's value. The file's images go with its geometry.
void add_detector_file(const DetectorFile& file, Recipe& recipe, const Notify& notify) {
  require_fit(recipe.geometry.detector, recipe.frame);
  const auto fill = [&](SharedImage<float>& image, const Image<float>& files, const char* role) {
    if (!image.empty() || files.empty()) return;
    image = flipped_if(recipe.flip_rows, files);
    notify(fmt::format("applying the {} in {}", role, file.path.string()));
  };
  fill(recipe.corrections.dark, file.dark, "dark");
  fill(recipe.corrections.flat, file.flat, "flat");
  constexpr Dummy detectors_flags{-2, 1.5};  // Detector::flags_invalid_pixels stands for these
  const bool applies =
      file.dummy != detectors_flags && (!file.dummy_is_a_count || recipe.like_pyfai);
  if (!recipe.dummy && applies) recipe.dummy = file.dummy;
}

Corrections load_corrections(const Options& options, const Recipe& recipe, const SourceSetup& setup,
                             const Notify& notify) {
  Corrections corrections;
  corrections.mask = load_mask(options, recipe, setup, notify);
  corrections.dark = load_mean(options, options.darks, recipe, "dark");
  corrections.flat = load_mean(options, options.flats, recipe, "flat");
  corrections.absorption = load_image(options, options.absorption, recipe.frame, "absorption");
  corrections.variance = load_image(options, options.variance, recipe.frame, "variance");
  corrections.detector_gaps = options.detector_gaps;
  corrections.solid_angle = options.solid_angle;
  corrections.per_steradian = options.per_steradian;
  if (options.polarization) {
    corrections.polarization = {*options.polarization,
                                options.polarization_offset * std::numbers::pi / 180};
  }
  return corrections;
}

template <class T>
bool same_bits(const Image<T>& a, const Image<T>& b) {
  return a.values.size() == b.values.size() &&
         (a.empty() ||
          std::memcmp(a.values.data(), b.values.data(), a.values.size() * sizeof(T)) == 0);
}

bool is_same(const Geometry& a, const Geometry& b) {
  return a.detector.flags_invalid_pixels == b.detector.flags_invalid_pixels &&
         format_poni(a) == format_poni(b);
}

}  // namespace

void hold_images(Options& options) {
  const Shape frame = options.geometry ? stacked_shape(*options.geometry) : Shape{};
  const auto hold = [frame](auto& held, const std::string& name, auto read) {
    if (!name.empty()) held[name] = held_or(held, name, read, frame);
  };
  for (const std::string& name : options.masks)
    hold(options.masks_in_memory, name, read_stacked_mask);
  HeldImages<float>& held = options.images_in_memory;
  hold(held, options.absorption, read_stacked_image);
  hold(held, options.variance, read_stacked_image);
  hold(held, options.regions, read_labels);
  for (const auto& [role, names] : {std::pair{"dark", &options.darks}, {"flat", &options.flats}}) {
    auto mean = mean_of(options, role, *names, options.geometry.get(), frame);
    if (!mean->empty()) held[name_of_mean(role, *names)] = std::move(mean);
  }
}

bool SourceSetup::operator==(const SourceSetup& other) const {
  return frame == other.frame && geometry.has_value() == other.geometry.has_value() &&
         (!geometry || is_same(*geometry, *other.geometry)) && same_bits(*mask, *other.mask) &&
         same_bits(*flat, *other.flat);
}

SourceSetup setup_of(const Options& options, const Source& source) {
  check_flips(options);
  SourceSetup setup;
  setup.frame = source.shape();
  setup.geometry = geometry_from_input(options, source);
  setup.mask = std::make_shared<Mask>(source.pixel_mask());
  const DetectorFile* file = options.geometry ? options.geometry->detector.file.get() : nullptr;
  const bool has_flat = !options.flats.empty() || (file != nullptr && !file->flat.empty());
  setup.flat = std::make_shared<Image<float>>(has_flat ? Image<float>{} : source.pending_flat());
  return setup;
}

Recipe load_recipe(const Options& options, const SourceSetup& setup, const Notify& notify) {
  Recipe recipe;
  recipe.geometry = settle_geometry(options, setup.geometry, notify);
  recipe.frame = setup.frame;
  recipe.flip_rows = options.flip_rows;
  recipe.binning = load_binning(
      options, load_image(options, options.regions, recipe.frame, "image of regions", read_labels));
  recipe.corrections = load_corrections(options, recipe, setup, notify);
  if (options.dummy) recipe.dummy = {*options.dummy, options.dummy_tolerance};
  recipe.valid_range = options.valid_range;
  recipe.overloads = options.overloads;
  recipe.like_pyfai = options.like_pyfai;
  recipe.statistics = statistics_of(options);
  if (const auto& file = recipe.geometry.detector.file) add_detector_file(*file, recipe, notify);
  if (recipe.corrections.flat.empty()) recipe.corrections.flat = setup.flat;
  recipe.geometry.sample = sample_angles_of(options);
  const auto mask_of = [&](const Options& own) { return load_mask(own, recipe, setup, notify); };
  recipe.subentries = load_subentries(options, recipe, mask_of, notify);
  return recipe;
}

}  // namespace ringsum
