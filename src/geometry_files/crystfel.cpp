// From the description in a .geom file, and the input that it refers to, to a geometry.
#include "geometry_files/crystfel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry_files/poni.hpp"
#include "hdf5/samples.hpp"
#include "hdf5/transformations.hpp"
#include "ringsum/error.hpp"

namespace ringsum::crystfel {
namespace {

constexpr size_t most_datasets = 64;      // of numbers, and again of masks
constexpr int64_t most_region_area = 64;  // in frames

// Visits the dataset in each file that has it.
template <class Visit>
void for_each_dataset(const std::vector<std::filesystem::path>& files, const std::string& path,
                      std::string_view remedy, Visit visit) {
  hdf5::lend_filters();
  bool is_found = false;
  for (const std::filesystem::path& file : files) {
    if (!hdf5::has_hdf5_signature(file)) continue;
    if (const hdf5::Node dataset = hdf5::Node::root(file) / path; dataset.is_dataset()) {
      is_found = true;
      visit(dataset);
    }
  }
  if (is_found) return;
  throw InputError(fmt::format("{} has no dataset {}; {}",
                               files.size() == 1 ? files[0].string() : "the input", in_quotes(path),
                               remedy));
}

// Numbers that the input holds must be the same for every frame, but for jitter.
class InputNumbers {
 public:
  explicit InputNumbers(const Input& input) : input_(input) {}

  double length(const Value& value) {
    return of(value, hdf5::jitter::metres / value.factor, 0, "write the number in its place");
  }
  double beam(const Value& value) {
    return of(value, 0, hdf5::jitter::of_wavelength,
              "write the number in its place, or give --wavelength");
  }

 private:
  double of(const Value& value, double absolute, double relative, std::string_view remedy) {
    if (value.dataset.empty()) return value.number * value.factor;
    if (const auto found = known_.find(value.dataset); found != known_.end()) {
      return found->second * value.factor;
    }
    if (known_.size() == most_datasets) {
      throw InputError(fmt::format("it takes numbers from over {} datasets", most_datasets));
    }
    double first = NAN;
    for_each_dataset(input_.files, value.dataset, remedy, [&](const hdf5::Node& dataset) {
      const std::vector<double> numbers = dataset.numbers();
      if (numbers.empty() || !std::isfinite(numbers[0])) {
        throw InputError(fmt::format("{} holds no number; {}", dataset.name(), remedy));
      }
      if (std::isnan(first)) first = numbers[0];
      for (const double number : numbers) {
        if (std::abs(number - first) <= std::max(absolute, relative * std::abs(first))) continue;
        throw InputError(fmt::format("{} changes from frame to frame, from {:g} to {:g}; {}",
                                     dataset.name(), first, number, remedy));
      }
    });
    known_[value.dataset] = first;
    return first * value.factor;
  }

  const Input& input_;
  std::map<std::string, double> known_;
};

std::optional<double> wavelength_of(const Description& description, InputNumbers& numbers) {
  constexpr double hc = 12.398419843320026e-7;    // eV m
  constexpr double electron_mass = 510998.95069;  // eV
  using enum Description::Beam;
  if (description.beam_kind == unstated) return std::nullopt;
  const double value = numbers.beam(description.beam);
  const double metres = description.beam_kind == wavelength ? value
                        : description.beam_kind == photon_energy
                            ? hc / value
                            : hc / std::sqrt(value * (value + 2 * electron_mass));
  if (value > 0 && metres > 0 && metres <= longest_wavelength) return metres;
  throw InputError(
      fmt::format("its wavelength comes to {:g} m; correct it, or give --wavelength", metres));
}

int64_t module_rows_of(const Description& description, const Input& input) {
  if (description.modules == 0) return 0;
  const int64_t stored = input.module_rows;
  if (stored > 0 && input.frame.rows % stored == 0 &&
      stored * description.modules <= input.frame.rows) {
    return stored;
  }
  const Shape stacked = description.stacked_shape();
  if (input.frame.rows == stacked.rows) return stacked.rows / description.modules;
  throw InputError(
      fmt::format("its {} modules make {} pixels, one below the other, but the frames are {}",
                  description.modules, to_string(stacked), to_string(input.frame)));
}

std::vector<Panel> panels_of(const Description& description, const Input& input,
                             InputNumbers& numbers) {
  const int64_t module_rows = module_rows_of(description, input);
  const double shift_x = numbers.length(description.shift_x);
  const double shift_y = numbers.length(description.shift_y);
  std::vector<Panel> panels;
  for (const PanelEntry& entry : description.panels) {
    const auto [min_ss, max_ss, min_fs, max_fs] = entry.pixels;
    const double pitch = 1 / entry.res;
    const double z = numbers.length(entry.clen.value_or(Value{})) + entry.coffset;
    panels.push_back(
        {.name = entry.name,
         .origin = {entry.module * module_rows + min_ss, min_fs},
         .size = {max_ss - min_ss + 1, max_fs - min_fs + 1},
         .corner = {entry.corner_x * pitch + shift_x, entry.corner_y * pitch + shift_y, z},
         .slow = entry.ss * pitch,
         .fast = entry.fs * pitch});
  }
  return panels;
}

// Masks the pixels for which `is_bad(ss, fs, pixel)` holds. `within`, ss and fs count from the
// panel's first pixel, and `pixel` from the frame's. Returns how many were tested.
template <class IsBad>
int64_t mask_where(Mask& mask, const Panel& panel, Rectangle within, IsBad is_bad) {
  const int64_t first_fs = std::max<int64_t>(within.min_fs, 0);
  const int64_t last_fs = std::min(within.max_fs, panel.size.columns - 1);
  const int64_t last_ss = first_fs > last_fs ? -1 : std::min(within.max_ss, panel.size.rows - 1);
  int64_t tested = 0;
  for (int64_t ss = std::max<int64_t>(within.min_ss, 0); ss <= last_ss; ++ss) {
    const int64_t start = (panel.origin.rows + ss) * mask.shape.columns + panel.origin.columns;
    uint8_t* const masked = &mask.values[start];
    for (int64_t fs = first_fs; fs <= last_fs; ++fs) masked[fs] |= is_bad(ss, fs, start + fs);
    tested += last_fs - first_fs + 1;
  }
  return tested;
}

constexpr Rectangle whole_panel{0, limits::frame_pixels, 0, limits::frame_pixels};

// As in CrystFEL, a pixel is in a box if its first corner is, and not on the rim.
int64_t mask_box(Mask& mask, const Panel& panel, const PanelEntry& entry, const BadRegion& box) {
  const auto at = [&](double ss, double fs) {
    return panel.corner * entry.res + entry.ss * ss + entry.fs * fs;
  };
  const double height = panel.size.rows, width = panel.size.columns;
  const Vector3 ends[] = {at(0, 0), at(height, 0), at(0, width), at(height, width)};
  const auto [left, right] = std::ranges::minmax(ends, {}, &Vector3::x);
  const auto [low, high] = std::ranges::minmax(ends, {}, &Vector3::y);
  if (right.x < box.min_x || left.x > box.max_x || high.y < box.min_y || low.y > box.max_y)
    return 0;
  constexpr double rounding = 1e-9;
  return mask_where(mask, panel, whole_panel, [&](int64_t ss, int64_t fs, int64_t) {
    const Vector3 p = at(ss, fs);
    return std::min({p.x - box.min_x, box.max_x - p.x, p.y - box.min_y, box.max_y - p.y}) >
           rounding;
  });
}

void mask_regions(const Description& description, PanelSet& set) {
  int64_t tested = 0;
  for (size_t i = 0; i < set.panels.size(); ++i) {
    const Panel& panel = set.panels[i];
    const PanelEntry& entry = description.panels[i];
    if (entry.is_masked || entry.masked_edge > 0) {
      mask_where(set.mask, panel, whole_panel, [&](int64_t ss, int64_t fs, int64_t) {
        return entry.is_masked || std::min({ss, fs, panel.size.rows - 1 - ss,
                                            panel.size.columns - 1 - fs}) < entry.masked_edge;
      });
    }
    for (const BadRegion& region : description.bad_regions) {
      if (region.panel.value_or(i) != i) continue;
      const auto [min_ss, max_ss, min_fs, max_fs] = region.pixels;
      const int64_t ss = entry.pixels.min_ss, fs = entry.pixels.min_fs;
      tested +=
          region.min_x <= region.max_x && region.min_y <= region.max_y
              ? mask_box(set.mask, panel, entry, region)
              : mask_where(set.mask, panel, {min_ss - ss, max_ss - ss, min_fs - fs, max_fs - fs},
                           [](int64_t, int64_t, int64_t) { return true; });
      if (tested > most_region_area * std::max<int64_t>(set.mask.shape.pixels(), 1 << 24)) {
        throw InputError(fmt::format(
            "its bad regions reach over more than {} frames in all; put them in a mask file",
            most_region_area));
      }
    }
  }
}

std::filesystem::path mask_file(const std::string& name, const GeometrySource& source,
                                const Notify& notify) {
  const auto path = find_referenced_file(name, source.path, notify);
  if (path && hdf5::has_hdf5_signature(*path)) return *path;
  throw InputError(fmt::format(
      "the mask file {} {}; correct it, or remove that mask's lines and give it with --mask",
      in_quotes(name), path ? "is not HDF5" : "does not exist"));
}

struct MaskUse {
  const Panel* panel;
  const MaskArray* array;
};

// Visits what the dataset masks, for each frame that it has an array for.
template <class Visit>
void for_each_mask(const hdf5::Node& dataset, const std::vector<MaskUse>& uses, Shape frame,
                   Visit visit) {
  const std::vector<int64_t> sizes = dataset.dimensions();
  const size_t rank = sizes.size();
  const size_t axes = rank >= 3 && sizes[rank - 2] != frame.rows ? 3 : 2;
  double rows = 1, count = 1;  // a file's sizes could overflow an integer
  for (size_t axis = 0; axis + 1 < rank; ++axis) (axis + axes < rank ? count : rows) *= sizes[axis];
  if (rank < 2 || sizes.back() != frame.columns || rows != frame.rows || count > limits::frames) {
    throw InputError(fmt::format("the mask {} does not have the frames' shape, {}", dataset.name(),
                                 to_string(frame)));
  }
  for (int64_t index = 0; index < static_cast<int64_t>(count); ++index) {
    const PooledBuffer values =
        hdf5::read_samples(dataset, {SampleType::signed_integer, 8}, index, axes);
    Mask mask{frame, std::vector<uint8_t>(frame.pixels())};
    for (const MaskUse& use : uses) {
      const uint64_t good = use.array->good_bits, bad = use.array->bad_bits;
      mask_where(mask, *use.panel, whole_panel, [&](int64_t, int64_t, int64_t pixel) {
        uint64_t bits = 0;
        std::memcpy(&bits, values.data() + pixel * sizeof bits, sizeof bits);
        return (bits & good) != good || (bits & bad) != 0;
      });
    }
    visit(std::move(mask));
  }
}

void mask_arrays(const Description& description, const GeometrySource& source, const Input& input,
                 PanelSet& set) {
  std::map<std::pair<std::string, std::string>, std::vector<MaskUse>> uses;  // by file and dataset
  for (size_t i = 0; i < set.panels.size(); ++i) {
    for (const MaskArray& array : description.panels[i].masks) {
      if (array.dataset.empty() || (array.file.empty() && !input.use_masks)) continue;
      uses[{array.file, array.dataset}].push_back({&set.panels[i], &array});
    }
  }
  if (uses.size() > most_datasets) {
    throw InputError(fmt::format("it names over {} masks", most_datasets));
  }
  constexpr std::string_view remedy = "remove that mask's lines, and give a mask with --mask";
  for (const auto& item : uses) {
    const std::string& name = item.first.first;
    std::vector<std::filesystem::path> files = input.files;
    if (!name.empty()) files = {mask_file(name, source, [](const std::string&) {})};
    Mask first;
    for_each_dataset(files, item.first.second, remedy, [&](const hdf5::Node& dataset) {
      for_each_mask(dataset, item.second, input.frame, [&](Mask mask) {
        if (first.empty()) {
          first = std::move(mask);
        } else if (mask.values != first.values) {
          throw InputError(fmt::format(
              "the mask {} changes from frame to frame; remove its lines. A CXI or NXmx file's own "
              "mask is applied to each frame without them",
              dataset.name()));
        }
      });
    });
    for (size_t i = 0; i < first.values.size(); ++i) set.mask.values[i] |= first.values[i];
  }
}

}  // namespace

Shape Description::stacked_shape() const {
  Shape shape;
  for (const PanelEntry& panel : panels) {
    shape.rows = std::max(shape.rows, (panel.pixels.max_ss + 1) * modules);
    shape.columns = std::max(shape.columns, panel.pixels.max_fs + 1);
  }
  return modules > 0 ? shape : Shape{};
}

void check(const GeometrySource& source, const Notify& notify) {
  std::set<std::string> files;
  for (const PanelEntry& panel : parse(source).panels) {
    for (const MaskArray& mask : panel.masks) files.insert(mask.file);
  }
  files.erase("");
  try {
    for (const std::string& name : files) mask_file(name, source, notify);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", source.path.string(), error.what()));
  }
}

Geometry place(const std::shared_ptr<const GeometrySource>& source, const Input& input) {
  const Description description = parse(*source);
  const auto refusal = [&](const std::exception& error) {
    return InputError(fmt::format("{}: {}", source->path.string(), error.what()));
  };
  try {
    InputNumbers numbers(input);
    PanelSet set = fit_panels(panels_of(description, input, numbers), input.frame);
    set.values = description.values;
    mask_regions(description, set);
    mask_arrays(description, *source, input, set);
    Geometry geometry = panel_geometry(std::move(set));
    geometry.source = source;
    try {
      geometry.wavelength = wavelength_of(description, numbers);
    } catch (const InputError&) {
      if (input.needs_wavelength) throw;
    }
    return geometry;
  } catch (const InputError& error) {
    throw refusal(error);
  } catch (const hdf5::Error& error) {
    throw refusal(error);
  }
}

}  // namespace ringsum::crystfel
