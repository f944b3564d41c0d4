#include "source/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "source/hdf5/lambda.hpp"
#include "source/hdf5/scanner.hpp"
#include "source/image_stack.hpp"
#include "source/inputs.hpp"
#include "source/names.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

// Up to this many files, every image's header is read before any work.
constexpr size_t short_series = 256;

struct Candidate {
  Input input;
  std::vector<Scan> scans{};
  std::string problem{};    // why there are no scans
  bool not_frames = false;  // the problem is what the file is, not its state
  bool needs_choice = false;
  std::string left_out{};  // why, if the user should be told
  bool used_by_master = false;

  bool is_taken() const { return !scans.empty() && left_out.empty() && !used_by_master; }
};

std::string series_of(const fs::path& file) {
  return file.parent_path() / without_numbers(file.filename().native());
}

// By name alone: hard links are different files.
std::string real_name(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(file, error);
  return error ? file : real;
}

[[noreturn]] void refuse_unknown(const Input& input, uintmax_t size) {
  static const std::set<std::string> endings = {".h5",   ".hdf5", ".hdf", ".nxs", ".tif",
                                                ".tiff", ".cbf",  ".edf", ".npy"};
  const std::string problem =
      input.file.string() +
      (size == 0 ? " is empty" : " is not an HDF5, TIFF, CBF, EDF or NumPy file");
  // If it was asked for and is named like frames, it is a broken input and not a stray file.
  if (input.origin != Input::Origin::folder &&
      endings.contains(in_lower_case(input.file.extension().native()))) {
    throw InputError(problem);
  }
  throw NoFrames(problem);
}

class Reader {
 public:
  Reader(const SourceOptions& options, bool long_series)
      : scanner_(options), long_series_(long_series) {}

  Candidate read(const Input& input) {
    Candidate candidate{input};
    try {
      candidate.scans = scans_of(input);
    } catch (const NoFrames& error) {
      candidate.problem = error.what();
      candidate.not_frames = true;
    } catch (const ChoiceNeeded& error) {
      candidate.problem = error.what();
      candidate.needs_choice = true;
    } catch (const InputError& error) {
      candidate.problem = error.what();
    }
    return candidate;
  }

 private:
  std::vector<Scan> scans_of(const Input& input) {
    std::error_code error;
    const uintmax_t size = fs::file_size(input.file, error);
    // A file of much the same name and size as one that holds a single frame holds one too.
    if (long_series_ && model_ && !error && size > model_size_ / 1.5 && size < model_size_ * 1.5 &&
        series_of(input.file) == series_of(model_->file)) {
      return {scan_image_like(input.file, *model_)};
    }
    if (hdf5::has_hdf5_signature(input.file)) return scanner_.scan(input.file, input.path);
    const std::string name = input.file;
    if (!input.path.empty())
      throw NoFrames(name + " is not an HDF5 file, so it has no " + input.path);
    const std::optional<ImageFormat> format = recognise_image(input.file);
    if (!format) refuse_unknown(input, size);
    if (input.origin != Input::Origin::named &&
        (format == ImageFormat::text || format == ImageFormat::fit2d_mask)) {
      throw NoFrames(name + " is a table or a mask");
    }
    Scan scan = scan_image(input.file);
    model_ = scan.frames() == 1 ? std::optional(scan) : std::nullopt;
    model_size_ = size;
    return {std::move(scan)};
  }

  hdf5::Scanner scanner_;
  bool long_series_;
  std::optional<Scan> model_;
  uintmax_t model_size_ = 0;
};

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
  if (candidate.scans.size() != 1 || !candidate.input.path.empty()) return "";
  const Scan& scan = candidate.scans[0];
  const Stretch &head = scan.stretches.front(), &tail = scan.stretches.back();
  if (head.frames == 0 || tail.frames == 0) return "";
  const Location first = head.stack->locate(head.plane(0));
  const Location last = tail.stack->locate(tail.plane(tail.frames - 1));
  if (first.store->file == scan.file) return "";
  return fmt::format("{} {} {} {} {} {} {}", real_name(first.store->file), first.store->dataset,
                     first.plane, real_name(last.store->file), last.plane, scan.frames(),
                     to_string(scan.shape()));
}

void count_data_files_once(std::vector<Candidate>& candidates) {
  std::set<std::string> used;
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
        !candidate.input.path.empty() && candidate.input.origin == Input::Origin::named;
    candidate.used_by_master = !singled_out && used.contains(real_name(candidate.input.file));
  }
}

// A folder also holds masks, darks and previews. Its series is the kind with the most frames.
void keep_main_series(std::span<Candidate> folder) {
  const auto kind_of = [](const Candidate& candidate) {
    const fs::path& file = candidate.input.file;
    return std::pair(!names_a_correction(file.filename().native()),
                     candidate.scans[0].image ? in_lower_case(file.extension().native()) : "HDF5");
  };
  std::map<std::pair<bool, std::string>, int64_t> frames;
  for (const Candidate& candidate : folder) {
    if (!candidate.is_taken()) continue;
    for (const Scan& scan : candidate.scans) frames[kind_of(candidate)] += scan.frames();
  }
  const auto main = std::ranges::max_element(
      frames, {}, [](const auto& kind) { return std::pair(kind.first.first, kind.second); });
  for (Candidate& candidate : folder) {
    if (!candidate.is_taken() || kind_of(candidate) == main->first) continue;
    candidate.left_out =
        candidate.input.file.string() +
        (kind_of(candidate).first ? " is not of the folder's main kind, " + main->first.second
                                  : " is named as a mask, a dark or a flat");
  }
}

Scan stand_in(const Candidate& candidate, const Scan& sibling) {
  std::error_code ignored;
  Store store{.file = candidate.input.file};
  store.fault = {fs::exists(store.file, ignored) ? FrameStatus::damaged : FrameStatus::missing,
                 candidate.problem};
  Scan scan;
  scan.file = store.file;
  const auto [rows, columns] = sibling.shape();
  scan.stretches = {
      whole(absent_stack({std::max<int64_t>(sibling.frames(), 1), rows, columns}, store))};
  scan.warnings = {fmt::format("{} cannot be read; it is taken to hold {} frames, like {}",
                               scan.file.string(), scan.frames(), sibling.file.string())};
  return scan;
}

// An unreadable member of a numbered series keeps its rows. Other files that hold no frames are
// left out, and any other problem is refused.
void settle_problems(std::vector<Candidate>& candidates) {
  std::map<std::string, const Scan*> siblings;
  for (const Candidate& candidate : candidates) {
    if (candidate.is_taken())
      siblings.emplace(series_of(candidate.input.file), &candidate.scans[0]);
  }
  for (Candidate& candidate : candidates) {
    if (candidate.problem.empty() || candidate.used_by_master) continue;
    if (candidate.needs_choice) throw InputError(candidate.problem);
    const auto sibling = siblings.find(series_of(candidate.input.file));
    if (sibling != siblings.end()) {
      candidate.scans = {stand_in(candidate, *sibling->second)};
    } else if (candidate.not_frames && !siblings.empty()) {
      candidate.left_out = candidate.problem;
    } else if (!candidate.not_frames || candidate.input.origin == Input::Origin::named) {
      throw InputError(candidate.problem);
    }
  }
  if (siblings.empty()) {
    const std::string& problem = candidates[0].problem;
    throw InputError("no input holds frames" + (problem.empty() ? "" : ": " + problem));
  }
}

void tell_first_few(const std::vector<std::string>& sentences, const Notify& notify) {
  constexpr size_t few = 5;
  for (size_t i = 0; i < std::min(few, sentences.size()); ++i) notify(sentences[i]);
  if (sentences.size() > few) notify(fmt::format("and {} more like that", sentences.size() - few));
}

// Nothing promises the files of a bare series, so a hole in their numbers can only be pointed out.
std::optional<std::string> hole_between(const fs::path& before, const fs::path& after) {
  const std::string a = before.filename(), b = after.filename();
  size_t start = std::ranges::mismatch(a, b).in1 - a.begin();
  while (start > 0 && std::isdigit(static_cast<unsigned char>(a[start - 1])) != 0) --start;
  char *rest_of_a = nullptr, *rest_of_b = nullptr;
  const uint64_t from = std::strtoull(&a[start], &rest_of_a, 10);
  const uint64_t to = std::strtoull(&b[start], &rest_of_b, 10);
  if (to <= from || to - from == 1 || std::string_view(rest_of_a) != rest_of_b) return std::nullopt;
  return fmt::format("the files' numbers jump from {} to {}; no rows are kept for any between", a,
                     b);
}

// A shell sorts `10` before `2`, which would scramble a map.
std::vector<std::string> doubts_about_numbers(const std::vector<Scan>& scans) {
  std::vector<std::string> holes;
  for (size_t i = 1; i < scans.size(); ++i) {
    const fs::path &before = scans[i - 1].file, &after = scans[i].file;
    if (series_of(before) != series_of(after)) continue;
    if (natural_less(after.native(), before.native())) {
      return {
          fmt::format("the files are taken in the order given, {} before {}; a quoted pattern puts "
                      "them in numerical order",
                      before.filename().string(), after.filename().string())};
    }
    if (auto hole = hole_between(before, after)) holes.push_back(*hole);
  }
  return holes;
}

}  // namespace

std::vector<Scan> survey(const SourceOptions& options, const Notify& notify, const Notify& warn) {
  const std::vector<Input> inputs = expand_inputs(options.inputs);
  Reader reader(options, inputs.size() > short_series);
  std::vector<Candidate> candidates;
  candidates.reserve(inputs.size());
  for (const Input& input : inputs) candidates.push_back(reader.read(input));

  count_data_files_once(candidates);
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto last = std::find_if(first, candidates.end(), [&](const Candidate& candidate) {
      return candidate.input.argument != first->input.argument;
    });
    if (first->input.origin == Input::Origin::folder) keep_main_series({first, last});
    first = last;
  }
  settle_problems(candidates);

  std::vector<Scan> scans;
  std::vector<std::string> strays, frames_left_out, notices, warnings;
  for (Candidate& candidate : candidates) {
    if (!candidate.left_out.empty()) {
      (candidate.scans.empty() ? strays : frames_left_out)
          .push_back("left out: " + candidate.left_out);
    }
    if (candidate.is_taken()) std::ranges::move(candidate.scans, std::back_inserter(scans));
  }
  hdf5::join_lambda_modules(scans);
  for (Scan& scan : scans) {
    std::ranges::move(scan.notices, std::back_inserter(notices));
    std::ranges::move(scan.warnings, std::back_inserter(warnings));
  }
  tell_first_few(strays, notify);
  tell_first_few(notices, notify);
  tell_first_few(frames_left_out, warn);
  tell_first_few(doubts_about_numbers(scans), warn);
  tell_first_few(warnings, warn);
  return scans;
}

}  // namespace ringsum
