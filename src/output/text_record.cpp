#include "output/text_record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "output/destination.hpp"
#include "output/name_template.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* stem_field = "{stem}";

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

std::string numbered_suffix(const Description& description, int64_t row) {
  const Capacity& capacity = description.capacity;
  if (capacity.rows <= 1) return "";
  const auto number = [&](int64_t frame) {
    return description.first_number + frame * description.step;
  };
  const int64_t last = number(capacity.is_promised ? capacity.frames - 1 : 0);
  return fmt::format("_{:0{}}", number(description.grouping.first_frame(row)),
                     std::max<size_t>(4, std::to_string(last).size()));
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
  for (int64_t row = 0; row < grouping.rows(); ++row) suffixes[row] = numbered_suffix(earlier, row);
  return suffixes;
}

// So that a record can name no file but a row's.
bool is_row_suffix(const fs::path& output, const std::string& suffix) {
  if (names_rows_by_image(output)) {
    return !suffix.empty() && NameTemplate(stem_field).fill({{"stem", suffix}}).native() == suffix;
  }
  return suffix.empty() ||
         (suffix[0] == '_' && suffix.find_first_not_of("0123456789", 1) == std::string::npos);
}

}  // namespace

bool names_rows_by_image(const fs::path& output) {
  return output.filename().native().find(stem_field) != std::string::npos;
}

std::string image_stem(fs::path file) {
  const std::string packing = lower_case(file.extension().string());
  if (packing == ".gz" || packing == ".bz2") file = file.stem();
  // Some series count in the extension: a.001, a.002.
  const bool is_number =
      file.extension().native().find_first_not_of(".0123456789") == std::string::npos;
  return is_number ? file.filename() : file.stem();
}

fs::path record_file(const fs::path& output) {
  return (names_rows_by_image(output) ? row_file(output, "ringsum") : output).string() + ".json";
}

fs::path row_file(const fs::path& output, const std::string& suffix) {
  std::string name = output.filename();
  if (const size_t at = name.find(stem_field); at != std::string::npos) {
    return output.parent_path() / name.replace(at, std::strlen(stem_field), suffix);
  }
  return output.parent_path() / (output.stem().string() + suffix + output.extension().string());
}

std::vector<std::string> row_suffixes(const fs::path& output, const Description& description,
                                      const InputRecord& inputs, int64_t first, int64_t end) {
  std::vector<std::string> suffixes;
  const bool by_image = names_rows_by_image(output);
  std::map<std::string, int32_t> files_by_suffix;
  const auto file_of = [&](int64_t row) {
    return inputs.source_file[description.grouping.first_frame(row)];
  };
  for (int64_t row = first; row < end; ++row) {
    if (!by_image) {
      suffixes.push_back(numbered_suffix(description, row));
      continue;
    }
    const int32_t file = file_of(row);
    const int64_t index = inputs.source_index[description.grouping.first_frame(row)];
    const bool has_several = index > 0 || (row + 1 < end && file_of(row + 1) == file);
    const std::string stem = as_read_back({image_stem(inputs.files[file])})[0];
    suffixes.push_back(NameTemplate(stem_field).fill({{"stem", stem}}).string() +
                       (has_several ? fmt::format("_{:04}", index) : ""));
    if (const auto [other, is_new] = files_by_suffix.emplace(suffixes.back(), file); !is_new) {
      throw InputError(
          fmt::format("frames of {} and of {} would both go to {}; integrate them into folders of "
                      "their own, or leave out {}",
                      inputs.files[other->second], inputs.files[file],
                      row_file(output, suffixes.back()).string(), stem_field));
    }
  }
  return suffixes;
}

TextRecord new_text_record(const Description& description) {
  TextRecord record;
  record.run.fingerprint = as_read_back(description.fingerprint);
  record.series = as_read_back(description.series);
  return record;
}

std::vector<std::string> add_to_record(const fs::path& output, const Description& description,
                                       const RowFacts& facts, TextRecord& record) {
  InputRecord inputs = facts.inputs;
  inputs.files = as_read_back(inputs.files);
  record.run.append(inputs);
  record.overloads.resize(facts.end.frame);
  std::vector<std::string> suffixes =
      row_suffixes(output, description, record.run, facts.first.row, facts.end.row);
  record.rows.insert(suffixes.begin(), suffixes.end());
  return suffixes;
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
      if (resume.contains("partial")) resume.at("partial").get_to(record.partial);
      json.at("overloads").get_to(record.overloads);
    } else {
      for (std::string& suffix : implied_suffixes(record.run))
        record.rows.insert(std::move(suffix));
    }
    const auto is_suffix = [&](const std::string& text) { return is_row_suffix(output, text); };
    if (json.at("program") != "ringsum" || !std::ranges::all_of(record.rows, is_suffix)) {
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
  if (!record.partial.empty()) resume["partial"] = record.partial;
  Json json = {{"program", "ringsum"},
               {"version", program_version},
               {"format_version", output_format_version},
               {"geometry", description.poni},
               {"arguments", description.arguments},
               {"overloads", record.overloads},
               {"resume", std::move(resume)}};
  if (!description.geometry_source.empty()) json["geometry_source"] = description.geometry_source;
  return dump(json) + "\n";
}

}  // namespace ringsum
