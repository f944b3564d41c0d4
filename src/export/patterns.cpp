#include "export/patterns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "common/text.hpp"
#include "geometry/unit.hpp"

namespace ringsum {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr double nanometres = 1e9;  // in a metre

// Between a quantity, in its base unit, and q in 1/nm. `k` is 4 pi over the wavelength in nm.
struct WayToQ {
  Quantity quantity;
  double (*to_q)(double value, double k);
  double (*from_q)(double q, double k);
};

double d_or_q(double value, double) { return full_turn / (value * nanometres); }

constexpr WayToQ ways_to_q[] = {
    {Quantity::q, [](double q, double) { return q; }, [](double q, double) { return q; }},
    {Quantity::two_theta,
     [](double angle, double k) {
       return angle <= full_turn / 2 ? k * std::sin(angle / 2) : double{NAN};
     },
     [](double q, double k) { return 2 * std::asin(q / k); }},
    {Quantity::d_spacing, d_or_q, d_or_q},
    {Quantity::d_star_squared, [](double x, double) { return full_turn * std::sqrt(x); },
     [](double q, double) { return q * q / (full_turn * full_turn); }},
    {Quantity::log10_q, [](double x, double) { return std::pow(10, x) / nanometres; },
     [](double q, double) { return std::log10(q * nanometres); }},
    {Quantity::log_q, [](double x, double) { return std::exp(x); },
     [](double q, double) { return std::log(q); }},
    {Quantity::log1p_q, [](double x, double) { return std::expm1(x); },
     [](double q, double) { return std::log1p(q); }},
    {Quantity::log1p_q_angstrom, [](double x, double) { return 10 * std::expm1(x); },
     [](double q, double) { return std::log1p(q / 10); }},
    {Quantity::arcsinh_q, [](double x, double) { return std::sinh(x); },
     [](double q, double) { return std::asinh(q); }},
    {Quantity::arcsinh_q_angstrom, [](double x, double) { return 10 * std::sinh(x); },
     [](double q, double) { return std::asinh(q / 10); }},
    {Quantity::qtot, [](double q, double) { return q; }, [](double q, double) { return q; }},
};

// Null if there is none.
const WayToQ* way_of(const Unit& unit) {
  const auto* found = std::ranges::find(ways_to_q, unit.quantity, &WayToQ::quantity);
  return found == std::end(ways_to_q) ? nullptr : found;
}

bool takes_wavelength(const std::string& from, const std::string& to) {
  return (find_unit(from).quantity == Quantity::two_theta) !=
         (find_unit(to).quantity == Quantity::two_theta);
}

RelabelledAxis relabelled(const ResultRows& result, const Unit& to, double wavelength) {
  const Unit& from = find_unit(result.unit);
  const double k = 2 * full_turn / (wavelength * nanometres);
  const auto converted = [&](double value) {
    if (from.name == to.name) return value;
    value /= from.scale;
    if (from.quantity != to.quantity) value = way_of(to)->from_q(way_of(from)->to_q(value, k), k);
    return value * to.scale;
  };
  RelabelledAxis axis;
  for (size_t bin = 0; bin < result.radial.size(); ++bin) {
    const double centre = converted(result.radial[bin]);
    if (!std::isfinite(centre)) continue;
    axis.centres.push_back(centre);
    axis.bins.push_back(bin);
  }
  for (const double edge : result.radial_edges) axis.edges.push_back(converted(edge));
  if (axis.edges.size() != axis.bins.size() + 1 ||
      !std::ranges::all_of(axis.edges, [](double edge) { return std::isfinite(edge); })) {
    axis.edges.clear();
  }
  std::ranges::sort(axis.edges);
  if (axis.bins.empty()) {
    throw InputError(fmt::format("no bin of {} has a value in {}", result.label(), to.name));
  }
  if (axis.centres.front() > axis.centres.back()) {
    std::ranges::reverse(axis.centres);
    std::ranges::reverse(axis.bins);
  }
  return axis;
}

std::vector<int64_t> rows_taken(const FrameSlice& slice, const ResultRows& result) {
  if (slice.step < 1) throw InputError("the step of --rows must be 1 or more");
  const int64_t count = std::ssize(result.rows);
  const auto within = [&](int64_t end) {
    return std::clamp<int64_t>(end < 0 ? end + count : end, 0, count);
  };
  std::vector<int64_t> rows;
  for (int64_t row = within(slice.start); row < within(slice.stop.value_or(count));
       row += std::min(slice.step, count)) {
    rows.push_back(row);
  }
  if (rows.empty()) {
    throw InputError(fmt::format("--rows takes none of the {} rows of {}, which count from 0",
                                 count, result.label()));
  }
  return rows;
}

bool same_axis(const std::vector<double>& one, const std::vector<double>& other) {
  if (one.empty()) return other.empty();
  const double tolerance = 1e-9 * std::max(std::abs(one.front()), std::abs(one.back()));
  return std::ranges::equal(one, other,
                            [&](double a, double b) { return std::abs(a - b) <= tolerance; });
}

// Why the background cannot be taken from the result; empty if it can.
std::string mismatch_of(const ResultRows& result, const ResultRows& background) {
  if (background.rows.size() != 1) {
    return fmt::format("it has {} rows; integrate it with --sum all", background.rows.size());
  }
  if (background.rows[0].status != FrameStatus::integrated) {
    return "its row was not integrated; --skip-flagged leaves bad frames out of a sum";
  }
  if (result.unit != background.unit || result.slow_name != background.slow_name ||
      !same_axis(result.radial, background.radial) || !same_axis(result.slow, background.slow)) {
    return fmt::format(
        "their bins differ, {} from {:g} to {:g} {} against {} from {:g} to {:g} {}; integrate "
        "both with the same bins and "
        "--radial-range, since the default range follows the mask",
        background.patterns() * background.radial.size(), background.radial.front(),
        background.radial.back(), background.unit, result.patterns() * result.radial.size(),
        result.radial.front(), result.radial.back(), result.unit);
  }
  const double ratio = result.wavelength.value_or(NAN) / background.wavelength.value_or(NAN);
  if (!find_unit(result.unit).needs_wavelength() &&
      (std::abs(ratio - 1) > 1e-4 || result.wavelength_varies)) {
    return "their wavelengths differ; integrate both in q";
  }
  if (result.has_errors && !background.has_errors) {
    return "it has no errors, so those of the difference would be too small; integrate it with "
           "--errors";
  }
  if (!result.scale || !background.scale) {
    return "a result in memory does not say how it was normalised; integrate it with --output";
  }
  const char* differing =
      result.scale->monitor != background.scale->monitor           ? "--monitor"
      : result.scale->solid_angle != background.scale->solid_angle ? "--no-solid-angle"
      : result.scale->per_steradian != background.scale->per_steradian
          ? "--per-steradian, or merging"
      : result.polarization.has_value() != background.polarization.has_value() ? "--polarization"
                                                                               : nullptr;
  return differing == nullptr ? ""
                              : fmt::format("only one of them was integrated with {}", differing);
}

// Without errors, a bin that truly came to the value of --empty cannot be told from an empty one.
void blank_empty_bins(RowValues& values, float empty) {
  for (size_t bin = 0; bin < values.intensity.size(); ++bin) {
    if (values.intensity[bin] != empty) continue;
    if (!values.errors.empty()) {
      if (values.errors[bin] != empty && !std::isnan(values.errors[bin])) continue;
      values.errors[bin] = NAN;
    }
    values.intensity[bin] = NAN;
  }
}

}  // namespace

bool can_relabel(const std::string& from, const std::string& to) {
  const Unit &one = find_unit(from), &other = find_unit(to);
  return one.quantity == other.quantity || (way_of(one) != nullptr && way_of(other) != nullptr);
}

Patterns::Patterns(ResultRows result, const ResultRows* background, const ExportOptions& options,
                   std::string unit)
    : result_(std::move(result)),
      background_(background),
      scale_(options.background_scale),
      unit_(std::move(unit)),
      rows_(rows_taken(options.rows, result_)) {
  if (!can_relabel(result_.unit, unit_)) {
    throw InputError(fmt::format(
        "{} is in {}, which cannot be relabelled as {}; integrate again with that --unit",
        result_.label(), result_.unit, unit_));
  }
  if (takes_wavelength(result_.unit, unit_) && !result_.wavelength_of(0)) {
    throw InputError(
        fmt::format("{} has no wavelength, so it cannot be given in {}; --unit {} keeps its own",
                    result_.label(), unit_, result_.unit));
  }
  if (background_ == nullptr) return;
  if (const std::string mismatch = mismatch_of(result_, *background_); !mismatch.empty()) {
    throw InputError(fmt::format("{} cannot be the background of {}: {}", background_->label(),
                                 result_.label(), mismatch));
  }
  if (const auto* name = std::get_if<std::string>(&scale_); name && !result_.counter(*name)) {
    std::string known;
    for (const RowCounter& counter : result_.counters) known += ' ' + counter.name;
    throw InputError(
        fmt::format("--background-scale {} is no number, nor a counter of {}, which has{}",
                    in_quotes(*name), result_.label(), known.empty() ? " none" : known));
  }
  background_values_ = background_->read(0);
  blank_empty_bins(background_values_, background_->empty);
}

std::string Patterns::fault_of(int64_t row) const {
  if (result_.rows[row].status == FrameStatus::not_yet_done) return "not yet integrated";
  if (result_.rows[row].status != FrameStatus::integrated) return "flagged";
  if (has_background() && !std::isfinite(background_scale(row)))
    return "without a value for --background-scale";
  return {};
}

bool Patterns::has_one_axis() const {
  return !result_.wavelength_varies || !takes_wavelength(result_.unit, unit_);
}

const RelabelledAxis& Patterns::axis_of(int64_t row) {
  const std::optional<double> wavelength = result_.wavelength_of(row);
  if (axis_.bins.empty() || (!has_one_axis() && wavelength != axis_wavelength_)) {
    axis_ = relabelled(result_, find_unit(unit_), wavelength.value_or(NAN));
    axis_wavelength_ = wavelength;
  }
  return axis_;
}

// A row is a sum, so without a monitor it grows with its frames.
double Patterns::background_scale(int64_t row) const {
  const auto* name = std::get_if<std::string>(&scale_);
  const double factor =
      name ? result_.value(*result_.counter(*name), row) : std::get<double>(scale_);
  if (result_.scale.value_or(IntensityScale()).monitor) return factor;
  return factor * double(result_.rows[row].frames) / double(background_->rows[0].frames);
}

RowValues Patterns::values_of(int64_t row, bool keeps_empty) {
  RowValues values = result_.read(row);
  if (!keeps_empty || has_background()) blank_empty_bins(values, result_.empty);
  if (has_background()) {
    const double scale = background_scale(row);
    for (size_t bin = 0; bin < values.intensity.size(); ++bin) {
      values.intensity[bin] =
          float(values.intensity[bin] - scale * background_values_.intensity[bin]);
    }
    for (size_t bin = 0; bin < values.errors.size(); ++bin) {
      values.errors[bin] =
          float(std::hypot(double{values.errors[bin]}, scale * background_values_.errors[bin]));
    }
  }
  return on_axis(values, axis_of(row));
}

RowValues Patterns::background_values() { return on_axis(background_values_, axis_of(rows_[0])); }

RowValues Patterns::on_axis(const RowValues& values, const RelabelledAxis& axis) const {
  const auto picked = [&](const std::vector<float>& all) {
    std::vector<float> some;
    for (size_t first = 0; first < all.size(); first += result_.radial.size()) {
      for (const size_t bin : axis.bins) some.push_back(all[first + bin]);
    }
    return some;
  };
  return {picked(values.intensity), picked(values.errors)};
}

}  // namespace ringsum
