#include "source/hdf5/channels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/names.hpp"
#include "common/text.hpp"

namespace ringsum::hdf5 {
namespace {

// No detector has more thresholds, so a longer axis without names belongs to the scan.
constexpr int64_t most_channels = 8;

// An array, or in CXI and older NeXus one text with separators.
std::string attribute_for_axis(const Node& object, const char* name, size_t axis) {
  if (!object.found()) return "";
  std::vector<std::string> texts = string_attributes(object.id(), name);
  while (!texts.empty() && texts.back().find_first_of(":,") != std::string::npos) {
    const size_t at = texts.back().find_first_of(":,");
    texts.push_back(texts.back().substr(at + 1));
    texts.end()[-2].resize(at);
  }
  if (axis < texts.size()) return texts[axis] == "." ? "" : texts[axis];
  const auto numbers = number_attributes(object.id(), name);
  return axis < numbers.size() ? fmt::format("{}", numbers[axis]) : "";
}

std::string stated_for_axis(std::span<const Site> sites, const Node& frames, const char* name,
                            size_t axis) {
  for (const Site& site : sites) {
    for (const Site::Holder& holder : site.holders) {
      if (auto text = attribute_for_axis(holder.group, name, axis); !text.empty()) return text;
    }
  }
  return attribute_for_axis(frames, name, axis);
}

bool lists_modules(const Site& site, int64_t count) {
  const Node detector = site.detector_group();
  for (const Node& group : {site.holders[0].group, detector}) {
    if ((group / "module_identifier").dimensions() == std::vector{count}) return true;
  }
  // In NXmx, a module's origin then begins with its index.
  return std::ranges::any_of(detector.children(), [&](const std::string& name) {
    const std::vector<double> origin = (detector / name / "data_origin").numbers();
    return origin.size() == 3 && origin[0] > 0;
  });
}

std::optional<size_t> module_axis(std::span<const Site> sites, const Node& frames,
                                  const std::vector<int64_t>& sizes) {
  for (size_t axis = 0; axis + 2 < sizes.size(); ++axis) {
    const std::string label = lower_case(stated_for_axis(sites, frames, "axes", axis));
    for (const char* name : {"module", "modules", "module_identifier", "module_id", "module_index",
                             "module_number", "panel"}) {
      if (label == name) return axis;
    }
  }
  if (sizes.size() < 4) return std::nullopt;
  const auto lists = [&](const Site& site) { return lists_modules(site, sizes.end()[-3]); };
  return std::ranges::any_of(sites, lists) ? std::optional(sizes.size() - 3) : std::nullopt;
}

// By name, or else by number from 0.
int64_t number_of(const std::string& choice, const std::vector<std::string>& names, int64_t count) {
  const auto named = std::ranges::find(names, choice);
  if (named != names.end()) return named - names.begin();
  for (int64_t number = 0; number < count; ++number) {
    if (choice == std::to_string(number)) return number;
  }
  return -1;
}

[[noreturn]] void refuse(const Scan& scan, const std::string& choice, int64_t count) {
  const std::string choices =
      scan.channels.empty()
          ? fmt::format(
                "0 to {}, or --channel all if that axis is part of the scan, or --channel "
                "modules if it runs over the detector's modules",
                count - 1)
          : fmt::format("{}", fmt::join(scan.channels, ", "));
  throw ChoiceNeeded(fmt::format("{} has {} channels{}; choose one with --channel: {}", scan.name(),
                                 count, choice.empty() ? "" : ", but none called " + choice,
                                 choices));
}

}  // namespace

std::vector<std::string> channel_names(std::span<const Site> sites, int64_t count) {
  for (const Site& site : sites) {
    for (const Site::Holder& holder : site.holders) {
      const Node field = holder.group / "channel";
      if (!field.is_dataset()) continue;
      if (auto names = read_strings(field.id()); std::ssize(names) == count) return names;
    }
  }
  return {};
}

bool stack_modules(std::span<const Site> sites, const Node& frames, Opener& opener, Scan& scan) {
  const SourceOptions& options = opener.options();
  const std::optional<std::string>& wanted = options.channel;
  if ((wanted && wanted != "modules") || !frames.is_dataset()) return false;
  const StackPointer stack = scan.ranges[0].stack;
  const std::vector<int64_t>& sizes = stack->dimensions();
  std::optional<size_t> axis = module_axis(sites, frames, sizes);
  if (!axis && sizes.size() > 2 &&
      (wanted || stacks_up_to(sizes, options.stacked_shape) ||
       (options.modules > 0 && sizes.end()[-3] >= options.modules &&
        (sizes.size() > 3 || options.modules > 1)))) {
    axis = sizes.size() - 3;
  }
  if (!axis) return false;
  const StackPointer merged = *axis + 3 == sizes.size() ? opener.open_merged(frames) : nullptr;
  scan.ranges = {whole(merged ? merged : modules_above_each_other(stack, *axis))};
  scan.notices.push_back(
      fmt::format("the {} modules of {} lie one above the other, in frames of {}", sizes[*axis],
                  scan.name(), to_string(scan.shape())));
  return true;
}

void choose_channel(std::span<const Site> sites, const Node& frames,
                    const std::optional<std::string>& wanted, Scan& scan) {
  if (wanted == "all") return;
  const auto by_rank = [](const StackRange& range) { return range.stack->dimensions().size(); };
  const std::vector<int64_t> sizes = std::ranges::max(scan.ranges, {}, by_rank).stack->dimensions();
  if (sizes.size() < 4) {
    if (wanted) throw ChoiceNeeded("--channel was given, but " + scan.name() + " has no channels");
    return;
  }
  const size_t axis = sizes.size() - 3;
  const int64_t count = sizes[axis];
  scan.channels = channel_names(sites, count);

  const std::string label = stated_for_axis(sites, frames, "axes", axis);
  // A CXI file has one axis for its shots.
  const bool is_long = count > most_channels && std::ranges::none_of(sites, &Site::is_cxi);
  const bool is_scan_axis = scan.channels.empty() && (label.empty() ? is_long : label != "channel");
  if (count == 0 || (!wanted && is_scan_axis)) return;
  const std::string choice =
      wanted.value_or(count == 1 ? "0" : stated_for_axis(sites, frames, "default_slice", axis));
  const int64_t number = number_of(choice, scan.channels, count);
  if (number < 0) refuse(scan, choice, count);

  scan.channel = scan.channels.empty() ? std::to_string(number) : scan.channels[number];
  if (!wanted && count > 1) {
    scan.notices.push_back(fmt::format("{} has {} channels; its default, {}, is taken", scan.name(),
                                       count, scan.channel));
  }
  for (StackRange& range : scan.ranges) {
    range = {range.stack, range.stack->image_count() / count, number, count};
  }
}

}  // namespace ringsum::hdf5
