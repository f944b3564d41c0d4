// Every subcommand's flags. They share a file because CLI11 is slow to compile.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "cli/commands.hpp"
#include "common/text.hpp"
#include "export/export.hpp"
#include "image/image.hpp"
#include "live/live.hpp"
#include "options/config.hpp"
#include "options/table.hpp"
#include "output/description.hpp"  // program_version
#include "ringsum/error.hpp"
#include "run/file_job.hpp"
#include "run/info.hpp"
#include "synth/synth.hpp"

namespace ringsum {
namespace {

using Words = std::vector<std::string>;

constexpr const char* input_help =
    "Files, file.h5::/path, folders or quoted patterns. Frames follow this order";
constexpr const char* integrate_footer = R"(Examples:
  ringsum integrate scan_*.h5 --poni geometry.poni -o result.h5
  ringsum integrate master.h5 --poni geometry.poni --azimuthal-bins 36 --with-1d -o cakes.h5
  ringsum integrate image.tif --poni geometry.poni --unit 2th_deg --errors poisson -o pattern.xye

Exit status: 0 every frame integrated; 1 the run failed or was interrupted; 2 the arguments or
inputs were refused before any work; 3 finished, but some frames were flagged.)";

constexpr const char* export_footer = R"(Examples:
  ringsum export result.h5 --rows 0::10 -o 'xye/cell_{row:04}_{temperature:.0f}K.xye'
  ringsum export cakes.h5 -o 'maud/load_{row}.esg'
  ringsum export sample.h5 --background buffer.h5 --format nxcansas -o sample_sas.h5

Exit status: 0 every row exported; 1 writing failed; 2 refused, and nothing written; 3 some rows
have no values.)";

// One heading of a command's help. A target changes only if its flag is given.
class Heading {
 public:
  Heading(CLI::App& command, std::string_view title) : command_(command), title_(title) {}

  CLI::Option* words(const std::string& flags, std::string_view shown, size_t count,
                     const std::string& help, std::function<void(const Words&)> take) const {
    const auto callback = [flags, take = std::move(take)](const Words& given) {
      // An unset shell variable must not turn a correction off.
      if (std::ranges::count(given, "") > 0) throw InputError(flags + " is given an empty value");
      take(given);
      return true;
    };
    return command_.add_option(flags, CLI::callback_t(callback), help)
        ->type_size(static_cast<int>(count))
        ->type_name(std::string(shown))
        ->group(title_);
  }

  // Takes one word, which is a number if the target is.
  template <class Target>
  CLI::Option* value(const char* flag, const char* shown, Target& target, const char* help) const {
    return words(flag, shown, 1, help, [=, &target](const Words& given) {
      if constexpr (std::is_unsigned_v<Target>) {
        const int64_t number = whole_number(given[0], flag);
        if (number < 0) throw InputError(std::string(flag) + " must not be negative");
        target = number;
      } else if constexpr (std::is_integral_v<Target>) {
        target = Target(whole_number(given[0], flag, std::numeric_limits<Target>::max()));
      } else if constexpr (std::is_floating_point_v<Target>) {
        target = real_number(given[0], flag);
      } else {
        target = given[0];
      }
    });
  }

  void flag(const std::string& flags, const std::string& help, std::function<void()> take) const {
    command_.add_flag_callback(flags, std::move(take), help)->group(title_);
  }

  void flag(const char* flags, bool& target, const char* help) const {
    flag(flags, help, [&target] { target = true; });
  }

  void option(const Option& option, Options& options) const {
    std::string flags = option.flag();
    if (!option.alias.empty()) flags += "," + std::string(option.alias);
    std::string help(option.help);
    if (option.uses == Uses::repeated || option.uses == Uses::named) help += "; may be repeated";
    if (const std::string usual = option.default_text(); !usual.empty())
      help += "; default: " + usual;
    if (option.is_switch()) {
      return flag(flags, help, [&] { option.set(options, {!option.is_negated()}); });
    }
    const size_t count = option.uses == Uses::named ? 1 : option.words.size();
    CLI::Option* added = words(flags, option.shown, count, help, [&](const Words& given) {
      option.set(options, values_typed(option, given));
    });
    if (option.uses != Uses::one) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.uses == Uses::listed) added->delimiter(',');
  }

 private:
  static Values values_typed(const Option& option, const Words& given) {
    if (option.uses != Uses::named) return {given.begin(), given.end()};
    Values values;
    for (const std::string& word : given) {
      const size_t sign = word.find('=');
      if (sign == 0 || sign == std::string::npos || sign + 1 == word.size()) {
        throw InputError(fmt::format("{} takes {}, not '{}'", option.flag(), option.shown, word));
      }
      values.insert(values.end(), {word.substr(0, sign), word.substr(sign + 1)});
    }
    return values;
  }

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

void add_options(CLI::App& command, Options& options, bool (*is_taken)(const Option&)) {
  for (const Section& section : option_sections()) {
    for (const Option& option : section.options) {
      if (is_taken(option)) Heading(command, section.title).option(option, options);
    }
  }
}

CLI::App* add_integrate(CLI::App& app, Options& options, bool& quiet) {
  CLI::App& command = *app.add_subcommand("integrate", "Turn frames into patterns or cakes");
  command.add_option("INPUT", options.inputs, input_help)->required()->type_name("");
  add_options(command, options, [](const Option&) { return true; });
  command.get_option("--output")->required();
  Heading(command, "Running").flag("-q,--quiet", quiet, "Print only warnings and errors");
  return command.footer(integrate_footer);
}

CLI::App* add_live(CLI::App& app, Options& options, LiveOptions& live, bool& quiet) {
  CLI::App& command = *app.add_subcommand("live", "Integrate scans while they are acquired");
  command
      .add_option("INPUT", options.inputs,
                  "A stream's tcp:// or ipc:// address, or files as for integrate, which need not "
                  "exist yet")
      ->required()
      ->type_name("");
  const Heading own(command, "Live");
  own.flag("--sole-reader", live.sole_reader,
           "Nothing else needs the stream's messages; ringsum saves no raw frames");
  own.value("--forward", "PORT|ADDRESS", live.forward,
            "Pass every message of the stream on; a bare port binds 127.0.0.1");
  own.value("--stop-after", "N", live.stop_after, "Scans; default: no limit, if -o has a field");
  own.words("--idle", "SECONDS", 1,
            "The silence that ends a scan; default: 120 for files, and never for a stream",
            [&](const Words& given) { live.idle = real_number(given[0], "--idle"); });
  own.value("--max-frames", "N", live.max_frames, "Ends a scan; default: 1048576");
  own.words("--buffer", "SIZE", 1, "For a stream's frames that wait; default: 2G",
            [&](const Words& given) { live.buffer = size_in_bytes(given[0]); });
  add_options(command, options, [](const Option&) { return true; });
  for (const char* refused : {"--merge", "--merge-with", "--dry-run", "--report"}) {
    command.get_option(refused)->group("");  // out of the help; check_live says why
  }
  command.get_option("--output")->required();
  Heading(command, "Running").flag("-q,--quiet", quiet, "Print only warnings and errors");
  return &command;
}

CLI::App* add_bench(CLI::App& app, Options& options, BenchOptions& bench, bool& json, bool& quiet) {
  CLI::App& command = *app.add_subcommand("bench", "Measure each stage and device on this machine");
  command.add_option("INPUT", options.inputs, "As for integrate; default: a synthetic stack")
      ->type_name("");
  const Heading main(command, "Main");
  main.value("--workload", "NAME", bench.workload,
             "Without INPUT: ramp, powder (default) or sparse");
  main.value("--seconds", "S", bench.seconds, "Of measuring, for each device; default 5");
  main.value("--scratch", "DIR", bench.scratch, "Where to write for a while; default: $TMPDIR");
  main.flag("--json", json, "Print JSON in place of the tables");
  main.value("--report", "FILE", options.report, "Write the JSON to a file");
  main.flag("-q,--quiet", quiet, "Print no notes");
  add_options(command, options, [](const Option& option) {
    return option.scope != Scope::output || option.name == "compression";
  });
  return &command;
}

CLI::App* add_image(CLI::App& app, Options& options, ImageRequest& request, bool& quiet) {
  CLI::App& command = *app.add_subcommand("image", "Make a mean image, or a mask of hot pixels");
  command.add_option("INPUT", options.inputs, input_help)->required()->type_name("");
  const Heading main(command, "Main");
  main.value("-o,--output", "FILE", options.output, "A .tif or .npy file")->required();
  main.words("--stat", "mean|max|sum|std", 1,
             "Of each pixel, over the frames in which it is valid; default: mean",
             [&](const Words& given) { request.stat = find_image_stat(given[0]); });
  main.words("--hot", "T", 1,
             "Write a mask of the pixels over T standard deviations above their ring in most "
             "frames. Only this uses bins, masks, darks, flats and other corrections",
             [&](const Words& given) { request.hot = real_number(given[0], "--hot"); });
  main.flag("--overwrite", options.overwrite, "Replace the output, unless it is an input");
  main.flag("-q,--quiet", quiet, "Print only warnings and errors");
  add_options(command, options, [](const Option& option) {
    return option.scope != Scope::output && applies_to_images(option);
  });
  return &command;
}

CLI::App* add_export(CLI::App& app, ExportOptions& options, bool& quiet) {
  CLI::App& command =
      *app.add_subcommand("export", "Turn results into text or NXcanSAS, less a background");
  const Heading flags(command, "Options");
  command.add_option("RESULT", options.results, "NeXus outputs of ringsum")
      ->required()
      ->type_name("");
  flags
      .value("-o,--output", "NAME", options.output,
             ".xy, .xye, .fxye, .chi, .qye, .esg, .dat, .csv or .h5; may have fields such as "
             "{row:04}, {scan}, {stem}, {chi} and motors' names")
      ->required();
  flags.value("--format", "nxcansas", options.format, "For .h5; default: laid out as a result is");
  flags.value("--unit", "U", options.unit,
              "Relabel the bins; default: what the format's readers assume");
  flags.words("--rows", "A:B[:STEP]", 1, "A Python slice of each result's rows",
              [&](const Words& given) { options.rows = frame_slice(given[0], "--rows"); });
  flags.value("--reduction", "NAME", options.reduction, "A subentry, such as azint1d");
  flags.value("--background", "RESULT", options.background, "Subtract this result of one row");
  flags.words("--background-scale", "F|COUNTER", 1, "Times this; default 1",
              [&](const Words& given) {
                options.background_scale = given[0];
                if (const auto factor = parse_number(given[0])) options.background_scale = *factor;
              });
  flags.flag("--absolute", options.absolute, "For NXcanSAS: the intensities are in 1/cm already");
  flags.flag("--overwrite", options.overwrite, "Replace files of an earlier export");
  flags.flag("-q,--quiet", quiet, "Print only warnings and errors");
  return command.footer(export_footer);
}

int run_export(const ExportOptions& options, Console& console) {
  Observer observer = console_observer(console);
  observer.progress = nullptr;  // the console's is in frames
  const ExportSummary summary = write_exports(options, observer);
  console.note(counted(std::ssize(summary.files), "file") + " exported");
  return summary.rows_without_values == 0 ? exit_ok : exit_frames_lost;
}

CLI::App* add_info(CLI::App& app, Options& options, bool& json) {
  CLI::App& command = *app.add_subcommand("info", "Say what the inputs hold");
  command.add_option("INPUT", options.inputs, input_help)->required()->type_name("");
  const Heading flags(command, "Options");
  for (const char* name : {"recursive", "camera", "scans", "channel", "trust"})
    flags.option(find_option(name), options);
  flags.flag("--json", json, "Print JSON");
  return &command;
}

int run_info(const Options& options, bool json) {
  fmt::print("{}",
             describe_inputs(source_options(options), json ? InfoFormat::json : InfoFormat::text));
  return exit_ok;
}

int run_synth(const SynthOptions& options) {
  const SyntheticStack stack = write_synthetic_stack(options);
  for (const std::filesystem::path& file : stack.files) fmt::print("{}\n", file.string());
  fmt::print("{}\n", stack.poni.string());
  return exit_ok;
}

CLI::App* add_devices(CLI::App& app, bool& json) {
  CLI::App& command =
      *app.add_subcommand("devices", "List the CPU's layout and kernels, and the GPUs");
  Heading(command, "Options").flag("--json", json, "Print JSON");
  return &command;
}

CLI::App* add_synth(CLI::App& app, SynthOptions& options) {
  CLI::App& command = *app.add_subcommand("synth", "Write a synthetic stack and its PONI file");
  const Heading flags(command, "Options");
  flags.value("DIR", "", options.folder, "Made if absent")->required();
  flags.value("--workload", "NAME", options.workload, "ramp, powder (default) or sparse");
  flags.value("--frames", "N", options.frames, "In each file; default 64");
  flags.value("--files", "N", options.files, "Default 1");
  flags.value("--seed", "N", options.seed, "Default 0");
  flags.value("--threads", "N", options.threads, "Default: the cores allowed");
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
  SynthOptions synth_options;
  BenchOptions bench_options;
  ImageRequest image_request;
  LiveOptions live_options;
  ExportOptions export_options;
  bool json = false;
  bool quiet = false;
  const CLI::App* integrate = add_integrate(app, options, quiet);
  const CLI::App* live = add_live(app, options, live_options, quiet);
  const CLI::App* exporting = add_export(app, export_options, quiet);
  const CLI::App* image = add_image(app, options, image_request, quiet);
  const CLI::App* info = add_info(app, options, json);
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
  if (exporting->parsed()) return run_export(export_options, console);
  if (image->parsed()) return run_image(options, image_request, console);
  if (!options.config.empty()) {
    const Notify notify = [&](const std::string& text) { console.note(text); };
    apply_config(std::filesystem::path(options.config), options, notify,
                 flags_given(*app.get_subcommands().at(0)));
  }
  settle_options(options);
  if (integrate->parsed()) return run(options, console);
  if (live->parsed()) return run_live_command(options, live_options, console);
  if (info->parsed()) return run_info(options, json);
  if (devices->parsed()) return run_devices(json);
  if (synth->parsed()) return run_synth(synth_options);
  if (bench->parsed()) return run_bench(options, bench_options, json, console);
  throw InputError(
      "name a command: integrate, live, export, image, info, plot, devices, bench or synth; see "
      "--help");
}

}  // namespace ringsum
