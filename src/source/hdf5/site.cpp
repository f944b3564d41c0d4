#include "source/hdf5/site.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/names.hpp"
#include "common/text.hpp"

namespace ringsum::hdf5 {
namespace {

// Data files hold their frames and nothing else. Seeing that halves the cost of opening thousands.
bool holds_nothing_else(const Node& root, const std::string& path) {
  Node group = root;
  for (size_t start = 1; !group.has_several_children();) {
    const size_t end = path.find('/', start);
    if (end == path.npos) return true;
    group = group / std::string_view(path).substr(start, end - start);
    start = end + 1;
  }
  return false;
}

// CXI has no classes, and numbers its groups instead.
bool is_named(const std::string& name, const std::string& word) {
  return name == word || without_numbers(name) == word + "_#";
}

bool has_any(const Node& group, std::initializer_list<std::string> names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    const Node field = group / name;
    return field.found() || field.is_broken_link();
  });
}

bool speaks_of_pixels(const Node& group) {
  return has_any(group, {"pixel_mask", "detectorSpecific", "saturation_value", "underload_value",
                         "bit_depth_image"});
}

bool is_instrument(const Node& group, const std::string& name) {
  return is_named(name, "instrument") || group.attribute("NX_class") == "NXinstrument";
}

bool may_be_an_instrument(const std::string& entry, const std::string& name) {
  if (is_named(name, "instrument") || is_named(name, "detector")) return true;
  constexpr const char* others[] = {"data", "sample", "user", "measurement", "monitor", "notes"};
  return entry != "/" &&
         std::ranges::none_of(others, [&](const char* word) { return is_named(name, word); });
}

bool has_mask_for(const Node& detector, const std::vector<int64_t>& frames) {
  for (const char* name : {"pixel_mask", "detectorSpecific/pixel_mask", "mask"}) {
    const std::vector<int64_t> sizes = (detector / name).dimensions();
    if (sizes.size() < 2) continue;
    if (frames.size() < 2 || std::equal(sizes.end() - 2, sizes.end(), frames.end() - 2))
      return true;
  }
  return false;
}

}  // namespace

bool is_detector(const Node& group) {
  return group.is_group() && (is_named(name_in(group.path()), "detector") ||
                              group.attribute("NX_class") == "NXdetector");
}

bool Site::is_cxi() const {
  return (root / "cxi_version").found() || lower_case(root.file().extension().native()) == ".cxi";
}

std::string entry_around(const Node& root, const std::string& path) {
  std::string outermost = path;
  for (; parent_of(outermost) != "/"; outermost = parent_of(outermost)) {
    if ((root / outermost / "instrument").is_group()) return outermost;
  }
  const Node group = root / outermost;
  if (!group.is_group()) return "/";
  if ((group / "instrument").is_group()) return outermost;
  for (std::string entry = parent_of(path); entry.size() > outermost.size();
       entry = parent_of(entry)) {
    if ((root / entry).attribute("NX_class") == "NXentry") return entry;
  }
  return outermost;
}

void SiteFinder::Listing::add_parts(const Node& group, const std::string& path, int depth) {
  for (const std::string& name : group.children()) {
    const Node part = group / name;
    const std::string part_path = tidy(path + '/' += name);
    if (part.is_broken_link() && depth == 0) broken_links.push_back(part_path);
    if (!part.is_group()) continue;
    const std::string kind = part.attribute("NX_class");
    if (name == "detector" || is_detector(part) || (kind.empty() && speaks_of_pixels(part))) {
      detectors.push_back(part_path);
    } else if (depth == 0 && name != "NDAttributes" && !name.starts_with("positioners") &&
               (kind.empty() || kind == "NXdetector_group" || kind == "NXinstrument")) {
      add_parts(part, part_path, 1);
    }
  }
}

const SiteFinder::Listing& SiteFinder::listing_of(const Node& root, const std::string& entry) {
  const auto [known, fresh] = listings_.try_emplace(root.file().string() + "::" + entry);
  Listing& listing = known->second;
  if (!fresh) return listing;
  const Node group = root / entry;
  for (const std::string& name : group.children()) {
    if (without_numbers(name) == "data_#") continue;  // there may be thousands, in as many files
    const Node child = group / name;
    const std::string path = tidy(entry + '/' += name);
    if (child.is_broken_link() && may_be_an_instrument(entry, name)) {
      listing.broken_links.push_back(path);
    }
    if (is_detector(child)) listing.detectors.push_back(path);
    if (child.is_group() && is_instrument(child, name)) listing.add_parts(child, path, 0);
  }
  return listing;
}

void SiteFinder::find_detector(Site& site, const std::string& path, const Node& frames,
                               bool may_guess) {
  const Node& root = site.root;
  const bool shares_one =
      !(root / site.entry / "instrument").found() && (root / "instrument").found();
  const Listing& listing = listing_of(root, shares_one ? "/" : site.entry);
  const std::string identity = listing.detectors.empty() ? "" : frames.identity();
  std::vector<std::string> unclaimed;
  for (const std::string& detector : listing.detectors) {
    const Node data = root / detector / "data";
    if (path.starts_with(detector + "/") || data.identity() == identity) {
      site.detector = detector;
      if (may_guess || data.identity() == identity) return;
      site.detector.clear();
    }
    // The entry's plot and its only detector may each have a virtual dataset of the same frames.
    const bool has_a_copy = listing.detectors.size() == 1 && frames.is_dataset() &&
                            parent_of(path) == tidy(site.entry + "/data") &&
                            data.dimensions() == frames.dimensions();
    if (name_in(detector) == "detector" || !data.found() || has_a_copy) {
      unclaimed.push_back(detector);
    }
  }
  if (!may_guess) return;
  bool is_known_by_name = false;
  for (const std::string& name :
       {name_in(path), name_in(parent_of(path)), std::string("detector")}) {
    const auto named = std::ranges::find(unclaimed, name, name_in);
    if (named == unclaimed.end()) continue;
    unclaimed = {std::string(*named)};
    is_known_by_name = true;
  }
  if (unclaimed.size() > 1) {
    const std::vector<int64_t> sizes = frames.dimensions();
    std::erase_if(unclaimed, [&](const auto& other) { return !has_mask_for(root / other, sizes); });
  }
  if (unclaimed.size() > 1) {
    site.rivals = unclaimed;
    return;
  }
  if (unclaimed.size() == 1) {
    site.detector = unclaimed[0];
    // Otherwise it may be a diode, which is left only because the frames' own group is lost.
    if (is_known_by_name || speaks_of_pixels(site.detector_group())) return;
  }
  // The lost frames of another scan say nothing of these.
  for (const std::string& broken : listing.broken_links) {
    if (!(without_numbers(path) + "/").starts_with(without_numbers(broken) + "/")) {
      site.out_of_reach = root / broken;
      return;
    }
  }
}

// The signals of the entry's groups that state a mask or scaling.
const SiteFinder::Signals& SiteFinder::annotated_signals(const Node& root,
                                                         const std::string& entry) {
  const auto [known, fresh] = signals_.try_emplace(root.file().string() + "::" + entry);
  if (!fresh) return known->second;
  const Node parent = root / entry;
  for (const std::string& name : parent.children()) {
    if (name.starts_with("data_0") || is_named(name, "instrument")) continue;
    const Node group = parent / name;
    if (!group.is_group()) continue;
    std::string signal = group.attribute("signal");
    if (signal.empty()) signal = std::string("data");
    if (group.attribute("mask").empty() &&
        !has_any(group, {"mask", "pixel_mask", "offset", "scaling_factor", signal + "_offset",
                         signal + "_scaling_factor"})) {
      continue;
    }
    known->second.emplace((group / signal).identity(),
                          fmt::format("{}/{}/{}", entry, name, signal));
  }
  return known->second;
}

// What is said beside one name of the frames holds under their other names too.
void SiteFinder::add_other_holders(Site& site, const Node& frames) {
  const auto add = [&](const std::string& path) {
    const Node group = site.root / parent_of(path);
    const auto is_it = [&](const Site::Holder& holder) {
      return holder.group.path() == group.path() && holder.name == name_in(path);
    };
    if (std::ranges::none_of(site.holders, is_it)) site.holders.push_back({group, name_in(path)});
  };
  const Signals& signals = annotated_signals(site.root, site.entry);
  if (!signals.empty()) {
    const auto [first, last] = signals.equal_range(frames.identity());
    for (auto signal = first; signal != last; ++signal) add(signal->second);
  }
  if (site.holders[0].name != "data" && !site.detector.empty() &&
      (site.detector_group() / "data").identity() == frames.identity()) {
    add(site.detector + "/data");
  }
}

std::vector<Site> SiteFinder::find(std::span<const Place> places, const Node& frames,
                                   const std::filesystem::path& described) {
  std::vector<Site> sites;
  for (auto first = places.begin(), last = first; first != places.end(); first = last) {
    const Node& root = first->root;
    last = std::find_if(first, places.end(),
                        [&](const Place& place) { return place.root.file() != root.file(); });
    // Even a group that holds nothing else may name the axes of an input's own frames.
    if (!frames.is_group() && holds_nothing_else(root, first->path) &&
        (!described.empty() || frames.dimensions().size() < 4)) {
      continue;
    }
    const bool is_described = root.file() == described;
    if (is_described && name_in(last[-1].path) != "data") continue;
    Site site{root, {}, entry_around(root, first->path)};
    for (const Place& place : std::span(first, last)) {
      const std::string group = frames.is_group() ? place.path : parent_of(place.path);
      site.holders.push_back({root / group, frames.is_group() ? "data" : name_in(place.path)});
      if (site.detector.empty() && is_detector(site.holders.back().group)) site.detector = group;
    }
    if (site.detector.empty()) find_detector(site, first->path, frames, !is_described);
    if (frames.is_dataset() && !is_described) add_other_holders(site, frames);
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace ringsum::hdf5
