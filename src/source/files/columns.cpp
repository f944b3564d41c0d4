#include "source/files/columns.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "common/cores.hpp"
#include "common/parallel.hpp"
#include "source/files/image_stack.hpp"
#include "source/hdf5/bliss.hpp"

namespace ringsum {
namespace {

using hdf5::Node;
using Wanted = std::function<bool(const std::string&)>;

// One number for each frame, and not a spectrum or an image.
bool runs_along_frames(const std::vector<int64_t>& sizes, const Scan& scan) {
  if (sizes.size() <= 1) return true;
  double count = 1;
  for (const int64_t size : sizes) count *= size;
  return count == unsliced_frames(scan) &&
         sizes.size() + 2 <= scan.ranges[0].stack->dimensions().size();
}

Columns hdf5_columns(const Scan& scan, const Node& root, const Wanted& wanted) {
  Columns columns;
  std::set<std::string> names;
  for (const std::string& path : scan.value_groups) {
    const Node group = root / path;
    // Here the frames' own axes lie among values that run along channels, rows and columns.
    const bool exact = scan.dataset.starts_with(path + "/") && !path.ends_with("/measurement");
    for (const std::string& name : group.children()) {
      if (names.contains(name) || name.starts_with("data_") || (wanted && !wanted(name))) continue;
      const Node node = group / name;
      if (!node.is_dataset() || !runs_along_frames(node.dimensions(), scan)) continue;
      std::optional<Column> column = column_at(node, name);
      if (!column || (exact && std::ssize(column->values) != unsliced_frames(scan))) continue;
      apply_slice(scan, *column);
      names.insert(name);
      columns.push_back(std::move(*column));
    }
  }
  return columns;
}

// Linear between the samples. The first and last hold for one more interval, as the two clocks
// start and stop apart; beyond that nothing is known.
double interpolated(std::span<const double> times, std::span<const double> values, double time) {
  const double interval = (times.back() - times[0]) / std::max<double>(times.size() - 1, 1);
  if (!(time >= times[0] - interval && time <= times.back() + interval)) return NAN;
  const size_t after = std::ranges::upper_bound(times, time) - times.begin();
  if (after == 0) return values[0];
  if (after == times.size() || time == times[after - 1]) return values[after - 1];
  const double share = (time - times[after - 1]) / (times[after] - times[after - 1]);
  return std::lerp(values[after - 1], values[after], share);
}

std::vector<double> epoch_of(const Node& entry) {
  std::vector<double> times = (entry / "measurement/epoch").numbers();
  return times.empty() ? (entry / "measurement/epoch_trig").numbers() : times;
}

Columns header_columns(const Scan& scan, const Wanted& wanted) {
  Columns columns;
  std::map<std::pair<std::string, std::string>, size_t> places;
  const auto file = scan.image->image_file();
  for (int64_t frame = 0; frame < std::min(scan.frames(), file->info().frames); ++frame) {
    try {
      for (const HeaderValue& entry : file->header_values(frame)) {
        if (wanted && !wanted(entry.name)) continue;
        const auto [found, is_new] = places.try_emplace({entry.name, entry.list}, columns.size());
        if (is_new) {
          columns.push_back(
              {entry.name, "", std::vector<double>(scan.frames(), NAN), false, entry.list});
        }
        columns[found->second].values[frame] = entry.value;
      }
    } catch (const FrameError&) {
      continue;  // the frame is reported when it is read; its values stay NaN
    }
  }
  return columns;
}

}  // namespace

const Node& OpenFile::root(const std::filesystem::path& file) {
  if (root_.file().native() != file.native()) root_ = Node::root(file);
  return root_;
}

std::optional<Column> column_at(const Node& node, const std::string& name) {
  if (node.is_group()) {
    const Node data = node / "data";
    const Node value = data.is_dataset() ? data : node / "value";
    return value.is_dataset() ? column_at(value, name) : std::nullopt;
  }
  Column column{name, node.attribute("units"), node.numbers()};
  if (column.values.empty()) return std::nullopt;
  column.is_scalar = node.dimensions().empty();
  return column;
}

int64_t unsliced_frames(const Scan& scan) {
  return scan.unsliced_frames > 0 ? scan.unsliced_frames : scan.frames();
}

void apply_slice(const Scan& scan, Column& column) {
  if (scan.unsliced_frames == 0 || column.is_scalar) return;
  std::vector<double> taken(scan.frames(), NAN);
  for (int64_t i = 0; i < std::ssize(taken); ++i) {
    const int64_t from = scan.slice_first + i * scan.slice_step;
    if (from < std::ssize(column.values)) taken[i] = column.values[from];
  }
  column.values = std::move(taken);
}

int64_t place(const Column& column, std::span<double> frames) {
  if (column.is_scalar) {
    std::ranges::fill(frames, column.values[0]);
    return 0;
  }
  const size_t used = std::min(column.values.size(), frames.size());
  std::copy_n(column.values.begin(), used, frames.begin());
  return static_cast<int64_t>(column.values.size() - used);
}

Columns columns_of(const Scan& scan, OpenFile& open, const Wanted& wanted) {
  try {
    if (scan.image) return header_columns(scan, wanted);
    if (scan.value_groups.empty()) return {};
    return hdf5_columns(scan, open.root(scan.file), wanted);
  } catch (const FrameError&) {
    return {};
  } catch (const InputError&) {
    return {};
  }
}

Columns subscan_columns(const Scan& scan, OpenFile& open, const Wanted& wanted) try {
  if (!hdf5::bliss_name(scan.entry)) return {};
  Columns columns;
  const Node entry = open.root(scan.file) / scan.entry;
  for (const Node& subscan : hdf5::other_subscans(entry)) {
    const std::vector<double> frame_times = epoch_of(entry), times = epoch_of(subscan);
    const auto is_out_of_order = [](double first, double second) { return !(first <= second); };
    if (frame_times.empty() || std::ranges::adjacent_find(times, is_out_of_order) != times.end())
      continue;
    const Node group = subscan / "measurement";
    for (const std::string& name : group.children()) {
      if (name.starts_with("epoch") || name == "elapsed_time" || (wanted && !wanted(name)))
        continue;
      const Node node = group / name;
      std::optional<Column> column =
          node.dimensions().size() == 1 ? column_at(node, name) : std::nullopt;
      if (!column || times.empty()) continue;
      const std::vector<double> samples = std::exchange(column->values, frame_times);
      const auto sampled = std::span(times).first(std::min(times.size(), samples.size()));
      for (double& value : column->values) {
        value =
            scan.is_growing && value > sampled.back() ? NAN : interpolated(sampled, samples, value);
      }
      columns.push_back(std::move(*column));
    }
  }
  return columns;
} catch (const InputError&) {
  return {};
}

bool may_have_columns(std::span<const Scan> scans, const Wanted& wanted) {
  constexpr size_t sample = 16;
  if (std::ranges::any_of(scans, [](const Scan& scan) { return !scan.dataset.empty(); })) {
    return true;
  }
  OpenFile unused;
  for (size_t i = 0; i < scans.size(); i += 1 + scans.size() / sample) {
    if (!columns_of(scans[i], unused, wanted).empty()) return true;
  }
  return false;
}

void for_each_scan(std::span<const Scan> scans, const ReadColumns& read, const TakeColumns& take) {
  constexpr size_t at_once = 256;
  constexpr int most_threads = 16;
  OpenFile open;
  int64_t first_frame = 0;
  for (size_t start = 0; start < scans.size(); start += at_once) {
    const auto some = scans.subspan(start, std::min(at_once, scans.size() - start));
    const auto images = std::ranges::count_if(some, [](const Scan& scan) { return !!scan.image; });
    std::vector<Columns> results(some.size());
    parallel_for(std::ssize(some), images < 16 ? 1 : std::min(allowed_cores(), most_threads),
                 [&](int64_t i, int) {
                   if (some[i].image) results[i] = read(some[i], open);
                 });
    for (size_t i = 0; i < some.size(); ++i) {
      if (!some[i].dataset.empty()) results[i] = read(some[i], open);
      take(some[i], first_frame, results[i]);
      first_frame += some[i].frames();
    }
  }
}

}  // namespace ringsum
