// libhdf5 lays the file out once and only reads it afterwards. Workers write their rows straight
// into it, statuses last, so there is no queue, no flush and no state that a kill could lose.
#include "output/nexus_sink.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>

#include "common/error.hpp"
#include "output/nexus_layout.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using hdf5::check;
using hdf5::Handle;

// Asks libhdf5 what a file holds, and where.
class Survey {
 public:
  explicit Survey(const File& file) : file_(hdf5::open_read_only(file.location())) {}

  bool has(const std::string& path) const {
    return Handle(H5Dopen2(file_, path.c_str(), H5P_DEFAULT)).valid();
  }

  std::vector<std::string> texts(const char* path) const { return hdf5::read_strings(open(path)); }

  // Refuses more than `most` values.
  template <class T>
  std::vector<T> numbers(const char* path, hid_t type, size_t most) const {
    const Handle dataset = open(path);
    const size_t count = H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset), path));
    if (count > most) reject_foreign_layout();
    std::vector<T> values(count);
    check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), path);
    return values;
  }

  uint64_t contiguous_address(const std::string& path, size_t bytes) const {
    const Handle dataset = open(path);
    const haddr_t address = H5Dget_offset(dataset);
    if (address == HADDR_UNDEF || H5Dget_storage_size(dataset) != bytes) reject_foreign_layout();
    return address;
  }

  uint64_t object_header(const RowLayout& layout) const {
    const Handle dataset = open(layout.path);
    if (hdf5::dimensions(dataset) != layout.shape) reject_foreign_layout();
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t info;
    check(H5Oget_info3(dataset, &info, H5O_INFO_BASIC), layout.path);
    haddr_t address = 0;
    check(H5VLnative_token_to_addr(dataset, info.token, &address), layout.path);
    return address;
#else
    H5O_info_t info;
    check(H5Oget_info2(dataset, &info, H5O_INFO_BASIC), layout.path);
    return info.addr;
#endif
  }

 private:
  Handle open(const std::string& path) const {
    return {H5Dopen2(file_, path.c_str(), H5P_DEFAULT), path};
  }

  hdf5::Lock lock_;
  Handle file_;
};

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
  NexusSink(File file, const Description& description)
      : file_(std::move(file)),
        growing_(file_),
        description_(description),
        grouping_(description.grouping),
        arrays_(nexus::result_arrays(description)),
        done_(grouping_.rows()) {}

  // The file holds a skeleton.
  void start(bool replace) {
    {
      const Survey survey(file_);
      for (const RowLayout& layout : layouts()) {
        RowStore::create(growing_, survey.object_header(layout), layout);
      }
      attach(survey);
    }
    file_.publish(replace);
  }

  void resume() {
    const Survey survey(file_);
    std::vector<FrameStatus> statuses = check_earlier_run(survey);
    attach(survey);
    find_rows_done(survey, statuses);
    refresh_input_columns(survey);
    // A row that is about to be written again must not pass for whole meanwhile.
    for (int64_t frame = 0; frame < grouping_.frames; ++frame) {
      if (statuses[frame] == FrameStatus::integrated && !done_[frame / grouping_.frames_per_row]) {
        statuses[frame] = FrameStatus::not_yet_done;
      }
    }
    file_.write(status_at_, bytes_of(statuses));
  }

  std::vector<bool> rows_done() const override { return done_; }

  // All the space is taken first, so that a full disk leaves no row partly written.
  void write(const Rows& rows) override {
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
    file_.write(status_at_ + first_frame, bytes_of(rows.statuses));
    if (sums_frames()) write_row_statuses(rows);
  }

  void close() override { file_.close(); }

 private:
  bool sums_frames() const { return grouping_.frames_per_row > 1; }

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
    if (sums_frames()) {
      row_status_at_ = survey.contiguous_address(nexus::row_status_path, grouping_.rows());
    }
  }

  // Returns the statuses that it left.
  std::vector<FrameStatus> check_earlier_run(const Survey& survey) const {
    if (!survey.has(nexus::format_version_path)) {
      refuse_to_resume(file_.path(), "it is not an output of ringsum");
    }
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

  void find_rows_done(const Survey& survey, const std::vector<FrameStatus>& of_frames) {
    const std::vector<FrameStatus> of_rows =
        sums_frames()
            ? survey.numbers<FrameStatus>(nexus::row_status_path, H5T_NATIVE_UINT8, done_.size())
            : of_frames;
    for (size_t row = 0; row < done_.size(); ++row) {
      done_[row] = of_rows[row] == FrameStatus::integrated;
    }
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

  void write_row_statuses(const Rows& rows) const {
    std::vector<FrameStatus> statuses(rows.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      statuses[row] = row_status(rows.statuses.subspan(row * grouping_.frames_per_row,
                                                       grouping_.frames_in(rows.first + row)));
    }
    file_.write(row_status_at_ + rows.first, bytes_of(statuses));
  }

  File file_;
  GrowingHdf5 growing_;
  const Description& description_;
  Grouping grouping_;
  std::vector<nexus::ResultArray> arrays_;
  std::deque<RowStore> stores_;  // one for each array, and then the causes
  uint64_t status_at_ = 0;
  uint64_t invalid_pixels_at_ = 0;
  uint64_t row_status_at_ = 0;
  std::vector<bool> done_;
};

std::unique_ptr<Sink> resume(const fs::path& path, const Description& description) try {
  File file = File::existing(path);
  // For libhdf5's word on a file that is not HDF5.
  hdf5::open_read_only(path);
  auto sink = std::make_unique<NexusSink>(std::move(file), description);
  sink->resume();
  return sink;
} catch (const hdf5::Error& error) {
  refuse_to_resume(path, error.what());
} catch (const RunError& error) {
  refuse_to_resume(path, error.what());
}

std::unique_ptr<Sink> create(const fs::path& path, const Description& description,
                             bool replace) try {
  File file = File::draft(path);
  // Refuses to replace a file that another run is writing.
  std::optional<File> replaced;
  if (replace && fs::exists(path)) replaced.emplace(File::existing(path));
  {
    const hdf5::Lock lock;
    file.write(0, nexus::skeleton(description));
  }
  auto sink = std::make_unique<NexusSink>(std::move(file), description);
  sink->start(replace);
  return sink;
} catch (const hdf5::Error& error) {
  throw RunError(fmt::format("cannot write {}: {}", path.string(), error.what()));
}

}  // namespace

std::unique_ptr<Sink> open_nexus_sink(const fs::path& path, const Description& description,
                                      IfPresent if_present) {
  if (if_present == IfPresent::resume && fs::exists(path)) return resume(path, description);
  return create(path, description, if_present == IfPresent::overwrite);
}

}  // namespace ringsum
