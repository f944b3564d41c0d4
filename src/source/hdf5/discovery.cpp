#include "source/hdf5/discovery.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <set>

#include "common/limits.hpp"
#include "source/hdf5/sample_type.hpp"
#include "source/names.hpp"
#include "source/scan.hpp"

namespace ringsum::hdf5 {
namespace {

// Only the finds of the highest rank compete.
enum class Rank : uint8_t { correction, array, array_stack, image, image_stack };

struct Find {
  std::string path;
  Rank rank;
  std::vector<int64_t> sizes;  // empty for numbered links
};

bool holds_only_metadata(const std::string& group) {
  static const std::set<std::string, std::less<>> names = {"ndattributes",    "metadata",
                                                           "positioners",     "positioners_start",
                                                           "transformations", "_dectris"};
  return names.contains(in_lower_case(group)) || group.starts_with("detectorModule_");
}

std::optional<Rank> rank_of(const Node& group, const std::string& name, const Node& dataset) {
  const std::vector<int64_t> sizes = dataset.dimensions();
  if (sizes.size() < 2 || sizes.back() < 2 || sizes.end()[-2] < 2) return std::nullopt;
  const std::string interpretation = dataset.attribute("interpretation");
  if (interpretation == "spectrum" || !sample_type_of(dataset.id())) return std::nullopt;
  if (names_a_correction(name) || group.path().ends_with("/detectorSpecific")) {
    return Rank::correction;
  }
  const bool is_stack = sizes.size() > 2;
  const bool is_marked = name == "data" || interpretation == "image" ||
                         group.attribute("signal") == name ||
                         (is_stack && group.path().ends_with("/measurement"));
  if (is_marked) return is_stack ? Rank::image_stack : Rank::image;
  return is_stack ? Rank::array_stack : Rank::array;
}

class Search {
 public:
  explicit Search(const Node& start) { visit(start, "", 0); }

  const std::vector<Find>& finds() const { return finds_; }
  const std::string& broken_link() const { return broken_link_; }

 private:
  void visit(const Node& group, const std::string& path, int depth) {
    if (depth > 4 * limits::link_depth || !seen_.insert(group.identity()).second) return;
    if (!(group / "data").is_dataset() && !numbered_links(group).empty()) {
      finds_.push_back({path, Rank::image_stack, {}});
      return;
    }
    // Bliss and Lima list every detector here, which spares us their thousands of other objects.
    const size_t before = finds_.size();
    if (const Node list = group / "measurement"; list.is_group()) {
      visit(list, path + "/measurement", depth + 1);
      const auto added = std::span(finds_).subspan(before);
      if (std::ranges::find(added, Rank::image_stack, &Find::rank) != added.end()) return;
    }
    const bool has_frames = (group / "data").is_dataset();
    for (const std::string& name : group.children()) {
      if (holds_only_metadata(name) || (has_frames && name.starts_with("data_0"))) continue;
      visit_child(group, name, fmt::format("{}/{}", path, name), depth);
    }
  }

  void visit_child(const Node& group, const std::string& name, const std::string& path, int depth) {
    const Node child = group / name;
    if (child.is_group()) return visit(child, path, depth + 1);
    if (child.is_dataset()) {
      const std::optional<Rank> rank = rank_of(group, name, child);
      if (rank && seen_.insert(child.identity() + static_cast<char>(*rank)).second) {
        finds_.push_back({path, *rank, child.dimensions()});
      }
    } else if (child.is_broken_link() && (broken_link_.empty() || name == "data")) {
      broken_link_ = fmt::format("{} leads to {}: {}", path, child.name(), child.fault().cause);
    }
  }

  std::vector<Find> finds_;
  std::set<std::string> seen_;
  std::string broken_link_;
};

std::vector<Find> best_of(std::vector<Find> finds) {
  if (finds.empty()) return finds;
  const Rank best = std::ranges::max(finds, {}, &Find::rank).rank;
  std::erase_if(finds, [&](const Find& find) { return find.rank != best; });
  return finds;
}

[[noreturn]] void refuse_several(const std::vector<Find>& finds, const std::string& label) {
  constexpr size_t shown = 20;
  const std::string prefix = label.find("::") == label.npos ? label + "::" : label;
  std::string message =
      label + " holds several sets of images; name one of them, or several with a * in the path:";
  for (const Find& find : std::span(finds).first(std::min(shown, finds.size()))) {
    message += "\n  " + prefix + find.path;
    for (size_t i = 0; i < find.sizes.size(); ++i) {
      message += fmt::format("{}{}", i == 0 ? "  " : " x ", find.sizes[i]);
    }
  }
  if (finds.size() > shown) message += fmt::format("\n  and {} more", finds.size() - shown);
  throw ChoiceNeeded(message);
}

void expect_found(const Node& node) {
  if (!node.found()) throw InputError(node.file().string() + ": " + node.fault().cause);
}

}  // namespace

std::string find_frames(const Node& start, const std::string& label) {
  expect_found(start);
  const Search search(start);
  const std::vector<Find> finds = best_of(search.finds());
  if (finds.empty() || finds[0].rank == Rank::correction) {
    if (search.broken_link().empty()) throw NoFrames(label + " holds no frames");
    throw InputError(label + " holds no frames that can be reached: " + search.broken_link());
  }
  if (finds.size() > 1) refuse_several(finds, label);
  return finds[0].path;
}

Node find_image(const Node& start, bool is_mask) {
  expect_found(start);
  if (start.is_dataset()) return start;
  std::vector<Find> finds = Search(start).finds();
  std::erase_if(finds, [](const Find& find) { return find.sizes.empty(); });
  const auto is_named_mask = [](const Find& find) {
    return in_lower_case(find.path.substr(find.path.rfind('/'))).find("mask") != std::string::npos;
  };
  if (is_mask && std::ranges::any_of(finds, is_named_mask)) {
    std::erase_if(finds, std::not_fn(is_named_mask));
  }
  finds = best_of(finds);
  const std::string label = start.path() == "/" ? start.file().string() : start.name();
  if (finds.empty()) throw InputError(label + " holds no image");
  if (finds.size() > 1) refuse_several(finds, label);
  return start / finds[0].path.substr(1);
}

std::vector<std::string> match_paths(const Node& root, const std::string& pattern) {
  std::vector<std::string> paths = {""};
  for (const std::string step : std::filesystem::path(pattern).relative_path()) {
    if (step.empty()) continue;
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      for (const std::string& name : (root / path).children()) {
        if (fnmatch(step.c_str(), name.c_str(), 0) == 0)
          longer.push_back(fmt::format("{}/{}", path, name));
      }
    }
    paths = std::move(longer);
  }
  return paths;
}

std::vector<std::string> numbered_links(const Node& group) {
  std::vector<std::string> names = group.children();
  std::erase_if(names, [](const std::string& name) {
    return name.size() != std::size("data_000001") - 1 || without_numbers(name) != "data_#";
  });
  return names;
}

}  // namespace ringsum::hdf5
