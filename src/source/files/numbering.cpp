#include "source/files/numbering.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/names.hpp"
#include "common/text.hpp"
#include "source/files/candidates.hpp"
#include "source/files/numbered_name.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

struct NumberedFile {
  NumberedName name;
  size_t first_scan = 0, last_scan = 0;
  int64_t frames = 0;
};

// The files of one folder whose names differ only in their fields, in the order taken.
class NumberedFiles {
 public:
  std::vector<NumberedFile> members;

  // The counter is the field that most often steps by one. Of the others, those that seldom change
  // name a run, like the 2 of line2_0007; the rest are times and identifiers.
  void find_counter() {
    const size_t fields = members[0].name.fields.size();
    size_t most = 0;
    for (size_t field = 0; field < fields; ++field) {
      if (!members[0].name.may_count(field) || is_clock(field)) continue;
      size_t ones = 0;
      for (size_t i = 1; i < members.size(); ++i) ones += step(i, field) == 1;
      // Two padded numbers that are two apart have lost what would show them to be a count.
      const bool is_padded = members[0].name.is_padded(field);
      if (is_padded && members.size() == 2 && step(1, field) == 2) ones = 1;
      if (ones == 0 || ones < most) continue;
      most = ones;
      counter_ = field;
      is_count_ = (is_padded ? 4 : 2) * ones + 1 >= members.size();
    }
    for (size_t field = 0; field < fields; ++field) {
      if ((most == 0 || field != counter_) && names_runs(field)) labels_.push_back(field);
    }
  }

  bool is_count() const { return is_count_; }
  size_t counter() const { return counter_; }
  int64_t step(size_t member) const { return step(member, counter_); }

  std::string run_of(const NumberedName& name) const {
    std::string run;
    for (const size_t field : labels_) run += name.fields[field] + '/';
    return run;
  }

  // Whether the member goes on with the count of the one before.
  bool counts_on(size_t member) const {
    return step(member) == 1 ||
           (step(member) > 1 && run_of(members[member].name) == run_of(members[member - 1].name));
  }

  int64_t usual_length() const {
    std::vector<int64_t> counts;
    counts.reserve(members.size());
    for (const NumberedFile& member : members) counts.push_back(member.frames);
    return usual_frames(std::move(counts));
  }

 private:
  int64_t step(size_t member, size_t field) const {
    const auto from = members[member - 1].name.count(field), to = members[member].name.count(field);
    return from && to ? *to - *from : 0;
  }

  // Minutes or seconds, which go from 0959 to 1000.
  bool is_clock(size_t field) const {
    bool carries = false;
    for (size_t i = 0; i < members.size(); ++i) {
      const int64_t units = members[i].name.count(field).value_or(99) % 100;
      if (units >= 60) return false;
      carries |= i > 0 && step(i, field) > 40 + units && step(i, field) <= 50;
    }
    return carries;
  }

  // Not a temperature that creeps up while the count goes on.
  bool names_runs(size_t field) const {
    size_t changes = 0, ones = 0;
    bool restarts = !is_count_;
    for (size_t i = 1; i < members.size(); ++i) {
      if (members[i].name.fields[field] == members[i - 1].name.fields[field]) continue;
      ++changes;
      ones += step(i) == 1;
      restarts |= step(i) < 1;
    }
    return 2 * changes < members.size() && (changes == 0 || restarts || 2 * ones < changes);
  }

  size_t counter_ = 0;
  bool is_count_ = false;
  std::vector<size_t> labels_;
};

std::map<std::string, NumberedFiles> numbered_files(const std::vector<Scan>& scans) {
  std::map<std::string, NumberedFiles> all;
  NumberedFile* member = nullptr;
  for (size_t i = 0; i < scans.size(); ++i) {
    const fs::path& file = scans[i].file;
    if (i == 0 || file.native() != scans[i - 1].file.native()) {
      NumberedName name(file.filename().native());
      auto& members = all[file.parent_path().native() + '/' + name.pattern].members;
      member = &members.emplace_back(NumberedFile{std::move(name), i});
    }
    member->last_scan = i;
    member->frames += scans[i].frames();
  }
  for (auto& [key, files] : all) files.find_counter();
  return all;
}

// The names in a folder, whether or not they are inputs.
struct Listing {
  std::map<std::string, std::vector<NumberedName>> by_pattern;
  // For each extension and last number, the names that have it.
  std::map<std::pair<std::string, int64_t>, std::set<std::string>> by_number;
};

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder / ".", error), end; !error && entry != end;
       entry.increment(error)) {
    NumberedName name(entry->path().filename().native());
    if (name.fields.empty()) continue;
    if (const auto last = name.count(name.fields.size() - 1)) {
      listing.by_number[{extension_of(entry->path()), *last}].emplace(
          without_packing(entry->path().native()));
    }
    listing.by_pattern[name.pattern].push_back(std::move(name));
  }
  return listing;
}

// Tells a lost file from one that the user passed over, or that has another name.
class Neighbours {
 public:
  Neighbours(const NumberedFiles& files, const fs::path& example, Listing& listing)
      : files_(files), listing_(listing), extension_(extension_of(example)) {
    const NumberedName& first = files.members[0].name;
    for (const NumberedName& name : listing.by_pattern[first.pattern]) {
      present_.emplace(files.run_of(name), name.count(files.counter()).value_or(-1));
    }
    // Some beamlines number all their files in one count, whatever the sample is called.
    shares_count_ = files.counter() + 1 == first.fields.size() &&
                    std::ranges::all_of(files.members, [&](const NumberedFile& member) {
                      const auto found = listing.by_number.find({extension_, count_of(member)});
                      return found != listing.by_number.end() && found->second.size() == 1;
                    });
  }

  bool all_are_taken() const { return present_.size() <= files_.members.size(); }

  bool has_file_between(const NumberedFile& before, const NumberedFile& after) const {
    const std::pair from(files_.run_of(before.name), count_of(before));
    const auto next = present_.upper_bound(from);
    if (next != present_.end() && *next < std::pair(from.first, count_of(after))) return true;
    const auto other = listing_.by_number.upper_bound({extension_, from.second});
    return shares_count_ && other != listing_.by_number.end() &&
           other->first < std::pair(extension_, count_of(after));
  }

 private:
  int64_t count_of(const NumberedFile& member) const {
    return member.name.count(files_.counter()).value_or(-1);
  }

  const NumberedFiles& files_;
  const Listing& listing_;
  std::string extension_;
  std::set<std::pair<std::string, int64_t>> present_;  // by run and count
  bool shares_count_ = false;
};

// The members that follow a lost file.
std::vector<size_t> find_jumps(const NumberedFiles& files, const fs::path& example, bool is_named,
                               std::map<std::string, Listing>& listings) {
  std::vector<size_t> jumps;
  for (size_t i = 1; i < files.members.size(); ++i) {
    if (files.step(i) > 1 && files.counts_on(i)) jumps.push_back(i);
  }
  if (jumps.empty()) return jumps;
  const auto [listing, is_new] = listings.try_emplace(example.parent_path());
  if (is_new) listing->second = list_folder(example.parent_path());
  const Neighbours neighbours(files, example, listing->second);
  // A shell names all of a series, or many. A few out of more were picked by hand.
  constexpr size_t many = 8;
  if (is_named && files.members.size() < many && !neighbours.all_are_taken()) return {};
  std::erase_if(jumps, [&](size_t i) {
    return neighbours.has_file_between(files.members[i - 1], files.members[i]);
  });
  return jumps;
}

// A file with no frames, before others that have some, is as good as lost.
void keep_rows_of_hollow_files(const NumberedFiles& files, std::vector<Scan>& scans) {
  const int64_t frames = files.usual_length();
  bool is_inner = false;
  for (auto member = files.members.rbegin(); member != files.members.rend(); ++member) {
    Scan& scan = scans[member->first_scan];
    is_inner |= member->frames > 0;
    if (!is_inner || member->frames > 0) continue;
    const Fault fault{FrameStatus::missing,
                      "the file holds no frames; if none is lost, give --trust numbering"};
    scan = stand_in(scan.file, fault, frames, scan.shape());
  }
}

// Scans of all sorts of lengths are no series: the numbers between went to alignments and the like.
bool are_unrelated_scans(const NumberedFiles& files, const std::vector<Scan>& scans) {
  if (!is_whole_acquisition(scans[files.members[0].first_scan])) return false;
  const auto alike = std::ranges::count(files.members, files.usual_length(), &NumberedFile::frames);
  return 2 * alike <= std::ssize(files.members);
}

// A detector fills every file but its last. So scan_1.h5, scan_2.h5, ... that are not so are what
// they say.
bool are_named_as_scans(const NumberedFiles& files) {
  const auto& members = files.members;
  const bool is_filled =
      std::all_of(members.begin(), members.end() - 1, [&](const NumberedFile& member) {
        return member.frames == members[0].frames && member.frames >= members.back().frames;
      });
  if (is_filled || !files.is_count()) return false;
  std::string start = lower_case(members[0].name.pattern);
  size_t end = start.find('\0');
  for (size_t field = 0; field < files.counter(); ++field) end = start.find('\0', end + 1);
  start.resize(end);
  start.resize(start.find_last_not_of("_- ") + 1);
  return start.ends_with("scan") || start.ends_with("line") || start.ends_with("row");
}

// Whether the member's frames go on from those of the one before, as far as their names tell.
bool goes_on(const NumberedFiles& files, size_t index) {
  const NumberedFile &before = files.members[index - 1], &member = files.members[index];
  const bool are_images = before.frames == 1 && member.frames == 1;
  if (!files.is_count()) return are_images;
  // In run7_data_000001.h5, it is runs that are counted.
  const size_t last = member.name.fields.size() - 1;
  const bool is_first_of_run =
      files.counter() != last && member.name.is_padded(last) && member.name.count(last) <= 1;
  if (is_first_of_run && !are_images) return false;
  // Images in an order of the user's own start no new run.
  return files.counts_on(index) ||
         (are_images && files.run_of(before.name) == files.run_of(member.name));
}

}  // namespace

bool is_whole_acquisition(const Scan& scan) {
  if (scan.image || is_stand_in(scan)) return false;
  const std::string entry = scan.dataset.substr(0, scan.dataset.find('/', 1));
  if (without_numbers(entry).ends_with("#.#")) return true;
  const auto has_motors = [](const std::string& group) { return group.ends_with("/positioners"); };
  if (std::ranges::any_of(scan.value_groups, has_motors)) return true;
  if (scan.file.stem().native().ends_with("_master")) return true;
  return std::ranges::any_of(scan.stores(),
                             [&](const Store* store) { return store->file != scan.file; });
}

std::string keep_rows_of_lost_files(std::vector<Scan>& scans, const std::set<std::string>& named) {
  std::map<std::string, Listing> listings;
  std::map<size_t, std::vector<Scan>> lost;  // by the scan that they follow
  for (const auto& [key, files] : numbered_files(scans)) {
    if (!files.is_count() || are_unrelated_scans(files, scans)) continue;
    keep_rows_of_hollow_files(files, scans);
    const fs::path& example = scans[files.members[0].first_scan].file;
    const auto jumps = find_jumps(files, example, named.contains(example), listings);
    const int64_t frames = jumps.empty() ? 0 : files.usual_length();
    int64_t allowed = std::ssize(files.members);
    for (const size_t i : jumps) {
      const NumberedFile& before = files.members[i - 1];
      const Scan& scan = scans[before.last_scan];
      const std::string jump =
          fmt::format("the files' numbers jump from {} to {}", scan.file.filename().string(),
                      scans[files.members[i].first_scan].file.filename().string());
      if ((allowed -= files.step(i) - 1) < 0) {
        return jump +
               ", and most of the series is lacking; if no file is lost, give --trust numbering";
      }
      const Fault fault{FrameStatus::missing,
                        jump + "; if no file is lost, give --trust numbering"};
      const int64_t count = before.name.count(files.counter()).value_or(0);
      for (int64_t n = 1; n < files.step(i); ++n) {
        const fs::path file =
            example.parent_path() / before.name.with_count(files.counter(), count + n);
        lost[before.last_scan].push_back(stand_in(file, fault, frames, scan.shape()));
      }
    }
  }
  if (lost.empty()) return "";
  std::vector<Scan> all;
  for (size_t i = 0; i < scans.size(); ++i) {
    all.push_back(std::move(scans[i]));
    if (const auto found = lost.find(i); found != lost.end()) {
      std::ranges::move(found->second, std::back_inserter(all));
    }
  }
  scans = std::move(all);
  return "";
}

void flag_odd_shapes(std::vector<Scan>& scans) {
  const auto is_like_first = [&](const Scan& scan) { return scan.shape() == scans[0].shape(); };
  if (std::ranges::all_of(scans, is_like_first)) return;
  for (const auto& [key, files] : numbered_files(scans)) {
    std::map<std::pair<int64_t, int64_t>, size_t> shapes;
    for (const NumberedFile& member : files.members) {
      const Shape shape = scans[member.first_scan].shape();
      ++shapes[{shape.rows, shape.columns}];
    }
    const auto& [sides, alike] =
        *std::ranges::max_element(shapes, {}, [](const auto& entry) { return entry.second; });
    // More than the odd file is a second series, which is refused.
    if (alike < 2 || files.members.size() - alike > std::max<size_t>(1, alike / 10)) continue;
    const Shape usual{sides.first, sides.second};
    for (const NumberedFile& member : files.members) {
      Scan& scan = scans[member.first_scan];
      if (scan.shape() == usual || member.first_scan != member.last_scan) continue;
      const std::string cause = fmt::format("the file has frames of {}, where its series has {}",
                                            to_string(scan.shape()), to_string(usual));
      const int64_t frames = is_stand_in(scan) ? member.frames : files.usual_length();
      const Fault fault =
          is_stand_in(scan) ? scan.stores()[0]->fault : Fault{FrameStatus::damaged, cause};
      scan = stand_in(scan.file, fault, frames, usual);
    }
  }
}

std::vector<ScanSpan> find_scan_spans(const std::vector<Scan>& scans) {
  std::vector<bool> continues(scans.size());
  for (const auto& [key, files] : numbered_files(scans)) {
    if (are_named_as_scans(files)) continue;
    for (size_t i = 1; i < files.members.size(); ++i) {
      const NumberedFile &before = files.members[i - 1], &member = files.members[i];
      continues[member.first_scan] = before.first_scan + 1 == member.last_scan &&
                                     goes_on(files, i) &&
                                     !is_whole_acquisition(scans[before.first_scan]) &&
                                     !is_whole_acquisition(scans[member.first_scan]);
    }
  }
  std::vector<ScanSpan> spans;
  int64_t frame = 0;
  for (size_t i = 0; i < scans.size(); ++i) {
    if (!continues[i])
      spans.push_back({scans[i].name(), frame, 0, scans[i].title, scans[i].start_time,
                       scans[i].sample, scans[i].number});
    spans.back().frames += scans[i].frames();
    frame += scans[i].frames();
  }
  std::erase_if(spans, [](const ScanSpan& span) { return span.frames == 0; });
  return spans;
}

}  // namespace ringsum
