// libhdf5 lays the file out once and only reads it afterwards. Workers write their rows straight
// into it, statuses last, so there is no queue, no flush and no state that a kill could lose.
// A power cut keeps no such order, so --resume believes only the rows that are marked after a sync.
#include "output/nexus_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

#include "common/error.hpp"
#include "output/nexus_layout.hpp"
#include "output/nexus_survey.hpp"
#include "output/ticker.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using nexus::Survey;

// Write-back starts at every tick, so that a sync has little left to wait for.
constexpr std::chrono::milliseconds write_back_pause(100);
constexpr int ticks_between_syncs = 20;

// Cuts it to fit, between UTF-8 characters.
void copy_cause(const std::string& cause, std::byte* slot) {
  size_t bytes = std::min<size_t>(cause.size(), cause_bytes - 1);
  while (bytes > 0 && (cause[bytes] & 0xC0) == 0x80) --bytes;
  std::memcpy(slot, cause.data(), bytes);
}

// That of the first frame that failed, if any did.
FrameStatus row_status(std::span<const FrameStatus> frames) {
  const auto failed = std::ranges::find_if(
      frames, [](FrameStatus status) { return status != FrameStatus::integrated; });
  return failed == frames.end() ? FrameStatus::integrated : *failed;
}

class NexusSink : public Sink {
 public:
  NexusSink(OutputLock lock, File file, const Description& description)
      : lock_(std::move(lock)),
        file_(std::move(file)),
        growing_(file_),
        description_(description),
        grouping_(description.grouping),
        arrays_(nexus::result_arrays(description)),
        done_(grouping_.rows()),
        whole_(grouping_.rows()),
        overloads_(grouping_.frames) {}

  // The file holds a skeleton.
  void start(bool replace) {
    {
      const Survey survey(file_.location());
      for (const RowLayout& layout : layouts()) {
        RowStore::create(growing_, survey.object_header(layout), layout);
      }
      attach(survey);
    }
    make_room();
    file_.publish(replace);
    start_write_back();
  }

  void resume() {
    const Survey survey(file_.location());
    std::vector<FrameStatus> statuses = check_earlier_run(survey);
    attach(survey);
    find_rows_done(survey, statuses);
    overloads_ = survey.numbers<int32_t>(nexus::overloads_path, H5T_NATIVE_INT32, statuses.size());
    refresh_input_columns(survey);
    withdraw_rows_to_do(std::move(statuses));
    uint64_t used = 0;
    for (const RowStore& store : stores_) used = std::max(used, store.drop_lost_chunks());
    growing_.reclaim(used);
    make_room();
    start_write_back();
  }

  std::vector<bool> rows_done() const override { return done_; }

  // All the space is taken first, so that a full disk leaves no row partly written.
  void write(const Rows& rows) override {
    ticker_.rethrow();
    const int64_t first_frame = grouping_.first_frame(rows.first);
    std::vector<RowStore::Staged> staged;
    for (size_t index = 0; index < arrays_.size(); ++index) {
      const nexus::ResultArray& array = arrays_[index];
      const auto values = (array.holds_errors ? rows.errors : rows.intensity);
      staged.push_back(stores_[index].stage(rows.first, rows.count,
                                            bytes_of(values.subspan(array.first_bin)).data(),
                                            description_.axes.bins() * sizeof(float)));
    }
    staged.push_back(stage_causes(rows, first_frame));
    for (size_t index = 0; index < staged.size(); ++index) stores_[index].commit(staged[index]);
    file_.write(invalid_pixels_at_ + first_frame * sizeof(int32_t), bytes_of(rows.invalid_pixels));
    file_.write(overloads_at_ + first_frame * sizeof(int32_t), bytes_of(rows.overloads));
    std::ranges::copy(rows.overloads, &overloads_[first_frame]);
    write_statuses(rows);
  }

  void close() override {
    ticker_.stop();
    ticker_.rethrow();
    file_.expect_in_place();
    growing_.expect_intact();
    if (rows_written_ + std::ranges::count(done_, true) >= grouping_.rows()) {
      stores_.back().unshare_blank_text();
    }
    growing_.trim();
    store_rows();
    file_.sync();
    file_.expect_in_place();
    file_.close();
  }

  int64_t overloads() const override {
    return std::accumulate(overloads_.begin(), overloads_.end(), int64_t{0});
  }

 private:
  bool sums_frames() const { return grouping_.frames_per_row > 1; }

  void make_room() {
    uint64_t bytes = 0;
    for (const RowLayout& layout : layouts()) bytes += layout.most_bytes();
    growing_.expect(bytes);
  }

  void start_write_back() {
    ticker_.start(write_back_pause, [this, ticks = 0]() mutable {
      file_.expect_in_place();
      ++ticks % ticks_between_syncs == 0 ? store_rows() : file_.start_write_back();
    });
  }

  // Marks the rows that were whole before the sync began.
  void store_rows() {
    std::unique_lock lock(mutex_);
    const std::vector<uint8_t> whole = whole_;
    lock.unlock();
    file_.sync();
    if (!std::exchange(name_is_stored_, true)) sync_folder_of(file_.location());
    file_.write(stored_at_, bytes_of(whole));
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
    status_at_ = survey.contiguous_address(nexus::status_path, grouping_.frames);
    invalid_pixels_at_ =
        survey.contiguous_address(nexus::invalid_pixels_path, grouping_.frames * sizeof(int32_t));
    overloads_at_ =
        survey.contiguous_address(nexus::overloads_path, grouping_.frames * sizeof(int32_t));
    stored_at_ = survey.contiguous_address(nexus::stored_path, grouping_.rows());
    if (sums_frames()) {
      row_status_at_ = survey.contiguous_address(nexus::row_status_path, grouping_.rows());
    }
  }

  // Returns the statuses that it left.
  std::vector<FrameStatus> check_earlier_run(const Survey& survey) const {
    if (survey.numbers<int64_t>(nexus::format_version_path, H5T_NATIVE_INT64, 1) !=
        std::vector{output_format_version}) {
      refuse_to_resume(file_.path(), "it is in another version of the output format");
    }
    const size_t most = file_.size();
    RunRecord before;
    before.fingerprint = survey.texts(nexus::fingerprint_path);
    before.files = survey.texts(nexus::files_path);
    before.file_bytes = survey.numbers<int64_t>(nexus::file_bytes_path, H5T_NATIVE_INT64, most);
    before.file_times = survey.numbers<int64_t>(nexus::file_times_path, H5T_NATIVE_INT64, most);
    before.source_file = survey.numbers<int32_t>(nexus::source_file_path, H5T_NATIVE_INT32, most);
    before.source_index = survey.numbers<int64_t>(nexus::source_index_path, H5T_NATIVE_INT64, most);
    if (survey.has(nexus::monitor_path)) {
      before.monitor = survey.numbers<double>(nexus::monitor_path, H5T_NATIVE_DOUBLE, most);
    }
    auto statuses = survey.numbers<FrameStatus>(nexus::status_path, H5T_NATIVE_UINT8, most);
    check_same_run(before, description_.record, statuses, file_.path());
    return statuses;
  }

  std::vector<FrameStatus> row_statuses(std::span<const FrameStatus> of_frames, int64_t first_row,
                                        int64_t rows) const {
    std::vector<FrameStatus> statuses(rows);
    for (int64_t row = 0; row < rows; ++row) {
      statuses[row] = row_status(
          of_frames.subspan(row * grouping_.frames_per_row, grouping_.frames_in(first_row + row)));
    }
    return statuses;
  }

  void find_rows_done(const Survey& survey, const std::vector<FrameStatus>& of_frames) {
    const std::vector<FrameStatus> of_rows = row_statuses(of_frames, 0, grouping_.rows());
    whole_ = survey.numbers<uint8_t>(nexus::stored_path, H5T_NATIVE_UINT8, done_.size());
    for (size_t row = 0; row < done_.size(); ++row) {
      whole_[row] = done_[row] = whole_[row] == 1 && of_rows[row] == FrameStatus::integrated;
    }
  }

  // A row that is about to be written again must not pass for whole meanwhile.
  void withdraw_rows_to_do(std::vector<FrameStatus> statuses) const {
    for (int64_t frame = 0; frame < grouping_.frames; ++frame) {
      if (statuses[frame] == FrameStatus::integrated && !done_[frame / grouping_.frames_per_row]) {
        statuses[frame] = FrameStatus::not_yet_done;
      }
    }
    file_.write(stored_at_, bytes_of(whole_));
    if (sums_frames()) {
      file_.write(row_status_at_, bytes_of(row_statuses(statuses, 0, grouping_.rows())));
    }
    file_.write(status_at_, bytes_of(statuses));
  }

  void refresh_input_columns(const Survey& survey) const {
    const std::vector<nexus::InputColumn> columns = nexus::input_columns(description_);
    std::vector<std::pair<uint64_t, Bytes>> writes;
    for (const nexus::InputColumn& column : columns) {
      // A motor that only the newly arrived files have gets no place.
      if (!survey.has(column.path)) continue;
      const Bytes bytes = column.values.bytes();
      writes.emplace_back(survey.contiguous_address(column.path, bytes.size()), bytes);
    }
    for (const auto& [address, bytes] : writes) file_.write(address, bytes);
  }

  RowStore::Staged stage_causes(const Rows& rows, int64_t first_frame) {
    RowStore& store = stores_.back();
    const auto frames = static_cast<int64_t>(rows.statuses.size());
    if (rows.causes.empty() && store.is_blank(first_frame, frames)) return {};
    std::vector<std::byte> slots(frames * cause_bytes);
    for (size_t frame = 0; frame < rows.causes.size(); ++frame) {
      copy_cause(rows.causes[frame], &slots[frame * cause_bytes]);
    }
    return store.stage(first_frame, frames, slots.data(), cause_bytes);
  }

  void write_statuses(const Rows& rows) {
    const std::vector<FrameStatus> of_rows = row_statuses(rows.statuses, rows.first, rows.count);
    file_.write(status_at_ + grouping_.first_frame(rows.first), bytes_of(rows.statuses));
    if (sums_frames()) file_.write(row_status_at_ + rows.first, bytes_of(of_rows));
    const std::scoped_lock lock(mutex_);
    for (int64_t row = 0; row < rows.count; ++row) {
      whole_[rows.first + row] = of_rows[row] == FrameStatus::integrated;
    }
    rows_written_ += rows.count;
  }

  OutputLock lock_;
  File file_;
  GrowingHdf5 growing_;
  const Description& description_;
  Grouping grouping_;
  std::vector<nexus::ResultArray> arrays_;
  std::deque<RowStore> stores_;  // one for each array, and then the causes
  uint64_t status_at_ = 0;
  uint64_t invalid_pixels_at_ = 0;
  uint64_t overloads_at_ = 0;
  uint64_t row_status_at_ = 0;
  uint64_t stored_at_ = 0;
  std::vector<bool> done_;
  bool name_is_stored_ = false;

  std::mutex mutex_;            // guards the next two
  std::vector<uint8_t> whole_;  // for each row
  int64_t rows_written_ = 0;
  std::vector<int32_t> overloads_;
  Ticker ticker_;
};

void check_is_output(const fs::path& path) {
  if (!is_nexus_output(path)) {
    refuse_to_replace(path, "it is not an output of ringsum, or too damaged to tell");
  }
}

void check_nothing_is_added(const fs::path& path) try {
  const std::string addition = Survey(path).first_addition();
  if (addition.empty()) return;
  refuse_to_replace(path, fmt::format("it holds {}, which ringsum did not write", addition));
} catch (const hdf5::Error& error) {
  refuse_to_replace(path, error.what());
}

std::unique_ptr<Sink> resume(OutputLock lock, File file, const Description& description) {
  const fs::path path = file.path();
  try {
    auto sink = std::make_unique<NexusSink>(std::move(lock), std::move(file), description);
    sink->resume();
    return sink;
  } catch (const hdf5::Error& error) {
    refuse_to_resume(path, error.what());
  } catch (const RunError& error) {
    refuse_to_resume(path, error.what());
  }
}

std::unique_ptr<Sink> create(OutputLock lock, const fs::path& path, const Description& description,
                             bool replace) try {
  File file = File::draft(path, Permissions::of(path));
  file.keep_writers_off();
  {
    const hdf5::Lock library;
    file.write(0, nexus::skeleton(description));
  }
  auto sink = std::make_unique<NexusSink>(std::move(lock), std::move(file), description);
  sink->start(replace);
  return sink;
} catch (const hdf5::Error& error) {
  throw RunError(fmt::format("cannot write {}: {}", path.string(), error.what()));
}

}  // namespace

bool is_nexus_output(const fs::path& path) try {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && Survey(path).is_result();
} catch (const hdf5::Error&) {
  return false;
}

std::unique_ptr<Sink> open_nexus_sink(const fs::path& path, const Description& description,
                                      IfPresent if_present) {
  OutputLock lock(path);
  if (if_present == IfPresent::refuse || !fs::exists(path)) {
    return create(std::move(lock), path, description, false);
  }
  File earlier = File::existing(path);
  earlier.keep_writers_off();
  if (earlier.size() > 0) {
    check_is_output(path);
    if (if_present == IfPresent::resume) {
      return resume(std::move(lock), std::move(earlier), description);
    }
    check_nothing_is_added(path);
  }
  return create(std::move(lock), path, description, true);
}

}  // namespace ringsum
