#include "source/hdf5/describe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/names.hpp"
#include "common/text.hpp"
#include "hdf5/samples.hpp"
#include "source/hdf5/channels.hpp"

namespace ringsum::hdf5 {
namespace {

using Sizes = std::vector<int64_t>;

// Capped, since the sizes may be a damaged file's.
int64_t count_of(std::span<const int64_t> sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return static_cast<int64_t>(std::clamp(count, 0.0, 0x1p60));
}

// How many of the last axes make one image of `shape`: rows and columns, modules of them, or the
// pixels in a line. 0 if they do not.
size_t image_axes(const Sizes& sizes, Shape shape) {
  const size_t rank = sizes.size();
  if (rank >= 2 && sizes.back() == shape.columns) {
    if (sizes[rank - 2] == shape.rows) return 2;
    if (rank >= 3 && count_of(std::span(sizes).last(3)) == shape.pixels()) return 3;
  }
  return rank == 1 && sizes[0] == shape.pixels() ? 1 : 0;
}

bool is_from_dectris(const Site& site, const Node& detector) {
  const auto& [holder, frames] = site.holders[0];
  std::string text = site.detector.empty() ? frames : name_in(site.detector);
  for (const char* name : {"description", "make", "model", "manufacturer", "local_name", "type",
                           "detector_information/type", "detector_information/model"}) {
    text += ' ' + (detector / name).text();
  }
  text += ' ' + (holder / "description").text();
  text = lower_case(text);
  const auto says = [&](const char* word) { return text.find(word) != text.npos; };
  // The noise of an integrating detector goes below zero.
  if (says("jungfrau")) return false;
  return says("dectris") || (says("eiger") && !says("geiger")) || says("pilatus") ||
         (detector / "detectorSpecific/countrate_correction_count_cutoff").found() ||
         (detector / "detectorSpecific/eiger_fw_version").found();
}

Image<float> read_flat(const std::filesystem::path& file, const std::string& path) try {
  const Node dataset = Node::root(file) / path;
  const Sizes sizes = dataset.dimensions();
  if (sizes.size() < 2 || count_of(std::span(sizes).first(sizes.size() - 2)) != 1 ||
      count_of(sizes) > limits::frame_pixels) {
    throw InputError("it is not one image");
  }
  const PooledBuffer samples = read_samples(dataset, {SampleType::floating, sizeof(float)}, 0);
  const std::span<const float> values = floats_in(samples);
  return {{sizes.end()[-2], sizes.back()}, {values.begin(), values.end()}};
} catch (const Error& error) {
  throw InputError(error.what());
}

// What the user gives up to go on without a field.
enum class Forgone : uint8_t { mask, other, unknown };

class PixelFields {
 public:
  PixelFields(const Sizes& dimensions, Opener& opener)
      : leading_(dimensions.begin(), dimensions.end() - 2),
        shape_{dimensions.end()[-2], dimensions.back()},
        opener_(opener) {}

  PixelDescription read(std::span<const Site> sites) {
    names_ = channel_names(sites, leading_.size() < 2 ? 1 : leading_.back());
    result_.channels.resize(std::max<size_t>(names_.size(), 1));
    for (const Site& site : sites) {
      site_ = &site;
      result_.files.push_back(site.root.file());
      if (site.out_of_reach) is_reached(*site.out_of_reach, "instrument", Forgone::unknown);
      if (!site.rivals.empty()) {
        refuse(fmt::format("{} does not say which of {} took its frames", site.root.file().string(),
                           fmt::join(site.rivals, " and ")),
               Forgone::unknown);
      }
      read_site(site.detector_group());
    }
    return std::move(result_);
  }

 private:
  using Groups = std::vector<Node>;  // in order of precedence

  void refuse(const std::string& problem, Forgone forgone) {
    const bool drops_masks = !opener_.options().use_file_mask;
    if (forgone == Forgone::mask && drops_masks) return;
    if (forgone != Forgone::mask &&
        (opener_.options().trust.pixels || (forgone == Forgone::unknown && drops_masks))) {
      if (result_.warnings.empty()) result_.warnings.push_back(problem + "; it is not applied");
    } else if (result_.refusal.empty()) {
      result_.refusal =
          fmt::format("{}; {} goes on without it", problem,
                      forgone == Forgone::other ? "--trust pixels" : "--no-file-mask");
    }
  }

  std::string absence_of(const Node& node, const std::string& name) const {
    return fmt::format("the {} of {} cannot be reached: {}: {}", name, site_->root.file().string(),
                       node.file().string(), node.fault().cause);
  }

  bool is_reached(const Node& node, const std::string& name, Forgone forgone) {
    if (node.file() != site_->root.file() && !node.file().empty()) {
      result_.files.push_back(node.file());
    }
    if (node.is_broken_link()) refuse(absence_of(node, name), forgone);
    return node.found();
  }

  // Not found unless it holds values.
  Node field(const Node& group, const std::string& name, Forgone forgone) {
    if (!group.found()) return {};
    Node node = group / name;
    if (!is_reached(node, name, forgone) || !node.holds_values()) return {};
    if (const std::string problem = opener_.lost_sources(node); !problem.empty()) {
      refuse(fmt::format("{} cannot be read: {}", node.name(), problem), forgone);
      return {};
    }
    return node;
  }

  Node first_field(const Groups& groups, const std::string& name, Forgone forgone) {
    for (const Node& group : groups) {
      if (Node node = field(group, name, forgone); node.found()) return node;
    }
    return {};
  }

  // For an array with this many entries, which is for each frame, module or channel.
  EntryRule rule_for(const Node& array, int64_t entries) {
    if (entries == 1) return {};
    EntryRule rule{.period = 0};
    if (leading_.size() > 1 && entries != count_of(leading_)) {
      const int64_t inner = std::max<int64_t>(leading_.back(), 1);
      const bool by_frame = entries == count_of(leading_) / inner;
      if (entries == inner && (names_.empty() || !by_frame)) return {.period = inner};
      if (by_frame || !names_.empty()) rule.images_each = inner;
    }
    if (entries < result_.images / rule.images_each) {
      result_.images = entries * rule.images_each;
      result_.shortfall = array.name() + " ends before this frame";
    }
    return rule;
  }

  StatedNumbers numbers_in(const Node& array, bool may_be_images) {
    if (!array.found()) return {};
    StatedNumbers numbers{array.numbers(), {}};
    if (const std::vector<std::string> texts = read_strings(array.id()); texts.size() == 1) {
      if (texts[0].empty() || texts[0] == "None") return {};  // how writers leave a field unset
      char* end = nullptr;
      const double value = std::strtod(texts[0].c_str(), &end);
      if (*end == '\0') numbers.values = {value};
    }
    std::vector<double>& values = numbers.values;
    if (values.empty()) {
      refuse(array.name() + " cannot be read as numbers", Forgone::other);
      return {};
    }
    if (std::ranges::count(values, values[0]) == std::ssize(values)) values = {double{values[0]}};
    const Sizes sizes = array.dimensions();
    numbers.for_each_pixel = values.size() > 1 && image_axes(sizes, shape_) >= 2;
    if (numbers.for_each_pixel && !may_be_images) {
      refuse(array.name() + " differs from pixel to pixel, which cannot be applied",
             Forgone::other);
      return {};
    }
    const int64_t entries = std::ssize(values) / (numbers.for_each_pixel ? shape_.pixels() : 1);
    if (entries > 1 && entries != count_of(leading_) && sizes.size() > 1 &&
        !numbers.for_each_pixel && count_of(std::span(sizes).subspan(1)) > 1) {
      refuse(array.name() + " has the shape neither of a frame nor of the scan", Forgone::other);
      return {};
    }
    numbers.entry = rule_for(array, entries);
    return numbers;
  }

  std::optional<double> number_in(const Groups& groups, const char* name) {
    const StatedNumbers numbers = numbers_in(first_field(groups, name, Forgone::other), false);
    return numbers.values.empty() ? std::nullopt : std::optional(numbers.values[0]);
  }

  void read_site(const Node& detector) {
    Groups groups;
    if (detector.found()) groups.push_back(detector);
    for (const char* name : {"detectorSpecific", "detectorSpecific/detectorModule_000"}) {
      if (Node group = detector / name;
          detector.found() && is_reached(group, name, Forgone::unknown)) {
        groups.push_back(std::move(group));
      }
    }
    const std::vector<std::string> children = detector.children();
    is_dectris_ = is_from_dectris(*site_, detector);
    for (size_t i = 0; i < result_.channels.size(); ++i) {
      Groups own = groups;
      const std::string name = names_.empty() ? only_channel(children) : names_[i] + "_channel";
      if (Node group = detector / name;
          detector.found() && !name.empty() && is_reached(group, name, Forgone::unknown)) {
        own.insert(own.begin(), std::move(group));
      }
      read_limits(own, result_.channels[i]);
      if (!result_.channels[i].flat) result_.channels[i].flat = pending_flat(own);
      if (opener_.options().use_file_mask) read_masks(own, detector, result_.channels[i]);
    }
    if (!result_.scales()) read_scaling(detector);
  }

  // For frames that do not name their channels.
  std::string only_channel(std::vector<std::string> groups) {
    std::erase_if(groups, [](const std::string& name) { return !name.ends_with("_channel"); });
    for (const Site::Holder& holder : site_->holders) {
      std::string name = name_in(holder.group.path());
      if (std::ranges::find(groups, name) != groups.end()) return name;
    }
    if (groups.size() > 1 && std::ranges::any_of(groups, [&](const std::string& name) {
          return (site_->detector_group() / name / "pixel_mask").found();
        })) {
      refuse(fmt::format("{} has a mask for each channel, but its frames do not name theirs",
                         site_->root.file().string()),
             Forgone::unknown);
    }
    return groups.size() == 1 ? groups[0] : "";
  }

  void read_limits(const Groups& own, ChannelDescription& channel) {
    Groups groups = own;
    for (const Site::Holder& holder : site_->holders) {
      if (holder.group.path() != site_->detector) groups.push_back(holder.group);
    }
    const auto is_known = [](const StatedNumbers& numbers) {
      return std::ranges::any_of(numbers.values, [](double value) { return value > 0; });
    };
    for (const char* name : {"saturation_value", "countrate_correction_count_cutoff"}) {
      for (const Node& group : groups) {
        if (is_known(channel.saturation)) break;
        channel.saturation = numbers_in(field(group, name, Forgone::other), false);
      }
    }
    if (channel.underload.values.empty()) {
      channel.underload = numbers_in(first_field(groups, "underload_value", Forgone::other), false);
    }
    PixelFormat stated;
    const double bits = number_in(groups, "bit_depth_image").value_or(0);
    if (bits >= 2 && bits <= 32) stated.bits = static_cast<int>(bits);
    // Elsewhere, "dummy" is a common name for a motor.
    if (const std::optional<double> dummy = number_in(own, "dummy")) {
      stated.dummy = Dummy{*dummy, std::fmax(number_in(own, "delta_dummy").value_or(0), 0)};
    }
    stated.flags_invalid_pixels = is_dectris_ && !(channel.underload.at(0, 0) < -3);
    channel.format = narrowed(channel.format, stated);
  }

  std::optional<StatedFlat> pending_flat(const Groups& groups) {
    const auto first_promised = [&](std::initializer_list<const char*> names) {
      for (const Node& group : groups) {
        for (const char* name : names) {
          if (Node node = group / name; node.is_broken_link() || node.holds_values()) return node;
        }
      }
      return Node();
    };
    const Node applied = first_promised({"flatfield_applied", "flatfield_correction_applied"});
    if (!applied.is_broken_link() && applied.number() != 0 &&
        lower_case(applied.text()) != "false") {
      return std::nullopt;
    }
    const Node flat = first_promised({"flatfield"});
    if (!flat.found() && !flat.is_broken_link()) return std::nullopt;
    result_.files.push_back(flat.file());
    std::string problem = flat.found() ? opener_.lost_sources(flat) : absence_of(flat, "flatfield");
    if (!applied.found()) problem = absence_of(applied, "flatfield_applied");
    return StatedFlat{flat.name(), is_dectris_, opener_.options().trust.pixels,
                      [problem, file = flat.file(), path = flat.path()] {
                        if (!problem.empty()) throw InputError(problem);
                        return read_flat(file, path);
                      }};
  }

  // A single number is a placeholder.
  bool is_mask(const Node& array) const {
    return array.found() && (count_of(array.dimensions()) > 1 || shape_.pixels() == 1);
  }

  void add_mask(const Node& mask, MaskBits bits, ChannelDescription& channel) {
    const Sizes sizes = mask.dimensions();
    if (!is_mask(mask)) return;
    const size_t axes = image_axes(sizes, shape_);
    if (axes == 0) {
      return refuse(fmt::format("the pixel mask {} is {}, but the frames are {}", mask.name(),
                                fmt::join(sizes, " x "), to_string(shape_)),
                    Forgone::mask);
    }
    const int64_t entries = count_of(std::span(sizes).first(sizes.size() - axes));
    // Those of the exposures do not go with the darks that lie beside them.
    if (entries > 1 && names_a_correction(site_->holders[0].name)) return;
    // There may be several channels, and a scan that was cut short.
    if (entries > 16 * count_of(leading_) + 65'536) {
      return refuse(mask.name() + " holds far more masks than there are frames", Forgone::mask);
    }
    if (bits.masked == cxi_bits.masked && entries >= count_of(leading_)) {
      bits.overload = cxi_saturated_bit;
      bits.masked &= ~cxi_saturated_bit;
    }
    try {
      channel.masks.push_back({mask.file(), mask.path(), opener_.masks(mask, axes, shape_, bits),
                               rule_for(mask, entries)});
    } catch (const std::runtime_error& error) {
      refuse(error.what(), Forgone::mask);
    }
  }

  void read_masks(const Groups& groups, const Node& detector, ChannelDescription& channel) {
    for (const Node& group : groups) {
      const Node mask = field(group, "pixel_mask", Forgone::mask);
      add_mask(mask, nxmx_bits, channel);
      if (is_mask(mask)) break;
    }
    for (const Node& group : groups) {
      if (group.path().find("/detectorSpecific") != std::string::npos) continue;
      for (const std::string& name : group.children()) {
        if (without_numbers(name) != "pixel_mask_#") continue;
        add_mask(field(group, name, Forgone::mask), nxmx_bits, channel);
      }
    }
    const bool is_cxi = site_->is_cxi();
    MaskBits plain = is_cxi ? cxi_bits : MaskBits{};
    plain.may_be_inverted = !opener_.options().trust.mask;
    Groups beside = {detector};
    for (const Site::Holder& holder : site_->holders) {
      if (holder.group.path() == detector.path()) continue;
      add_mask(field(holder.group, "pixel_mask", Forgone::mask), nxmx_bits, channel);
      if (holder.name != "mask") beside.push_back(holder.group);
      // NXcanSAS names it in an attribute.
      if (const std::string name = holder.group.attribute("mask"); !name.empty()) {
        add_mask(field(holder.group, name, Forgone::mask), plain, channel);
      }
    }
    for (const Node& group : beside) {
      const Node mask = field(group, "mask", Forgone::mask);
      if (is_cxi || image_axes(mask.dimensions(), shape_) > 0) add_mask(mask, plain, channel);
      if (is_cxi) add_mask(field(group, "mask_shared", Forgone::mask), plain, channel);
    }
  }

  void read_scaling(const Node& detector) {
    std::vector<std::pair<Node, std::string>> prefixes;
    for (const auto& [group, name] : site_->holders) {
      prefixes.emplace_back(group, name + "_");
      const std::string signal = group.attribute("signal");
      if (signal != name && name != "data") continue;
      if (name != "data" && !(group / "data").found()) prefixes.emplace_back(group, "data_");
      // The older names, which are the signal's.
      if ((signal.empty() || signal == name) && group.attribute("NX_class") == "NXdata") {
        prefixes.emplace_back(group, "");
      }
    }
    if (site_->holders[0].name == "data") prefixes.emplace_back(detector, "data_");
    const auto read = [&](const char* suffix, double neutral) {
      for (const auto& [group, prefix] : prefixes) {
        const Node array = field(group, prefix + suffix, Forgone::other);
        // A lone list called "offset" is more likely a motor.
        const bool is_motor = prefix.empty() && array.dimensions().size() == 1 && !array.number() &&
                              !(group / "scaling_factor").found();
        if (!array.found() || is_motor) continue;
        StatedNumbers numbers = numbers_in(array, true);
        if (numbers.values.size() != 1) return numbers;
        if (!std::isfinite(numbers.values[0]))
          refuse(array.name() + " is not finite", Forgone::other);
        return std::isfinite(numbers.values[0]) && numbers.values[0] != neutral ? numbers
                                                                                : StatedNumbers{};
      }
      return StatedNumbers{};
    };
    result_.offset = read("offset", 0);
    result_.factor = read("scaling_factor", 1);
  }

  Sizes leading_;
  Shape shape_;
  Opener& opener_;
  std::vector<std::string> names_;  // of the channels
  const Site* site_ = nullptr;
  bool is_dectris_ = false;
  PixelDescription result_;
};

}  // namespace

std::shared_ptr<const PixelDescription> describe_pixels(std::span<const Site> sites,
                                                        const std::vector<int64_t>& dimensions,
                                                        Opener& opener) {
  if (sites.empty()) return nullptr;
  return std::make_shared<PixelDescription>(PixelFields(dimensions, opener).read(sites));
}

}  // namespace ringsum::hdf5
