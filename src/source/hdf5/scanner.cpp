#include "source/hdf5/scanner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "source/hdf5/channels.hpp"
#include "source/hdf5/dectris_master.hpp"
#include "source/hdf5/discovery.hpp"
#include "source/names.hpp"

namespace ringsum::hdf5 {
namespace fs = std::filesystem;
namespace {

std::string tidy(const std::string& path) {
  std::string clean = (fs::path("/") / path).lexically_normal();
  if (clean.size() > 1 && clean.ends_with('/')) clean.pop_back();
  return clean;
}

std::string parent_of(const std::string& path) { return fs::path(path).parent_path(); }

bool is_our_output(const Node& root) {
  return (root / "entry/definition").text().starts_with("NXazint") ||
         (root / "entry/reduction/program").text() == "ringsum";
}

// Data files hold their frames and nothing else. Seeing that halves the cost of opening thousands.
bool holds_nothing_else(const Node& root, const std::string& path) {
  Node group = root;
  for (const std::string step : fs::path(path).relative_path()) {
    if (group.children().size() != 1) return false;
    group = group / step;
  }
  return group.is_dataset();
}

// The nearest group around the frames that describes an instrument, or else the outermost.
std::string entry_around(const Node& root, const std::string& dataset) {
  std::string entry = dataset;
  for (; parent_of(entry) != "/"; entry = parent_of(entry)) {
    if ((root / entry / "instrument").is_group()) return entry;
  }
  return (root / entry).is_group() ? entry : "/";
}

bool is_detector(const Node& group) { return group.attribute("NX_class") == "NXdetector"; }

std::string detector_of(const Node& root, const Scan& scan) {
  if (is_detector(root / parent_of(scan.dataset))) return parent_of(scan.dataset);
  const std::string instrument = tidy(scan.entry + "/instrument");
  const std::string frames = (root / scan.dataset).identity();
  const Node group = root / instrument;
  std::vector<std::string> unclaimed;
  for (const std::string& name : group.children()) {
    const Node child = group / name;
    if (name != "detector" && !is_detector(child)) continue;
    const Node data = child / "data";
    if (data.identity() == frames) return fmt::format("{}/{}", instrument, name);
    if (name == "detector" || !data.found()) unclaimed.push_back(name);
  }
  if (std::ranges::find(unclaimed, "detector") != unclaimed.end()) return instrument + "/detector";
  return unclaimed.size() == 1 ? instrument + "/" + unclaimed[0] : "";
}

// Notes the file that a field is in. One that is promised but out of reach gets a warning.
Node field(const Node& detector, const std::string& name, Scan& scan) {
  Node node = detector / name;
  if (node.file() != scan.file) scan.other_files.push_back(node.file());
  if (node.is_broken_link()) {
    scan.warnings.push_back(fmt::format("the {} of {} is not applied: {}: {}", name,
                                        scan.file.string(), node.file().string(),
                                        node.fault().cause));
  }
  return node;
}

void read_bounds(const Node& detector, Scan& scan) {
  for (const char* name :
       {"saturation_value", "detectorSpecific/saturation_value",
        "detectorSpecific/countrate_correction_count_cutoff",
        "detectorSpecific/detectorModule_000/countrate_correction_count_cutoff"}) {
    const double value = field(detector, name, scan).number().value_or(0);
    if (!(value > 0)) continue;  // writers put 0 or -1 for "unknown"
    scan.bounds.highest_valid = value;
    break;
  }
  const std::optional<double> underload = field(detector, "underload_value", scan).number();
  if (underload && *underload < scan.bounds.highest_valid) scan.bounds.lowest_valid = *underload;
}

void read_scaling(const Node& group, Scan& scan) {
  const auto scalar = [&](const char* name, double otherwise) {
    const Node node = group / name;
    const std::optional<double> value = node.is_dataset() ? node.number() : otherwise;
    if (!value || !std::isfinite(*value)) {
      throw InputError(node.name() + " is not one number, which is all that can be applied");
    }
    return *value;
  };
  scan.offset = scalar("data_offset", 0);
  scan.factor = scalar("data_scaling_factor", 1);
  if (scan.offset == 0 && scan.factor == 1) return;
  scan.rescaling = {.file = scan.file,
                    .dataset = scan.dataset,
                    .detour = fmt::format("it states that counts are (stored + {}) x {}",
                                          scan.offset, scan.factor)};
}

void find_masks(const Node& detector, Scan& scan) {
  const auto take = [&](const std::string& name) {
    const Node mask = field(detector, name, scan);
    const std::vector<int64_t> sizes = mask.dimensions();
    if (sizes.size() < 2 || std::ranges::find(sizes, 0) != sizes.end()) return false;
    scan.masks.push_back({mask.file(), mask.path(), scan.shape()});
    return true;
  };
  for (const std::string& group :
       {scan.channel + "_channel/", std::string(), std::string("detectorSpecific/")}) {
    if (take(group + "pixel_mask")) break;
  }
  for (const std::string& name : detector.children()) {
    if (without_numbers(name) == "pixel_mask_#") take(name);
  }
}

void find_value_groups(const Node& root, Scan& scan) {
  for (const char* name : {"measurement", "instrument/positioners", "instrument/NDAttributes",
                           "instrument/detector/NDAttributes", "data", "sample/transformations",
                           "sample/goniometer"}) {
    const std::string path = tidy(scan.entry + "/" + name);
    const std::vector<std::string> children = (root / path).children();
    const bool only_frames = children.size() == 1 && path + "/" + children[0] == scan.dataset;
    if (!children.empty() && !only_frames) scan.value_groups.push_back(path);
  }
}

}  // namespace

std::vector<Scan> Scanner::scan(const fs::path& file, const std::string& path) {
  const Node root = Node::root(file);
  if (!root.found()) throw InputError(file.string() + ": " + root.fault().cause);
  if (path.empty()) return {scan_at(root, locate_frames(root))};

  const bool is_pattern = has_wildcards(path) && !(root / path).found();
  std::vector<Scan> scans;
  for (const std::string& match : is_pattern ? match_paths(root, path) : std::vector{tidy(path)}) {
    const Node node = root / match;
    const std::string label = file.string() + "::" + match;
    if (!node.found()) {
      const std::string where = node.file() == file ? "" : node.file().string() + ": ";
      throw InputError(fmt::format("{}: {}{}", label, where, node.fault().cause));
    }
    scans.push_back(
        scan_at(root, node.is_group() ? tidy(match + find_frames(node, label)) : match));
  }
  if (scans.empty()) throw InputError("nothing in " + file.string() + " matches " + path);
  return scans;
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
    throw NoFrames(root.file().string() + " holds integrated patterns, not frames");
  last_path_ = tidy(find_frames(root, root.file()));
  last_series_ = series;
  return last_path_;
}

Scan Scanner::scan_at(const Node& root, const std::string& path) {
  Scan scan;
  scan.file = root.file();
  scan.dataset = path;
  const bool is_bare = holds_nothing_else(root, path);
  scan.entry = is_bare ? "/" : entry_around(root, path);
  if (!is_bare) scan.detector = detector_of(root, scan);
  const Node frames = root / path;
  const Node group = frames.is_group() ? frames : root / parent_of(path);
  if (frames.is_group()) {
    read_numbered_links(frames, root / scan.detector, opener_, scan);
  } else {
    scan.stretches = {whole(opener_.open(frames))};
  }
  choose_channel(group, options_.channel, scan);
  if (is_bare) return scan;
  read_scaling(group, scan);
  find_value_groups(root, scan);
  if (scan.detector.empty()) return scan;
  const Node detector = root / scan.detector;
  read_bounds(detector, scan);
  if (options_.use_file_mask) find_masks(detector, scan);
  return scan;
}

}  // namespace ringsum::hdf5
