// The frames that a list of inputs names, as one numbered series.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "common/image.hpp"
#include "common/notify.hpp"
#include "geometry/geometry.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

struct SourceOptions {
  std::vector<std::string> inputs;  // files, file.h5::/path, folders and patterns
  std::optional<std::string> channel;
  bool use_file_mask = true;
  Trust trust{};

  // With any of these, the series is made of the scans that a ScanList finds.
  bool recursive = false;
  std::string camera{};
  std::string scans{};  // numbers and ranges, such as 2-40,45

  // What a geometry of panels says. With the first two, modules are put one above the other.
  Shape stacked_shape{};  // if the last three axes make up this shape, they are one frame
  int64_t modules = 0;    // so they are if the third last is at least this long, and this is not 0
  std::string dataset{};  // of the frames, in an HDF5 input that has it and names none

  bool lists_scans() const { return recursive || !camera.empty() || !scans.empty(); }
};

// The frames that are stored, or meant to be stored, in one place. They are consecutive unless a
// virtual dataset interleaves them: origin() is right either way.
struct SourcePart {
  std::filesystem::path file;
  std::string dataset;      // empty for an image file
  int64_t first_frame = 0;  // in the series
  int64_t frames = 0;
};

struct FrameOrigin {
  int64_t part = 0;
  int64_t index = 0;  // within the part's dataset or file
};

// A geometry that comes from the input, wholly or in part.
struct StatedGeometry : Geometry {
  std::string origin;  // for the notice
};

// The frames of one acquisition: a Bliss scan, a master file, or the files of one numbered series.
struct ScanSpan {
  std::string name;
  int64_t first_frame = 0;
  int64_t frames = 0;  // those that are promised too
  // As the input has them; empty where it does not.
  std::string title{};
  std::string start_time{};
  std::string sample{};
  int64_t number = -1;  // as --scans and {scan} count it; -1 if it has none
};

// A motor, counter or monitor. NaN stands where there is no value.
struct FrameValues {
  std::string name;
  std::string units;
  // For each frame asked for. Empty for a motor that never moves, in a long series.
  std::vector<double> values;
  int64_t surplus = 0;  // of a monitor: values that were cut off, having no frame
  // For each of Source::scan_spans(), where the motor stood. Empty if it stood in none.
  std::vector<double> standing{};
};

// Something that the inputs state of the geometry, and that differs between two frames.
struct GeometryChange {
  enum class Kind : uint8_t { wavelength, distance, position };

  Kind kind = Kind::position;
  int64_t frame = 0;  // the first that differs
  std::string text;   // a sentence with both values
};

// Frames first, first + step and so on.
struct FrameSelection {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;

  int64_t number(int64_t index) const { return first + index * step; }
  // How many of them come before `frame`.
  int64_t before(int64_t frame) const {
    return frame <= first ? 0 : std::min(count, (frame - first - 1) / step + 1);
  }
};

// Frames first, first + step and so on, which this process is about to open.
struct Upcoming {
  int64_t first = 0;
  int64_t step = 1;
  int64_t taken = 0;    // by a worker, just now; at least one
  int64_t waiting = 0;  // those that follow them
};

// Frames 0 to `frames` - 1 can be opened.
struct Arrived {
  int64_t frames = 0;
  bool is_final = false;  // no more will come
};

// What is known of some frames, other than their pixels. Each list has an entry for each frame.
struct FrameFacts {
  std::vector<FrameOrigin> origins;
  std::vector<int32_t> scans;       // places in Source::scan_spans()
  std::vector<int64_t> points;      // places in those scans
  std::vector<double> times;        // seconds since 1970; empty if the input has none
  std::vector<FrameValues> values;  // motors and counters, sorted by name
};

// For FrameFacts::times, from the counters in which Bliss, Lima and areaDetector keep the time.
std::vector<double> times_in(const std::vector<FrameValues>& all);

// Frames may still be arriving. Then the source grows only within wait_beyond(), and its lists
// only at their ends. Methods that are not marked as thread-safe belong to the thread that waits.
class Source {
 public:
  virtual ~Source() = default;

  virtual Shape shape() const = 0;
  // How many frames there will be, missing ones included; nothing if that is not known yet.
  virtual std::optional<int64_t> promised_frames() const = 0;
  // Returns once there are more than `frames`, no more will come, or a stop is asked for.
  // A finished source answers at once, with all that it promised.
  virtual Arrived wait_beyond(int64_t frames, const std::stop_token& stop) const;
  // Of frames that have arrived. It may read files, so ask once for each frame.
  virtual FrameFacts facts(const FrameSelection& frames) const;
  // The same for one monitor, named as for monitor(). Throws InputError.
  virtual FrameValues values_of(const std::string& name, const FrameSelection& frames) const;
  // These frames are written, and will not be opened again. Thread-safe.
  virtual void release(const FrameSelection& /*frames*/) const {}

  virtual const std::vector<SourcePart>& parts() const = 0;
  // Thread-safe.
  virtual FrameOrigin origin(int64_t frame) const = 0;
  // Every file that the series is made from, masters and missing ones included.
  virtual std::vector<std::filesystem::path> files() const = 0;
  // Those of them that other scans are added to, and that hold none of these pixels. Their size and
  // time say nothing of this series.
  virtual std::vector<std::filesystem::path> shared_files() const { return {}; }
  // Stands in for those: it changes with what they state of the pixels.
  virtual std::optional<uint32_t> shared_files_checksum() const { return std::nullopt; }

  // `rules` serve only where the stored values have to be changed, and so judged first.
  // Never waits. Thread-safe. Throws FrameError.
  virtual EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const = 0;
  // A hint, so that storage can be read ahead. Thread-safe.
  virtual void expect(const Upcoming& /*upcoming*/) const {}

  // The input's own bad pixels, and those that no module covers; empty if there are none.
  virtual Mask pixel_mask() const = 0;
  // A flat field that the inputs hold but have not applied, to divide by; empty if there is none.
  // Throws InputError if it cannot be used.
  virtual Image<float> pending_flat() const { return {}; }
  // Throws InputError, saying what is lacking.
  virtual StatedGeometry geometry() const = 0;
  // `path` is a dataset or a counter's name in each input, or a file for the whole series.
  // Throws InputError if it is found nowhere, or does not fit the frames.
  // This and the next give values for all frames: facts() and values_of() select from them.
  virtual FrameValues monitor(const std::string& path) const = 0;
  virtual std::vector<FrameValues> motors_and_counters() const = 0;
  // In order, and none of them empty.
  virtual std::vector<ScanSpan> scan_spans() const;
  // At most one of each kind.
  virtual std::vector<GeometryChange> geometry_changes(const FrameSelection& /*frames*/) const {
    return {};
  }
};

// `warn` hears of frames that are left out or out of order.
// Throws InputError.
std::unique_ptr<Source> open_source(const SourceOptions& options, const Notify& notify,
                                    const Notify& warn);

// One image, such as a dark or a mask, from any format that frames come in. `input` is a file or
// file.h5::/path. All throw InputError.
Image<float> read_image(const std::string& input);
Mask read_mask(const std::string& input);
// The same, where it may be an array of modules that make up `stacked_shape`.
Image<float> read_stacked_image(const std::string& input, Shape stacked_shape);
Mask read_stacked_mask(const std::string& input, Shape stacked_shape);

}  // namespace ringsum
