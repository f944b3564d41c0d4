// libhdf5 lays the file out once and only reads it afterwards. Workers write their rows straight
// into it, statuses last, so there is no queue, no flush and no state that a kill could lose.
// A power cut keeps no such order, so --resume believes only the rows that are marked after a sync.
#include "output/nexus_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

#include "output/nexus_arrays.hpp"
#include "output/nexus_columns.hpp"
#include "output/nexus_layout.hpp"
#include "output/nexus_map.hpp"
#include "output/nexus_parts.hpp"
#include "output/nexus_resume.hpp"
#include "output/nexus_survey.hpp"
#include "output/part_writer.hpp"
#include "output/ticker.hpp"
#include "output/used_frames.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using nexus::Survey;

// Write-back starts at every tick, so that a sync has little left to wait for.
constexpr std::chrono::milliseconds write_back_pause(100);
constexpr int ticks_between_syncs = 20;
// For the names of files that arrive later: a page each time that any do.
constexpr uint64_t later_name_bytes = uint64_t{1} << 30;

class NexusSink : public Sink {
 public:
  NexusSink(OutputLock lock, File file, Description description, const RowFacts& first)
      : lock_(std::move(lock)),
        file_(std::move(file)),
        growing_(file_),
        description_(std::move(description)),
        grouping_(description_.grouping),
        done_(first.end.row),
        whole_(first.end.row),
        is_growing_(!first.is_last) {}

  // The file holds the skeleton's bytes.
  void lay_out(const Survey& skeleton, const RowFacts& first) {
    share_arrays();
    for (int64_t part = 0; part < description_.parts.count(); ++part) parts_->draft(part);
    for (const RowLayout& layout : layouts()) {
      RowStore::create(growing_, skeleton.object_header(layout), layout);
    }
    attach(skeleton);
    if (!is_growing_ && !description_.skip_flagged) return;
    std::vector<nexus::Column> columns = nexus::input_columns(description_, first);
    std::erase_if(columns, [&](const nexus::Column& list) {
      return !is_growing_ && !std::holds_alternative<std::span<const double>>(list.values);
    });
    attach_columns(skeleton, columns);
  }

  void start(const RowFacts& first, bool replace) {
    if (is_growing_) {
      // A hole would read as integrated.
      std::vector statuses(description_.capacity.frames, FrameStatus::not_yet_done);
      column(nexus::status_path).write(0, bytes_of(statuses));
      statuses.resize(description_.capacity.rows);
      if (grouping_.sums_frames()) column(nexus::row_status_path).write(0, bytes_of(statuses));
      for (const nexus::Column& list : nexus::input_columns(description_, first)) {
        if (list.holds_texts()) columns_.at(list.path).set_length(0);
      }
      write_facts(first);
    }
    raise_end();
    // Until its parts follow, it shows no rows. The other way round, an earlier one would lose its.
    file_.publish(replace);
    if (parts_) parts_->publish();
    is_published_ = true;
    start_write_back();
  }

  void resume(const RowFacts& first) {
    const Survey survey(file_.location());
    nexus::EarlierRun earlier = nexus::read_earlier_run(survey, file_.size(), description_, first);
    if (!earlier.difference.empty()) refuse_to_resume(file_.path(), earlier.difference);
    if (is_growing_ && earlier.parts.count() > 0) {
      throw RunError("it has parts, and its frames are still arriving");
    }
    const auto found = nexus::find_parts_to_resume(earlier, file_.path(), description_, warnings_);
    description_.parts = earlier.parts;
    share_arrays();
    attach(survey);
    std::vector<nexus::Column> columns = nexus::input_columns(description_, first);
    // A motor that only the newly arrived files have gets no place. Nor does a dataset's name.
    std::erase_if(columns, [&](const nexus::Column& column) {
      const bool is_name = column.holds_texts() || column.path == nexus::source_dataset_path;
      return !survey.has(column.path) || (is_name && !earlier.can_grow);
    });
    attach_columns(survey, columns);
    const ColumnStore counters(
        growing_, survey.object_header(nexus::counters_path, sizeof(int64_t)), sizeof(int64_t));
    for (int64_t part = 0; part < std::ssize(found); ++part) {
      found[part].kind == nexus::FoundPart::Kind::own ? parts_->open(part) : parts_->draft(part);
    }

    uint64_t used = 0;
    for (const RowStore& store : stores_) used = std::max(used, store.drop_lost_chunks());
    growing_.reclaim(used);
    raise_end();
    is_published_ = true;
    mark_finished(false);
    take_over_rows(earlier);
    if (parts_) {
      file_.sync();  // after a power cut, no row of a new part may count as stored
      parts_->publish();
    }
    // The checksum goes before the files' times, which excuse a change of it. But while it is 0 it
    // says that the lists may be short.
    const std::array checksum = {nexus::counters_checksum(first)};
    if (first.is_last && !earlier.can_grow) counters.write(0, bytes_of(checksum));
    write_facts(first);
    if (first.is_last) counters.write(0, bytes_of(checksum));
    start_write_back();
  }

  std::vector<bool> rows_done() const override { return done_; }
  std::vector<bool> wanted_chunks() const override {
    return nexus::compressed_reductions(description_);
  }

  std::vector<std::string> warnings() const override { return warnings_; }

  PartsLayout hand_over_parts() override {
    if (!parts_) return {};
    ticker_.stop();
    ticker_.rethrow();
    parts_->close();
    parts_.reset();
    sync_folder_of(file_.location());
    reductions_ = RowsForMain(description_).reductions();
    for (nexus::ResultArray& array : arrays_)
      array.first_bin = reductions_[array.reduction].first_bin;
    start_write_back();
    return description_.parts;
  }

  void grow(const RowFacts& facts) override {
    ticker_.rethrow();
    write_facts(facts);
    const std::scoped_lock lock(mutex_);
    whole_.resize(facts.end.row);
  }

  // All the space is taken first, so that a full disk leaves no row partly written.
  void write(const Rows& rows) override {
    ticker_.rethrow();
    const int64_t first_frame = grouping_.first_frame(rows.first);
    const auto in_parts = parts_ ? parts_->stage(rows) : std::vector<PartWriter::Staged>();
    std::vector<RowStore::Staged> staged;
    for (size_t index = 0; index < arrays_.size(); ++index) {
      staged.push_back(
          nexus::stage_rows(stores_[index], arrays_[index], rows, reductions_.back().end_bin()));
    }
    staged.push_back(nexus::stage_causes(stores_.back(), rows, first_frame));
    PartWriter::commit(in_parts);
    for (size_t index = 0; index < staged.size(); ++index) stores_[index].commit(staged[index]);
    column(nexus::invalid_pixels_path).write(first_frame, bytes_of(rows.invalid_pixels));
    column(nexus::overloads_path).write(first_frame, bytes_of(rows.overloads));
    overloads_ += std::accumulate(rows.overloads.begin(), rows.overloads.end(), int64_t{0});
    if (map_) map_->write_means(rows, reductions_);
    if (leaves_frames_out(description_, rows)) nexus::leave_out_values(columns_, rows, grouping_);
    finish_rows(rows);
  }

  void close() override {
    ticker_.stop();
    ticker_.rethrow();
    file_.expect_in_place();
    growing_.expect_intact();
    if (!is_growing_ && rows_written_ + std::ranges::count(done_, true) >= std::ssize(whole_)) {
      stores_.back().unshare_blank_text(grouping_.frames());
    }
    growing_.trim();
    if (parts_) parts_->close();
    store_rows();
    mark_finished(true);
    file_.sync();
    file_.expect_in_place();
    file_.close();
  }

  int64_t overloads() const override { return overloads_; }

 private:
  const ColumnStore& column(std::string_view path) const { return columns_.find(path)->second; }

  void mark_finished(bool is_finished) const {
    if (finished_) finished_->write(0, bytes_of(std::array{is_finished}));
  }

  void raise_end() {
    uint64_t bytes = is_growing_ ? later_name_bytes : 0;
    for (const RowLayout& layout : layouts()) bytes += layout.most_bytes();
    growing_.expect(bytes);
  }

  void start_write_back() {
    ticker_.start(write_back_pause, [this, ticks = 0]() mutable {
      file_.expect_in_place();
      if (parts_) parts_->expect_in_place();
      if (++ticks % ticks_between_syncs == 0) return store_rows();
      if (parts_) parts_->start_write_back();
      file_.start_write_back();
    });
  }

  // Marks the rows that were whole before the sync began.
  void store_rows() {
    std::unique_lock lock(mutex_);
    const std::vector<uint8_t> whole = whole_;
    lock.unlock();
    if (parts_) parts_->sync();
    file_.sync();
    if (!std::exchange(name_is_stored_, true)) sync_folder_of(file_.location());
    column(nexus::stored_path).write(0, bytes_of(whole));
  }

  // Between this file and its parts.
  void share_arrays() {
    arrays_ = nexus::result_arrays(description_);
    std::erase_if(arrays_, [&](const nexus::ResultArray& array) {
      return nexus::is_in_parts(description_, reductions_[array.reduction]);
    });
    if (description_.parts.count() > 0) parts_.emplace(file_.path(), description_);
  }

  // In the order of stores_.
  std::vector<RowLayout> layouts() const {
    std::vector<RowLayout> all;
    all.reserve(arrays_.size() + 1);
    for (const nexus::ResultArray& array : arrays_) all.push_back(array.layout);
    all.push_back(nexus::cause_layout(description_));
    return all;
  }

  void attach(const Survey& survey) {
    for (const RowLayout& layout : layouts()) {
      stores_.emplace_back(growing_, survey.object_header(layout), layout);
    }
    attach_columns(survey, nexus::outcome_columns(description_));
    if (survey.has(nexus::finished_path)) {
      finished_.emplace(growing_, survey.object_header(nexus::finished_path, 1), 1);
    }
    if (description_.map) map_.emplace(growing_, survey, description_);
    if (column(nexus::status_path).capacity() != description_.capacity.frames) {
      reject_foreign_layout();
    }
  }

  void attach_columns(const Survey& survey, const std::vector<nexus::Column>& columns) {
    for (const nexus::Column& list : columns) {
      const int64_t bytes = list.element_bytes();
      columns_.try_emplace(list.path, growing_, survey.object_header(list.path, bytes), bytes);
    }
  }

  // The statuses are lengthened last, so a reader that takes them first finds all else as long.
  void write_facts(const RowFacts& facts) {
    const ListPlaces shown = lengths_shown(description_, facts);
    std::vector<nexus::Column> columns = nexus::input_columns(description_, facts);
    std::erase_if(columns,
                  [&](const nexus::Column& list) { return !columns_.contains(list.path); });
    bool has_new_names = false;
    for (const nexus::Column& list : columns) {
      list.write_to(column(list.path), facts.first);
      has_new_names |= list.holds_texts() && column(list.path).length() < shown.*list.per;
    }
    // After a power cut, no name that is shown may lie in a heap that was lost.
    if (has_new_names && is_published_) file_.sync();
    for (RowStore& store : stores_) {
      store.set_rows(&store == &stores_.back() ? shown.frame : shown.row);
    }
    for (const auto& lists : {columns, nexus::outcome_columns(description_)}) {
      for (const nexus::Column& list : lists) columns_.at(list.path).set_length(shown.*list.per);
    }
    is_growing_ = !facts.is_last;
  }

  // A row that is about to be written again must not pass for whole meanwhile.
  void take_over_rows(const nexus::EarlierRun& earlier) {
    std::vector<FrameStatus> statuses = earlier.statuses;
    for (int64_t row = 0; row < std::ssize(done_); ++row) {
      const int64_t first = grouping_.first_frame(row), count = grouping_.frames_in(row);
      const auto frames = std::span(statuses).subspan(first, count);
      whole_[row] = done_[row] =
          earlier.stored[row] == 1 && row_status(frames, false) == FrameStatus::integrated;
      if (done_[row]) {
        const auto overloads = std::span(earlier.overloads).subspan(first, count);
        overloads_ += std::accumulate(overloads.begin(), overloads.end(), int64_t{0});
      } else {
        std::ranges::replace_if(frames, is_in_row, FrameStatus::not_yet_done);
      }
    }
    column(nexus::stored_path).write(0, bytes_of(whole_));
    write_statuses({0, std::ssize(done_), {}, {}, statuses, {}, {}});
  }

  // Returns those of the rows.
  std::vector<FrameStatus> write_statuses(const Rows& rows) const {
    std::vector<FrameStatus> of_rows(rows.count);
    std::vector<int32_t> used(rows.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      const auto frames = rows.statuses_of(rows.first + row, grouping_);
      of_rows[row] = row_status(frames, description_.skip_flagged);
      used[row] = frames_used(frames, description_.skip_flagged);
    }
    if (grouping_.sums_frames()) {
      column(nexus::frames_used_path).write(rows.first, bytes_of(used));
      column(nexus::row_status_path).write(rows.first, bytes_of(of_rows));
    }
    if (map_) map_->write_statuses(rows.first, of_rows);
    column(nexus::status_path).write(grouping_.first_frame(rows.first), bytes_of(rows.statuses));
    return of_rows;
  }

  void finish_rows(const Rows& rows) {
    const std::vector<FrameStatus> of_rows = write_statuses(rows);
    const std::scoped_lock lock(mutex_);
    for (int64_t row = 0; row < rows.count; ++row) {
      whole_[rows.first + row] = of_rows[row] == FrameStatus::integrated;
    }
    rows_written_ += rows.count;
  }

  OutputLock lock_;
  File file_;
  GrowingHdf5 growing_;
  Description description_;
  Grouping grouping_;
  std::vector<Reduction> reductions_ = description_.reductions;  // as they lie in the rows given
  std::optional<PartWriter> parts_;
  std::vector<nexus::ResultArray> arrays_;  // those in this file
  std::deque<RowStore> stores_;             // one for each array, and then the causes
  ColumnStores columns_;                    // those that are still to be written
  std::optional<nexus::MapWriter> map_;
  std::optional<ColumnStore> finished_;
  std::vector<bool> done_;
  std::vector<std::string> warnings_;
  bool is_published_ = false;
  bool name_is_stored_ = false;

  std::mutex mutex_;            // guards the next two
  std::vector<uint8_t> whole_;  // for each row
  int64_t rows_written_ = 0;
  std::atomic<int64_t> overloads_ = 0;
  bool is_growing_;
  Ticker ticker_;
};

}  // namespace

std::unique_ptr<Sink> resume_nexus_sink(OutputLock lock, File file, Description description,
                                        const RowFacts& first) {
  const fs::path path = file.path();
  try {
    auto sink = std::make_unique<NexusSink>(std::move(lock), std::move(file),
                                            std::move(description), first);
    sink->resume(first);
    return sink;
  } catch (const hdf5::Error& error) {
    refuse_to_resume(path, error.what());
  } catch (const RunError& error) {
    refuse_to_resume(path, error.what());
  }
}

std::unique_ptr<Sink> create_nexus_sink(OutputLock lock, const fs::path& path,
                                        Description description, const RowFacts& first,
                                        bool replace) try {
  File file = File::draft(path, Permissions::of(path));
  file.keep_writers_off();
  std::unique_ptr<NexusSink> sink;
  {
    const hdf5::Lock library;
    const Survey skeleton(nexus::skeleton(description, first));
    file.write(0, skeleton.image());
    sink = std::make_unique<NexusSink>(std::move(lock), std::move(file), std::move(description),
                                       first);
    sink->lay_out(skeleton, first);
  }
  sink->start(first, replace);
  return sink;
} catch (const hdf5::Error& error) {
  throw RunError(fmt::format("cannot write {}: {}", path.string(), error.what()));
}

}  // namespace ringsum
