// A row's file appears only when it is whole, and never for a row that failed: to be there is to
// be done.
#include "output/text_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "output/file.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

fs::path record_file(const fs::path& path) { return path.string() + ".json"; }

// Numbered by the row's first frame, in the input series.
fs::path row_file(const fs::path& path, const Description& description, int64_t row) {
  if (description.grouping.rows() == 1) return path;
  const size_t digits = std::max<size_t>(4, std::to_string(description.number.back()).size());
  const int64_t number = description.number[description.grouping.first_frame(row)];
  return path.parent_path() / fmt::format("{}_{:0{}}{}", path.stem().string(), number, digits,
                                          path.extension().string());
}

void write_whole(const fs::path& path, const std::string& text) {
  File file = File::draft(path);
  file.write(0, bytes_of(text));
  file.close();
  file.publish(true);
}

// JSON has no place for bytes that are not UTF-8.
std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace);
}

Json resume_json(const RunRecord& record) {
  return {{"fingerprint", record.fingerprint}, {"files", record.files},
          {"file_bytes", record.file_bytes},   {"file_times", record.file_times},
          {"source_file", record.source_file}, {"source_index", record.source_index},
          {"monitor", record.monitor}};
}

RunRecord record_from(const Json& json) {
  RunRecord record;
  json.at("fingerprint").get_to(record.fingerprint);
  json.at("files").get_to(record.files);
  json.at("file_bytes").get_to(record.file_bytes);
  json.at("file_times").get_to(record.file_times);
  json.at("source_file").get_to(record.source_file);
  json.at("source_index").get_to(record.source_index);
  for (const Json& value : json.at("monitor")) {
    record.monitor.push_back(value.is_null() ? std::numeric_limits<double>::quiet_NaN()
                                             : value.get<double>());
  }
  return record;
}

void write_record(const fs::path& path, const Description& description) {
  const Json json = {{"program", "ringsum"},
                     {"version", program_version},
                     {"format_version", output_format_version},
                     {"geometry", description.poni},
                     {"arguments", description.arguments},
                     {"resume", resume_json(description.record)}};
  write_whole(record_file(path), dump(json) + "\n");
}

class TextSink : public Sink {
 public:
  TextSink(const fs::path& path, const Description& description)
      : path_(path),
        format_(output_format(path)),
        description_(description),
        with_errors_(description.has_errors && format_ != OutputFormat::xy) {}

  std::vector<bool> rows_done() const override {
    std::vector<bool> done(description_.grouping.rows());
    for (size_t row = 0; row < done.size(); ++row) {
      done[row] = fs::exists(row_file(path_, description_, row));
    }
    return done;
  }

  void check_earlier_run() const {
    const std::vector<bool> done = rows_done();
    std::ifstream stream(record_file(path_));
    if (!stream) {
      if (std::ranges::count(done, true) == 0) return;
      refuse_to_resume(path_, fmt::format("its record, {}, is gone", record_file(path_).string()));
    }
    std::vector<FrameStatus> statuses(description_.grouping.frames);
    for (size_t frame = 0; frame < statuses.size(); ++frame) {
      statuses[frame] = done[frame / description_.grouping.frames_per_row] ? FrameStatus::integrated
                                                                           : FrameStatus::missing;
    }
    try {
      // Both sides go through JSON, so that names which it alters still compare equal.
      check_same_run(record_from(Json::parse(stream).at("resume")),
                     record_from(Json::parse(dump(resume_json(description_.record)))), statuses,
                     path_);
    } catch (const Json::exception&) {
      refuse_to_resume(path_, fmt::format("{} is damaged", record_file(path_).string()));
    }
  }

  void remove_rows() const {
    for (int64_t row = 0; row < description_.grouping.rows(); ++row) {
      fs::remove(row_file(path_, description_, row));
    }
  }

  void write(const Rows& rows) override {
    const Grouping& grouping = description_.grouping;
    const int64_t bins = description_.axes.bins();
    for (int64_t row = 0; row < rows.count; ++row) {
      const auto frames = rows.statuses.subspan(row * grouping.frames_per_row,
                                                grouping.frames_in(rows.first + row));
      if (std::ranges::count(frames, FrameStatus::integrated) != std::ssize(frames)) continue;
      std::string text = heading();
      for (int64_t bin = 0; bin < bins; ++bin) {
        add_line(text, description_.axes.radial.centres[bin], rows.intensity[row * bins + bin],
                 with_errors_ ? rows.errors[row * bins + bin] : 0);
      }
      write_whole(row_file(path_, description_, rows.first + row), text);
    }
  }

  void close() override {}

 private:
  // .xy and .xye have none, as GSAS-II and TOPAS do not mark comments alike.
  std::string heading() const {
    const std::string_view unit = description_.unit.name;
    if (format_ == OutputFormat::csv) {
      return fmt::format("{},I{}\n", unit, with_errors_ ? ",I_errors" : "");
    }
    if (format_ != OutputFormat::dat) return {};
    return fmt::format("# ringsum {}\n# {} I{}\n", program_version, unit,
                       with_errors_ ? " I_errors" : "");
  }

  void add_line(std::string& text, double radial, float intensity, float error) const {
    const bool is_csv = format_ == OutputFormat::csv;
    const bool for_rietveld = format_ == OutputFormat::xy || format_ == OutputFormat::xye;
    if (for_rietveld && !(std::isfinite(intensity) && std::isfinite(error))) return;
    const auto out = std::back_inserter(text);
    const auto add = [&](float value) {
      text += is_csv ? ',' : ' ';
      if (!std::isnan(value)) {
        fmt::format_to(out, "{}", value);
      } else if (!is_csv) {
        text += "nan";
      }
    };
    fmt::format_to(out, "{:.10g}", radial);
    add(intensity);
    if (with_errors_) add(error);
    text += '\n';
  }

  fs::path path_;
  OutputFormat format_;
  const Description& description_;
  bool with_errors_;
};

}  // namespace

std::vector<fs::path> text_files(const fs::path& path, const Description& description) {
  std::vector<fs::path> files;
  files.reserve(description.grouping.rows() + 1);
  for (int64_t row = 0; row < description.grouping.rows(); ++row) {
    files.push_back(row_file(path, description, row));
  }
  files.push_back(record_file(path));
  return files;
}

std::unique_ptr<Sink> open_text_sink(const fs::path& path, const Description& description,
                                     IfPresent if_present) {
  auto sink = std::make_unique<TextSink>(path, description);
  if (if_present == IfPresent::resume) sink->check_earlier_run();
  // The old rows go before the old record does, so that they never pass for this run's.
  if (if_present == IfPresent::overwrite) sink->remove_rows();
  write_record(path, description);
  return sink;
}

}  // namespace ringsum
