// One pattern as text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "output/sink.hpp"

namespace ringsum {

// `errors` is empty without an error model.
std::string row_text(OutputFormat format, const Description& description,
                     std::span<const float> intensity, std::span<const float> errors);

enum class TextKind { foreign, bare_columns, headed_by_ringsum };

// What can be told of a file from its content alone.
TextKind kind_of_text(std::string_view text);

}  // namespace ringsum
