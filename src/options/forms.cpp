#include "options/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "common/input_name.hpp"
#include "common/text.hpp"
#include "options/meaning.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

[[noreturn]] void refuse_word(const Value& value, const std::string& flag, const char* fault) {
  throw InputError(fmt::format("{}: '{}' is {}", flag, to_word(value), fault));
}

template <class Number>
Number number_in(const Value& value, const std::string& flag, const char* fault) {
  if (const auto* number = std::get_if<Number>(&value)) return *number;
  const std::string text = to_word(value);
  const char* end = text.data() + text.size();
  Number number = 0;
  const auto [stop, error] = std::from_chars(&text[text.starts_with('+') ? 1 : 0], end, number);
  if (error == std::errc() && stop == end) return number;
  refuse_word(value, flag, error == std::errc::result_out_of_range ? "out of range" : fault);
}

// Or meant as one: 0,5 is then refused as no number, and not sought as a counter.
bool is_number(const Value& value) {
  const std::string text = to_word(value);
  return parse_number(text) || text.find_first_not_of("0123456789+-.,") == std::string::npos;
}

}  // namespace

int64_t whole_number(const Value& value, const std::string& flag, int64_t most) {
  const auto number = number_in<int64_t>(value, flag, "not a whole number");
  if (number > most || number < -most) refuse_word(value, flag, "out of range");
  return number;
}

double real_number(const Value& value, const std::string& flag) {
  return number_in<double>(value, flag, "not a number");
}

FrameSlice frame_slice(const Value& value, const std::string& flag) {
  FrameSlice slice;
  forms::read({value}, flag, slice);
  return slice;
}

std::string to_word(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* whole = std::get_if<int64_t>(&value)) return fmt::format("{}", *whole);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? "on" : "off";
  return "<array>";
}

bool same_values(const Values& first, const Values& second) {
  const auto same_number = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  return std::ranges::equal(first, second, [&](const Value& a, const Value& b) {
    if (a.index() != b.index()) return false;
    if (const auto* real = std::get_if<double>(&a)) return same_number(*real, std::get<double>(b));
    const auto* array = std::get_if<std::vector<double>>(&a);
    return array ? std::ranges::equal(*array, std::get<std::vector<double>>(b), same_number)
                 : a == b;
  });
}

bool names_a_file(Word word, const Value& value) {
  const auto* name = std::get_if<std::string>(&value);
  if (name == nullptr || word < Word::source) return false;
  return word != Word::source || names_a_file(*name);
}

namespace forms {

const Options& defaults() {
  static const Options options;
  return options;
}

void read(const Values& values, const std::string&, bool& field) {
  field = std::get<bool>(values[0]);
}

void read(const Values& values, const std::string& flag, int& field) {
  field = static_cast<int>(whole_number(values[0], flag, std::numeric_limits<int>::max()));
}

void read(const Values& values, const std::string& flag, int64_t& field) {
  field = whole_number(values[0], flag);
}

void read(const Values& values, const std::string& flag, float& field) {
  const double number = real_number(values[0], flag);
  field = static_cast<float>(number);
  if (std::isfinite(number) && std::isinf(field)) refuse_word(values[0], flag, "out of range");
}

void read(const Values& values, const std::string& flag, double& field) {
  field = real_number(values[0], flag);
}

void read(const Values& values, const std::string&, std::string& field) {
  field = to_word(values[0]);
}

Values write(const std::string& field) { return field.empty() ? Values() : Values{field}; }

void read(const Values& values, const std::string&, std::filesystem::path& field) {
  field = to_word(values[0]);
}

void read(const Values& values, const std::string& flag, Range& field) {
  field = {real_number(values[0], flag), real_number(values[1], flag)};
}

void read(const Values& values, const std::string& flag, FrameSlice& field) {
  const std::string text = to_word(values[0]);
  std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() != 2 && parts.size() != 3) {
    throw InputError(flag + " takes A:B or A:B:STEP, as a Python slice; 5:6 is number 5 alone");
  }
  parts.resize(3);
  const auto part = [&](int at) -> std::optional<int64_t> {
    if (parts[at].empty()) return std::nullopt;
    return whole_number(std::string(parts[at]), flag);
  };
  field = {part(0).value_or(0), part(1), part(2).value_or(1)};
}

Values write(const FrameSlice& field) {
  const std::string stop = field.stop ? std::to_string(*field.stop) : "";
  return {fmt::format("{}:{}:{}", field.start, stop, field.step)};
}

void read(const Values& values, const std::string& flag, Trust& field) {
  field = {};
  for (const Value& value : values) {
    std::vector<const char*> known;
    known.reserve(trust_names.size());
    for (const auto& [name, member] : trust_names) known.push_back(name);
    const auto found = std::find(known.begin(), known.end(), to_word(value));
    if (found == known.end()) {
      throw InputError(
          fmt::format("{} takes {}, not '{}'", flag, fmt::join(known, ", "), to_word(value)));
    }
    field.*trust_names[found - known.begin()].second = true;
  }
}

Values write(const Trust& field) {
  Values names;
  for (const auto& [name, member] : trust_names) {
    if (field.*member) names.emplace_back(std::string(name));
  }
  return names;
}

void read(const Values& values, const std::string& flag, FrameGroup& field) {
  using enum FrameGroup::Kind;
  const std::string text = to_word(values[0]);
  // Bliss names counters such as p201:ct1.
  const size_t colon = text.rfind(':');
  if (text == "scan" || text == "all") {
    field = {text == "scan" ? scan : all};
  } else if (is_number(values[0])) {
    field = {frames, whole_number(values[0], flag)};
  } else if (colon != 0 && colon != std::string::npos) {
    field = {step, 1, text.substr(0, colon), real_number(text.substr(colon + 1), flag)};
  } else {
    throw InputError(
        fmt::format("{} takes a number of frames, scan, all or NAME:STEP, not '{}'", flag, text));
  }
}

Values write(const FrameGroup& field) {
  using enum FrameGroup::Kind;
  if (field.kind == frames) return {field.frames};
  if (field.kind == step) return {fmt::format("{}:{}", field.name, field.step)};
  return {std::string(field.kind == scan ? "scan" : "all")};
}

void read(const Values& values, const std::string& flag, PerFrame& field) {
  if (const auto* array = std::get_if<std::vector<double>>(&values[0])) {
    field = *array;
  } else if (is_number(values[0])) {
    field = real_number(values[0], flag);
  } else {
    field = to_word(values[0]);
  }
}

Values write(const PerFrame& field) {
  if (const auto* number = std::get_if<double>(&field)) return {*number};
  if (const auto* array = std::get_if<std::vector<double>>(&field)) return {*array};
  const auto* source = std::get_if<std::string>(&field);
  return source ? Values{*source} : Values();
}

void read(const Values& values, const std::string& flag, Motors& field) {
  for (size_t at = 0; at < values.size(); at += 2) {
    const auto [motor, is_new] = field.try_emplace(to_word(values[at]));
    if (!is_new) throw InputError(fmt::format("{} {} is given twice", flag, motor->first));
    read({values[at + 1]}, flag, motor->second);
  }
}

Values write(const Motors& field) {
  Values values;
  for (const auto& [name, source] : field) {
    for (const Value& value : write(source)) values.insert(values.end(), {name, value});
  }
  return values;
}

void read(const Values& values, const std::string& flag, Roi& field) {
  field = {to_word(values[0]), {real_number(values[1], flag), real_number(values[2], flag)}};
}

Values write(const Roi& field) { return {field.name, field.range.low, field.range.high}; }

void read(const Values& values, const std::string&, FurtherReduction& field) {
  field = {to_word(values[0]), to_word(values[1])};
}

Values write(const FurtherReduction& field) { return {field.name, field.config.native()}; }

void read(const Values& values, const std::string& flag, Fit2dNumbers& field) {
  const auto at = [&](int place) { return real_number(values[place], flag); };
  field = {at(0), at(1), at(2), at(3), at(4)};
}

Values write(const Fit2dNumbers& field) {
  return {field.distance, field.centre_x, field.centre_y, field.tilt, field.tilt_plane};
}

void read(const Values& values, const std::string&, MergedDetector& field) {
  field = {to_word(values[0]), to_word(values[1])};
}

Values write(const MergedDetector& field) { return {field.input, field.geometry.native()}; }

int read_choice(const Value& value, const std::string& flag, std::span<const char* const> names) {
  const auto found = std::find(names.begin(), names.end(), to_word(value));
  if (found != names.end()) return static_cast<int>(found - names.begin());
  throw InputError(
      fmt::format("{} takes {}, not '{}'", flag, fmt::join(names, "|"), to_word(value)));
}

Values get_scans(const Options& options) { return write(options.scans); }

void put_scans(Options& options, const Values& values, const std::string&) {
  options.scans.clear();
  for (const Value& value : values) {
    options.scans += (options.scans.empty() ? "" : ",") + to_word(value);
  }
}

Values get_sum(const Options& options) {
  return options.sum_by ? write(options.sum_by) : write(options.sum);
}

void put_sum(Options& options, const Values& values, const std::string& flag) {
  FrameGroup group;
  if (!values.empty()) read(values, flag, group);
  options.sum = group.frames;
  options.sum_by = group.kind == FrameGroup::Kind::frames ? std::nullopt : std::optional(group);
}

Values get_map(const Options& options) {
  if (options.map_by) return {options.map_by->slow, options.map_by->fast};
  return options.map ? Values{options.map->slow, options.map->fast} : Values();
}

void put_map(Options& options, const Values& values, const std::string& flag) {
  options.map.reset();
  options.map_by.reset();
  if (values.empty()) return;
  if (is_number(values[0]) != is_number(values[1])) {
    throw InputError(flag + " takes two sizes or two names, not one of each");
  }
  if (is_number(values[0])) {
    options.map = {whole_number(values[0], flag), whole_number(values[1], flag)};
  } else {
    options.map_by = {to_word(values[0]), to_word(values[1])};
  }
}

Values get_bin_edges(const Options& options) {
  const std::vector<double>& edges = options.bin_edge_values;
  return edges.empty() ? write(options.bin_edges) : Values{edges};
}

void put_bin_edges(Options& options, const Values& values, const std::string&) {
  const auto* edges = values.empty() ? nullptr : std::get_if<std::vector<double>>(&values[0]);
  options.bin_edge_values = edges ? *edges : std::vector<double>();
  options.bin_edges = edges || values.empty() ? "" : to_word(values[0]);
}

Values get_monitor(const Options& options) { return write(monitors_of(options)); }

// A counter may be named like a number, so only Python's numbers are taken as such.
void put_monitor(Options& options, const Values& values, const std::string&) {
  options.monitor.clear();
  options.monitor_values.clear();
  options.more_monitors.clear();
  for (Value value : values) {
    if (const auto* real = std::get_if<double>(&value)) value = std::vector{*real};
    const auto* array = std::get_if<std::vector<double>>(&value);
    if (!options.monitor.empty() || !options.monitor_values.empty()) {
      options.more_monitors.push_back(array ? PerFrame(*array) : PerFrame(to_word(value)));
    } else if (array) {
      options.monitor_values = *array;
    } else {
      options.monitor = to_word(value);
    }
  }
}

// The field's 0 stands for the default, which a user gets by giving no number.
Values get_threads(const Options& options) {
  return options.threads == 0 ? Values() : write(options.threads);
}

void put_threads(Options& options, const Values& values, const std::string& flag) {
  options.threads = 0;
  if (values.empty()) return;
  read(values, flag, options.threads);
  if (options.threads == 0) throw InputError(flag + " must be 1 or more");
}

}  // namespace forms
}  // namespace ringsum
