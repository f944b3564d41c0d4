// One row of results as text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "output/sink.hpp"

namespace ringsum {

// What a text says besides the row's values, where its format has a place for it.
struct TextHeading {
  std::string_view unit;
  std::span<const double> radial;
  std::span<const double> azimuths{};    // degrees: one for each pattern of the row, or none
  std::optional<double> wavelength{};    // metres
  std::optional<double> polarization{};  // the factor that was corrected for
  std::optional<double> temperature{};   // kelvin
};

// `errors` is empty without an error model. Only .esg takes several patterns.
std::string row_text(OutputFormat format, const TextHeading& heading,
                     std::span<const float> intensity, std::span<const float> errors);

// Throws InputError unless the format can hold this. An empty unit is the format's own.
void check_text_format(OutputFormat format, std::string_view unit, bool has_errors);

enum class TextKind { foreign, ringsums_if_recorded, headed_by_ringsum };

// What can be told of a file from its content alone.
TextKind kind_of_text(OutputFormat format, std::string_view text);

}  // namespace ringsum
