#include "options/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "common/error.hpp"
#include "common/input_name.hpp"
#include "common/text.hpp"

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

}  // namespace

int64_t whole_number(const Value& value, const std::string& flag, int64_t most) {
  const auto number = number_in<int64_t>(value, flag, "not a whole number");
  if (number > most || number < -most) refuse_word(value, flag, "out of range");
  return number;
}

double real_number(const Value& value, const std::string& flag) {
  return number_in<double>(value, flag, "not a number");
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

void read(const Values& values, const std::string& flag, MapShape& field) {
  field = {whole_number(values[0], flag), whole_number(values[1], flag)};
}

void read(const Values& values, const std::string& flag, FrameSlice& field) {
  const std::string text = to_word(values[0]);
  std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() != 2 && parts.size() != 3) {
    throw InputError(flag + " takes A:B or A:B:STEP, as a Python slice; 5:6 is frame 5 alone");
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

int read_choice(const Value& value, const std::string& flag, std::span<const char* const> names) {
  const auto found = std::find(names.begin(), names.end(), to_word(value));
  if (found != names.end()) return static_cast<int>(found - names.begin());
  throw InputError(
      fmt::format("{} takes {}, not '{}'", flag, fmt::join(names, "|"), to_word(value)));
}

Values get_monitor(const Options& options) {
  return options.monitor_values.empty() ? write(options.monitor) : Values{options.monitor_values};
}

void put_monitor(Options& options, const Values& values, const std::string&) {
  options.monitor.clear();
  options.monitor_values.clear();
  if (values.empty()) return;
  if (const auto* array = std::get_if<std::vector<double>>(&values[0])) {
    options.monitor_values = *array;
  } else if (const auto* real = std::get_if<double>(&values[0])) {
    options.monitor_values = {*real};
  } else {
    options.monitor = to_word(values[0]);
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
