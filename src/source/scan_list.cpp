#include "source/scan_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>

#include "common/text.hpp"
#include "source/files/found_scans.hpp"
#include "source/files/series.hpp"
#include "source/hdf5/scanner.hpp"

namespace ringsum {
namespace {

std::optional<int64_t> scan_number_in(std::string_view text) {
  text = trim(text);
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) return std::nullopt;
  return number;
}

Store promised_store(const FoundScan& scan) {
  const bool has_ended = scan.listed.state != ListedScan::State::unfinished;
  const char* cause =
      !has_ended ? "the scan has not finished"
      : scan.frames.is_linked
          ? "the scan was aborted before this frame; if none is lost, give --trust numbering"
          : "the scan has ended, but its frames were never linked";
  return {
      .file = scan.file, .dataset = scan.frames.dataset, .fault = {FrameStatus::missing, cause}};
}

}  // namespace

const char* name(ListedScan::State state) {
  constexpr const char* names[] = {"finished", "aborted", "unfinished"};
  return names[static_cast<int>(state)];
}

ScanNumbers::ScanNumbers(const std::string& text) {
  for (const std::string_view item : split(text, ',')) {
    if (trim(item).empty()) continue;
    const std::vector<std::string_view> ends = split(item, '-');
    const std::optional<int64_t> first = scan_number_in(ends[0]);
    const std::optional<int64_t> last =
        ends.size() == 2 && trim(ends[1]).empty() ? INT64_MAX : scan_number_in(ends.back());
    if (ends.size() > 2 || !first || !last || *last < *first) {
      throw InputError(fmt::format(
          "--scans takes numbers and rising ranges, as in 2-40,45, and not {}", in_quotes(item)));
    }
    ranges_.emplace_back(*first, *last);
  }
  if (ranges_.empty() && !text.empty()) throw InputError("--scans names no scan");
}

bool ScanNumbers::contains(int64_t number) const {
  return ranges_.empty() || std::ranges::any_of(ranges_, [&](const auto& range) {
           return number >= range.first && number <= range.second;
         });
}

struct ScanList::State {
  SourceOptions options;
  std::vector<FoundScan> found;  // for each of scans()
  // By camera and file, or with no file for any. They need not be among those chosen.
  std::map<std::pair<std::string, std::filesystem::path>, FoundScan> last_linked;
  std::mutex mutex;
  hdf5::Node root;  // of the last file: opening one takes time in proportion to its scans

  hdf5::Node root_of(const FoundScan& scan) {
    const std::scoped_lock lock(mutex);
    if (root.file() != scan.file) root = hdf5::Node::root(scan.file);
    if (!root.found()) throw InputError(scan.file.string() + ": " + root.fault().cause);
    return root;
  }

  // Empty if its frames are only promised.
  std::vector<Scan> open_linked(const FoundScan& scan, hdf5::Scanner& scanner) {
    if (!scan.listed.refusal.empty()) throw InputError(scan.listed.refusal);
    if (scan.entry.empty()) return scan.files;
    if (!scan.frames.is_linked) return {};
    Scan opened = scanner.scan_below(root_of(scan), scan.frames.dataset);
    const auto [rows, columns] = opened.shape();
    if (const int64_t lacking =
            scan.frames.promised - std::max(opened.frames(), scan.frames.linked);
        lacking > 0) {
      opened.is_unlinked = opened.frames() == 0;
      opened.ranges.push_back(whole(absent_stack({lacking, rows, columns}, promised_store(scan))));
    }
    return {std::move(opened)};
  }

  // For frames that are not linked: that of Lima's first file, or of another scan of the camera.
  Shape likely_shape(const FoundScan& scan, hdf5::Scanner& scanner) {
    const std::string& camera = scan.listed.camera;
    try {
      return scanner
          .scan(hdf5::lima_folder(scan.file, scan.listed.number) / (camera + "_0000.h5"), "")[0]
          .shape();
    } catch (const InputError&) {
      // Lima's file is unreadable until it is closed.
      auto other = last_linked.find({camera, scan.file});
      if (other == last_linked.end()) other = last_linked.find({camera, ""});
      if (other != last_linked.end()) return open_linked(other->second, scanner)[0].shape();
    }
    throw InputError(scan.listed.shortfall + ", and no file gives their shape");
  }
};

ScanList::ScanList(const SourceOptions& options, const Notify& notify, const Notify& warn)
    : state_(std::make_unique<State>()) {
  const ScanNumbers wanted(options.scans);
  bool has_any = false;
  for (FoundScan& scan : find_scans(options, warn)) {
    has_any = true;
    if (scan.frames.linked > 0 && scan.listed.refusal.empty()) {
      state_->last_linked[{scan.listed.camera, scan.file}] = scan;
      state_->last_linked[{scan.listed.camera, ""}] = scan;
    }
    if (scan.has_number && !wanted.contains(scan.listed.number)) continue;
    if (scan.listed.cameras.empty() && scan.listed.refusal.empty()) {
      skipped_.push_back(std::move(scan.listed));
      continue;
    }
    scans_.push_back(scan.listed);
    state_->found.push_back(std::move(scan));
  }
  state_->options = options;
  state_->options.inputs.clear();
  const std::string images =
      options.camera.empty() ? "images" : "images of " + in_quotes(options.camera);
  if (scans_.empty() && !skipped_.empty()) {
    throw InputError(
        fmt::format("no scan {}has {}; `ringsum info` lists the scans and their cameras",
                    options.scans.empty() ? "" : "among --scans ", images));
  }
  if (scans_.empty()) {
    throw InputError(has_any ? "--scans takes none of the scans, which `ringsum info` lists"
                     : options.recursive
                         ? "the inputs hold no scans"
                         : "the inputs hold no scans; --recursive searches subfolders");
  }
  if (skipped_.empty()) return;
  notify(fmt::format("skipped {}{}, without {}", skipped_[0].name,
                     skipped_.size() > 1 ? fmt::format(" and {} more", skipped_.size() - 1) : "",
                     images));
}

ScanList::~ScanList() { PooledBuffer::release_spares(); }

std::unique_ptr<Source> ScanList::open(std::span<const size_t> scans, const Notify& notify,
                                       const Notify& warn) const {
  hdf5::Scanner scanner(state_->options);
  std::vector<std::vector<Scan>> opened(scans.size());
  std::vector<std::string> problems(scans.size()), shortfalls;
  size_t neighbour = scans.size();
  for (size_t i = 0; i < scans.size(); ++i) {
    const FoundScan& scan = state_->found.at(scans[i]);
    if (scan.needs_choice) throw ChoiceNeeded(scan.listed.refusal);
    if (!scan.listed.shortfall.empty()) shortfalls.push_back(scan.listed.shortfall);
    try {
      opened[i] = state_->open_linked(scan, scanner);
      if (!opened[i].empty()) neighbour = std::min(neighbour, i);
    } catch (const ChoiceNeeded&) {
      throw;
    } catch (const InputError& error) {
      problems[i] = error.what();
    }
  }
  const bool has_frames = neighbour < scans.size();
  if (!has_frames && !problems.at(0).empty()) throw InputError(problems[0]);
  const Shape shape = has_frames ? opened[neighbour][0].shape()
                                 : state_->likely_shape(state_->found[scans[0]], scanner);

  InputSurvey all;
  for (size_t i = 0; i < scans.size(); ++i) {
    const FoundScan& scan = state_->found[scans[i]];
    const size_t place = all.scans.size();
    if (!problems[i].empty()) {
      // As for a lost file of a series, so that the later rows stay in their places.
      const int64_t like = has_frames ? state_->found[scans[neighbour]].listed.frames : 0;
      const int64_t frames =
          std::max<int64_t>(scan.listed.frames > 0 ? scan.listed.frames : like, 1);
      Scan& lost = all.scans.emplace_back(
          stand_in(scan.file, {FrameStatus::damaged, problems[i]}, frames, shape));
      lost.warnings = {fmt::format("{}; it is taken to hold {} frames", problems[i], frames)};
    } else if (opened[i].empty()) {
      all.scans.push_back(hdf5::absent_scan(state_->root_of(scan), scan.frames.dataset,
                                            promised_store(scan), scan.listed.frames, shape));
      all.scans.back().is_unlinked = true;
    } else {
      neighbour = i;
      std::ranges::move(opened[i], std::back_inserter(all.scans));
    }
    all.scans[place].number = scan.listed.number;
  }
  tell_of_scans(all.scans, notify, warn);
  tell_first_few(shortfalls, warn);
  const FoundScan& first = state_->found[scans[0]];
  hdf5::Node held =
      first.entry.empty() || !problems[0].empty() ? hdf5::Node() : state_->root_of(first);
  auto series = std::make_unique<Series>(std::move(all), state_->options.trust, std::move(held));
  series->keep_spare_buffers();
  return accepted(std::move(series), notify);
}

}  // namespace ringsum
