#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "common/limits.hpp"
#include "hdf5/watch.hpp"
#include "live/live.hpp"
#include "options/check.hpp"
#include "options/meaning.hpp"
#include "output/name_template.hpp"
#include "ringsum/error.hpp"
#include "run/file_job.hpp"
#include "run/protect_inputs.hpp"

namespace ringsum {
namespace {

void demand(bool holds, const char* complaint) {
  if (!holds) throw InputError(complaint);
}

// Where outputs will go must be writable before any series depends on it.
void check_folder(const std::filesystem::path& folder) {
  std::filesystem::path existing = std::filesystem::current_path() / folder;
  std::error_code ignored;
  while (!std::filesystem::exists(existing, ignored)) existing = existing.parent_path();
  check_writable(existing / "OUTPUT", IfPresent::overwrite);
}

}  // namespace

int64_t size_in_bytes(const std::string& text) {
  constexpr std::string_view suffixes = "KMGT";
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest = end;
  const size_t place = rest.size() == 1 ? suffixes.find(char(std::toupper(rest[0]))) : rest.npos;
  const int shift = rest.empty() ? 0 : 10 * (static_cast<int>(place) + 1);
  if (error != std::errc() || (!rest.empty() && place == rest.npos) || number < 1 ||
      number > INT64_MAX >> shift) {
    throw InputError(fmt::format("--buffer takes a size such as 500M or 2G, not '{}'", text));
  }
  return number << shift;
}

void check_live(const Options& options, const LiveOptions& live) {
  demand(!options.output.empty(), "live needs --output");
  demand(
      output_format(options.output) == OutputFormat::nexus,
      "live writes only NeXus; name an output that ends in .h5, and make text with ringsum export");
  check_options(options);
  demand(live.stop_after >= 0, "--stop-after must not be negative");
  demand(live.idle.value_or(1) > 0, "--idle must be above 0");
  demand(live.buffer > 0, "--buffer must be above 0");
  if (live.max_frames < 1 || live.max_frames > limits::frames) {
    throw InputError(fmt::format("--max-frames must lie between 1 and {}", limits::frames));
  }
  demand(options.frames.start >= 0 && options.frames.stop.value_or(0) >= 0,
         "live cannot count --frames from the end, which is still to come");
  demand(!options.merge && options.merge_with.empty(),
         "live cannot --merge; integrate the scan once it has ended");
  demand(
      row_group(options).kind != FrameGroup::Kind::step && !options.map_by,
      "live cannot --sum or --map by motors; give sizes, or integrate the scan once it has ended");
  std::vector<PerFrame> settings = {options.wavelength, options.incident_angle, options.tilt_angle};
  for (const auto& [name, position] : options.motors) settings.push_back(position);
  demand(
      std::ranges::none_of(settings,
                           [](const PerFrame& setting) {
                             return std::holds_alternative<std::string>(setting) ||
                                    std::holds_alternative<std::vector<double>>(setting);
                           }),
      "live takes one geometry for a scan, so give the wavelength, angles and motors as numbers");
  demand(options.parts == 1,
         "live has no --parts, as their length is fixed at the start; leave it out, or integrate "
         "the scan once it has ended");
  demand(!options.dry_run, "live has no --dry-run");
  demand(options.report.empty(), "live has no --report: it prints each scan's on standard output");

  const bool is_stream = std::ranges::any_of(options.inputs, is_stream_address);
  if (is_stream) {
    demand(options.inputs.size() == 1, "a stream must be the only input");
    demand(monitors_of(options).empty(), "a stream has no counters for --monitor");
    demand(!options.resume && !options.update,
           "a stream cannot be read again, so there is no --resume or --update");
    demand(!options.recursive && options.camera.empty() && options.scans.empty(),
           "--recursive, --camera and --scans choose among files, and not in a stream");
  } else {
    demand(!live.sole_reader && live.forward.empty(),
           "--sole-reader and --forward are for a stream, whose address begins tcp:// or ipc://");
  }
  const NameTemplate name(options.output);
  if (!is_stream && !name.has_fields() && !hdf5::was_output_begun(options.output)) {
    return check_output_free(options);
  }
  protect_inputs(options, {}, {});
  check_folder(name.has_fields() ? name.fixed_folder() : options.output.parent_path());
}

}  // namespace ringsum
