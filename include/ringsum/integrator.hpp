// The library's entry point: frames in memory or in files go in, and patterns come out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ringsum/error.hpp"
#include "ringsum/frames.hpp"
#include "ringsum/live.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"
#include "ringsum/result.hpp"
#include "ringsum/scans.hpp"

namespace ringsum {

// What may differ from one call to the next.
struct Call {
  // Each of these, if set, replaces the option of the same name.
  std::optional<std::string> channel{};
  std::optional<FrameSlice> frames{};
  std::optional<int64_t> sum{};
  std::optional<MapShape> map{};
  std::optional<bool> snake{};
  std::optional<std::string> monitor{};  // either of these two replaces both
  std::optional<std::vector<double>> monitor_values{};
  std::optional<double> normalization{};
  std::optional<std::filesystem::path> output{};
  std::optional<Compression> compression{};
  std::optional<bool> overwrite{};
  std::optional<bool> resume{};
  // Then sets any other option that may differ from call to call, as the list of flags says.
  std::function<void(Options&)> change{};

  // The caller's memory to fill, which may overlap no frame. Without it the result has its own.
  Table intensity{};
  Table sigma{};
  Observer observer{};  // any of its functions may be empty; if `progress` throws, so does the call
};

// Any number of threads may use one at once. It builds its plan and opens its devices on first
// use, and keeps them; copies share them. A forked process may go on using it, on the CPU.
//
// All methods throw InputError for what is refused before any work, and RunError if the work cannot
// go on. A frame that cannot be integrated is no exception: see Result::status.
class Integrator {
 public:
  // Reads the geometry and the correction images, whose files are not needed afterwards.
  explicit Integrator(Options options, const Observer& observer = {});

  // As given, with what was read in `geometry`, `masks_in_memory` and `images_in_memory`.
  const Options& options() const;

  // Does now what the first call for frames of this shape in memory would have to wait for.
  // `card` is their Frames::card.
  void prepare(Shape frame, const Observer& observer = {}, std::optional<Card> card = {}) const;

  Result integrate(const Frames& frames, const Call& call = {}) const;
  // `inputs` are as the command line takes them. If there are none, those of the options are used.
  Result integrate_files(const std::vector<std::string>& inputs, const Call& call = {}) const;
  // A result for each name that Call::output gives, such as "out/{folder}/{stem}_{scan:04}.h5". It
  // lists the scans, and ScanJobs::next does the work. The jobs keep the plans and devices alive.
  ScanJobs integrate_scans(const std::vector<std::string>& inputs, const Call& call) const;
  // Integrates scans into files while they are acquired, from a stream's address or from files that
  // need not exist yet. It returns on Observer::stop, after the last scan, or with
  // LiveSummary::error; InputError comes only before it is ready.
  LiveSummary live(const std::vector<std::string>& inputs, const LiveOptions& live,
                   const Call& call, const LiveObserver& events = {}) const;

 private:
  friend struct PlanAccess;
  struct State;
  std::shared_ptr<State> state_;
};

// For Options::geometry: the text of a PONI, .geom or goniometer file, or a JSON object with the
// keys of a PONI file. Throws InputError.
std::shared_ptr<const Geometry> parse_geometry(std::string_view text);

// The options that a pyFAI-integrate JSON file stands for. Throws InputError.
Options read_config(const std::filesystem::path& path, const Observer& observer = {});

std::string_view version();

}  // namespace ringsum
