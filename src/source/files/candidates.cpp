#include "source/files/candidates.hpp"

#include <algorithm>
#include <span>

#include "common/cores.hpp"
#include "common/input_name.hpp"
#include "common/parallel.hpp"
#include "common/text.hpp"
#include "hdf5/metadata_hints.hpp"
#include "source/files/columns.hpp"
#include "source/files/image_stack.hpp"
#include "source/files/numbered_name.hpp"
#include "source/hdf5/scanner.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

using Content = Candidate::Content;

template <class Read>
void keep_problems(Candidate& candidate, const Read& read) {
  const auto keep = [&](Content content, const InputError& error) {
    candidate.content = content;
    candidate.problem = error.what();
  };
  try {
    read();
  } catch (const HoldsResults& error) {
    keep(Content::results, error);
  } catch (const NoFrames& error) {
    keep(Content::other, error);
  } catch (const ChoiceNeeded& error) {
    keep(Content::needs_choice, error);
  } catch (const InputError& error) {
    keep(Content::unreadable, error);
  }
}

uintmax_t bytes_in(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  return error ? 0 : size;
}

bool is_packed(const fs::path& file) { return without_packing(file.native()) != file.native(); }

// Counting a packed file's frames means unpacking it, which doubles the time of a run. So a long
// series of them, one frame in each, vouches for further files of much the same size. That gains
// nothing with bzip2, if each file's header values have to be read anyway.
class PackedModel {
 public:
  PackedModel() = default;
  explicit PackedModel(std::span<const Candidate> files) {
    const Candidate& last = files.back();
    const auto is_like_last = [&](const Candidate& file) {
      return file.scans.size() == 1 && file.scans[0].image &&
             file.scans[0].image->image_count() == 1 &&
             file.scans[0].shape() == last.scans[0].shape();
    };
    if (!is_packed(last.input.file) || last.scans.empty() || last.input.has_selector() ||
        !std::ranges::all_of(files, is_like_last)) {
      return;
    }
    if (lower_case(last.input.file.extension().native()) == ".bz2" && may_have_columns(last.scans))
      return;
    scan_ = &last.scans[0];
    series_ = series_of(last.input.file);
    size_ = static_cast<double>(bytes_in(last.input.file));
  }

  explicit operator bool() const { return scan_ != nullptr; }

  const Scan* scan_like(const Input& input) const {
    const fs::path& file = input.file;
    if (scan_ == nullptr || input.has_selector()) return nullptr;
    if (!is_packed(file) || series_of(file) != series_) return nullptr;
    const double ratio = static_cast<double>(bytes_in(file)) / size_;
    return ratio > 0.8 && ratio < 1.25 ? scan_ : nullptr;
  }

 private:
  const Scan* scan_ = nullptr;
  std::string series_;
  double size_ = 0;
};

// Thread-safe. HDF5 files are only recognised.
void read_unless_hdf5(Candidate& candidate, const PackedModel& model, Shape stacked_shape) {
  const Input& input = candidate.input;
  const std::string name = input.file;
  candidate.kind = extension_of(input.file);
  if (const Scan* like = model.scan_like(input)) {
    candidate.scans.push_back(scan_image_like(input.file, *like));
    return;
  }
  if (hdf5::has_hdf5_signature(input.file)) {
    candidate.kind = "HDF5";
    return;
  }
  const std::optional<ImageFormat> format = recognise_image(input);
  if (!format) {
    candidate.content = Content::unknown;
    candidate.problem = name + ": " + why_not_image(input.file);
    return;
  }
  if (input.origin != Input::Origin::named &&
      (format == ImageFormat::text || format == ImageFormat::fit2d_mask)) {
    throw NoFrames(name + " is a table or a mask");
  }
  candidate.scans.push_back(scan_image(input, stacked_shape));
}

void read_hdf5(Candidate& candidate, hdf5::Scanner& scanner) {
  const Input& input = candidate.input;
  std::vector<Scan> scans = scanner.scan(input.file, input.path);
  if (!input.slice.empty()) {
    for (Scan& scan : scans) narrow_to_slice(scan, input.slice);
  }
  candidate.scans = std::move(scans);
}

}  // namespace

std::vector<Candidate> read_candidates(const std::vector<Input>& inputs,
                                       const SourceOptions& options) {
  constexpr size_t at_once = 256, model_files = 16;
  constexpr int most_threads = 16;
  std::vector<Candidate> candidates;
  candidates.reserve(inputs.size());
  for (const Input& input : inputs) candidates.push_back({input});

  hdf5::Scanner scanner(options);
  PackedModel model;
  for (size_t start = 0, count = 0; start < inputs.size(); start += count) {
    count = std::min(start == 0 ? model_files : at_once, inputs.size() - start);
    const auto some = std::span(candidates).subspan(start, count);
    hdf5::fetch_headers(count, [&](size_t index) { return some[index].input.file; });
    const int threads = some.size() < 16 ? 1 : std::min(allowed_cores(), most_threads);
    parallel_for(std::ssize(some), threads, [&](int64_t i, int) {
      keep_problems(some[i], [&] { read_unless_hdf5(some[i], model, options.stacked_shape); });
    });
    for (Candidate& file : some) {
      if (file.kind == "HDF5") keep_problems(file, [&] { read_hdf5(file, scanner); });
    }
    if (!model) model = PackedModel(some.last(std::min<size_t>(count, model_files)));
  }
  return candidates;
}

Scan stand_in(const fs::path& file, Fault fault, int64_t frames, Shape shape) {
  Scan scan;
  scan.file = file;
  scan.ranges = {whole(absent_stack({frames, shape.rows, shape.columns},
                                    {.file = file, .fault = std::move(fault)}))};
  return scan;
}

int64_t usual_frames(std::vector<int64_t> counts) {
  std::ranges::sort(counts);
  std::pair<int64_t, int64_t> best = {0, 1};  // files, frames
  for (auto first = counts.begin(); first != counts.end();) {
    const auto last = std::upper_bound(first, counts.end(), *first);
    if (*first > 0) best = std::max(best, {last - first, *first});
    first = last;
  }
  return best.second;
}

}  // namespace ringsum
