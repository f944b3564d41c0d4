#include "output/text_rows.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// GSAS-II finds the wavelength of a .qye as the third word of its line, and the temperature by the
// sign and the capital.
std::string comment_lines(const TextHeading& heading) {
  std::string lines;
  if (heading.wavelength) {
    lines += fmt::format("# wavelength {:.10g} angstrom\n", *heading.wavelength * 1e10);
  }
  if (heading.polarization) lines += fmt::format("# polarization {}\n", *heading.polarization);
  if (!heading.azimuths.empty())
    lines += fmt::format("# azimuth {:.4f} degrees\n", heading.azimuths[0]);
  if (heading.temperature)
    lines += fmt::format("# Temperature (K) = {:.10g}\n", *heading.temperature);
  return lines;
}

// Fit2D's four lines. GSAS-II refuses the file unless the second has these words for 2 theta.
std::string chi_heading(const TextHeading& heading, int64_t points) {
  std::string title = fmt::format("ringsum {}", program_version);
  const std::string comments = comment_lines(heading);
  for (const std::string_view line : split_words(comments, "#\n"))
    title += fmt::format(";{}", line);
  return fmt::format("{}\n{}\nIntensity\n{}\n", title,
                     heading.unit == "2th_deg" ? "2-Theta Angle (Degrees)" : heading.unit, points);
}

// GSAS's angles are in hundredths of a degree. Each point states its own, so the step only guides.
std::string fxye_heading(const TextHeading& heading, int64_t points) {
  const std::span<const double> angles = heading.radial;
  const double step = (angles.back() - angles[0]) / double(std::max<size_t>(1, angles.size() - 1));
  return fmt::format("ringsum {0}\n{1}BANK 1 {2} {2} CONS {3:.6f} {4:.6f} 0 0 FXYE\n",
                     program_version, comment_lines(heading), points, 100 * angles[0], 100 * step);
}

std::string esg_heading(const TextHeading& heading, size_t pattern, bool with_errors) {
  std::string lines = fmt::format("_pd_block_id ringsum|#{}\n\n", pattern);
  if (heading.wavelength) {
    lines += fmt::format("_diffrn_radiation_wavelength {:.10g}\n", *heading.wavelength * 1e10);
  }
  return lines + fmt::format(
                     "_riet_meas_datafile_calibrated true\n_pd_meas_angle_eta {:.4f}\n\nloop_\n"
                     "_pd_proc_2theta_corrected\n_pd_meas_intensity_total\n{}",
                     heading.azimuths.empty() ? 0 : heading.azimuths[pattern],
                     with_errors ? "_pd_meas_intensity_sigma\n" : "");
}

// .xy and .xye have none, as GSAS-II and TOPAS do not mark comments alike.
std::string pattern_heading(OutputFormat format, const TextHeading& heading, size_t pattern,
                            int64_t points, bool with_errors) {
  using enum OutputFormat;
  switch (format) {
    case csv:
      return fmt::format("{},I{}\n", heading.unit, with_errors ? ",I_errors" : "");
    case dat:
    case qye:
      return fmt::format("# ringsum {}\n{}# {} I{}\n", program_version, comment_lines(heading),
                         heading.unit, with_errors ? " I_errors" : "");
    case chi:
      return chi_heading(heading, points);
    case fxye:
      return fxye_heading(heading, points);
    case esg:
      return points == 0 ? "" : esg_heading(heading, pattern, with_errors);
    default:
      return {};
  }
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

std::string row_text(OutputFormat format, const TextHeading& heading,
                     std::span<const float> intensity, std::span<const float> errors) {
  using enum OutputFormat;
  const bool is_csv = format == csv;
  const bool for_rietveld = format != dat && format != csv;
  const bool with_errors = !errors.empty() && format != xy && format != chi;
  const double scale = format == fxye ? 100 : 1;
  const size_t bins = heading.radial.size();
  std::string text, lines;
  const auto out = std::back_inserter(lines);
  const auto add = [&](float value) {
    lines += is_csv ? ',' : ' ';
    if (!std::isnan(value)) {
      fmt::format_to(out, "{}", value);
    } else if (!is_csv) {
      lines += "nan";
    }
  };
  for (size_t pattern = 0; pattern < intensity.size() / bins; ++pattern) {
    int64_t points = 0;
    lines.clear();
    for (size_t bin = 0, at = pattern * bins; bin < bins; ++bin, ++at) {
      if (for_rietveld && !std::isfinite(intensity[at])) continue;
      if (for_rietveld && with_errors && !can_weigh(intensity[at], errors[at])) continue;
      fmt::format_to(out, "{:.10g}", heading.radial[bin] * scale);
      add(intensity[at]);
      if (with_errors) add(errors[at]);
      lines += '\n';
      ++points;
    }
    text += pattern_heading(format, heading, pattern, points, with_errors);
    text += lines;
    if (format == esg && points > 0) text += '\n';
  }
  return text;
}

void check_text_format(OutputFormat format, std::string_view unit, bool has_errors) {
  using enum OutputFormat;
  const bool is_unit_fixed = format == fxye || format == qye || format == esg;
  if (is_unit_fixed && !unit.empty() && unit != assumed_unit(format)) {
    throw InputError(fmt::format("{} holds {} only, not {}; .dat holds any unit",
                                 extension_of(format), assumed_unit(format), unit));
  }
  if (!has_errors && (format == xye || format == fxye || format == qye)) {
    throw InputError(
        fmt::format("{} has a column of errors; integrate with --errors poisson, or write {}",
                    extension_of(format), format == qye ? ".dat" : ".xy"));
  }
}

TextKind kind_of_text(OutputFormat format, std::string_view text) {
  using enum OutputFormat;
  std::string_view rest = text;
  const std::string_view first = take_line(rest);
  const bool has_long_heading = format == fxye || format == chi || format == qye || format == esg;
  if (has_long_heading && first.find("ringsum") != std::string_view::npos) {
    return TextKind::ringsums_if_recorded;
  }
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
  return is_dat || is_csv ? TextKind::headed_by_ringsum : TextKind::ringsums_if_recorded;
}

}  // namespace ringsum
