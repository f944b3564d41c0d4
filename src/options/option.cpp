// What follows from a line of the table.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "common/text.hpp"
#include "options/forms.hpp"
#include "options/meaning.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// The names are those that python/ringsum/_keywords.py defines.
std::string annotation_of(Word word, std::string_view shown) {
  switch (word) {
    case Word::truth:
      return "bool";
    case Word::whole:
      return "int";
    case Word::real:
      return "float";
    case Word::text:
      return "str";
    case Word::whole_or_text:
      return "int | str";
    case Word::choice:
      return fmt::format("Literal[\"{}\"]", fmt::join(split(shown, '|'), "\", \""));
    case Word::slice:
      return "slice | range";
    case Word::path:
      return "Path";
    default:
      return "Path | ArrayLike";
  }
}

}  // namespace

std::string Option::python_name() const {
  std::string text(name.substr(is_negated() ? 3 : 0));
  std::ranges::replace(text, '-', '_');
  return text;
}

std::string Option::python_type() const {
  std::vector<std::string> types;
  for (const Word word : words) types.push_back(annotation_of(word, shown));
  if (is_switch()) return types[0];
  if (uses == Uses::named) return fmt::format("Mapping[str, {}] | None", types[1]);
  const bool are_alike = std::ranges::count(types, types[0]) == std::ssize(types);
  const std::string use = types.size() == 1 ? types[0]
                          : are_alike       ? fmt::format("Sequence[{}]", types[0])
                                            : fmt::format("tuple[{}]", fmt::join(types, ", "));
  if (types.size() > 2 && words[0] == Word::text) {
    return fmt::format("Mapping[str, Sequence[{0}]] | {1} | Sequence[{1}] | None", types[1], use);
  }
  return use + (uses == Uses::one ? "" : fmt::format(" | Sequence[{}]", use)) + " | None";
}

std::string Option::default_text() const {
  if (!shown_default.empty() || is_switch()) return std::string(shown_default);
  const Values values = get(forms::defaults());
  return values.empty() ? "" : to_word(values[0]);
}

void Option::set(Options& options, const Values& values) const {
  if (values.size() % words.size() != 0 || (uses == Uses::one && values.size() > words.size())) {
    throw InputError(fmt::format("{} takes {}", flag(), shown));
  }
  put(options, values, flag());
}

bool Option::is_set(const Options& options) const {
  const Values values = get(options);
  return !values.empty() && !same_values(values, get(forms::defaults()));
}

const Option& find_option(std::string_view name) {
  for (const Section& section : option_sections()) {
    const auto found = std::ranges::find(section.options, name, &Option::name);
    if (found != section.options.end()) return *found;
  }
  throw std::logic_error(fmt::format("there is no option --{}", name));
}

FrameGroup row_group(const Options& options) {
  return options.merge.value_or(options.sum_by.value_or(FrameGroup{.frames = options.sum}));
}

std::vector<PerFrame> monitors_of(const Options& options) {
  std::vector<PerFrame> monitors;
  if (!options.monitor.empty()) monitors.emplace_back(options.monitor);
  if (!options.monitor_values.empty()) monitors.emplace_back(options.monitor_values);
  monitors.insert(monitors.end(), options.more_monitors.begin(), options.more_monitors.end());
  return monitors;
}

bool has_second_dimension(const Options& options) {
  return options.azimuthal_bins > 0 || options.second_bins > 0 || !options.sectors.empty() ||
         !options.regions.empty();
}

std::string plan_settings(const Options& options) {
  std::string settings;
  for_each_option([&](const Option& option) {
    if (option.scope != Scope::plan || !option.is_set(options)) return;
    for (const Value& value : option.get(options)) {
      const auto* array = std::get_if<std::vector<double>>(&value);
      const std::string word = array ? fmt::format("{}", fmt::join(*array, " ")) : to_word(value);
      settings += fmt::format("{} {} {}\n", option.name, word.size(), word);
    }
  });
  return settings;
}

std::vector<std::string> files_named(const Options& options) {
  std::vector<std::string> files = options.inputs;
  for_each_option([&](const Option& option) {
    if (option.scope == Scope::output) return;
    const Values values = option.get(options);
    for (size_t at = 0; at < values.size(); ++at) {
      const Word word = option.words[at % option.words.size()];
      if (names_a_file(word, values[at])) files.push_back(to_word(values[at]));
    }
  });
  std::erase(files, "");
  return files;
}

}  // namespace ringsum
