// NAME.EXT.json, which says how the text files beside it were made, and which those are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "output/description.hpp"

namespace ringsum {

// A row's file goes by its suffix: "_0007" for p_0007.xy, and "" for the only row, p.xy. Where
// the output's name holds {stem}, the suffix is what takes its place.
struct TextRecord {
  RunRecord run;
  std::vector<std::string> series;         // as in Description
  std::set<std::string> rows;              // that may have been written
  std::map<std::string, uint32_t> stored;  // those that the storage has, with their CRC-32
  std::set<std::string> partial;           // those that lack flagged frames, and so are tried again
  std::vector<int32_t> overloads;          // for each frame
};

// Whether the name holds {stem}, for the file that each row's first frame is in.
bool names_rows_by_image(const std::filesystem::path& output);
// Without the folder, the extension and any .gz or .bz2.
std::string image_stem(std::filesystem::path file);

std::filesystem::path record_file(const std::filesystem::path& output);
std::filesystem::path row_file(const std::filesystem::path& output, const std::string& suffix);

// Of the rows from `first` to `end`, all of whose frames `inputs` lists. A row is numbered by its
// first frame in the input series, or named after its image. Throws InputError if two are alike.
std::vector<std::string> row_suffixes(const std::filesystem::path& output,
                                      const Description& description, const InputRecord& inputs,
                                      int64_t first, int64_t end);

// These make a record as it would read back from a file. A new one has no rows.
TextRecord new_text_record(const Description& description);
// Returns the new rows' suffixes.
std::vector<std::string> add_to_record(const std::filesystem::path& output,
                                       const Description& description, const RowFacts& facts,
                                       TextRecord& record);

// Nothing if the file is absent or empty. Throws InputError if it is no record of ringsum's.
std::optional<TextRecord> read_text_record(const std::filesystem::path& output);

std::string record_text(const Description& description, const TextRecord& record);

}  // namespace ringsum
