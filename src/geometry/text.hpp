// Small text files as people save them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/notify.hpp"

namespace ringsum {

// The file's bytes. Throws InputError, calling the file a `kind`.
std::string read_small_file(const std::filesystem::path& path, std::string_view kind);

// From UTF-8 or UTF-16 with any line ends, to UTF-8 with '\n'. Drops byte-order marks, and turns
// a word processor's spaces and minus signs into plain ones.
std::string plain_text(std::string_view bytes);

// Where a file that `origin` refers to is: as written, else beside `origin`, with or without the
// folders that it had on the machine that wrote `origin`. The last is a guess, so `notify` hears.
std::optional<std::filesystem::path> find_referenced_file(std::string_view reference,
                                                          const std::filesystem::path& origin,
                                                          const Notify& notify);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// The whole text as a number, in any locale. May be infinite or NaN.
std::optional<double> parse_number(std::string_view text);

// Text from a file, fit for a message: quoted, cut short and free of control characters.
std::string in_quotes(std::string_view text);

}  // namespace ringsum
