#include "source/hdf5/channels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace ringsum::hdf5 {
namespace {

// No detector has more thresholds, so a longer axis without names belongs to the scan.
constexpr int64_t most_channels = 8;

std::string attribute_for_axis(const Node& group, const char* name, size_t axis) {
  const auto texts = string_attributes(group.id(), name);
  if (axis < texts.size()) return texts[axis] == "." ? "" : texts[axis];
  const auto numbers = number_attributes(group.id(), name);
  return axis < numbers.size() ? fmt::format("{}", numbers[axis]) : "";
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
          ? fmt::format("0 to {}, or --channel all if that axis is part of the scan", count - 1)
          : fmt::format("{}", fmt::join(scan.channels, ", "));
  throw ChoiceNeeded(fmt::format("{} has {} channels{}; choose one with --channel: {}", scan.name(),
                                 count, choice.empty() ? "" : ", but none called " + choice,
                                 choices));
}

}  // namespace

void choose_channel(const Node& group, const std::optional<std::string>& wanted, Scan& scan) {
  if (wanted == "all") return;
  const auto by_rank = [](const Stretch& stretch) { return stretch.stack->dimensions().size(); };
  const std::vector<int64_t> sizes =
      std::ranges::max(scan.stretches, {}, by_rank).stack->dimensions();
  if (sizes.size() < 4) {
    if (wanted) throw ChoiceNeeded("--channel was given, but " + scan.name() + " has no channels");
    return;
  }
  const size_t axis = sizes.size() - 3;
  const int64_t count = sizes[axis];
  if (const Node names = group / "channel"; names.is_dataset())
    scan.channels = read_strings(names.id());
  if (std::ssize(scan.channels) != count) scan.channels.clear();

  const std::string label = attribute_for_axis(group, "axes", axis);
  const bool is_scan_axis =
      scan.channels.empty() && (label.empty() ? count > most_channels : label != "channel");
  if (count == 0 || (!wanted && is_scan_axis)) return;
  const std::string choice =
      wanted.value_or(count == 1 ? "0" : attribute_for_axis(group, "default_slice", axis));
  const int64_t number = number_of(choice, scan.channels, count);
  if (number < 0) refuse(scan, choice, count);

  scan.channel = scan.channels.empty() ? std::to_string(number) : scan.channels[number];
  if (!wanted && count > 1) {
    scan.notices.push_back(fmt::format("{} has {} channels; its default, {}, is taken", scan.name(),
                                       count, scan.channel));
  }
  for (Stretch& stretch : scan.stretches) {
    stretch = {stretch.stack, stretch.stack->planes() / count, number, count};
  }
}

}  // namespace ringsum::hdf5
