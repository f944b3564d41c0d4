// A row's file appears only when it is whole, and never for a row that failed. The record lists the
// files before they are written, and again once the storage has them. Runs that take different
// frames of one series share the record, and take turns at it.
#include "output/text_sink.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <utility>

#include "output/file.hpp"
#include "output/text_record.hpp"
#include "output/text_rows.hpp"
#include "output/ticker.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// Up to here each file is synced by itself. More share a sync of their whole file system, which
// also waits for other programs' files.
constexpr int64_t most_files_synced_singly = 16;
constexpr std::chrono::seconds text_sync_pause(5);
constexpr uintmax_t most_row_bytes = 1 << 30;

uint32_t text_checksum(const std::string& text) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

// Tells a file from one that has taken its name.
std::pair<ino_t, off_t> inode_and_size(const fs::path& file) {
  struct stat status = {};
  stat(file.c_str(), &status);
  return {status.st_ino, status.st_size};
}

// Whether the frames that the earlier run saw are the same, and are reduced alike. The series may
// have grown.
bool is_same_series(const TextRecord& before, const TextRecord& now) {
  const auto leads = [](const auto& part, const auto& whole) {
    return std::ranges::mismatch(part, whole).in1 == part.end();
  };
  return before.series == now.series && leads(before.run.files, now.run.files) &&
         leads(before.run.file_bytes, now.run.file_bytes) &&
         leads(before.run.file_times, now.run.file_times);
}

// Throws InputError unless the file is empty, or as ringsum wrote it.
void check_own_row(const fs::path& file, const std::string& suffix, const TextRecord& before) {
  const uintmax_t bytes = fs::file_size(file);
  if (bytes == 0) return;
  std::string text(std::min(bytes, most_row_bytes), '?');
  std::ifstream(file).read(text.data(), std::ssize(text));
  if (const auto stored = before.stored.find(suffix); stored != before.stored.end()) {
    if (text_checksum(text) == stored->second) return;
    refuse_to_replace(file, "it has been changed since ringsum wrote it");
  }
  const TextKind kind = kind_of_text(output_format(file), text);
  if (kind == TextKind::foreign) refuse_to_replace(file, "it holds what ringsum did not write");
  if (kind == TextKind::ringsums_if_recorded && !before.rows.contains(suffix)) {
    refuse_to_replace(file, "no record beside it says that ringsum wrote it");
  }
}

// It refers to the description.
TextHeading heading_of(OutputFormat format, const Description& description) {
  TextHeading heading = {description.radial().unit, description.radial().centres};
  const std::vector<Axis>& axes = description.reductions.front().axes;
  if (axes.size() > 1) heading.azimuths = axes.front().centres;
  // kind_of_text knows a .dat that has lost its record by its heading of two lines.
  if (format == OutputFormat::dat) return heading;
  heading.wavelength = description.wavelength;
  for (const Setting& setting : description.settings) {
    if (setting.name == "polarization") heading.polarization = std::get<double>(setting.value);
    // It then differs from row to row.
    if (setting.name == "wavelength" && !std::holds_alternative<double>(setting.value))
      heading.wavelength.reset();
  }
  if (format == OutputFormat::qye && !heading.wavelength) {
    throw InputError(
        ".qye states one wavelength; `ringsum export` gives each row its own, from an output that "
        "ends in .h5");
  }
  return heading;
}

class TextSink : public Sink {
 public:
  TextSink(const fs::path& path, Description description, const RowFacts& first)
      : path_(fs::absolute(path)),
        format_(output_format(path)),
        description_(std::move(description)),
        record_(new_text_record(description_)),
        suffixes_(add_to_record(path_, description_, first, record_)),
        done_(first.end.row) {
    heading_ = heading_of(format_, description_);  // as an initialiser, it crashes g++ 12
    own_ = record_.rows;
  }

  void start(IfPresent if_present) {
    const OutputLock turn(record_file(path_), OutputLock::IfHeld::wait_briefly);
    lock_.emplace(path_, OutputLock::IfHeld::share);
    const std::optional<TextRecord> before = read_text_record(path_);
    if (lock_->was_held_by_others()) join_runs(before);
    // Another run may have come and gone since this was last looked at.
    if (before && if_present == IfPresent::refuse && !by_image())
      check_writable(record_file(path_), if_present);
    if (if_present == IfPresent::resume) take_over_rows(before);
    if (before && (by_image() || is_same_series(*before, record_))) keep_other_rows(*before);
    // The old rows go before the old record does, so that they never pass for this run's.
    if (if_present != IfPresent::refuse) remove_rows(before.value_or(TextRecord()));
    write_record();
    ticker_.start(text_sync_pause, [this] { store_rows(false); });
  }

  std::vector<bool> rows_done() const override { return done_; }

  // The earlier run's rows went at the start, so a file that is in the way now is somebody else's.
  void grow(const RowFacts& facts) override {
    const std::scoped_lock changing(record_mutex_);
    const OutputLock turn(record_file(path_), OutputLock::IfHeld::wait);
    follow_other_runs();
    {
      const std::scoped_lock lock(mutex_);
      for (std::string& suffix : add_to_record(path_, description_, facts, record_)) {
        own_.insert(suffix);
        check_writable(row_file(path_, suffix), IfPresent::refuse);
        suffixes_.push_back(std::move(suffix));
      }
    }
    write_record();
  }

  void write(const Rows& rows) override {
    ticker_.rethrow();
    const Grouping& grouping = description_.grouping;
    const int64_t bins = description_.row_bins();
    std::vector<std::string> suffixes;
    {
      const std::scoped_lock lock(mutex_);
      suffixes.assign(&suffixes_[rows.first], &suffixes_[rows.first] + rows.count);
      std::ranges::copy(rows.overloads, &record_.overloads[grouping.first_frame(rows.first)]);
    }
    for (int64_t row = 0; row < rows.count; ++row) {
      const auto frames = rows.statuses_of(rows.first + row, grouping);
      if (row_status(frames, description_.skip_flagged) != FrameStatus::integrated) continue;
      const auto errors = rows.errors.empty() ? rows.errors : rows.errors.subspan(row * bins, bins);
      write_row(suffixes[row], row_status(frames, false) != FrameStatus::integrated,
                row_text(format_, heading_, rows.intensity.subspan(row * bins, bins), errors));
    }
  }

  void close() override {
    ticker_.stop();
    ticker_.rethrow();
    for (const Written& row : written_) {
      const fs::path file = row_file(path_, row.suffix);
      if (inode_and_size(file) != row.identity) fail_as_replaced(file);
    }
    store_rows(true);
    sync_folder_of(record_file(path_));
  }

  int64_t overloads() const override {
    return std::accumulate(record_.overloads.begin(), record_.overloads.end(), int64_t{0});
  }

 private:
  struct Written {
    std::string suffix;
    uint32_t checksum = 0;
    std::pair<ino_t, off_t> identity;
    bool is_partial = false;
  };

  [[noreturn]] static void fail_as_replaced(const fs::path& file) {
    throw RunError(fmt::format("{} was deleted, moved or replaced during the run", file.string()));
  }

  bool is_own(const std::string& suffix) const { return own_.contains(suffix); }
  // Such files are of no one series, so runs into a folder add up.
  bool by_image() const { return names_rows_by_image(path_); }

  // The rows that are listed and not yet stored are those that the other runs are still to write.
  void join_runs(const std::optional<TextRecord>& theirs) {
    if (!theirs || by_image() || !is_same_series(*theirs, record_) ||
        description_.capacity.rows == 1 || theirs->rows.contains("")) {
      refuse_as_busy(path_);
    }
    for (const std::string& suffix : theirs->rows) {
      if (theirs->stored.contains(suffix)) continue;
      if (takes_frame_of(suffix)) refuse_as_busy(path_);
      record_.rows.insert(suffix);
    }
  }

  // Since this run last wrote the record, another may have.
  void follow_other_runs() {
    std::optional<TextRecord> theirs;
    try {
      theirs = read_text_record(path_);
    } catch (const InputError&) {
      theirs.reset();
    }
    if (!theirs || theirs->series != record_.series) fail_as_replaced(record_file(path_));
    std::erase_if(record_.rows, [&](const std::string& suffix) { return !is_own(suffix); });
    std::erase_if(record_.stored, [&](const auto& row) { return !is_own(row.first); });
    std::erase_if(theirs->stored, [&](const auto& row) { return is_own(row.first); });
    std::erase_if(record_.partial, [&](const std::string& suffix) { return !is_own(suffix); });
    std::erase_if(theirs->partial, [&](const std::string& suffix) { return is_own(suffix); });
    record_.partial.merge(theirs->partial);
    record_.rows.merge(theirs->rows);
    record_.stored.merge(theirs->stored);
  }

  // The row's number may have fewer digits than this run's.
  bool takes_frame_of(const std::string& suffix) const {
    if (by_image()) return is_own(suffix);
    const int64_t offset = std::strtoll(&suffix[1], nullptr, 10) - description_.first_number;
    return offset >= 0 && offset % description_.step == 0 &&
           offset / description_.step < description_.capacity.frames;
  }

  void take_over_rows(const std::optional<TextRecord>& before) {
    for (int64_t row = 0; row < std::ssize(done_); ++row) {
      const std::string& suffix = suffixes_[row];
      if (!fs::exists(row_file(path_, suffix))) continue;
      if (!before) {
        refuse_to_resume(path_,
                         fmt::format("its record, {}, is gone", record_file(path_).string()));
      }
      const auto stored = before->stored.find(suffix);
      done_[row] = stored != before->stored.end() && !before->partial.contains(suffix);
      if (done_[row]) record_.stored.insert(*stored);
    }
    if (!before || (by_image() && record_.stored.empty())) return;
    std::vector<FrameStatus> statuses(record_.overloads.size());
    for (int64_t frame = 0; frame < std::ssize(statuses); ++frame) {
      const bool is_done = done_[description_.grouping.row_of(frame)];
      statuses[frame] = is_done ? FrameStatus::integrated : FrameStatus::missing;
    }
    check_same_run(before->run, record_.run, statuses, path_);
    if (before->overloads.size() == statuses.size()) record_.overloads = before->overloads;
    keep_other_rows(*before);
  }

  // Those of frames that this run does not take.
  void keep_other_rows(const TextRecord& before) {
    for (const auto& [suffix, checksum] : before.stored) {
      if (suffix.empty() || !before.rows.contains(suffix) || takes_frame_of(suffix)) continue;
      record_.rows.insert(suffix);
      record_.stored.emplace(suffix, checksum);
      if (before.partial.contains(suffix)) record_.partial.insert(suffix);
    }
  }

  // All or none: those of the earlier run and those in this run's way, unless they are kept.
  void remove_rows(const TextRecord& before) {
    std::set<std::string> suffixes = before.rows;
    suffixes.insert(own_.begin(), own_.end());
    for (const std::string& suffix : suffixes) {
      const fs::path file = row_file(path_, suffix);
      const bool is_kept =
          is_own(suffix) ? record_.stored.contains(suffix) : record_.rows.contains(suffix);
      if (is_kept || !fs::exists(file)) continue;
      check_writable(file, IfPresent::overwrite);
      check_own_row(file, suffix, before);
      permissions_.emplace(suffix, Permissions::of(file));
    }
    for (const auto& [suffix, permissions] : permissions_) {
      const fs::path file = row_file(path_, suffix);
      // A symbolic link stays for the new row to go through.
      const fs::path removed = record_.rows.contains(suffix) ? behind_links(file) : file;
      if (unlink(removed.c_str()) != 0) fail_to("remove", file);
    }
  }

  // A row that the earlier run lacked is as private as that run's first.
  std::optional<Permissions> permissions_for(const std::string& suffix) const {
    if (permissions_.empty()) return std::nullopt;
    const auto own = permissions_.find(suffix);
    return (own == permissions_.end() ? permissions_.begin() : own)->second;
  }

  bool syncs_singly() const { return description_.capacity.rows <= most_files_synced_singly; }

  void write_row(const std::string& suffix, bool is_partial, const std::string& text) {
    const fs::path path = row_file(path_, suffix);
    const bool is_link = fs::is_symlink(path);  // perhaps to another file system
    File file = File::draft(path, permissions_for(suffix));
    file.write(0, bytes_of(text));
    if (is_link || syncs_singly()) file.sync();
    file.close();
    Written written = {suffix, text_checksum(text), inode_and_size(file.location()), is_partial};
    file.publish(false);
    if (is_link) sync_folder_of(path);
    const std::scoped_lock lock(mutex_);
    written_.push_back(std::move(written));
  }

  void store_rows(bool is_last) {
    const std::scoped_lock changing(record_mutex_);
    {
      const std::scoped_lock lock(mutex_);
      for (; rows_stored_ < written_.size(); ++rows_stored_) {
        const Written& row = written_[rows_stored_];
        record_.stored.emplace(row.suffix, row.checksum);
        if (row.is_partial) record_.partial.insert(row.suffix);
      }
    }
    if (!syncs_singly()) lock_->sync_file_system();
    const OutputLock turn(record_file(path_), OutputLock::IfHeld::wait);
    follow_other_runs();
    if (is_last) {
      std::erase_if(record_.rows, [&](const std::string& suffix) {
        return is_own(suffix) && !record_.stored.contains(suffix);
      });
    }
    write_record();
    if (is_last) lock_.reset();
  }

  void write_record() {
    std::unique_lock lock(mutex_);
    const TextRecord record = record_;
    lock.unlock();
    write_whole(record_file(path_), record_text(description_, record));
  }

  std::optional<OutputLock> lock_;
  fs::path path_;
  OutputFormat format_;
  Description description_;
  std::mutex record_mutex_;    // guards the next two, once the rows are being written
  std::set<std::string> own_;  // the suffixes of this run's rows
  TextRecord record_;
  TextHeading heading_;
  std::vector<std::string> suffixes_;  // for each row
  std::vector<bool> done_;
  std::map<std::string, std::optional<Permissions>> permissions_;  // of the rows removed

  std::mutex mutex_;  // guards suffixes_, written_ and the record's overloads
  std::vector<Written> written_;
  size_t rows_stored_ = 0;  // of those
  Ticker ticker_;
};

}  // namespace

std::vector<fs::path> text_files(const fs::path& path, const Description& description,
                                 const RowFacts& facts) {
  std::vector<fs::path> files;
  for (const std::string& suffix :
       row_suffixes(path, description, facts.inputs, 0, facts.end.row)) {
    files.push_back(row_file(path, suffix));
  }
  if (!names_rows_by_image(path)) files.push_back(record_file(path));
  return files;
}

std::vector<fs::path> earlier_text_files(const fs::path& path) try {
  const std::optional<TextRecord> record = read_text_record(path);
  if (!record) return {};
  std::vector<fs::path> files;
  files.reserve(record->rows.size() + 1);
  for (const std::string& suffix : record->rows) files.push_back(row_file(path, suffix));
  files.push_back(record_file(path));
  return files;
} catch (const InputError&) {
  return {};
}

std::unique_ptr<Sink> open_text_sink(const fs::path& path, Description description,
                                     const RowFacts& first, IfPresent if_present) {
  if (if_present == IfPresent::resume && !first.is_last && fs::exists(record_file(path))) {
    refuse_to_resume(path, "text can be resumed only once all the frames have arrived");
  }
  auto sink = std::make_unique<TextSink>(path, std::move(description), first);
  sink->start(if_present);
  return sink;
}

}  // namespace ringsum
