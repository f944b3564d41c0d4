#include "options/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <numbers>

#include "common/input_name.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry_files/settings.hpp"
#include "options/config_geometry.hpp"
#include "options/config_method.hpp"
#include "ringsum/error.hpp"
#include "weights/recipe.hpp"

namespace ringsum {
namespace {

using Keys = std::initializer_list<const char*>;

// Every key but the geometry's, old spellings included.
constexpr std::string_view known_keys =
    "application version integrator_class integrator_method integrator_name extra_options shape "
    "nbpt_rad nbpt_azim do_2D unit method opencl_device do_OpenCL chi_discontinuity_at_0 "
    "do_radial_range radial_range radial_range_min radial_range_max do_azimuthal_range "
    "do_azimuth_range azimuth_range azimuth_range_min azimuth_range_max azimuthal_range_min "
    "azimuthal_range_max do_mask mask_file mask_image do_dark dark_current dark_current_image "
    "do_flat flat_field flat_field_image do_solid_angle correct_solid_angle do_polarization "
    "polarization_description polarization_factor polarization_offset do_dummy val_dummy dummy "
    "delta_dummy normalization_factor monitor_name error_model do_poisson";

// Comes first, so that a file of another kind is called that, whatever else is wrong with it.
void require_known_settings(Settings config) {
  if (config.has("ai")) {
    config.refuse(
        "this is a pyFAI-diffmap configuration; put the object under its key 'ai' in a file of its "
        "own, and give the scan's shape with --map");
  }
  if (config.has("trans_function")) {
    config.refuse("this is a goniometer's calibration, not a pyFAI-integrate configuration");
  }
  if (config.text("integrator_class").value_or("AzimuthalIntegrator") != "AzimuthalIntegrator") {
    config.refuse("integrator_class", "only AzimuthalIntegrator is supported");
  }
  const std::string application = lower_case(config.text("application").value_or("worker"));
  if (application != "worker" && application != "pyfai-integrate" && application != "poni") {
    config.refuse("application", "expected pyfai-integrate, worker or poni");
  }
  config.integer("version", 1, 5);
  for (std::string_view key : split(known_keys, ' ')) config.ignore(key);
  ignore_geometry(config);
  if (const std::string keys = config.unused_keys(); !keys.empty()) {
    config.refuse(fmt::format(
        "these are not settings of pyFAI-integrate, so they cannot be honoured: {}", keys));
  }
}

class ConfigReader {
 public:
  ConfigReader(Settings config, const std::filesystem::path& origin, Options& options,
               const Notify& notify, const std::set<std::string>& given)
      : config_(std::move(config)),
        origin_(origin),
        options_(options),
        notify_(notify),
        given_(given) {}

  void apply() {
    if (open("poni") && open("fit2d")) {
      const std::optional<Geometry> geometry = config_geometry(config_, origin_, notify_);
      options_.geometry = geometry ? std::make_shared<Geometry>(*geometry) : nullptr;
    }
    read_bins();
    read_unit_and_radial_range();
    if (open("azimuth-range") && open("sector") && open("second-unit")) read_azimuth_range();
    if (open("split")) options_.split = config_split(config_, notify_);
    if (open("mask")) options_.masks = read_files("do_mask", {"mask_file", "mask_image"});
    if (open("dark"))
      options_.darks = read_files("do_dark", {"dark_current", "dark_current_image"});
    if (open("flat")) options_.flats = read_files("do_flat", {"flat_field", "flat_field_image"});
    read_normalization();
    read_polarization();
    read_dummy();
    if (open("errors") && open("variance")) read_error_model(config_);
    if (open("sigma-clip") && open("percentile")) read_outlier_rejection();
  }

 private:
  // Whether the command line has left this to the file.
  bool open(const char* flag) const { return !given_.contains(flag); }
  bool switched_on(const char* key) { return config_.flag(key).value_or(true); }
  void remark(std::string_view text) const {
    notify_(fmt::format("{}: {}", config_.source(), text));
  }

  const char* spelling(Keys keys) const {
    const auto found =
        std::find_if(keys.begin(), keys.end(), [&](const char* key) { return config_.has(key); });
    return found == keys.end() ? *keys.begin() : *found;
  }

  void read_bins() {
    if (open("bins") && open("bin-edges"))
      options_.bins = config_.integer("nbpt_rad", 1, limits::bins).value_or(options_.bins);
    if (!std::ranges::all_of(Keys{"azimuthal-bins", "second-unit", "sector", "regions"},
                             [&](const char* flag) { return open(flag); }))
      return;
    const int64_t sectors = config_.integer("nbpt_azim", 0, limits::bins).value_or(1);
    const bool cake = config_.flag("do_2D").value_or(sectors > 1);
    if (cake != (sectors > 1)) {
      remark(cake ? "do_2D is true, but nbpt_azim is not above 1, so the result is 1D"
                  : "do_2D is false, so the result is 1D in spite of nbpt_azim");
    }
    options_.azimuthal_bins = cake && sectors > 1 ? sectors : 0;
  }

  std::string read_unit() {
    const std::vector<std::string> units = config_.list("unit");
    if (units.empty()) return "2th_deg";
    if (units.size() > 2 || (units.size() == 2 && units[1] != "chi_deg")) {
      config_.refuse("unit", "the second axis can only be chi_deg");
    }
    return units[0];
  }

  void read_unit_and_radial_range() {
    // In a .dat or .qye file pyFAI's default would be read as q, so the format's own is left to
    // apply.
    const std::string extension = lower_case(options_.output.extension().string());
    const bool is_formats_own = open("unit") && config_.list("unit").empty() &&
                                (extension == ".dat" || extension == ".qye");
    if (open("unit") && !is_formats_own) {
      options_.unit = read_unit();
      try {
        find_unit(options_.unit);
      } catch (const InputError& error) {
        config_.refuse(error.what());
      }
      if (find_unit(options_.unit).is_fibre()) {
        config_.refuse("unit",
                       "a configuration does not give the sample's angles; name this unit with "
                       "--unit, beside --incident-angle");
      }
    }
    if (!open("radial-range") || !open("bin-edges") || !switched_on("do_radial_range")) return;
    const auto range = read_range("radial_range", "radial_range_min", "radial_range_max");
    if (!range) return;
    if (const std::string unit = read_unit(); unit != options_.unit && !is_formats_own) {
      config_.refuse(
          fmt::format("its radial_range is in {}, but --unit is {}; give --radial-range too",
                      in_quotes(unit), options_.unit));
    }
    options_.radial_range =
        Range{std::min(range->low, range->high), std::max(range->low, range->high)};
  }

  std::optional<Range> read_range(const char* pair_key, const char* low_key, const char* high_key) {
    std::vector<double> ends = config_.numbers(pair_key);
    if (ends.empty()) ends = {NAN, NAN};
    if (ends.size() != 2) config_.refuse(pair_key, "expected [low, high]");
    if (const auto low = config_.numbers(low_key); !low.empty()) ends[0] = low[0];
    if (const auto high = config_.numbers(high_key); !high.empty()) ends[1] = high[0];
    if (std::isfinite(ends[0]) != std::isfinite(ends[1])) {
      config_.refuse(fmt::format("{} has only one end; give both, or neither", pair_key));
    }
    return std::isfinite(ends[0]) ? std::optional(Range{ends[0], ends[1]}) : std::nullopt;
  }

  void read_azimuth_range() {
    std::optional<Range> range;
    if (switched_on(spelling({"do_azimuthal_range", "do_azimuth_range"}))) {
      range = read_range("azimuth_range", spelling({"azimuth_range_min", "azimuthal_range_min"}),
                         spelling({"azimuth_range_max", "azimuthal_range_max"}));
    }
    if (range && range->high <= range->low) range->high += 360;
    if (config_.flag("chi_discontinuity_at_0").value_or(false)) {
      if (!range && options_.azimuthal_bins > 0) range = Range{0, 360};
      if (range && range->low < 0) range = Range{range->low + 360, range->high + 360};
    }
    options_.azimuth_range = range;
  }

  // A folder's name can hold "::" too, so each is tried as the start of the selector.
  std::optional<std::string> find_image(std::string_view name) const {
    const std::string image = plain_reference(std::string(name));
    for (size_t mark = image.find("::");; mark = image.find("::", mark + 1)) {
      const size_t end = std::min(mark, image.size());
      const auto path = find_referenced_file(image.substr(0, end), origin_, notify_);
      if (path) return path->string() + image.substr(end);
      if (mark == std::string::npos) return std::nullopt;
    }
  }

  // Old files join names with commas, which a slice or a shape holds too.
  static std::vector<std::string_view> names_in(std::string_view item) {
    const bool has_own_commas = item.find('=') != std::string_view::npos;
    return has_own_commas ? std::vector{item} : split(item, ',');
  }

  std::vector<std::string> read_files(const char* switch_key, Keys keys) {
    if (!switched_on(switch_key)) return {};
    const char* key = spelling(keys);
    std::vector<std::string> images;
    for (const std::string& item : config_.list(key)) {
      const std::vector<std::string_view> names = names_in(item);
      const bool may_be_one = names.size() > 1 && item.find("::") == std::string::npos &&
                              item.find('?') == std::string::npos;
      if (const auto image = may_be_one ? find_image(item) : std::nullopt) {
        images.push_back(*image);
        continue;
      }
      for (std::string_view name : names) {
        if (trim(name).empty()) continue;
        const auto image = find_image(trim(name));
        if (!image)
          config_.refuse(
              fmt::format("{} names {}, which does not exist", key, in_quotes(trim(name))));
        images.push_back(*image);
      }
    }
    return images;
  }

  void read_normalization() {
    if (open("no-solid-angle")) {
      options_.solid_angle = switched_on("correct_solid_angle") && switched_on("do_solid_angle");
    }
    if (open("normalization")) {
      options_.normalization = config_.number("normalization_factor").value_or(1);
      if (options_.normalization == 0) config_.refuse("normalization_factor", "it cannot be 0");
    }
    if (open("monitor")) options_.monitor = config_.text("monitor_name").value_or("");
  }

  void read_polarization() {
    if (!switched_on("do_polarization")) return;
    const char* key = spelling({"polarization_description", "polarization_factor"});
    const std::vector<double> values = config_.numbers(key);
    if (values.empty() || std::isnan(values[0])) return;
    const double offset =
        values.size() == 2 ? values[1] : config_.number("polarization_offset").value_or(0);
    if (open("polarization")) {
      if (values.size() > 2 || std::abs(values[0]) > 1 || !std::isfinite(offset)) {
        config_.refuse(key, "expected a factor from -1 to 1, or [factor, offset in radians]");
      }
      options_.polarization = values[0];
    }
    if (open("polarization-offset") && std::isfinite(offset)) {
      options_.polarization_offset = offset * 180 / std::numbers::pi;
    }
  }

  void read_dummy() {
    if (!switched_on("do_dummy")) return;
    if (open("dummy")) {
      // NaN pixels are invalid anyway.
      const std::vector<double> values = config_.numbers(spelling({"val_dummy", "dummy"}));
      if (values.size() > 1)
        config_.refuse(spelling({"val_dummy", "dummy"}), "expected one number");
      if (!values.empty() && std::isfinite(values[0])) options_.dummy = values[0];
    }
    if (!open("dummy-tolerance")) return;
    const double tolerance = config_.number("delta_dummy").value_or(0);
    if (tolerance < 0) config_.refuse("delta_dummy", "it cannot be negative");
    if (options_.dummy) {
      options_.dummy_tolerance = tolerance;
    } else if (tolerance > 0) {
      remark("delta_dummy has no effect without val_dummy");
    }
  }

  void read_error_model(Settings& settings) {
    // In the order of pyFAI's numbers for them.
    constexpr std::pair<std::string_view, ErrorModel> models[] = {
        {"no", ErrorModel::none},
        {"variance", ErrorModel::variance},
        {"poisson", ErrorModel::poisson},
        {"azimuthal", ErrorModel::azimuthal},
        {"hybrid", ErrorModel::hybrid}};
    const std::string word = settings.flag("do_poisson").value_or(false)
                                 ? "poisson"
                                 : lower_case(settings.text("error_model").value_or("no"));
    for (size_t i = 0; i < std::size(models); ++i) {
      if (!models[i].first.starts_with(word) && word != std::to_string(i)) continue;
      if (models[i].second == ErrorModel::variance) {
        settings.refuse("error_model", "the variance itself must be given, with --variance FILE");
      }
      options_.errors = models[i].second;
      return;
    }
    settings.refuse("error_model", "expected no, variance, poisson, azimuthal or hybrid");
  }

  void read_sigma_clip(Settings& extra) {
    const SigmaClip usual;
    options_.sigma_clip = extra.number("thres").value_or(usual.threshold);
    const auto iterations =
        static_cast<int>(extra.integer("max_iter", 0, 1000).value_or(usual.iterations));
    if (open("clip-iterations")) options_.clip_iterations = iterations;
  }

  void read_percentile(Settings& extra) {
    std::vector<double> ends = extra.numbers("percentile");
    if (ends.empty()) ends = {50};
    const auto is_percentage = [](double end) { return end >= 0 && end <= 100; };
    if (ends.size() > 2 || !std::all_of(ends.begin(), ends.end(), is_percentage)) {
      extra.refuse("percentile", "expected one or two numbers from 0 to 100");
    }
    options_.percentile =
        Range{std::min(ends.front(), ends.back()), std::max(ends.front(), ends.back())};
  }

  void read_outlier_rejection() {
    const char* key = spelling({"integrator_method", "integrator_name"});
    const std::string name = lower_case(config_.text(key).value_or("integrate1d"));
    const auto is_one_of = [&](Keys names) {
      return std::find(names.begin(), names.end(), name) != names.end();
    };
    Settings extra = config_.object("extra_options");
    if (is_one_of({"sigma_clip", "sigma_clip_ng"})) {
      read_sigma_clip(extra);
    } else if (name == "medfilt1d_ng") {
      read_percentile(extra);
    } else if (!is_one_of({"integrate1d", "integrate1d_ng", "integrate2d", "integrate2d_ng"})) {
      config_.refuse(key,
                     "only integrate1d, integrate2d, sigma_clip_ng and medfilt1d_ng are supported");
    }
    // As in pyFAI, the error model proper wins over one among the extra options.
    if (open("errors") && open("variance") && options_.errors == ErrorModel::none)
      read_error_model(extra);
    extra.ignore("error_model");
    if (const std::string keys = extra.unused_keys(); !keys.empty()) {
      extra.refuse(fmt::format("these cannot be honoured for {}: {}", name, keys));
    }
  }

  Settings config_;
  const std::filesystem::path& origin_;
  Options& options_;
  const Notify& notify_;
  const std::set<std::string>& given_;
};

}  // namespace

void apply_config(const std::filesystem::path& path, Options& options, const Notify& notify,
                  const std::set<std::string>& given) {
  apply_config_text(read_small_file(path, "configuration"), path, options, notify, given);
}

void apply_config_text(std::string_view text, const std::filesystem::path& origin, Options& options,
                       const Notify& notify, const std::set<std::string>& given) {
  const std::string plain = plain_text(text);
  if (!trim(plain).starts_with('{') && Settings::from_lines(plain, "").has("Poni1")) {
    throw InputError(fmt::format("{} is a PONI file; give it with --poni", origin.string()));
  }
  Settings config = Settings::from_json(plain, origin.string());
  require_known_settings(config);
  ConfigReader(std::move(config), origin, options, notify, given).apply();
  options.config = origin;
}

}  // namespace ringsum
