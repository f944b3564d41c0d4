#include "source/files/found_scans.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/names.hpp"
#include "common/text.hpp"
#include "hdf5/metadata_hints.hpp"
#include "source/files/numbered_name.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

std::string shortfall_of(const std::string& name, const hdf5::EntryFrames& frames) {
  if (frames.state == ListedScan::State::finished) return "";
  const char* what =
      frames.state == ListedScan::State::aborted ? "was aborted" : "has not finished";
  if (frames.promised == frames.linked) return fmt::format("{} {}", name, what);
  return fmt::format("{} {}: it has {} of the {} frames that it promised", name, what,
                     frames.linked, frames.promised);
}

void describe_entry(const hdf5::Node& entry, const std::string& place, const SourceOptions& options,
                    FoundScan& scan) {
  // In /2.1/measurement/eiger and /2.1/instrument/eiger/data, the third name is the camera's.
  const std::vector<std::string_view> names = split(place, '/');
  const std::string camera = names.size() > 3 ? std::string(names[3]) : options.camera;
  ListedScan& listed = scan.listed;
  listed.title = (entry / "title").text();
  listed.start_time = (entry / "start_time").text();
  if (!options.camera.empty() && camera != options.camera) return;
  scan.frames = hdf5::read_bliss_entry(entry, camera);
  if (options.trust.numbering && scan.frames.is_linked) {
    scan.frames.promised = scan.frames.linked;
    scan.frames.state = ListedScan::State::finished;
  }
  listed.cameras = scan.frames.cameras;
  listed.frames = scan.frames.promised;
  listed.state = scan.frames.state;
  listed.shortfall = shortfall_of(listed.name, scan.frames);
  if (listed.cameras.empty()) return;
  listed.camera = listed.cameras[0];
  scan.needs_choice = listed.cameras.size() > 1;
  if (scan.needs_choice) {
    listed.refusal = fmt::format("{} has the images of {}; choose with --camera", listed.name,
                                 fmt::join(listed.cameras, " and "));
  } else if (listed.frames == 0 && !(entry / scan.frames.dataset).is_broken_link()) {
    listed.refusal = listed.name + " has no frames" +
                     (listed.state == ListedScan::State::unfinished ? " yet" : "");
  }
}

// Collects the scans of Bliss's files, and sets other files aside.
class BlissSearch {
 public:
  explicit BlissSearch(const SourceOptions& options) : options_(options) {}

  std::vector<FoundScan> scans;
  std::vector<Input> other_files;

  void take(std::vector<Input> files, std::vector<std::string>& subfolders) {
    hdf5::fetch_headers(files.size(), [&](size_t index) { return files[index].file; });
    // A file's own name goes before that of a link to it.
    std::vector<const Input*> order;
    order.reserve(files.size());
    for (const Input& file : files) order.push_back(&file);
    std::error_code ignored;
    std::stable_partition(order.begin(), order.end(),
                          [&](auto* input) { return !fs::is_symlink(input->file, ignored); });
    std::set<const Input*> taken;
    for (const Input* input : order) {
      if (take_file(*input, subfolders)) taken.insert(input);
    }
    for (Input& input : files) {
      if (!taken.contains(&input)) other_files.push_back(std::move(input));
    }
    std::erase_if(subfolders, [&](const std::string& folder) {
      return lima_folders_.contains(fs::path(folder).lexically_normal());
    });
  }

 private:
  static hdf5::Node open_if_hdf5(const Input& input) try {
    const std::string ending = extension_of(input.file);
    const bool may_be = input.origin == Input::Origin::named || ending == ".h5" ||
                        ending == ".hdf5" || ending == ".nxs";
    return may_be && input.slice.empty() && hdf5::has_hdf5_signature(input.file)
               ? hdf5::Node::root(input.file)
               : hdf5::Node();
  } catch (const InputError&) {
    return {};  // it is told of among the other files
  }

  static std::vector<std::string> paths_in(const hdf5::Node& root, const Input& input) try {
    if (input.path.empty()) return root.children();
    if (has_wildcards(input.path)) return hdf5::match_paths(root, input.path);
    return (root / input.path).found() ? std::vector{input.path} : std::vector<std::string>();
  } catch (const InputError&) {
    return {};
  }

  bool take_file(const Input& input, const std::vector<std::string>& subfolders) {
    const hdf5::Node root = open_if_hdf5(input);
    bool has_scans = false;
    for (const std::string& found : paths_in(root, input)) {
      const std::string path = hdf5::tidy(found), group = path.substr(0, path.find('/', 1));
      if (!hdf5::bliss_name(group)) continue;
      has_scans = true;
      take_entry(input, root, group, path);
    }
    // Lima's files would make scans without their counters, in place of those that are lost.
    const fs::path folder = input.file.parent_path();
    if (!has_scans && input.file.stem() == folder.filename() && extension_of(input.file) == ".h5" &&
        !root.found()) {
      for (const fs::path subfolder : subfolders) {
        if (without_numbers(subfolder.filename().native()) == "scan#")
          lima_folders_.insert(subfolder.lexically_normal());
      }
    }
    return has_scans;
  }

  // `path` is the group, or something in it that the user named.
  void take_entry(const Input& input, const hdf5::Node& root, const std::string& group,
                  const std::string& path) {
    // The last is kept open, as the next link of a proposal's file likely leads to the same file.
    const hdf5::Node entry = last_entry_ = root / group;
    const auto [real, is_new] = real_names_.try_emplace(entry.file());
    std::error_code ignored;
    if (is_new) real->second = fs::weakly_canonical(fs::absolute(entry.file(), ignored), ignored);
    const std::string place = entry.path() + path.substr(group.size());
    if (!seen_.insert(real->second + "::" + place).second) return;

    FoundScan scan = bliss_scan(input, entry, group, place, options_);
    const ListedScan& listed = scan.listed;
    const bool is_subscan = hdf5::bliss_name(group).value_or(hdf5::BlissName{}).subscan > 1;
    if (is_subscan && listed.cameras.empty()) return;
    // Of images in other formats than HDF5, Bliss keeps only the names, so their folder is
    // searched.
    const bool lacks_camera =
        !options_.camera.empty() && !(entry / "measurement" / options_.camera).found();
    if (!listed.cameras.empty() || !listed.refusal.empty() || lacks_camera) {
      lima_folders_.insert(hdf5::lima_folder(entry.file(), listed.number).lexically_normal());
    }
    // A workflow's result may link to the raw frames under a scan of its own.
    const hdf5::Node frames = scan.frames.is_linked ? entry / scan.frames.dataset : hdf5::Node();
    if (frames.found() && frames.file() != entry.file() &&
        hdf5::bliss_name(frames.path().substr(0, frames.path().find('/', 1)))) {
      const std::string holder = frames.path().substr(0, frames.path().find('/', 1));
      return take_entry(input, frames / "/", holder, holder);
    }
    scans.push_back(std::move(scan));
  }

  const SourceOptions& options_;
  std::set<std::string> seen_;
  std::map<fs::path, std::string> real_names_;
  std::set<fs::path> lima_folders_;
  hdf5::Node last_entry_;
};

std::vector<fs::path> data_files_of_all(const std::vector<FoundScan>& scans) {
  std::vector<fs::path> files;
  hdf5::Node root;
  for (const FoundScan& scan : scans) {
    if (!scan.frames.is_linked) continue;
    if (root.file() != scan.file) root = hdf5::Node::root(scan.file);
    const hdf5::Node frames = root / scan.frames.dataset;
    files.push_back(frames.file());
    try {
      std::ranges::move(hdf5::data_files_of(frames), std::back_inserter(files));
    } catch (const InputError&) {
      continue;  // the scan is refused when it is opened
    }
  }
  return files;
}

}  // namespace

FoundScan found_in(const Input& input, const fs::path& file) {
  FoundScan scan{{file}, input.argument, file};
  scan.listed.stem = fs::path(without_packing(file.native())).stem();
  const auto whole = [](const fs::path& folder) {
    return fs::absolute(folder / ".").lexically_normal();
  };
  for (const fs::path& step : whole(file.parent_path()).lexically_relative(whole(input.top))) {
    if (!step.empty() && step != "." && step != "..") scan.listed.folder /= step;
  }
  return scan;
}

FoundScan bliss_scan(const Input& input, const hdf5::Node& entry, const std::string& group,
                     const std::string& place, const SourceOptions& options) {
  FoundScan scan = found_in(input, entry.file());
  ListedScan& listed = scan.listed;
  listed.name = entry.file().string() + "::" + entry.path();
  listed.number = hdf5::bliss_name(group).value_or(hdf5::BlissName{}).scan;
  listed.inputs = {entry.file().string() + "::" + place};
  scan.entry = entry.path();
  try {
    if (!entry.found()) throw InputError(entry.file().string() + ": " + entry.fault().cause);
    describe_entry(entry, place, options, scan);
  } catch (const InputError& error) {
    listed.refusal = fmt::format("{} cannot be read: {}", listed.name, error.what());
  }
  return scan;
}

std::vector<FoundScan> find_scans(const SourceOptions& options, const Notify& warn) {
  BlissSearch bliss(options);
  search_inputs(
      options.inputs, options.recursive,
      [&](std::vector<Input> files, std::vector<std::string>& subfolders) {
        bliss.take(std::move(files), subfolders);
      },
      warn);
  std::vector<FoundScan> scans = std::move(bliss.scans);
  const auto data_files = [&] { return data_files_of_all(scans); };
  std::vector<FoundScan> others = find_file_scans(bliss.other_files, options, data_files, warn);
  std::ranges::move(others, std::back_inserter(scans));
  // A file that cannot be read is named once, by its scans if a proposal's file lists them.
  std::set<fs::path> holders;
  for (const FoundScan& scan : scans) {
    if (!scan.entry.empty()) holders.insert(scan.file.lexically_normal());
  }
  std::erase_if(scans, [&](const FoundScan& scan) {
    return !scan.has_number && holders.contains(scan.file.lexically_normal());
  });
  std::ranges::stable_sort(scans, [](const FoundScan& a, const FoundScan& b) {
    if (a.argument != b.argument) return a.argument < b.argument;
    if (a.listed.folder != b.listed.folder)
      return natural_less(a.listed.folder.native(), b.listed.folder.native());
    return !a.entry.empty() && b.entry.empty();
  });
  return scans;
}

}  // namespace ringsum
