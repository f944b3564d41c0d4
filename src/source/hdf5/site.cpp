#include "source/hdf5/site.hpp"

#include <algorithm>

#include "source/names.hpp"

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

bool is_detector(const Node& group) {
  return group.is_group() && (is_named(name_in(group.path()), "detector") ||
                              group.attribute("NX_class") == "NXdetector");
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

bool Site::is_cxi() const {
  return (root / "cxi_version").found() ||
         in_lower_case(root.file().extension().native()) == ".cxi";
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
    if (!child.is_group() || !is_instrument(child, name)) continue;
    for (const std::string& part_name : child.children()) {
      const Node part = child / part_name;
      if (part.is_broken_link()) listing.broken_links.push_back(tidy(path + '/' += part_name));
      if (is_detector(part) || (part.is_group() && part_name == "detector")) {
        listing.detectors.push_back(tidy(path + '/' += part_name));
      }
    }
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
    if (name_in(detector) == "detector" || !data.found()) unclaimed.push_back(detector);
  }
  if (!may_guess) return;
  for (const std::string& name :
       {name_in(path), name_in(parent_of(path)), std::string("detector")}) {
    const auto named = std::ranges::find(unclaimed, name, name_in);
    if (named != unclaimed.end()) unclaimed = {std::string(*named)};
  }
  if (unclaimed.size() > 1) {
    const std::vector<int64_t> sizes = frames.dimensions();
    std::erase_if(unclaimed, [&](const auto& other) { return !has_mask_for(root / other, sizes); });
  }
  if (unclaimed.size() == 1) {
    site.detector = unclaimed[0];
  } else if (unclaimed.size() > 1) {
    site.rivals = unclaimed;
  } else {
    // The lost frames of another scan say nothing of these.
    for (const std::string& broken : listing.broken_links) {
      if (!(without_numbers(path) + "/").starts_with(without_numbers(broken) + "/")) {
        site.out_of_reach = root / broken;
        break;
      }
    }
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
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace ringsum::hdf5
