#include "export/export_folder.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "output/file.hpp"
#include "output/sink.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* record_name = ".ringsum-export.json";
constexpr const char* index_name = "index.csv";
// More share a sync of their whole file system, which also waits for other programs' files.
constexpr size_t most_exports_synced_singly = 16;

uint32_t checksum_of(std::string_view bytes, uint32_t so_far = 0) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t checksum_of_file(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse_to_replace(file, "it cannot be read");
  std::string piece(1 << 16, '\0');
  uint32_t checksum = 0;
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    checksum = checksum_of({piece.data(), size_t(stream.gcount())}, checksum);
  }
  return checksum;
}

// A spreadsheet takes a cell that begins with a sign for a formula, quoted or not.
std::string text_cell(std::string_view text) {
  const std::string_view words = trim(text);
  std::string cell = words.find_first_of("=+-@") == 0 ? "'" : "";
  for (const char letter : words) {
    cell += std::iscntrl(static_cast<uint8_t>(letter)) != 0 ? ' ' : letter;
    if (letter == '"') cell += letter;
  }
  return cell.find_first_of("\",;") == std::string::npos ? cell : '"' + cell + '"';
}

// JSON has no place for bytes that are not UTF-8.
std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

ExportFolder::ExportFolder(const fs::path& folder, bool overwrite)
    : folder_(fs::absolute(folder.empty() ? "." : folder)), overwrite_(overwrite) {
  read_record();
}

void ExportFolder::read_record() try {
  entries_.clear();
  std::ifstream stream(folder_ / record_name);
  if (!stream) return;
  const Json json = Json::parse(stream);
  json.at("index").get_to(index_checksum_);
  json.at("names").get_to(names_);
  for (const auto& [name, fields] : json.at("files").items()) {
    const Entry entry = {fields.at(0), fields.at(1), fields.at(2), fields.at(3)};
    const bool is_listed = entry.texts.size() == 3 && entry.names < names_.size() &&
                           entry.numbers.find_first_not_of("0123456789.,+-e") == std::string::npos;
    entries_[name] = is_listed ? entry : Entry{entry.checksum};
  }
} catch (const Json::exception&) {
  refuse_to_replace(folder_ / record_name, "it is damaged, or not a record of ringsum's");
}

std::string ExportFolder::key_of(const fs::path& file) const {
  const fs::path name =
      fs::absolute(file).lexically_normal().lexically_relative(folder_.lexically_normal());
  return Json::parse(json_text(name.native()));
}

void ExportFolder::check(const fs::path& file, const std::function<std::string()>& content) {
  const std::string key = key_of(file);
  if (key == index_name)
    throw InputError("index.csv is the list of the files; name them otherwise");
  std::error_code ignored;
  const bool exists = replaces_[key] = fs::exists(file, ignored);
  if (exists && !overwrite_) {
    throw InputError(
        fmt::format("cannot write {}: it exists; --overwrite replaces it", file.string()));
  }
  if (fs::exists(behind_links(file).parent_path(), ignored))
    check_writable(file, IfPresent::overwrite);
  if (!exists || fs::file_size(file, ignored) == 0) return;
  const uint32_t checksum = checksum_of_file(file);
  const auto entry = entries_.find(key);
  const bool is_recorded = entry != entries_.end();
  // An export that was killed has left files that the record lacks, and that lose nothing.
  if ((is_recorded && entry->second.checksum == checksum) || checksum == checksum_of(content()))
    return;
  refuse_to_replace(file, is_recorded ? "it has been changed since ringsum wrote it"
                                      : "no record beside it says that ringsum exported it");
}

void ExportFolder::begin() {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) throw RunError(fmt::format("cannot create {}: {}", folder_.string(), error.message()));
  lock_.emplace(folder_ / "ringsum-export", OutputLock::IfHeld::wait);
  read_record();
}

void ExportFolder::write(const fs::path& file, const std::string& content, const IndexLine* line) {
  const std::string key = key_of(file);
  std::error_code ignored;  // opening the file then says what is wrong
  fs::create_directories(behind_links(file).parent_path(), ignored);
  const bool syncs =
      replaces_.size() <= most_exports_synced_singly || fs::is_symlink(file, ignored);
  File draft = File::draft(file, Permissions::of(file));
  draft.write(0, bytes_of(content));
  if (syncs) draft.sync();
  draft.close();
  draft.publish(replaces_[key]);
  if (syncs) sync_folder_of(file);

  Entry& entry = entries_[key] = {checksum_of(content)};
  if (line == nullptr) return;
  has_new_lines_ = true;
  entry.texts = {line->result, line->scan_name, line->title};
  entry.names = std::ranges::find(names_, line->names) - names_.begin();
  if (entry.names == names_.size()) names_.push_back(line->names);
  for (const double number : line->numbers) {
    entry.numbers += std::isfinite(number) ? fmt::format("{},", number) : ",";
  }
}

// Earlier exports into the folder may have had other counters.
std::string ExportFolder::index_text() const {
  std::map<std::string, size_t> columns;
  std::string text = "file,result,scan_name,title";
  std::map<size_t, std::vector<size_t>> columns_of_names;
  for (const auto& [name, entry] : entries_) {
    if (entry.texts.empty() || columns_of_names.contains(entry.names)) continue;
    std::vector<size_t>& places = columns_of_names[entry.names];
    for (const std::string& heading : names_[entry.names]) {
      const auto [column, is_new] = columns.try_emplace(heading, columns.size());
      if (is_new) text += ',' + text_cell(heading);
      places.push_back(column->second);
    }
  }
  text += '\n';
  for (const auto& [name, entry] : entries_) {
    if (entry.texts.empty()) continue;
    // So that it is both text and the file's true name.
    text += text_cell(name.find_first_of("=+-@ ") == 0 ? "./" + name : name);
    for (const std::string& words : entry.texts) text += ',' + text_cell(words);
    const std::vector<std::string_view> numbers = split(entry.numbers, ',');
    const std::vector<size_t>& places = columns_of_names[entry.names];
    std::vector<std::string_view> cells(columns.size());
    for (size_t at = 0; at < std::min(places.size(), numbers.size()); ++at)
      cells[places[at]] = numbers[at];
    for (const std::string_view cell : cells) text.append(",").append(cell);
    text += '\n';
  }
  return text;
}

void ExportFolder::write_index(const Notify& warn) {
  const fs::path index = folder_ / index_name;
  const std::string text = index_text();
  std::error_code ignored;
  if (fs::exists(index, ignored)) {
    const bool is_readable = fs::is_regular_file(index, ignored) && std::ifstream(index);
    const uint32_t checksum = is_readable ? checksum_of_file(index) : 0;
    if (!is_readable || (checksum != index_checksum_ && checksum != checksum_of(text))) {
      return warn(
          fmt::format("{} is not as ringsum wrote it, so it stays, and does not list the new "
                      "files; move it away, and the next export lists them",
                      index.lexically_normal().string()));
    }
  }
  write_whole(index, text);
  index_checksum_ = checksum_of(text);
}

void ExportFolder::finish(const Notify& warn) {
  if (lock_ && replaces_.size() > most_exports_synced_singly) lock_->sync_file_system();
  std::error_code ignored;
  std::erase_if(entries_, [&](const auto& entry) {
    return !replaces_.contains(entry.first) && !fs::exists(folder_ / entry.first, ignored);
  });
  if (has_new_lines_) write_index(warn);
  Json files = Json::object();
  for (const auto& [name, entry] : entries_) {
    files[name] = Json::array({entry.checksum, entry.texts, entry.names, entry.numbers});
  }
  write_whole(
      folder_ / record_name,
      json_text({{"index", index_checksum_}, {"names", names_}, {"files", std::move(files)}}));
  sync_folder_of(folder_ / record_name);
  lock_.reset();
}

}  // namespace ringsum
