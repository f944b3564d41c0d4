#include "source/files/survey.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "source/files/candidates.hpp"
#include "source/files/file_order.hpp"
#include "source/files/folder_series.hpp"
#include "source/files/numbered_name.hpp"
#include "source/files/numbering.hpp"
#include "source/hdf5/lambda.hpp"
#include "source/images/image_file.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

// By name alone: hard links are different files.
std::string real_name(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(file, error);
  return error ? file : real;
}

void add_files_behind(const Candidate& candidate, std::set<std::string>& files) {
  const auto add = [&](const fs::path& file) {
    if (file != candidate.input.file) files.insert(real_name(file));
  };
  for (const Scan& scan : candidate.scans) {
    for (const Store* store : scan.stores()) add(store->file);
    std::ranges::for_each(scan.other_files, add);
  }
}

// Equal for two masters of the same frames; empty for a file that holds its own.
std::string frames_behind(const Candidate& candidate) {
  if (candidate.scans.size() != 1 || candidate.input.has_selector()) return "";
  const Scan& scan = candidate.scans[0];
  const StackRange &head = scan.ranges.front(), &tail = scan.ranges.back();
  if (head.frames == 0 || tail.frames == 0) return "";
  const Location first = head.stack->locate(head.image(0));
  const Location last = tail.stack->locate(tail.image(tail.frames - 1));
  if (first.store->file == scan.file) return "";
  return fmt::format("{} {} {} {} {} {} {}", real_name(first.store->file), first.store->dataset,
                     first.image, real_name(last.store->file), last.image, scan.frames(),
                     to_string(scan.shape()));
}

void count_data_files_once(std::vector<Candidate>& candidates, std::set<std::string> used) {
  std::map<std::string, fs::path> masters;
  for (Candidate& candidate : candidates) {
    add_files_behind(candidate, used);
    const std::string frames = frames_behind(candidate);
    if (frames.empty()) continue;
    const fs::path& file = candidate.input.file;
    if (const fs::path& first = masters.try_emplace(frames, file).first->second; first != file) {
      candidate.left_out = file.string() + " is a second master of the frames of " + first.string();
    }
  }
  if (used.empty()) return;
  for (Candidate& candidate : candidates) {
    const bool singled_out =
        candidate.input.has_selector() && candidate.input.origin == Input::Origin::named;
    candidate.used_by_master = !singled_out && used.contains(real_name(candidate.input.file));
  }
}

// While a folder is being packed or unpacked, an image is there twice.
void count_packed_files_once(std::vector<Candidate>& candidates) {
  std::map<std::string_view, Candidate*> packed;
  for (Candidate& candidate : candidates) {
    const std::string& name = candidate.input.file.native();
    if (without_packing(name) != name) packed.emplace(without_packing(name), &candidate);
  }
  for (Candidate& plain : candidates) {
    const auto twin = packed.find(plain.input.file.native());
    if (twin == packed.end()) continue;
    Candidate& kept = plain.is_taken() ? plain : *twin->second;
    Candidate& spare = plain.is_taken() ? *twin->second : plain;
    spare.scans.clear();
    spare.left_out = spare.input.file.string() + " is a copy of " + kept.input.file.string();
  }
}

// Readable files, which say how many rows an unreadable one of their like keeps.
struct Siblings {
  const Candidate* example = nullptr;
  std::vector<int64_t> counts;
  int64_t usual = 1;
};

template <class Key>
std::map<std::string, Siblings> siblings_by(const std::vector<Candidate>& candidates, Key key) {
  std::map<std::string, Siblings> all;
  for (const Candidate& candidate : candidates) {
    if (!candidate.is_taken()) continue;
    Siblings& siblings = all[key(candidate.input.file)];
    siblings.example = &candidate;
    siblings.counts.push_back(0);
    for (const Scan& scan : candidate.scans) siblings.counts.back() += scan.frames();
  }
  for (auto& [name, siblings] : all) siblings.usual = usual_frames(std::move(siblings.counts));
  return all;
}

void keep_rows(Candidate& candidate, const Candidate& like, int64_t frames) {
  std::error_code ignored;
  const fs::path& file = candidate.input.file;
  const auto status = fs::exists(file, ignored) ? FrameStatus::damaged : FrameStatus::missing;
  candidate.scans = {stand_in(file, {status, candidate.problem}, frames, like.scans[0].shape())};
  candidate.scans[0].warnings = {fmt::format("{} cannot be read; it is taken to hold {} frame{}",
                                             file.string(), frames, frames == 1 ? "" : "s")};
}

// Without run_master.h5 or run.nxs, the frames of run_000001.h5 would lose their mask and limits.
void expect_no_data_files(const Candidate& unreadable, const std::set<std::string>& taken) {
  const fs::path& file = unreadable.input.file;
  const std::string prefix = data_files_prefix(file);
  const auto data = taken.lower_bound(prefix);
  if (data == taken.end() || !data->starts_with(prefix)) return;
  throw InputError(fmt::format(
      "{}; it seems to be the master of {}, so name the data files alone to do without it",
      unreadable.problem, *data));
}

// A file that should hold frames and gives none keeps their rows. Other files are left out.
void settle_problems(std::vector<Candidate>& candidates, Trust trust) {
  using enum Candidate::Content;
  const auto has_problem = [](const Candidate& candidate) {
    return !candidate.problem.empty() && !candidate.used_by_master && candidate.left_out.empty();
  };
  const Candidate* worst = nullptr;
  for (const Candidate& candidate : candidates) {
    if (!has_problem(candidate)) continue;
    if (candidate.content == needs_choice) throw ChoiceNeeded(candidate.problem);
    if (worst == nullptr || candidate.content < worst->content) worst = &candidate;
  }
  const auto readable = std::ranges::find_if(candidates, &Candidate::is_taken);
  if (readable == candidates.end()) {
    if (worst != nullptr && (worst->content == unreadable || candidates.size() == 1)) {
      throw InputError(worst->problem);
    }
    throw InputError("no input holds frames" + (worst == nullptr ? "" : ": " + worst->problem));
  }
  if (worst == nullptr) return;

  const auto by_series = siblings_by(candidates, series_of);
  const auto by_extension = siblings_by(candidates, extension_of);
  std::set<std::string> hdf5_files;
  for (const Candidate& candidate : candidates) {
    if (candidate.is_taken() && candidate.kind == "HDF5") hdf5_files.insert(candidate.input.file);
  }
  for (Candidate& candidate : candidates) {
    if (!has_problem(candidate)) continue;
    const Input& input = candidate.input;
    const std::string extension = extension_of(input.file);
    const auto series = by_series.find(series_of(input.file)), kind = by_extension.find(extension);
    const Siblings* like = kind == by_extension.end() ? nullptr : &kind->second;
    const bool is_member = series != by_series.end() && candidate.content != results &&
                           !(candidate.content == other && trust.numbering);
    if (is_member && candidate.content == other) {
      candidate.problem += "; if none is lost, give --trust numbering";
    }
    const bool is_broken =
        candidate.content == unreadable ||
        (candidate.content == unknown &&
         (is_named_like_frames(input.file) || (like != nullptr && !extension.empty())));
    if (is_broken) expect_no_data_files(candidate, hdf5_files);
    if (is_member) like = &series->second;
    if (!is_member && !is_broken) {
      candidate.left_out = candidate.problem;
    } else if (!is_member && input.origin == Input::Origin::named && input.has_selector()) {
      throw InputError(candidate.problem);  // likelier a slip in the path than damage
    } else if (like != nullptr) {
      keep_rows(candidate, *like->example, like->usual);
      candidate.kind = like->example->kind;
    } else {
      keep_rows(candidate, *readable, 1);
    }
  }
}

void keep_each_folders_series(std::vector<Candidate>& candidates) {
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto last = std::find_if(first, candidates.end(), [&](const Candidate& candidate) {
      return candidate.input.argument != first->input.argument ||
             candidate.input.file.parent_path() != first->input.file.parent_path();
    });
    if (first->input.origin == Input::Origin::folder) keep_folders_series({first, last});
    first = last;
  }
}

// Sorting the files ourselves would part the rows from any list that the caller keeps beside them.
std::string check_order(const std::vector<Candidate>& candidates, const SourceOptions& options,
                        const Notify& notify) {
  std::set<size_t> used;
  for (const Candidate& candidate : candidates) {
    if (candidate.is_taken()) used.insert(candidate.input.argument);
  }
  std::vector<std::string> arguments;
  arguments.reserve(used.size());
  for (const size_t index : used) arguments.push_back(options.inputs[index]);
  const Misorder misorder = find_misorder(arguments);
  if (misorder.text.empty()) return "";
  if (misorder.is_by_hand) {
    notify("the files are taken in the order given: " + misorder.text);
    return "";
  }
  return fmt::format(
      "the inputs are listed as a shell or glob() would list them, which is not in numerical "
      "order: {}; give the pattern itself, in quotes, or keep this order with --trust order",
      misorder.text);
}

}  // namespace

bool is_named_like_frames(const fs::path& file) {
  static const std::set<std::string> hdf5 = {".h5", ".hdf5", ".hdf", ".nxs", ".cxi"};
  return hdf5.contains(extension_of(file)) || is_named_like_image(file);
}

std::string data_files_prefix(const fs::path& master) {
  std::string prefix = master.parent_path() / master.stem();
  if (prefix.ends_with("_master")) prefix.resize(prefix.rfind('_'));
  return prefix + '_';
}

void tell_first_few(const std::vector<std::string>& sentences, const Notify& notify) {
  constexpr size_t few = 5;
  for (size_t i = 0; i < std::min(few, sentences.size()); ++i) notify(sentences[i]);
  if (sentences.size() > few) notify(fmt::format("and {} more like that", sentences.size() - few));
}

void count_files_once(std::vector<Candidate>& candidates, const std::vector<fs::path>& data_files) {
  std::set<std::string> used;
  for (const fs::path& file : data_files) used.insert(real_name(file));
  count_data_files_once(candidates, std::move(used));
  count_packed_files_once(candidates);
}

void tell_of_scans(const std::vector<Scan>& scans, const Notify& notify, const Notify& warn) {
  std::vector<std::string> notices, warnings;
  for (const Scan& scan : scans) {
    std::ranges::copy(scan.notices, std::back_inserter(notices));
    std::ranges::copy(scan.warnings, std::back_inserter(warnings));
  }
  tell_first_few(notices, notify);
  tell_first_few(warnings, warn);
}

InputSurvey survey(const SourceOptions& options, const Notify& notify, const Notify& warn) {
  std::vector<Candidate> candidates = read_candidates(expand_inputs(options.inputs), options);
  count_files_once(candidates);
  InputSurvey found = line_up(candidates, options, notify, warn);
  tell_of_scans(found.scans, notify, warn);
  return found;
}

InputSurvey line_up(std::vector<Candidate>& candidates, const SourceOptions& options,
                    const Notify& notify, const Notify& warn) {
  settle_problems(candidates, options.trust);
  keep_each_folders_series(candidates);

  InputSurvey found;
  if (!options.trust.order) found.refusal = check_order(candidates, options, warn);
  std::set<std::string> named;
  std::vector<std::string> strays, frames_left_out;
  for (Candidate& candidate : candidates) {
    if (!candidate.left_out.empty()) {
      (candidate.scans.empty() ? strays : frames_left_out)
          .push_back("left out: " + candidate.left_out);
    }
    if (!candidate.is_taken()) continue;
    if (candidate.input.origin == Input::Origin::named) named.insert(candidate.input.file);
    std::ranges::move(candidate.scans, std::back_inserter(found.scans));
  }
  hdf5::join_lambda_modules(found.scans, options.trust);
  flag_odd_shapes(found.scans);
  if (!options.trust.numbering && found.refusal.empty()) {
    found.refusal = keep_rows_of_lost_files(found.scans, named);
  }
  for (const Scan& scan : found.scans) {
    if (options.channel && scan.image) {
      throw InputError("--channel was given, but " + scan.name() + " has no channels");
    }
  }
  tell_first_few(strays, notify);
  tell_first_few(frames_left_out, warn);
  return found;
}

}  // namespace ringsum
