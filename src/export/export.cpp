// Every file is named and checked before any is written.
#include "export/export.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "export/export_folder.hpp"
#include "export/nexus_export.hpp"
#include "export/patterns.hpp"
#include "output/name_template.hpp"
#include "output/part_checks.hpp"
#include "output/text_record.hpp"
#include "output/text_rows.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_rows_named = 10;
constexpr size_t files_between_progress = 64;

using FileIdentity = std::pair<dev_t, ino_t>;

std::optional<FileIdentity> identity_of(const fs::path& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity(status.st_dev, status.st_ino);
}

void check_export_options(const ExportOptions& options) {
  const auto require = [](bool holds, const char* complaint) {
    if (!holds) throw InputError(complaint);
  };
  const bool is_nexus = output_format(options.output) == OutputFormat::nexus;
  require(options.format.empty() || options.format == "nxcansas",
          "--format takes only nxcansas; the extension of --output picks the other formats");
  require(options.format.empty() || is_nexus, "NXcanSAS needs an output that ends in .h5");
  require(!options.absolute || !options.format.empty(), "--absolute needs --format nxcansas");
  const auto* factor = std::get_if<double>(&options.background_scale);
  require(!options.background.empty() || (factor && *factor == 1),
          "--background-scale needs --background");
  require(!factor || std::isfinite(*factor), "--background-scale must be finite");
}

std::string export_unit(const ExportOptions& options, const ResultRows& result) {
  if (!options.unit.empty()) return options.unit;
  const std::string assumed(options.format.empty()     ? assumed_unit(output_format(options.output))
                            : result.unit == "q_nm^-1" ? "q_nm^-1"
                                                       : "q_A^-1");
  return !assumed.empty() && can_relabel(result.unit, assumed) ? assumed : result.unit;
}

// As `integrate` has it: from the folder that was its input.
fs::path folder_within(const fs::path& file, const std::set<fs::path>& inputs) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (!inputs.contains(folder / "")) continue;
    return folder == file.parent_path() ? "" : file.parent_path().lexically_relative(folder);
  }
  return {};
}

// One result's files.
class ResultExport {
 public:
  struct Item {
    fs::path file;
    int64_t row = 0;
    size_t pattern = 0;
  };

  ResultExport(const ExportOptions& options, const ResultRows& result, const ResultRows* background)
      : options_(options),
        name_(options.output),
        format_(output_format(options.output)),
        patterns_(result, background, options, export_unit(options, result)),
        is_by_pattern_(is_text() && !result.slow_name.empty() &&
                       (format_ != OutputFormat::esg || name_.has_field("chi"))) {
    for (const std::string& input : result.inputs)
      inputs_.insert((fs::path(input) / "").lexically_normal());
    if (!is_text()) {
      check_nexus_export(patterns_, !options.format.empty());
      return;
    }
    check_text_format(format_, patterns_.unit(), result.has_errors);
    if (format_ == OutputFormat::esg && !result.slow_name.empty() && !result.has_azimuths()) {
      throw InputError(
          fmt::format(".esg holds sectors of azimuth, which {} lacks", result.label()));
    }
    if (is_by_pattern_ && !name_.has_field(pattern_field()) && result.patterns() > 1) {
      throw InputError(
          fmt::format("each row of {} has {} patterns: put {{{}}} in the output's name for a file "
                      "each, write .esg or .h5, or take a "
                      "subentry with --reduction",
                      result.label(), result.patterns(), pattern_field()));
    }
  }

  bool is_text() const { return format_ != OutputFormat::nexus; }
  const Patterns& patterns() const { return patterns_; }

  std::vector<Item> items() const {
    std::vector<Item> items;
    for (const int64_t row : patterns_.rows()) {
      if (!patterns_.fault_of(row).empty()) continue;
      Fields fields = name_.has_fields() ? fields_of(row) : Fields();
      for (size_t pattern = 0; pattern < (is_by_pattern_ ? result().patterns() : 1); ++pattern) {
        if (is_by_pattern_) fields[pattern_field()] = pattern_value(pattern);
        items.push_back(
            {name_.has_fields() ? name_.fill(fields) : numbered_name(row), row, pattern});
      }
      if (!is_text()) break;
    }
    return items;
  }

  std::string content(const Item& item) {
    if (!is_text())
      return (options_.format.empty() ? nexus_bytes : cansas_bytes)(patterns_, options_);
    if (std::exchange(row_held_, item.row) != item.row)
      values_ = patterns_.values_of(item.row, true);
    const std::vector<double>& radial = patterns_.axis_of(item.row).centres;
    const auto own = [&]<class T>(const std::vector<T>& all, size_t each) {
      return is_by_pattern_ && !all.empty() ? std::span(all).subspan(item.pattern * each, each)
                                            : std::span(all);
    };
    TextHeading heading = {patterns_.unit(),
                           radial,
                           {},
                           result().wavelength_of(item.row),
                           result().polarization,
                           result().temperature_of(item.row)};
    if (result().has_azimuths()) heading.azimuths = own(result().slow, 1);
    return row_text(format_, heading, own(values_.intensity, radial.size()),
                    own(values_.errors, radial.size()));
  }

  IndexLine index_line(const Item& item) const {
    const RowOrigin& origin = result().rows[item.row];
    const RowScan scan = scan_of(origin);
    IndexLine line = {
        result().file.empty() ? "" : fs::absolute(result().file), scan.name, scan.title, {}, {}};
    std::set<std::string> taken = {"file", "result", "scan_name", "title"};
    const auto add = [&](std::string name, double number) {
      while (!taken.insert(name).second) name += '_';
      line.names.push_back(std::move(name));
      line.numbers.push_back(number);
    };
    add("row", double(item.row));
    if (is_by_pattern_) add(pattern_field(), pattern_value(item.pattern));
    add("scan", double(scan.number));
    add("point", double(origin.point));
    add("time", origin.time);
    add("frames", double(origin.frames));
    add("wavelength_A", std::round(result().wavelength_of(item.row).value_or(NAN) * 1e22) / 1e12);
    add("polarization", result().polarization.value_or(NAN));
    if (patterns_.has_background()) add("background_scale", patterns_.background_scale(item.row));
    for (const RowCounter& counter : result().counters)
      add(counter.name, result().value(counter, item.row));
    return line;
  }

 private:
  const ResultRows& result() const { return patterns_.result(); }

  RowScan scan_of(const RowOrigin& origin) const {
    return origin.scan < 0 ? RowScan{"", 1} : result().scans[origin.scan];
  }

  const char* pattern_field() const {
    return result().has_azimuths() ? "chi" : result().slow_name == "region" ? "region" : "second";
  }

  // Bins' centres carry float32's rounding, and 135 degrees is not to be named 134.9999973.
  double pattern_value(size_t pattern) const {
    const double parts = result().has_azimuths() ? 1e4 : 1e9;
    return std::round(result().slow[pattern] * parts) / parts + 0.0;  // and -0 becomes 0
  }

  fs::path numbered_name(int64_t row) const {
    if (!is_text() || patterns_.rows().size() == 1) return options_.output;
    const size_t digits = std::max<size_t>(4, std::to_string(result().rows.size() - 1).size());
    return row_file(options_.output, fmt::format("_{:0{}}", row, digits));
  }

  Fields fields_of(int64_t row) const {
    const RowOrigin& origin = result().rows[row];
    const RowScan scan = scan_of(origin);
    const fs::path file = !scan.file.empty() ? scan.file
                          : origin.file < 0  ? result().file
                                             : fs::path(result().files[origin.file]);
    Fields fields = {{"row", row},
                     {"scan", scan.number},
                     {"point", origin.point},
                     {"stem", image_stem(file)},
                     {"result", result().file.stem().string()},
                     {"folder", folder_within(file.lexically_normal(), inputs_)}};
    if (!result().camera.empty()) fields.emplace("camera", result().camera);
    for (const RowCounter& counter : result().counters) {
      // A colon would begin the field's format.
      std::string name = counter.name;
      std::ranges::replace(name, ':', '_');
      fields.emplace(name, result().value(counter, row));
    }
    if (std::isfinite(origin.time)) fields.emplace("time", origin.time);
    return fields;
  }

  const ExportOptions& options_;
  NameTemplate name_;
  OutputFormat format_;
  Patterns patterns_;
  bool is_by_pattern_;         // a row has a file for each
  std::set<fs::path> inputs_;  // each with a slash at its end
  int64_t row_held_ = -1;
  RowValues values_;
};

// Returns how many there are.
int64_t tell_of_lost_rows(const Patterns& patterns, const Notify& warn) {
  std::map<std::string, std::vector<int64_t>> rows_by_fault;
  for (const int64_t row : patterns.rows()) {
    if (std::string fault = patterns.fault_of(row); !fault.empty())
      rows_by_fault[fault].push_back(row);
  }
  int64_t lost = 0;
  for (const auto& [fault, rows] : rows_by_fault) {
    std::string list;
    for (const int64_t row : std::span(rows).first(std::min(rows.size(), most_rows_named))) {
      list += fmt::format("{}{}", list.empty() ? "" : ", ", row);
    }
    if (rows.size() > most_rows_named)
      list += fmt::format(" and {} more", rows.size() - most_rows_named);
    warn(fmt::format("{}: no values are exported for row{} {}: {}", patterns.result().label(),
                     rows.size() == 1 ? "" : "s", list, fault));
    lost += std::ssize(rows);
  }
  return lost;
}

// A shell pattern for outputs matches their parts too.
ExportOptions without_parts(ExportOptions options) {
  const std::set<fs::path> given(options.results.begin(), options.results.end());
  if (given.size() < 2) return options;
  std::erase_if(options.results, [&](fs::path file) {
    if (!file.stem().extension().string().starts_with(".part")) return false;
    const std::string output = nexus::output_of_part(hdf5::Node::root(file));
    return !output.empty() && given.contains(file.replace_filename(output));
  });
  return options;
}

class Export {
 public:
  Export(const ExportOptions& options, const Observer& observer, const ResultRows* in_memory)
      : options_(options),
        observer_(observer),
        in_memory_(in_memory),
        folder_(NameTemplate(options.output).fixed_folder(), options.overwrite) {
    if (!observer_.notify) observer_.notify = [](const std::string&) {};
    if (!observer_.warn) observer_.warn = observer_.notify;
    if (!options.background.empty())
      background_ = open_result(options.background, options.reduction);
    const auto note_input = [&](const fs::path& file) {
      if (const std::optional<FileIdentity> identity = identity_of(file)) inputs_.insert(*identity);
    };
    note_input(options.background);
    std::ranges::for_each(options.results, note_input);
  }

  ExportSummary run() {
    for_each_result([&](ResultExport& part) { check(part); });
    folder_.begin();
    try {
      for_each_result([&](ResultExport& part) { write(part); });
    } catch (...) {
      folder_.finish(observer_.warn);  // so that the files written can be replaced
      throw;
    }
    folder_.finish(observer_.warn);
    return std::move(summary_);
  }

 private:
  // One is open at a time, as there may be thousands.
  template <class Work>
  void for_each_result(Work work) {
    for (size_t at = 0; at < (in_memory_ ? 1 : options_.results.size()); ++at) {
      ResultExport part(options_, in_memory_ ? *in_memory_ : open_as_first_seen(at),
                        background_ ? &*background_ : nullptr);
      work(part);
    }
  }

  // A run may be adding rows, and only those whose names were checked may be written.
  ResultRows open_as_first_seen(size_t at) {
    ResultRows result = open_result(options_.results[at], options_.reduction);
    if (at == first_statuses_.size()) {
      std::vector<FrameStatus>& statuses = first_statuses_.emplace_back();
      for (const RowOrigin& row : result.rows) statuses.push_back(row.status);
    }
    const std::vector<FrameStatus>& statuses = first_statuses_[at];
    result.rows.resize(statuses.size(), {.status = FrameStatus::not_yet_done});
    for (size_t row = 0; row < statuses.size(); ++row) {
      if (statuses[row] != FrameStatus::integrated) result.rows[row].status = statuses[row];
    }
    return result;
  }

  void check(ResultExport& part) {
    const Patterns& patterns = part.patterns();
    const std::string_view assumed = assumed_unit(output_format(options_.output));
    if (origins_.empty() && !assumed.empty() && patterns.unit() != assumed) {
      observer_.notify(
          fmt::format("the first column is {}, but programs that read {} files take it for {}",
                      patterns.unit(), options_.output.extension().string(), assumed));
    }
    if (background_) compare_normalizations(patterns.result(), *background_);
    for (const ResultExport::Item& item : part.items()) {
      const std::string origin = fmt::format("row {} of {}", item.row, patterns.result().label());
      if (const auto [other, is_new] = origins_.emplace(item.file.lexically_normal(), origin);
          !is_new) {
        throw InputError(
            fmt::format("{} and {} would both go to {}; put {{row}}, {{result}} or more digits in "
                        "the output's name",
                        other->second, origin, item.file.string()));
      }
      if (!part.is_text()) spare_inputs(item.file);
      folder_.check(item.file, [&] { return part.content(item); });
    }
  }

  // A flag that was forgotten looks just like a transmission that was meant.
  void compare_normalizations(const ResultRows& result, const ResultRows& background) {
    const double own = result.scale.value_or(IntensityScale()).normalization,
                 other = background.scale.value_or(IntensityScale()).normalization;
    if (own == other || std::exchange(has_told_normalization_, true)) return;
    observer_.warn(fmt::format(
        "{} was divided by --normalization {:g}, but its background by {:g}; unless that is "
        "meant, integrate them alike",
        result.label(), own, other));
  }

  // An earlier export may be among them.
  void spare_inputs(const fs::path& file) const {
    const std::optional<FileIdentity> identity = identity_of(file);
    if (identity && inputs_.contains(*identity)) {
      throw InputError(fmt::format("cannot write {}: it is also an input", file.string()));
    }
  }

  void write(ResultExport& part) {
    summary_.rows_without_values += tell_of_lost_rows(part.patterns(), observer_.warn);
    for (const ResultExport::Item& item : part.items()) {
      if (observer_.progress && summary_.files.size() % files_between_progress == 0) {
        observer_.progress({std::ssize(summary_.files), std::ssize(origins_)});
      }
      if (observer_.stopped()) throw RunError("interrupted; --overwrite exports all again");
      const IndexLine line = part.index_line(item);
      try {
        folder_.write(item.file, part.content(item), part.is_text() ? &line : nullptr);
      } catch (const InputError& error) {
        throw RunError(error.what());
      }
      summary_.files.push_back(item.file);
    }
  }

  const ExportOptions& options_;
  Observer observer_;
  const ResultRows* in_memory_;
  std::optional<ResultRows> background_;
  std::set<FileIdentity> inputs_;
  ExportFolder folder_;
  std::map<std::string, std::string> origins_;            // of each file
  std::vector<std::vector<FrameStatus>> first_statuses_;  // of each result's rows
  ExportSummary summary_;
  bool has_told_normalization_ = false;
};

}  // namespace

ExportSummary write_exports(const ExportOptions& options, const Observer& observer,
                            const ResultRows* in_memory) {
  if (options.results.empty() && in_memory == nullptr) throw InputError("no result is given");
  check_export_options(options);
  return Export(without_parts(options), observer, in_memory).run();
}

}  // namespace ringsum
