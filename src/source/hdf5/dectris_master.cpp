#include "source/hdf5/dectris_master.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/limits.hpp"
#include "hdf5/linked_file.hpp"
#include "hdf5/metadata_hints.hpp"
#include "source/hdf5/discovery.hpp"

namespace ringsum::hdf5 {
namespace {

struct DataFile {
  StackPointer stack;                  // null if it cannot be had
  Store absent;                        // then, why not
  std::optional<int64_t> first_image;  // as the detector numbered it
};

std::optional<int64_t> count_in(std::optional<double> number) {
  if (!number || !(*number >= 0 && *number <= limits::frames)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

DataFile open_data_file(const Node& group, const std::string& name, Opener& opener) {
  const Route route = group.route(name);
  const Node& node = route.end;
  DataFile file{nullptr, place_of(node), {}};
  if (!node.found()) return file;
  try {
    file.stack = opener.open_source(route, group.file());
    file.first_image = count_in(number_attribute(node.id(), "image_nr_low"));
  } catch (const InputError& error) {
    file.absent.fault = {FrameStatus::damaged, error.what()};
  }
  return file;
}

class Lineup {
 public:
  Lineup(std::vector<DataFile> files, const Node& specific, Scan& scan)
      : files_(std::move(files)), scan_(scan) {
    const double planned = (specific / "nimages").number().value_or(0) *
                           std::max(1.0, (specific / "ntrigger").number().value_or(1));
    promised_ = (specific / "ntrigger").is_broken_link() ? 0 : count_in(planned).value_or(0);
    shape_ = {count_in((specific / "y_pixels_in_detector").number()).value_or(0),
              count_in((specific / "x_pixels_in_detector").number()).value_or(0)};
    for (const DataFile& file : files_) {
      if (!file.stack) continue;
      shape_ = file.stack->shape();
      per_file_ = std::max(per_file_, file.stack->image_count());
    }
  }

  void lay_out() {
    size_t next = 0;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (!files_[i].stack) continue;
      fill_hole(next, i);
      if (files_[i].first_image) first_number_ = *files_[i].first_image - frames_;
      add(files_[i].stack);
      next = i + 1;
    }
    fill_end(next);
  }

 private:
  void add(const StackPointer& stack) {
    scan_.ranges.push_back(whole(stack));
    frames_ += stack->image_count();
  }

  void add_absent(int64_t frames, const Store& store) {
    if (frames > 0) add(absent_stack({frames, shape_.rows, shape_.columns}, store));
  }

  // The files from `first` up to `present` are absent. There may be none, after one cut short.
  void fill_hole(size_t first, size_t present) {
    const int64_t absent = present - first;
    const std::optional<int64_t> number = files_[present].first_image;
    int64_t lost = absent * per_file_;
    if (number && present > 0) {
      const int64_t stated = *number - first_number_ - frames_;
      // Before the first file that is there, the numbers may have begun anywhere.
      const bool plausible = first > 0 ? stated >= absent
                                       : stated % absent == 0 && stated >= lost &&
                                             (promised_ == 0 || stated < promised_);
      if (plausible) lost = stated;
    }
    if (absent == 0 && lost > 0) return add_absent(lost, ends_early(first - 1));
    for (int64_t i = 0; i < absent; ++i) {
      add_absent(lost * (i + 1) / absent - lost * i / absent, files_[first + i].absent);
    }
  }

  Store ends_early(size_t file) const {
    Store store = files_[file].absent;
    store.fault = {FrameStatus::missing, "the data file ends before this frame"};
    return store;
  }

  void fill_end(size_t first) {
    const int64_t written = frames_, absent = files_.size() - first;
    const bool is_counted = promised_ >= written;
    if (first == 0) {
      if (shape_.pixels() == 0) {
        throw InputError(fmt::format(
            "no frame of {} can be read, in any of its {} data files; the first is {}: {}",
            scan_.file.string(), files_.size(), files_[0].absent.file.string(),
            files_[0].absent.fault.cause));
      }
      promised_ = std::max(promised_, absent);
      per_file_ = (promised_ + absent - 1) / absent;
    }
    // Only a count that holds for the frames so far can show that a link is a spare one.
    if (promised_ == 0 || promised_ < written) promised_ = written + absent * per_file_;
    for (size_t i = first; i < files_.size(); ++i) {
      const int64_t left = promised_ - frames_;
      // A file that is there but unreadable held frames, whatever was promised.
      const bool damaged = files_[i].absent.fault.status == FrameStatus::damaged;
      const int64_t share = i + 1 == files_.size() ? left : std::min(left, per_file_);
      add_absent(share <= 0 && damaged ? per_file_ : share, files_[i].absent);
    }
    if (absent == 0) add_absent(promised_ - frames_, ends_early(first - 1));
    if (first > 0 && (absent > 0 || frames_ > written))
      tell_of_early_end(written, first, is_counted);
  }

  void tell_of_early_end(int64_t written, size_t files_written, bool is_counted) {
    const std::string promise =
        is_counted && frames_ > written ? fmt::format(" of the {} that it promises", frames_) : "";
    scan_.warnings.push_back(fmt::format(
        "{} ends early, as an aborted or unfinished series does: after {} frames{}, and {} of its "
        "{} data files",
        scan_.file.string(), written, promise, files_written, files_.size()));
  }

  std::vector<DataFile> files_;
  Scan& scan_;
  Shape shape_;
  int64_t promised_ = 0;
  int64_t per_file_ = 1;
  int64_t frames_ = 0;
  int64_t first_number_ = 1;  // the detector's number for frame 0
};

}  // namespace

void read_numbered_links(const Node& group, const Node& detector, Opener& opener, Scan& scan) {
  std::vector<DataFile> files;
  int64_t last = -1;
  const std::vector<std::string> names = numbered_links(group);
  std::vector<std::string> linked;
  linked.reserve(names.size());
  for (const std::string& name : names) linked.push_back(group.file_linked_as(name));
  fetch_headers(linked.size(), [&](size_t index) {
    return find_linked_file(group.file(), linked[index], "HDF5_EXT_PREFIX").path;
  });
  for (const std::string& name : names) {
    // A link that is lacking between two others stands for a data file too.
    const int64_t number = std::stol(name.substr(std::size("data")));
    for (int64_t lacking = last + 1; last >= 0 && lacking < number; ++lacking) {
      files.push_back(open_data_file(group, fmt::format("data_{:06}", lacking), opener));
    }
    files.push_back(open_data_file(group, name, opener));
    last = number;
  }
  Lineup(std::move(files), detector / "detectorSpecific", scan).lay_out();
}

}  // namespace ringsum::hdf5
