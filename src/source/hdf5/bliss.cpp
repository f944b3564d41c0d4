#include "source/hdf5/bliss.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

#include "common/names.hpp"
#include "hdf5/mapping.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum::hdf5 {
namespace fs = std::filesystem;
namespace {

bool holds_images(const Node& dataset) {
  const std::vector<int64_t> sizes = dataset.dimensions();
  return sizes.size() > 2 && dataset.attribute("interpretation") != "spectrum" &&
         !is_processed(dataset);
}

// A short third axis is taken for channels, as it will be when the frames are opened.
int64_t frames_in(const std::vector<int64_t>& sizes) {
  constexpr int64_t most_thresholds = 8;
  const size_t axes = sizes.size() > 3 && sizes.end()[-3] <= most_thresholds ? 3 : 2;
  double count = 1;
  for (size_t axis = 0; axis + axes < sizes.size(); ++axis) count *= sizes[axis];
  return static_cast<int64_t>(std::min<double>(count, limits::frames));
}

// The names of the cameras that have files NAME_0000.h5 in the scan's folder.
std::set<std::string> cameras_in_folder(const fs::path& folder) {
  std::set<std::string> cameras;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (name.ends_with(".h5") && without_numbers(name).ends_with("_#.h#"))
      cameras.insert(name.substr(0, name.rfind('_')));
  }
  return cameras;
}

// Cameras that took part, and whose frames the writer has not linked. Lima may also have served for
// its counters alone, and then saves nothing.
std::vector<std::string> unlinked_cameras(const Node& entry, const std::string& camera) {
  const BlissName name = bliss_name(entry.path()).value_or(BlissName{});
  std::set<std::string> found;
  if (name.subscan == 1) found = cameras_in_folder(lima_folder(entry.file(), name.scan));
  const Node instrument = entry / "instrument";
  for (const std::string& device : camera.empty() ? instrument.children() : std::vector{camera}) {
    const Node parameters = instrument / device / "acq_parameters";
    if (!(parameters / "acq_nb_frames").found()) continue;
    const std::string mode = (parameters / "saving_mode").text();
    if (mode.empty() ? !(entry / "end_time").found() : mode.starts_with("AUTO"))
      found.insert(device);
  }
  std::vector<Node> entries = found.empty() ? std::vector<Node>() : other_subscans(entry);
  entries.push_back(entry);
  std::erase_if(found, [&](const std::string& device) {
    return (!camera.empty() && device != camera) ||
           std::ranges::any_of(entries, [&](const Node& other) {
             return (other / "measurement" / device).found() ||
                    (other / "instrument" / device / "data").found();
           });
  });
  return {found.begin(), found.end()};
}

// Lima is told 0 frames for a scan with no set end. Failing its word, the timer has one value for
// each point.
int64_t frames_promised(const Node& entry, const std::string& camera) {
  const Node asked = entry / "instrument" / camera / "acq_parameters/acq_nb_frames";
  if (const std::optional<double> count = asked.number()) {
    return *count > 0 && *count <= limits::frames ? static_cast<int64_t>(*count) : 0;
  }
  const std::vector<int64_t> sizes = (entry / "measurement/epoch").dimensions();
  return sizes.size() == 1 ? std::clamp<int64_t>(sizes[0], 0, limits::frames) : 0;
}

void add_data_files(const Node& dataset, int depth, std::vector<fs::path>& files) {
  if (!dataset.is_dataset() || depth > limits::link_depth) return;
  const Lock lock;
  // Opening every source would take most of the time, so the first stands for the rest.
  bool goes_deeper = true;
  std::set<std::string> seen;
  for (const Mapping& mapping : mappings_of(dataset)) {
    if (!seen.insert(mapping.file + "::" + mapping.dataset).second) continue;
    for (int64_t block = 0; block == 0 || mapping.is_numbered(); ++block) {
      const LinkedFile linked = mapping.source_file(dataset, block);
      const size_t before = files.size();
      files.push_back(linked.path);
      if (!linked.absence.empty()) break;
      if (!goes_deeper && !mapping.is_numbered()) break;
      const Node source = mapping.source(dataset, block).end;
      if (source.file() != linked.path) files.push_back(source.file());
      if (!source.found()) break;
      if (source.name() != dataset.name()) add_data_files(source, depth + 1, files);
      goes_deeper = files.size() > before + 1;
      if (std::ssize(files) > limits::image_file_frames) throw Error("it has too many sources");
    }
  }
}

}  // namespace

std::optional<BlissName> bliss_name(std::string_view group) {
  if (group.starts_with('/')) group.remove_prefix(1);
  const std::string_view numbers = group.substr(group.rfind('_') + 1);
  if (group.find('/') != group.npos || without_numbers(numbers) != "#.#") return std::nullopt;
  BlissName name;
  const char* const end = numbers.data() + numbers.size();
  std::from_chars(std::from_chars(numbers.data(), end, name.scan).ptr + 1, end, name.subscan);
  return name;
}

std::vector<Node> other_subscans(const Node& entry) {
  const std::optional<BlissName> own = bliss_name(entry.path());
  if (!own) return {};
  const std::string prefix = entry.path().substr(0, entry.path().rfind('.') + 1);
  std::vector<Node> others;
  for (int64_t subscan = 1;; ++subscan) {
    if (subscan == own->subscan) continue;
    Node other = entry / (prefix + std::to_string(subscan));
    if (!other.is_group()) return others;
    others.push_back(std::move(other));
  }
}

fs::path lima_folder(const fs::path& dataset_file, int64_t scan) {
  return dataset_file.parent_path() / fmt::format("scan{:04}", scan);
}

EntryFrames read_bliss_entry(const Node& entry, const std::string& camera) {
  EntryFrames frames;
  const Node listed = entry / "measurement";
  const auto add = [&](const std::string& name, const std::string& path) {
    const Node dataset = entry / path;
    // Bliss's own links to a dataset that it has yet to make lead nowhere in the file.
    const bool is_lost = dataset.is_broken_link() && dataset.file() != entry.file();
    if (!is_lost && !holds_images(dataset)) return;
    frames.cameras.push_back(name);
    if (std::exchange(frames.is_linked, true)) return;
    frames.dataset = tidy(entry.path() + "/" + path);
    frames.linked = is_lost ? 0 : frames_in(dataset.dimensions());
  };
  for (const std::string& name : camera.empty() ? listed.children() : std::vector{camera}) {
    add(name, "measurement/" + name);
  }
  if (!frames.is_linked) {
    for (const std::string& name :
         camera.empty() ? (entry / "instrument").children() : std::vector{camera}) {
      add(name, "instrument/" + name + "/data");
    }
  }
  if (!frames.is_linked) frames.cameras = unlinked_cameras(entry, camera);
  if (!frames.cameras.empty()) {
    if (!frames.is_linked) frames.dataset = entry.path() + "/measurement/" + frames.cameras[0];
    frames.promised = std::max(frames.linked, frames_promised(entry, frames.cameras[0]));
  }
  // Bliss writes the end last. A file that has no start either is some other program's.
  if ((entry / "start_time").found() && !(entry / "end_time").found()) {
    frames.state = ListedScan::State::unfinished;
  } else if (frames.promised > frames.linked) {
    frames.state = ListedScan::State::aborted;
  }
  return frames;
}

std::vector<fs::path> data_files_of(const Node& dataset) try {
  std::vector<fs::path> files;
  add_data_files(dataset, 0, files);
  return files;
} catch (const Error& error) {
  throw InputError(dataset.name() + ": " + error.what());
}

}  // namespace ringsum::hdf5
