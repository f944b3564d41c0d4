#include "output/text_rows.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

namespace ringsum {
namespace {

// .xy and .xye have none, as GSAS-II and TOPAS do not mark comments alike.
std::string heading(OutputFormat format, std::string_view unit, bool with_errors) {
  if (format == OutputFormat::csv) {
    return fmt::format("{},I{}\n", unit, with_errors ? ",I_errors" : "");
  }
  if (format != OutputFormat::dat) return {};
  return fmt::format("# ringsum {}\n# {} I{}\n", program_version, unit,
                     with_errors ? " I_errors" : "");
}

// A Rietveld program weighs a point by 1 / error^2. Less than float32 resolves of I is rounding.
bool can_weigh(float intensity, float error) {
  return std::isfinite(error) &&
         error > std::abs(intensity) * std::numeric_limits<float>::epsilon() / 2;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace

std::string row_text(OutputFormat format, const Description& description,
                     std::span<const float> intensity, std::span<const float> errors) {
  const bool is_csv = format == OutputFormat::csv;
  const bool for_rietveld = format == OutputFormat::xy || format == OutputFormat::xye;
  const bool with_errors = !errors.empty() && format != OutputFormat::xy;
  std::string text = heading(format, description.radial().unit, with_errors);
  const auto out = std::back_inserter(text);
  const auto add = [&](float value) {
    text += is_csv ? ',' : ' ';
    if (!std::isnan(value)) {
      fmt::format_to(out, "{}", value);
    } else if (!is_csv) {
      text += "nan";
    }
  };
  for (size_t bin = 0; bin < intensity.size(); ++bin) {
    if (for_rietveld && !std::isfinite(intensity[bin])) continue;
    if (for_rietveld && with_errors && !can_weigh(intensity[bin], errors[bin])) continue;
    fmt::format_to(out, "{:.10g}", description.radial().centres[bin]);
    add(intensity[bin]);
    if (with_errors) add(errors[bin]);
    text += '\n';
  }
  return text;
}

TextKind kind_of_text(std::string_view text) {
  std::string_view rest = text;
  const std::string_view first = take_line(rest);
  const bool is_dat = first.starts_with("# ringsum ") && take_line(rest).starts_with("# ");
  // Every unit's name holds an underscore.
  const bool is_csv = (first.ends_with(",I") || first.ends_with(",I,I_errors")) &&
                      first.find('_') < first.find(',');
  // A power cut can leave zeros in place of what was written.
  using std::string_view_literals::operator""sv;
  constexpr std::string_view in_numbers = "0123456789 .,+-e\nnaif\0"sv;
  if ((is_dat || is_csv ? rest : text).find_first_not_of(in_numbers) != std::string_view::npos) {
    return TextKind::foreign;
  }
  return is_dat || is_csv ? TextKind::headed_by_ringsum : TextKind::bare_columns;
}

}  // namespace ringsum
