// find_file_scans of found_scans.hpp.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/names.hpp"
#include "source/files/found_scans.hpp"
#include "source/files/numbered_name.hpp"
#include "source/files/numbering.hpp"
#include "source/files/survey.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

// The last whole number among the first `fields` of a name that is no date and has no unit.
std::optional<int64_t> last_count(const NumberedName& name, size_t fields = SIZE_MAX) {
  for (size_t field = std::min(fields, name.fields.size()); field-- > 0;) {
    if (name.may_count(field)) return name.count(field);
  }
  return std::nullopt;
}

// "eiger" for /entry/instrument/eiger/data and for /entry/measurement/eiger.
std::string camera_of_path(const std::string& dataset) {
  const std::string name = hdf5::name_in(dataset);
  return name == "data" ? hdf5::name_in(hdf5::parent_of(dataset)) : name;
}

void describe_files(FoundScan& found, const std::string& camera) {
  ListedScan& listed = found.listed;
  const Scan &first = found.files.front(), &last = found.files.back();
  listed.name = first.name();
  listed.title = first.title;
  listed.start_time = first.start_time;
  for (const Scan& scan : found.files) listed.frames += scan.frames();
  const auto readable = std::ranges::find_if_not(found.files, is_stand_in);
  if (readable == found.files.end()) {
    listed.refusal = first.stores()[0]->fault.cause;
    return;
  }
  listed.is_image_series = readable->image != nullptr;
  if (!camera.empty() && !is_of_camera(*readable, camera)) return;
  listed.camera = camera.empty() ? hdf5::name_in(readable->detector) : camera;
  listed.cameras = {listed.camera};
  const StackRange& end = last.ranges.back();
  const Fault* fault =
      end.frames > 0 ? end.stack->locate(end.image(end.frames - 1)).fault : nullptr;
  if (fault == nullptr || fault->status != FrameStatus::missing) return;
  listed.state = ListedScan::State::aborted;
  listed.shortfall =
      fmt::format("{} ends before the last of its {} frames", listed.name, listed.frames);
}

std::string argument_for(const InputName& input) {
  return input.file.string() + (input.has_selector() ? "::" + input.selector() : "");
}

// A Lambda's scan is made of several inputs.
std::vector<std::string> arguments_for(const std::vector<Scan>& scans,
                                       const std::map<fs::path, Input>& inputs) {
  std::vector<std::string> arguments;
  for (const Scan& scan : scans) {
    std::set<fs::path> files = {scan.file};
    for (const Store* store : scan.stores()) files.insert(store->file);
    for (const fs::path& file : files) {
      const auto input = inputs.find(file);
      if (input == inputs.end()) continue;
      InputName name = input->second;
      if (has_wildcards(name.path)) name.path = scan.dataset;
      arguments.push_back(argument_for(name));
    }
  }
  return arguments;
}

class FileSearch {
 public:
  FileSearch(const SourceOptions& options, const Notify& warn) : options_(options), warn_(warn) {}

  std::vector<FoundScan> scans;
  std::vector<std::string> left_out;  // files that hold images

  // The files of one numbered series.
  void take(std::vector<Candidate> series) {
    std::erase_if(series, [&](const Candidate& file) {
      if (file.content == Candidate::Content::needs_choice) take_choice(file);
      return file.content == Candidate::Content::needs_choice;
    });
    const auto first = std::ranges::find_if(series, &Candidate::is_taken);
    if (first == series.end()) {
      for (const Candidate& file : series) take_problem(file);
    } else if (const char* why = why_foreign(*first, series.size())) {
      left_out.push_back(fmt::format("left out: {} {}; name it to have it integrated",
                                     first->input.file.string(), why));
    } else {
      take_series(series);
    }
  }

 private:
  void refuse(const Input& input, const std::string& why, bool needs_choice) {
    FoundScan& scan = scans.emplace_back(found_in(input, input.file));
    scan.listed.inputs = {argument_for(input)};
    scan.listed.refusal = why;
    scan.listed.number = last_count(NumberedName(input.file.filename().native())).value_or(0);
    scan.has_number = false;
    scan.needs_choice = needs_choice;
  }

  void take_problem(const Candidate& file) {
    using enum Candidate::Content;
    const bool is_named = file.input.origin == Input::Origin::named && options_.inputs.size() == 1;
    const bool is_broken = (file.content == unreadable || file.content == unknown) &&
                           is_named_like_frames(file.input.file) &&
                           (file.kind == "HDF5" || file.content == unknown ||
                            file.input.origin != Input::Origin::folder);
    if (is_named || is_broken) refuse(file.input, file.problem, false);
  }

  void take_series(std::vector<Candidate>& series) {
    std::map<fs::path, Input> inputs;
    for (const Candidate& file : series) inputs.emplace(file.input.file, file.input);
    InputSurvey found;
    try {
      found = line_up(
          series, options_, [](const std::string&) {}, warn_);
    } catch (const InputError& error) {
      return refuse(series[0].input, error.what(), false);
    }
    auto next = found.scans.begin();
    for (const ScanSpan& span : find_scan_spans(found.scans)) {
      std::vector<Scan> files;
      for (int64_t frames = 0; frames < span.frames; ++next) {
        frames += next->frames();
        if (frames > 0) files.push_back(std::move(*next));
      }
      // A gap in the numbers of whole acquisitions shifts no row.
      const auto input = inputs.find(files[0].file);
      if (input == inputs.end() && std::ranges::all_of(files, is_stand_in)) continue;
      FoundScan scan =
          found_in(input == inputs.end() ? series[0].input : input->second, files[0].file);
      scan.files = std::move(files);
      scan.listed.inputs = arguments_for(scan.files, inputs);
      name_after_files(scan, ++counts_[scan.file.parent_path()]);
      describe_files(scan, options_.camera);
      if (scan.files.size() > 1 && !scan.listed.cameras.empty())
        scan.listed.refusal = found.refusal;
      scans.push_back(std::move(scan));
    }
  }

  // A file with several sets of frames has a scan in each of its top groups.
  void take_choice(const Candidate& file) {
    const hdf5::Node root = hdf5::Node::root(file.input.file);
    std::vector<std::string> stacks;
    try {
      if (!file.input.has_selector()) stacks = hdf5::find_stacks(root);
    } catch (const InputError& error) {
      return refuse(file.input, error.what(), false);
    }
    if (stacks.empty() && file.input.origin == Input::Origin::folder && !file.input.has_selector())
      return;
    if (stacks.size() < 2) return refuse(file.input, file.problem, true);
    const auto entry_of = [](const std::string& path) { return path.substr(0, path.find('/', 1)); };
    const bool has_one_entry = entry_of(stacks.front()) == entry_of(stacks.back());
    int64_t position = 0;
    for (auto stack = stacks.begin(); stack != stacks.end();) {
      FoundScan& scan = scans.emplace_back(found_in(file.input, file.input.file));
      ListedScan& listed = scan.listed;
      scan.entry = entry_of(*stack);
      listed.name = scan.file.string() + "::" + scan.entry;
      listed.number =
          last_count(NumberedName(has_one_entry ? listed.stem : scan.entry)).value_or(++position);
      listed.title = (root / scan.entry / "title").text();
      listed.start_time = (root / scan.entry / "start_time").text();
      for (; stack != stacks.end() && entry_of(*stack) == scan.entry; ++stack) {
        if (!options_.camera.empty() && camera_of_path(*stack) != options_.camera) continue;
        listed.cameras.push_back(listed.camera = camera_of_path(*stack));
        const std::vector<int64_t> sizes = (root / *stack).dimensions();
        listed.frames = sizes.empty() ? 0 : sizes[0];
        listed.inputs = {scan.file.string() + "::" + *stack};
        scan.frames = {.cameras = {}, .dataset = *stack, .is_linked = true};
      }
      scan.needs_choice = listed.cameras.size() > 1;
      if (!scan.needs_choice) continue;
      listed.refusal = fmt::format("{} has the images of {}; choose with --camera", listed.name,
                                   fmt::join(listed.cameras, " and "));
    }
  }

  const SourceOptions& options_;
  const Notify& warn_;
  std::map<fs::path, int64_t> counts_;  // of scans, by folder
};

// Without their master they would lose its mask, and it is refused in their place.
void drop_data_files_of_unreadable_masters(std::vector<Candidate>& files) {
  std::map<std::string, Candidate*> by_name;
  for (Candidate& file : files) {
    if (file.kind == "HDF5" && file.is_taken()) by_name.emplace(file.input.file, &file);
  }
  for (const Candidate& master : files) {
    using enum Candidate::Content;
    if ((master.content != unreadable && master.content != unknown) ||
        !is_named_like_frames(master.input.file))
      continue;
    const std::string prefix = data_files_prefix(master.input.file);
    for (auto data = by_name.lower_bound(prefix);
         data != by_name.end() && data->first.starts_with(prefix); ++data) {
      data->second->used_by_master |= !is_whole_acquisition(data->second->scans[0]);
    }
  }
}

// A file that is named twice, or that a symbolic link leads to as well, counts under its own name.
std::vector<Input> distinct_files(const std::vector<Input>& inputs) {
  std::map<std::string, const Input*> chosen;
  std::error_code ignored;
  for (const Input& input : inputs) {
    const std::string key =
        fs::weakly_canonical(fs::absolute(input.file, ignored), ignored).native() +
        "::" + input.selector();
    const auto [known, is_new] = chosen.try_emplace(key, &input);
    if (!is_new && fs::is_symlink(known->second->file, ignored)) known->second = &input;
  }
  std::vector<bool> is_chosen(inputs.size());
  for (const auto& entry : chosen) is_chosen[entry.second - inputs.data()] = true;
  std::vector<Input> distinct;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_chosen[i]) distinct.push_back(inputs[i]);
  }
  return distinct;
}

}  // namespace

bool is_of_camera(const Scan& scan, const std::string& camera) {
  std::string words = '_' + scan.file.filename().string();
  std::ranges::replace_if(
      words, [](char letter) { return letter == '.' || letter == ' '; }, '_');
  return hdf5::name_in(scan.detector) == camera || camera_of_path(scan.dataset) == camera ||
         words.find('_' + camera + '_') != words.npos ||
         scan.file.parent_path().filename() == camera;
}

void name_after_files(FoundScan& found, int64_t position, bool is_series) {
  const Scan& first = found.files.front();
  const NumberedName name(first.file.filename().native());
  size_t counter = name.fields.size();
  if (first.file != found.files.back().file) {
    const NumberedName next(found.files[1].file.filename().native());
    for (size_t field = 0; field < std::min(name.fields.size(), next.fields.size()); ++field) {
      if (name.fields[field] != next.fields[field]) counter = field;
    }
  } else if (is_series) {
    for (size_t field = 0; field < name.fields.size(); ++field) {
      if (name.may_count(field)) counter = field;
    }
  } else if (counter > 0 && !is_whole_acquisition(first) && name.is_padded(counter - 1) &&
             name.count(counter - 1) <= 1) {
    --counter;  // a series that has one file so far
  }
  if (counter < name.fields.size()) {
    std::string stem;
    size_t field = 0;
    for (const char letter : name.pattern) {
      if (letter == '\0' && field == counter) break;
      stem += letter == '\0' ? name.fields[field++] : std::string(1, letter);
    }
    stem.resize(stem.find_last_not_of("_-. ") + 1);
    if (!stem.empty()) found.listed.stem = stem;
  }
  const NumberedName folder(first.file.parent_path().filename().native());
  if (folder.pattern.ends_with('\0')) position = last_count(folder).value_or(position);
  found.listed.number = last_count(name, counter).value_or(position);
}

const char* why_foreign(const Candidate& first, size_t files) {
  const Scan& scan = first.scans[0];
  if (first.input.origin != Input::Origin::folder || first.input.has_selector()) return nullptr;
  if (names_a_correction(scan.file.filename().native()))
    return "is named as a mask, a dark or a flat";
  const bool is_one_image =
      scan.image ? scan.frames() == 1 : scan.ranges[0].stack->dimensions().size() == 2;
  // Detectors number even a single exposure, as in LaB6_0001.cbf.
  const NumberedName name(scan.file.filename().native());
  const bool is_counted = !name.fields.empty() && name.is_padded(name.fields.size() - 1);
  if (files == 1 && is_one_image && !is_counted) return "is a lone image";
  if (!scan.image && hdf5::is_processed(hdf5::Node::root(scan.file) / scan.dataset))
    return "is a program's result";
  return nullptr;
}

std::vector<FoundScan> find_file_scans(const std::vector<Input>& inputs,
                                       const SourceOptions& options,
                                       const std::function<std::vector<fs::path>()>& data_files,
                                       const Notify& warn) {
  std::vector<Candidate> files = read_candidates(distinct_files(inputs), options);
  const bool has_hdf5 = std::ranges::any_of(files, [](const Candidate& file) {
    return file.kind == "HDF5" && file.content != Candidate::Content::results &&
           file.content != Candidate::Content::other;
  });
  count_files_once(files, has_hdf5 ? data_files() : std::vector<fs::path>());
  drop_data_files_of_unreadable_masters(files);

  std::map<std::string, size_t> places;
  std::vector<std::vector<Candidate>> all_series;
  for (Candidate& file : files) {
    if (file.used_by_master || !file.left_out.empty()) continue;
    const auto [place, is_new] = places.try_emplace(
        series_of(file.input.file) + "::" + file.input.selector(), all_series.size());
    if (is_new) all_series.emplace_back();
    all_series[place->second].push_back(std::move(file));
  }
  FileSearch search(options, warn);
  for (std::vector<Candidate>& series : all_series) search.take(std::move(series));
  tell_first_few(search.left_out, warn);
  return std::move(search.scans);
}

}  // namespace ringsum
