#include "source/hdf5/scanner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/input_name.hpp"
#include "common/names.hpp"
#include "source/hdf5/bliss.hpp"
#include "source/hdf5/channels.hpp"
#include "source/hdf5/dectris_master.hpp"
#include "source/hdf5/describe.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum::hdf5 {
namespace fs = std::filesystem;
namespace {

bool is_our_output(const Node& root) {
  return (root / "entry/definition").text().starts_with("NXazint") ||
         (root / "entry/reduction/program").text() == "ringsum" ||
         root.attribute("creator") == "ringsum --parts";
}

// All the ranges' frames, as one array.
std::vector<int64_t> dimensions_of(const Scan& scan) {
  const auto by_rank = [](const StackRange& range) { return range.stack->dimensions().size(); };
  std::vector<int64_t> sizes = std::ranges::max(scan.ranges, {}, by_rank).stack->dimensions();
  if (scan.ranges.size() == 1) return sizes;
  if (sizes.size() == 2) sizes.insert(sizes.begin(), 1);
  sizes[0] = scan.frames();
  for (size_t axis = 1; axis + 2 < sizes.size(); ++axis)
    sizes[0] /= std::max<int64_t>(sizes[axis], 1);
  return sizes;
}

// Copies into the scan what is shown of its descriptions, and the files that they need.
void summarise(Scan& scan) {
  std::set<const PixelDescription*> seen;
  std::set<const MaskSet*> masks;
  std::set<fs::path> files;
  for (const StackRange& range : scan.ranges) {
    std::vector<const PixelDescription*> descriptions;
    range.stack->list_descriptions(descriptions);
    for (const PixelDescription* description : descriptions) {
      if (!seen.insert(description).second) continue;
      const ChannelDescription& channel = description->channel_of(range.first_image);
      scan.bounds = narrowed(scan.bounds, channel.format_of(0));
      for (const StatedMask& mask : channel.masks) {
        if (masks.insert(mask.set.get()).second) scan.masks.push_back({mask.file, mask.dataset});
      }
      files.insert(description->files.begin(), description->files.end());
      std::ranges::copy(description->warnings, std::back_inserter(scan.warnings));
    }
  }
  files.erase(scan.file);
  scan.other_files.assign(files.begin(), files.end());
}

void read_entry(const Node& root, Scan& scan) {
  const Node entry = root / scan.entry;
  if (const std::optional<BlissName> name = bliss_name(scan.entry)) scan.number = name->scan;
  scan.title = (entry / "title").text();
  scan.start_time = (entry / "start_time").text();
  scan.sample = (entry / "sample/name").text();
  for (const char* name : {"measurement", "instrument/positioners", "instrument/NDAttributes",
                           "instrument/detector/NDAttributes", "data", "sample/transformations",
                           "sample/goniometer"}) {
    const std::string path = tidy(scan.entry + "/" + name);
    const std::vector<std::string> children = (root / path).children();
    const bool only_frames = children.size() == 1 && path + "/" + children[0] == scan.dataset;
    if (!children.empty() && !only_frames) scan.value_groups.push_back(path);
  }
}

void find_groups(const Node& root, const std::vector<Site>& sites, Scan& scan) {
  scan.entry = "/";
  if (sites.empty() || sites[0].root.file() != scan.file) return;
  scan.entry = sites[0].entry;
  scan.detector = sites[0].detector;
  read_entry(root, scan);
}

// A DECTRIS data file says nothing of its pixels. The master beside it, if that links to it, does.
std::optional<Place> place_in_master(const Node& frames, Node& last_master) {
  const std::string stem = frames.file().stem();
  const size_t at = stem.rfind("_data_");
  if (at == stem.npos || without_numbers(stem.substr(at)) != "_data_#") return std::nullopt;
  const auto file = frames.file().parent_path() / (stem.substr(0, at) + "_master.h5");
  if (last_master.file() != file) last_master = Node::root(file);
  const Place place{last_master, "/entry/data/" + stem.substr(at + 1)};
  if ((place.root / place.path).identity() != frames.identity()) return std::nullopt;
  return place;
}

// Nothing says how many frames a lost scan held, so it is given its neighbour's.
Scan lost_scan(const Node& root, const std::string& path, const std::string& problem,
               const Scan& neighbour) {
  const Node node = root / path;
  Store store = place_of(node);
  if (node.found()) store.fault = {FrameStatus::damaged, problem};
  Scan scan =
      absent_scan(root, path, store, std::max<int64_t>(neighbour.frames(), 1), neighbour.shape());
  scan.warnings = {fmt::format("{} cannot be read; it is taken to hold {} frames, like {}",
                               scan.name(), scan.frames(), neighbour.dataset)};
  return scan;
}

// The other reader is told only what the dataset's own file says of its pixels.
bool is_described_elsewhere(const Scan& scan) {
  std::vector<const PixelDescription*> descriptions;
  scan.ranges[0].stack->list_descriptions(descriptions);
  return std::ranges::any_of(descriptions, [&](const PixelDescription* said) {
    const ChannelDescription& channel = said->channels[0];
    return said->files[0] != scan.file &&
           (said->scales() || !channel.masks.empty() || !channel.saturation.values.empty());
  });
}

}  // namespace

Scan absent_scan(const Node& root, const std::string& path, const Store& store, int64_t frames,
                 Shape shape) {
  Scan scan;
  scan.file = root.file();
  scan.dataset = path;
  scan.entry = entry_around(root, path);
  if (scan.entry == "/") scan.entry = path.substr(0, path.find('/', 1));
  scan.ranges = {whole(absent_stack({frames, shape.rows, shape.columns}, store))};
  read_entry(root, scan);
  return scan;
}

bool needs_other_reader(const std::string& file, const std::string& path) {
  const int64_t before = times_too_new();
  SourceOptions options;
  options.channel = "all";
  bool needs_one = false;
  try {
    const std::vector<Scan> scans = Scanner(options).scan(file, path);
    if (is_described_elsewhere(scans[0])) return false;
    for (const Store* store : scans[0].stores()) {
      if (store->fault.any() && !store->fault.needs_newer_libhdf5) return false;
      const bool is_for_h5py = !store->codec.empty() || times_too_new() > before;
      needs_one |= store->fault.any() || (!store->refusal.empty() && is_for_h5py);
    }
  } catch (const InputError&) {
    return times_too_new() > before;
  }
  return needs_one;
}

std::vector<Scan> Scanner::scan(const fs::path& file, const std::string& path) {
  const Node root = Node::root(file);
  if (!root.found()) throw InputError(file.string() + ": " + root.fault().cause);
  const std::string& usual = opener_.options().dataset;
  if (path.empty()) {
    const bool has_usual = !usual.empty() && (root / usual).is_dataset();
    return {scan_at(root, has_usual ? tidy(usual) : locate_frames(root))};
  }
  if (has_wildcards(path) && !(root / path).found()) return scan_matches(root, path);
  return {scan_below(root, tidy(path))};
}

std::vector<Scan> Scanner::scan_matches(const Node& root, const std::string& pattern) {
  const std::vector<std::string> matches = match_paths(root, pattern);
  if (matches.empty())
    throw InputError("nothing in " + root.file().string() + " matches " + pattern);
  std::vector<Scan> scans(matches.size());
  std::vector<std::string> problems(matches.size());
  for (size_t i = 0; i < matches.size(); ++i) {
    try {
      scans[i] = scan_below(root, matches[i]);
    } catch (const ChoiceNeeded&) {
      throw;
    } catch (const NoFrames&) {
      throw;
    } catch (const InputError& error) {
      // What is there but holds no images was matched by a slip.
      const Node node = root / matches[i];
      if (node.is_dataset() && node.dimensions().size() < 2) throw;
      problems[i] = error.what();
    }
  }
  size_t neighbour = std::ranges::find(problems, "") - problems.begin();
  if (neighbour == problems.size()) throw InputError(problems[0]);
  for (size_t i = 0; i < matches.size(); ++i) {
    if (problems[i].empty()) {
      neighbour = i;
    } else {
      scans[i] = lost_scan(root, matches[i], problems[i], scans[neighbour]);
    }
  }
  return scans;
}

Scan Scanner::scan_below(const Node& root, const std::string& path) {
  const Node node = root / path;
  const std::string label = root.file().string() + "::" + path;
  if (!node.found()) {
    const std::string where = node.file() == root.file() ? "" : node.file().string() + ": ";
    throw InputError(fmt::format("{}: {}{}", label, where, node.fault().cause));
  }
  return scan_at(root, node.is_group() ? tidy(path + "/" + find_frames(node, label)) : path);
}

Scan Scanner::scan_elsewhere(
    const std::string& name,
    const std::function<StackPointer(const std::vector<int64_t>&)>& stand_in) {
  const InputName input = parse_input_name(name);
  const Node root = Node::root(input.file);
  Route route = root.route(input.path);
  if (!route.end.found()) throw InputError(name + ": " + route.end.fault().cause);
  route.places.insert(route.places.begin(), {root, tidy(input.path)});
  const StackPointer stack = stand_in(route.end.dimensions());
  const std::vector<Site> sites = opener_.sites().find(route.places, route.end);
  Scan scan;
  scan.file = root.file();
  scan.dataset = tidy(input.path);
  find_groups(root, sites, scan);
  scan.ranges = {
      whole(described_stack(stack, describe_pixels(sites, stack->dimensions(), opener_)))};
  return scan;
}

std::string Scanner::locate_frames(const Node& root) {
  const std::vector<std::string> entries = root.children();
  std::string series = without_numbers(root.file().native());
  for (const std::string& name : entries) series += "/" + name;
  // With several entries, frames may be in more of them than they were in the last file.
  if (entries.size() == 1 && series == last_series_ && (root / last_path_).is_dataset()) {
    return last_path_;
  }
  if (is_our_output(root))
    throw HoldsResults(root.file().string() + " holds integrated patterns, not frames");
  last_path_ = tidy(find_frames(root, root.file()));
  last_series_ = series;
  return last_path_;
}

Scan Scanner::scan_at(const Node& root, const std::string& path) {
  Scan scan;
  scan.file = root.file();
  scan.dataset = path;
  Route route = root.route(path);
  route.places.insert(route.places.begin(), {root, path});
  const Node& frames = route.end;
  const std::optional<Place> master =
      route.places.size() == 1 ? place_in_master(frames, last_master_) : std::nullopt;
  if (master) route.places.push_back(*master);
  const std::vector<Site> sites = opener_.sites().find(route.places, frames);
  find_groups(root, sites, scan);
  if (frames.is_group()) {
    const auto site =
        std::ranges::find_if(sites, [](const Site& s) { return !s.detector.empty(); });
    read_numbered_links(frames, site == sites.end() ? Node() : site->detector_group(), opener_,
                        scan);
  } else {
    scan.ranges = {whole(opener_.open(frames))};
  }
  const std::optional<std::string>& channel = opener_.options().channel;
  const bool has_modules = stack_modules(sites, frames, opener_, scan);
  const auto description = describe_pixels(sites, dimensions_of(scan), opener_);
  int64_t first_image = 0;
  for (StackRange& range : scan.ranges) {
    range.stack = described_stack(range.stack, description, first_image);
    first_image += range.stack->image_count();
  }
  if (!has_modules) choose_channel(sites, frames, channel, scan);
  summarise(scan);
  // The master links to this file, and is the one to keep if both are inputs.
  if (master) std::erase(scan.other_files, master->root.file());
  return scan;
}

}  // namespace ringsum::hdf5
