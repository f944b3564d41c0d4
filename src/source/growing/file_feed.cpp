#include "source/growing/file_feed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/names.hpp"
#include "source/files/geometry_changes.hpp"
#include "source/files/numbered_name.hpp"
#include "source/files/numbering.hpp"
#include "source/files/survey.hpp"
#include "source/growing/growing_source.hpp"
#include "source/growing/new_files.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

// The groups and datasets of Bliss's scans that the input names. Empty for any other file.
std::vector<std::string> bliss_paths_in(const hdf5::Node& root, const Input& input) try {
  std::vector<std::string> paths = input.path.empty()          ? root.children()
                                   : has_wildcards(input.path) ? hdf5::match_paths(root, input.path)
                                                               : std::vector{input.path};
  for (std::string& path : paths) path = hdf5::tidy(path);
  std::erase_if(paths, [](const std::string& path) {
    return !hdf5::bliss_name(path.substr(0, path.find('/', 1)));
  });
  return paths;
} catch (const InputError&) {
  return {};
}

// run_master.h5 for run_data_000001.h5; empty for other names.
fs::path dectris_master_of(const fs::path& file) {
  const std::string stem = file.stem();
  const size_t at = stem.rfind("_data_");
  if (at == stem.npos || without_numbers(stem.substr(at)) != "_data_#") return {};
  return file.parent_path() / (stem.substr(0, at) + "_master.h5");
}

class FileFeed final : public ScanFeed {
 public:
  explicit FileFeed(FeedOptions options)
      : options_(std::move(options)), wanted_(options_.source.scans), files_(options_, watch_) {
    if (options_.source.inputs.empty()) throw InputError("no input was given");
    for (const std::string& input : options_.source.inputs) {
      if (!parse_input_name(input).slice.empty()) {
        throw InputError(input + " has a slice, which a file that grows cannot have; use --frames");
      }
    }
  }
  FileFeed(const FileFeed&) = delete;
  FileFeed& operator=(const FileFeed&) = delete;
  ~FileFeed() override { PooledBuffer::release_spares(); }

  std::optional<FedScan> next(const std::stop_token& stop) override {
    following_ = nullptr;
    // A series may have gained an earlier file, or a master, while it waited.
    std::erase_if(waiting_, [](const Waiting& scan) { return scan.group != nullptr; });
    for (PollTimer timer; timer.wait(stop); timer.end(false)) {
      timer.begin();
      if (look_around()) return begin_scan(stop);
      if (can_bring_no_more()) break;
    }
    return std::nullopt;
  }

 private:
  struct BlissFile {
    Input input;
    std::set<std::string> done{};  // paths
    FileStamp read_at{};
    bool has_open_scans = true;  // whose camera may yet show itself, in Lima's folder
  };

  // The first file of a group, as it was when it could not be read.
  struct Unreadable {
    fs::path file;
    FileStamp stamp;
    PollClock::time_point since;
  };

  struct Waiting {
    FoundScan found;
    Input input{};
    FileGroup* group = nullptr;  // of a numbered series, whose first file is still in it
  };

  // Returns whether a scan is waiting.
  bool look_around() {
    watch_.begin_poll();
    files_.look();
    if (!waiting_.empty()) return true;
    // Masters first, as they claim their data files.
    std::optional<Waiting> series;
    for (FileGroup& group : files_.groups()) {
      std::optional<Waiting> first = &group == following_ ? std::nullopt : examine(group);
      if (first && first->group == nullptr) waiting_.push_back(std::move(*first));
      if (first && first->group != nullptr && !series) series = std::move(first);
    }
    for (BlissFile& file : bliss_files_) find_new_scans(file);
    if (waiting_.empty() && series) waiting_.push_back(std::move(*series));
    return !waiting_.empty();
  }

  bool can_bring_no_more() {
    const auto is_read = [](const BlissFile& file) {
      return !file.input.path.empty() && !has_wildcards(file.input.path) && !file.done.empty();
    };
    return files_.is_complete() && std::ranges::all_of(bliss_files_, is_read) &&
           std::ranges::all_of(files_.groups(),
                               [](const FileGroup& group) { return group.files.empty(); });
  }

  void drop_first(FileGroup& group) {
    watch_.forget(group.files.begin()->second.input.file);
    group.files.erase(group.files.begin());
    unreadable_.erase(&group);
  }

  // Drops files that are no scan's, up to one that begins a scan or cannot be read yet.
  std::optional<Waiting> examine(FileGroup& group) {
    for (bool is_late = false; !group.files.empty(); drop_first(group)) {
      const FileGroup::File& file = group.files.begin()->second;
      const Input input = file.input;
      if (claimed_.contains(input.file.lexically_normal()) || group.unwanted.contains(file.labels))
        continue;
      if (group.ended.contains(file.labels)) {
        if (!std::exchange(is_late, true)) {
          options_.warn(input.file.string() +
                        " came after its scan had ended, and is left out; `integrate` takes it, "
                        "and --idle waits longer");
        }
        continue;
      }
      if (const fs::path master = dectris_master_of(input.file);
          !master.empty() && (input.origin == Input::Origin::folder || files_.has_seen(master))) {
        continue;
      }
      if (!has_changed(group, input.file)) return overdue(group);
      if (!bliss_paths_in(open_hdf5(input.file), input).empty()) {
        bliss_files_.push_back({input});
        continue;
      }
      Candidate first = first_readable(group);
      if (first.content == Candidate::Content::results) continue;
      if (first.content == Candidate::Content::needs_choice) return refusal(group, first.problem);
      if (first.scans.empty()) return overdue(group);
      if (std::optional<Waiting> scan = scan_from(group, std::move(first))) return scan;
    }
    return std::nullopt;
  }

  static hdf5::Node open_hdf5(const fs::path& file) try {
    return hdf5::has_hdf5_signature(file) ? hdf5::Node::root(file) : hdf5::Node();
  } catch (const InputError&) {
    return {};
  }

  // Since it was last found unreadable. A master may become readable as its data files appear.
  bool has_changed(FileGroup& group, const fs::path& file) {
    FileStamp stamp = watch_.note(file);
    stamp.size += group.appeared;
    const auto [known, is_new] = unreadable_.try_emplace(&group);
    const Unreadable& before = known->second;
    if (!is_new && before.file == file && before.stamp.size == stamp.size &&
        before.stamp.modified == stamp.modified) {
      return file.stem().native().ends_with("_master");
    }
    known->second = {file, stamp, PollClock::now()};
    return true;
  }

  // The first file of a series may be lost, and then a later one shows what it was like.
  Candidate first_readable(const FileGroup& group) const {
    constexpr int most_tries = 3;
    auto file = group.files.begin();
    Candidate first = read_candidates({file->second.input}, options_.source)[0];
    for (int tries = 1; first.scans.empty() && tries < most_tries && ++file != group.files.end();
         ++tries) {
      Candidate later = read_candidates({file->second.input}, options_.source)[0];
      if (!later.scans.empty() && !is_whole_acquisition(later.scans[0])) return later;
    }
    return first;
  }

  // A file that stays unreadable is given up. Only one that should hold frames is told of.
  std::optional<Waiting> overdue(FileGroup& group) {
    const Input input = group.files.begin()->second.input;
    const double patience = options_.idle_seconds.value_or(usual_idle_seconds);
    if (seconds_from(unreadable_.at(&group).since) <= patience) return std::nullopt;
    const Candidate file = read_candidates({input}, options_.source)[0];
    // Bliss makes its file, and a detector its master, long before the first frame.
    const bool may_fill = file.kind == "HDF5" && file.content == Candidate::Content::other;
    if (may_fill || !file.scans.empty()) return std::nullopt;
    if (input.origin == Input::Origin::named || is_named_like_frames(input.file))
      return refusal(group, file.problem);
    drop_first(group);
    return std::nullopt;
  }

  Waiting refusal(FileGroup& group, const std::string& why) {
    const Input& input = group.files.begin()->second.input;
    Waiting refused{found_in(input, input.file)};
    refused.found.listed.refusal = why;
    drop_first(group);
    return refused;
  }

  // Nothing if it is not wanted.
  std::optional<Waiting> scan_from(FileGroup& group, Candidate first) {
    const FileGroup::File file = group.files.begin()->second;
    const Scan& scan = first.scans[0];
    for (const Store* store : scan.stores()) {
      if (store->file != scan.file) claimed_.insert(store->file.lexically_normal());
    }
    for (const fs::path& other : scan.other_files) claimed_.insert(other.lexically_normal());
    const bool is_alone =
        file.input.origin == Input::Origin::named && options_.source.inputs.size() == 1;
    const bool is_series =
        !is_alone && !is_whole_acquisition(scan) && (group.is_counted || scan.image);
    const std::string& camera = options_.source.camera;
    // Names that differ in nothing but a time are a series, though only one of them is there yet.
    bool is_wanted =
        why_foreign(first, group.is_counted || !file.labels.empty() ? 2 : 1) == nullptr &&
        (camera.empty() || is_of_camera(scan, camera));

    Waiting waiting{found_in(file.input, file.input.file), file.input,
                    is_series ? &group : nullptr};
    ListedScan& listed = waiting.found.listed;
    listed.camera = camera.empty() ? hdf5::name_in(scan.detector) : camera;
    listed.is_image_series = scan.image != nullptr;
    if (!is_series)
      listed.inputs = {file.input.file.string() +
                       (file.input.has_selector() ? "::" + file.input.path : "")};
    waiting.found.files = {scan};
    name_after_files(waiting.found, scans_begun_ + std::ssize(waiting_) + 1, is_series);
    is_wanted &= wanted_.contains(listed.number);
    if (!is_wanted && is_series) group.unwanted.insert(file.labels);
    if (!is_wanted) return std::nullopt;
    is_series ? void(unreadable_.erase(&group)) : drop_first(group);
    return waiting;
  }

  void find_new_scans(BlissFile& file) {
    const FileStamp stamp = stamp_of(file.input.file).value_or(FileStamp{});
    if (!file.has_open_scans && stamp.size == file.read_at.size &&
        stamp.modified == file.read_at.modified)
      return;
    const hdf5::Node root = hdf5::Node::root(file.input.file);
    const std::vector<std::string> paths = bliss_paths_in(root, file.input);
    file.read_at = stamp;
    file.has_open_scans = paths.empty();
    hdf5::Node entry;  // keeps open the file that the last link led to
    for (const std::string& path : paths) {
      if (file.done.contains(path)) continue;
      const std::string group = path.substr(0, path.find('/', 1));
      entry = root / group;
      const std::string place = entry.path() + path.substr(group.size());
      FoundScan scan = bliss_scan(file.input, entry, group, place, options_.source);
      const bool has_ended = (entry / "end_time").found();
      if (wanted_.contains(scan.listed.number) && scan.listed.cameras.empty() && !has_ended) {
        file.has_open_scans = true;
        continue;
      }
      file.done.insert(path);
      if (!wanted_.contains(scan.listed.number) || scan.listed.cameras.empty()) continue;
      std::error_code ignored;
      if (!entries_.insert(fs::canonical(entry.file(), ignored).native() + "::" + place).second)
        continue;
      if (!scan.needs_choice) scan.listed.refusal.clear();  // its frames may yet come
      waiting_.push_back({std::move(scan)});
    }
  }

  std::optional<FedScan> begin_scan(const std::stop_token& stop) {
    Waiting waiting = std::move(waiting_.front());
    waiting_.pop_front();
    ++scans_begun_;
    FedScan fed{waiting.found.listed};
    fed.listed.shortfall.clear();
    if (!fed.listed.refusal.empty()) return fed;
    following_ = waiting.group;
    auto follower =
        !waiting.found.entry.empty()
            ? follow_bliss_scan(waiting.found, options_, watch_)
            : follow_files(waiting.input, waiting.found.files[0],
                           following_ != nullptr ? files_.begin_series(*following_) : nullptr,
                           options_, watch_);
    const auto source = std::make_shared<GrowingSource>(std::move(follower), fed.listed, options_,
                                                        [this] { return look_around(); });
    try {
      if (!source->wait_for_first_frame(stop)) return std::nullopt;
      fed.changes = geometry_watch_(source->first_scan());
    } catch (const InputError& error) {
      fed.listed.refusal = error.what();
      return fed;
    }
    fed.source = source;
    fed.arrival = [source](int64_t frame) { return source->arrival(frame); };
    return fed;
  }

  const FeedOptions options_;
  const ScanNumbers wanted_;
  GeometryWatch geometry_watch_ = watch_geometry();
  FileWatch watch_;
  NewFiles files_;
  std::map<const FileGroup*, Unreadable> unreadable_;
  std::set<fs::path> claimed_;  // by masters
  std::deque<BlissFile> bliss_files_;
  std::set<std::string> entries_;  // of Bliss, by their real place
  std::deque<Waiting> waiting_;
  FileGroup* following_ = nullptr;
  int64_t scans_begun_ = 0;
};

}  // namespace

std::unique_ptr<ScanFeed> open_file_feed(FeedOptions options) {
  return std::make_unique<FileFeed>(std::move(options));
}

}  // namespace ringsum
