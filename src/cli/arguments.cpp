// Every subcommand's flags. They share a file because CLI11 is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <set>

#include "cli/commands.hpp"
#include "common/error.hpp"
#include "options/config.hpp"
#include "options/record.hpp"
#include "output/description.hpp"  // program_version
#include "run/run.hpp"

namespace ringsum {
namespace {

using Words = std::vector<std::string>;

constexpr const char* input_help =
    "Files, file.h5::/path, folders or quoted patterns. Frames follow this order";
constexpr const char* channel_help = "Of frames that have several; default: the file's own choice";
constexpr const char* integrate_footer = R"(Examples:
  ringsum integrate scan_*.h5 --poni geometry.poni -o result.h5
  ringsum integrate master.h5 --poni geometry.poni --azimuthal-bins 36 --with-1d -o cakes.h5
  ringsum integrate image.tif --poni geometry.poni --unit 2th_deg --errors poisson -o pattern.xye

Exit status: 0 every frame integrated; 1 the run failed or was interrupted; 2 the arguments or
inputs were refused before any work; 3 finished, but some frames were flagged.)";

// Stricter than CLI11, which reads 010 as 8 and nothing at all as 0.
template <class Number>
Number parse_number(std::string_view text, const std::string& flag) {
  const std::string_view digits = text.starts_with('+') ? text.substr(1) : text;
  const char* end = digits.data() + digits.size();
  Number number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error == std::errc() && stop == end) return number;
  throw InputError(flag + ": '" + std::string(text) + "' is " +
                   (error == std::errc::result_out_of_range ? "out of range"
                    : std::is_integral_v<Number>            ? "not a whole number"
                                                            : "not a number"));
}

FrameSlice parse_slice(const std::string& text) {
  const Words parts = CLI::detail::split(text + ":", ':');
  if (parts.size() != 2 && parts.size() != 3) {
    throw InputError("--frames takes A:B or A:B:STEP, as a Python slice; 5:6 is frame 5 alone");
  }
  FrameSlice slice;
  if (!parts[0].empty()) slice.start = parse_number<int64_t>(parts[0], "--frames");
  if (!parts[1].empty()) slice.stop = parse_number<int64_t>(parts[1], "--frames");
  if (parts.size() == 3 && !parts[2].empty()) {
    slice.step = parse_number<int64_t>(parts[2], "--frames");
  }
  return slice;
}

// One heading of a command's help. A target changes only if its flag is given.
class Section {
 public:
  Section(CLI::App& command, std::string title) : command_(command), title_(std::move(title)) {}

  CLI::Option* words(const std::string& flag, const std::string& shown, int count,
                     const std::string& help, std::function<void(const Words&)> take) const {
    const auto callback = [flag, take = std::move(take)](const Words& given) {
      // An unset shell variable must not turn a correction off.
      if (std::ranges::count(given, "") > 0) throw InputError(flag + " is given an empty value");
      take(given);
      return true;
    };
    return command_.add_option(flag, CLI::callback_t(callback), help)
        ->type_size(count)
        ->type_name(shown)
        ->group(title_);
  }

  template <class Target>
  CLI::Option* text(const char* flag, const char* shown, Target& target, const char* help) const {
    return words(flag, shown, 1, help, [&target](const Words& given) { target = given[0]; });
  }

  CLI::Option* list(const char* flag, const char* shown, Words& target, const char* help) const {
    return words(flag, shown, 1, help, [&target](const Words& given) { target = given; })
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  template <class Number, class Target>
  void number(const char* flag, const char* shown, Target& target, const char* help) const {
    words(flag, shown, 1, help,
          [flag, &target](const Words& given) { target = parse_number<Number>(given[0], flag); });
  }

  template <class Number, class Pair>
  void pair(const char* flag, const char* shown, std::optional<Pair>& target,
            const char* help) const {
    words(flag, shown, 2, help, [flag, &target](const Words& given) {
      target = Pair{parse_number<Number>(given[0], flag), parse_number<Number>(given.at(1), flag)};
    });
  }

  template <class Enum, size_t Count>
  void choice(const char* flag, const std::array<const char*, Count>& names, Enum& target,
              const char* help) const {
    const std::string shown = CLI::detail::join(names, "|");
    words(flag, shown, 1, help, [flag, shown, &names, &target](const Words& given) {
      const auto found = std::find(names.begin(), names.end(), given[0]);
      if (found == names.end()) {
        throw InputError(std::string(flag) + " takes " + shown + ", not '" + given[0] + "'");
      }
      target = static_cast<Enum>(found - names.begin());
    });
  }

  void flag(const char* flag, bool& target, const char* help, bool value = true) const {
    command_
        .add_flag_callback(
            flag, [&target, value] { target = value; }, help)
        ->group(title_);
  }

 private:
  CLI::App& command_;
  std::string title_;
};

std::set<std::string> flags_given(const CLI::App& command) {
  std::set<std::string> given;
  for (const CLI::Option* option : command.parse_order()) {
    given.insert(option->get_lnames().begin(), option->get_lnames().end());
  }
  return given;
}

void add_geometry_flags(const Section& main, Options& options) {
  main.text("--config", "FILE", options.config, "A pyFAI-integrate JSON; flags override it");
  main.text("--poni", "FILE", options.poni, "The geometry; default: the input's own");
  main.flag("--flip-rows", options.flip_rows,
            "Geometry and --mask are upside down (Dioptas before 0.7)");
}

void add_main_flags(CLI::App& command, Options& options) {
  const Section main(command, "Main");
  command.add_option("INPUT", options.inputs, input_help)->required()->type_name("");
  main.text("-o,--output", "FILE", options.output,
            "NeXus (.h5, .nxs), or text (.xy, .xye, .dat, .csv)")
      ->required();
  add_geometry_flags(main, options);
}

void add_bin_flags(const Section& bins, Options& options) {
  bins.number<int64_t>("--bins", "N", options.bins, "Radial bins; default 1000");
  bins.text("--unit", "U", options.unit,
            "q_nm^-1, q_A^-1, 2th_deg, r_mm, ...; default: 2th_deg in .xy and .xye, q_A^-1 in "
            ".dat, else q_nm^-1");
  bins.choice("--split", split_names, options.split, "Pixel splitting; default full");
  bins.pair<double>("--radial-range", "LO HI", options.radial_range, "In the radial unit");
  bins.pair<double>("--azimuth-range", "LO HI", options.azimuth_range,
                    "In degrees; wraps, so 170 190 works");
  bins.number<int64_t>("--azimuthal-bins", "N", options.azimuthal_bins, "Make cakes of N sectors");
  bins.flag("--centre-sectors,--center-sectors", options.centre_sectors,
            "Centre a sector on 0 degrees, and on 90 if 4 divides N");
  bins.flag("--with-1d", options.with_1d, "Keep the 1D pattern beside the cake");
}

void add_correction_flags(const Section& corrections, Options& options) {
  corrections.list("--mask", "FILE", options.masks, "Exclude its non-zero pixels; may be repeated");
  corrections.flag("--flip-mask", options.flip_mask, "--mask alone is upside down");
  corrections.flag("--invert-mask", options.invert_mask, "--mask marks the pixels to keep");
  corrections.flag("--no-file-mask", options.use_file_mask, "Ignore the input's own pixel mask",
                   false);
  corrections.flag("--no-detector-gaps", options.detector_gaps,
                   "Do not mask the gaps between the detector's modules", false);
  corrections.list("--dark", "FILE", options.darks, "Subtract it; several are averaged");
  corrections.list("--flat", "FILE", options.flats, "Divide by it; several are averaged");
  corrections.text("--absorption", "FILE", options.absorption, "Divide by it");
  corrections.number<double>("--polarization", "F", options.polarization,
                             "The factor, from -1 to 1; default: no correction");
  corrections.number<double>("--polarization-offset", "DEG", options.polarization_offset,
                             "The angle of the polarization plane; default 0");
  corrections.flag("--no-solid-angle", options.solid_angle, "Do not correct for solid angle",
                   false);
  corrections.number<double>("--dummy", "V", options.dummy,
                             "The value of invalid pixels; default: the detector's");
  corrections.number<double>("--dummy-tolerance", "D", options.dummy_tolerance,
                             "Values this near --dummy are invalid too");
  corrections.choice("--overloads", overloads_names, options.overloads,
                     "Default flag: leave them out, and flag frames where they spoil a ring");
  corrections.text("--monitor", "PATH", options.monitor,
                   "Divide by a counter, a dataset or file.h5::/path, frame by frame");
  corrections.number<double>("--normalization", "F", options.normalization, "Divide by a constant");
}

void add_statistics_flags(const Section& statistics, Options& options) {
  statistics.choice("--errors", error_model_names, options.errors, "Error model; default none");
  statistics.text("--variance", "FILE", options.variance, "Take errors from each pixel's variance");
  statistics.number<double>("--sigma-clip", "T", options.sigma_clip,
                            "Reject pixels over T standard deviations from their bin's mean");
  statistics.number<int>("--clip-iterations", "N", options.clip_iterations,
                         "Passes of --sigma-clip; default 5");
  statistics.pair<double>("--percentile", "LO HI", options.percentile,
                          "Keep the pixels between these; 50 50 is the median");
  statistics.number<float>("--empty", "V", options.empty,
                           "The value of a bin with no valid pixel; default nan");
  statistics.flag("--like-pyfai", options.like_pyfai,
                  "pyFAI's errors, clipping, dummies and weights, to compare with it");
}

void add_trust_flag(const Section& section, Trust& trust) {
  const auto take = [&trust](const Words& given) {
    for (const std::string& name : given) set_trust(trust, name);
  };
  section
      .words(
          "--trust", "LIST", 1,
          "Take as meant what looks like a slip: order, numbering, scans, geometry, mask, pixels",
          take)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->delimiter(',');
}

void add_scan_flags(const Section& scans, Options& options) {
  scans.words("--frames", "A:B[:STEP]", 1, "A Python slice of the frames",
              [&](const Words& given) { options.frames = parse_slice(given[0]); });
  scans.number<int64_t>("--sum", "N", options.sum, "Add up each N frames into one row");
  scans.text("--channel", "C", options.channel, channel_help);
  scans.pair<int64_t>("--map", "SLOW FAST", options.map, "Also show the rows as a map");
  scans.flag("--snake", options.snake, "Every second line of the map runs backwards");
  add_trust_flag(scans, options.trust);
}

void add_running_flags(const Section& running, Options& options) {
  running.list("--device", "LIST", options.devices, "auto (default), or cpu, cuda, opencl:0, ...")
      ->delimiter(',');
  running.words("--threads", "N", 1, "Default: the cores allowed", [&](const Words& given) {
    options.threads = parse_number<int>(given[0], "--threads");
    if (options.threads < 1) throw InputError("--threads must be 1 or more");
  });
  running.text("--kernel", "NAME", options.kernel,
               "avx512, avx2, portable or reference; implies --device cpu");
  running.choice("--compression", compression_names, options.compression,
                 "Of cakes; auto compresses those over 256 MiB in all");
}

CLI::App* add_integrate(CLI::App& app, Options& options, bool& quiet) {
  CLI::App& command = *app.add_subcommand("integrate", "Turn frames into patterns or cakes");
  add_main_flags(command, options);
  add_bin_flags({command, "Bins"}, options);
  add_correction_flags({command, "Corrections"}, options);
  add_statistics_flags({command, "Errors and outliers"}, options);
  add_scan_flags({command, "Scans"}, options);
  const Section running(command, "Running");
  add_running_flags(running, options);
  running.flag("--overwrite", options.overwrite, "Replace an earlier output of ringsum");
  running.flag("--resume", options.resume, "Finish an output, and retry its flagged frames");
  running.text("--report", "FILE", options.report,
               "Write counts, times, energy and failures as JSON");
  running.flag("-q,--quiet", quiet, "Print only warnings and errors");
  return command.footer(integrate_footer);
}

CLI::App* add_bench(CLI::App& app, Options& options, BenchOptions& bench, bool& json, bool& quiet) {
  CLI::App& command = *app.add_subcommand("bench", "Measure each stage and device on this machine");
  command.add_option("INPUT", options.inputs, "As for integrate; default: a synthetic stack")
      ->type_name("");
  const Section main(command, "Main");
  main.text("--workload", "NAME", bench.workload,
            "Without INPUT: ramp, powder (default) or sparse");
  main.number<double>("--seconds", "S", bench.seconds, "Of measuring, for each device; default 5");
  main.text("--scratch", "DIR", bench.scratch, "Where to write for a while; default: $TMPDIR");
  main.flag("--json", json, "Print JSON in place of the tables");
  main.text("--report", "FILE", options.report, "Write the JSON to a file");
  main.flag("-q,--quiet", quiet, "Print no notes");
  add_geometry_flags(main, options);
  add_bin_flags({command, "Bins"}, options);
  add_correction_flags({command, "Corrections"}, options);
  add_statistics_flags({command, "Errors and outliers"}, options);
  add_scan_flags({command, "Scans"}, options);
  add_running_flags({command, "Running"}, options);
  return &command;
}

CLI::App* add_info(CLI::App& app, SourceOptions& options, bool& json) {
  CLI::App& command = *app.add_subcommand("info", "Say what the inputs hold");
  command.add_option("INPUT", options.inputs, input_help)->required()->type_name("");
  const Section flags(command, "Options");
  flags.text("--channel", "C", options.channel, channel_help);
  add_trust_flag(flags, options.trust);
  flags.flag("--json", json, "Print JSON");
  return &command;
}

CLI::App* add_devices(CLI::App& app, bool& json) {
  CLI::App& command =
      *app.add_subcommand("devices", "List the CPU's layout and kernels, and the GPUs");
  Section(command, "Options").flag("--json", json, "Print JSON");
  return &command;
}

CLI::App* add_synth(CLI::App& app, SynthOptions& options) {
  CLI::App& command = *app.add_subcommand("synth", "Write a synthetic stack and its PONI file");
  const Section flags(command, "Options");
  flags.text("DIR", "", options.folder, "Made if absent")->required();
  flags.text("--workload", "NAME", options.workload, "ramp, powder (default) or sparse");
  flags.number<int64_t>("--frames", "N", options.frames, "In each file; default 64");
  flags.number<int64_t>("--files", "N", options.files, "Default 1");
  flags.number<uint64_t>("--seed", "N", options.seed, "Default 0");
  flags.number<int>("--threads", "N", options.threads, "Default: the cores allowed");
  flags.flag("--overwrite", options.overwrite, "Replace an earlier synthetic stack");
  return &command;
}

}  // namespace

int run_command_line(int argc, const char* const* argv, Console& console, const Integrate& run) {
  if (argc > 1 && std::string_view(argv[1]) == "plot") return run_plot({argv + 2, argv + argc});
  CLI::App app("Azimuthal integration of detector frames.", "ringsum");
  app.set_version_flag("--version", std::string("ringsum ") + program_version);
  app.require_subcommand(0, 1);
  Options options;
  SourceOptions source_options;
  SynthOptions synth_options;
  BenchOptions bench_options;
  bool json = false;
  bool quiet = false;
  const CLI::App* integrate = add_integrate(app, options, quiet);
  const CLI::App* info = add_info(app, source_options, json);
  const CLI::App* devices = add_devices(app, json);
  const CLI::App* synth = add_synth(app, synth_options);
  const CLI::App* bench = add_bench(app, options, bench_options, json, quiet);
  app.add_subcommand("plot", "Draw a result or a benchmark (needs the Python package)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
  if (quiet) console.set_quiet(true);
  if (!options.config.empty()) {
    const Notify notify = [&](const std::string& text) { console.note(text); };
    apply_config(std::filesystem::path(options.config), options, notify,
                 flags_given(bench->parsed() ? *bench : *integrate));
  }
  settle_options(options);
  if (integrate->parsed()) return run(options, console);
  if (info->parsed()) return run_info(source_options, json);
  if (devices->parsed()) return run_devices(json);
  if (synth->parsed()) return run_synth(synth_options);
  if (bench->parsed()) return run_bench(options, bench_options, json, console);
  throw InputError("name a command: integrate, info, plot, devices, bench or synth; see --help");
}

}  // namespace ringsum
