#include "output/text_record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "output/destination.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// JSON has no place for bytes that are not UTF-8.
std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace);
}

std::vector<std::string> as_read_back(const std::vector<std::string>& texts) {
  return Json::parse(dump(texts)).get<std::vector<std::string>>();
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

// For a record that does not list its rows: they follow from --frames and --sum.
std::vector<std::string> implied_suffixes(const RunRecord& run) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  const auto number_at = [&](const std::string& line, size_t at) {
    return std::clamp<int64_t>(std::strtoll(line.c_str() + at + 1, nullptr, 10), -most, most);
  };
  const int64_t frames = std::ssize(run.source_index);
  int64_t first = 0, step = 1, frames_per_row = 1;
  for (const std::string& line : run.fingerprint) {
    if (line.starts_with("--sum: ")) {
      frames_per_row = std::max<int64_t>(1, number_at(line, line.find(' ')));
    } else if (line.starts_with("--frames: ")) {
      first = number_at(line, line.find(' '));
      step = std::max<int64_t>(1, number_at(line, line.rfind(':')));
    }
  }
  const Grouping grouping = Grouping::even(frames_per_row, frames);
  if (first < 0 && grouping.rows() > 1) {
    // Counted from the end, which is known for one stack, or for files of one frame each.
    const bool is_stack = run.files.size() == 1;
    if (!is_stack && std::ranges::count(run.source_index, 0) < frames) return {};
    first = is_stack ? std::clamp<int64_t>(run.source_index[0], 0, most)
                     : std::max<int64_t>(0, std::ssize(run.files) + first);
  }
  Description earlier;
  earlier.grouping = grouping;
  earlier.capacity = {frames, grouping.rows()};
  earlier.first_number = first;
  earlier.step = step;
  std::vector<std::string> suffixes(grouping.rows());
  for (int64_t row = 0; row < grouping.rows(); ++row) suffixes[row] = row_suffix(earlier, row);
  return suffixes;
}

// So that a record can name no file but a row's.
bool is_row_suffix(const std::string& suffix) {
  return suffix.empty() ||
         (suffix[0] == '_' && suffix.find_first_not_of("0123456789", 1) == std::string::npos);
}

}  // namespace

fs::path record_file(const fs::path& output) { return output.string() + ".json"; }

fs::path row_file(const fs::path& output, const std::string& suffix) {
  return output.parent_path() / (output.stem().string() + suffix + output.extension().string());
}

std::string row_suffix(const Description& description, int64_t row) {
  const Capacity& capacity = description.capacity;
  if (capacity.rows <= 1) return "";
  const auto number = [&](int64_t frame) {
    return description.first_number + frame * description.step;
  };
  const int64_t last = number(capacity.is_promised ? capacity.frames - 1 : 0);
  return fmt::format("_{:0{}}", number(description.grouping.first_frame(row)),
                     std::max<size_t>(4, std::to_string(last).size()));
}

TextRecord new_text_record(const Description& description) {
  TextRecord record;
  record.run.fingerprint = as_read_back(description.fingerprint);
  record.series = as_read_back(description.series);
  return record;
}

void add_to_record(const Description& description, const RowFacts& facts, TextRecord& record) {
  InputRecord inputs = facts.inputs;
  inputs.files = as_read_back(inputs.files);
  record.run.append(inputs);
  record.overloads.resize(facts.end.frame);
  for (int64_t row = facts.first.row; row < facts.end.row; ++row) {
    record.rows.insert(row_suffix(description, row));
  }
}

std::optional<TextRecord> read_text_record(const fs::path& output) {
  const fs::path path = record_file(output);
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || fs::file_size(path, ignored) == 0) return std::nullopt;
  try {
    const Json json = Json::parse(std::ifstream(path));
    TextRecord record;
    const Json& resume = json.at("resume");
    record.run = record_from(resume);
    if (resume.contains("rows")) {
      resume.at("series").get_to(record.series);
      resume.at("rows").get_to(record.rows);
      resume.at("stored").get_to(record.stored);
      json.at("overloads").get_to(record.overloads);
    } else {
      for (std::string& suffix : implied_suffixes(record.run))
        record.rows.insert(std::move(suffix));
    }
    if (json.at("program") != "ringsum" || !std::ranges::all_of(record.rows, is_row_suffix)) {
      refuse_to_replace(path, "it is not a record of ringsum's");
    }
    return record;
  } catch (const Json::exception&) {
    refuse_to_replace(path, "it is damaged, or not a record of ringsum's");
  }
}

std::string record_text(const Description& description, const TextRecord& record) {
  Json resume = resume_json(record.run);
  resume["series"] = record.series;
  resume["rows"] = record.rows;
  resume["stored"] = record.stored;
  const Json json = {{"program", "ringsum"},
                     {"version", program_version},
                     {"format_version", output_format_version},
                     {"geometry", description.poni},
                     {"arguments", description.arguments},
                     {"overloads", record.overloads},
                     {"resume", std::move(resume)}};
  return dump(json) + "\n";
}

}  // namespace ringsum
