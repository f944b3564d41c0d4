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

// Where a file that `origin` refers to is: beside `origin` or in the working directory, else beside
// `origin` without the folders that it had on the machine that wrote that. The last is a guess, so
// `notify` hears. Throws InputError if the first two hold different files of that name.
std::optional<std::filesystem::path> find_referenced_file(std::string_view reference,
                                                          const std::filesystem::path& origin,
                                                          const Notify& notify);

// Some writers pad their text with NUL, and DOS ended it with 0x1A.
inline constexpr std::string_view blanks{" \t\r\n\f\v\x1A\0", 8};

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
// At any of the separators, and without the empty pieces.
std::vector<std::string_view> split_words(std::string_view text, std::string_view separators);

// In lower case.
std::string letters_and_digits(std::string_view name);
size_t edit_distance(std::string_view from, std::string_view to);

// The whole text as a number, in any locale. May be infinite or NaN.
std::optional<double> parse_number(std::string_view text);

// Text from a file, fit for a message: quoted, cut short and free of control characters.
std::string in_quotes(std::string_view text);

}  // namespace ringsum
