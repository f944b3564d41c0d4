#include "source/files/file_order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "common/names.hpp"
#include "common/text.hpp"
#include "source/files/numbered_name.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

using Names = std::vector<std::string>;

// Texts in turn with the numbers that follow them.
using OrderKey = std::vector<std::pair<std::string, double>>;

OrderKey order_key(std::string_view name) {
  name = without_packing(name);
  OrderKey key;
  for (size_t start = 0; (start = name.find_first_of("0123456789")) != name.npos;) {
    if (name.substr(0, start).ends_with("_-")) --start;
    const char* end = name.data() + name.size();
    double number = 0;
    const char* stop = std::from_chars(&name[start], end, number, std::chars_format::fixed).ptr;
    // Neither the dot before an extension nor an extension like .001 is part of the number.
    const std::string_view digits(&name[start], stop);
    if (digits.find('.') != digits.npos && (stop == end || digits.ends_with('.'))) {
      stop = std::from_chars(&name[start], &digits[digits.find('.')], number).ptr;
    }
    key.emplace_back(std::string(name.substr(0, start)) + '0', number);
    name = {stop, end};
  }
  key.emplace_back(name, 0);
  return key;
}

// Locales compare letters and digits first, or else put punctuation before both.
std::string collation_key(std::string_view name, bool keeps_punctuation) {
  std::string key;
  for (const char letter : lower_case(name)) {
    if (std::ispunct(static_cast<unsigned char>(letter)) == 0 && letter != ' ') {
      key += letter;
    } else if (keeps_punctuation) {
      key += ' ';
    }
  }
  return key;
}

bool is_alphabetical(const Names& names) {
  const auto is_collated = [&](bool keeps_punctuation) {
    return std::ranges::is_sorted(
        names, {}, [&](const std::string& name) { return collation_key(name, keeps_punctuation); });
  };
  return std::ranges::is_sorted(names) || is_collated(false) || is_collated(true);
}

// As find and Python's glob give them. A few files could be so by chance.
bool is_as_listed(const Names& names) {
  constexpr size_t fewest = 8;
  if (names.size() < fewest) return false;
  size_t next = 0;
  std::error_code error;
  for (fs::directory_iterator entry(fs::path(names[0]).parent_path() / ".", error), end;
       !error && entry != end && next < names.size(); entry.increment(error)) {
    next += entry->path().filename() == fs::path(names[next]).filename();
  }
  return next == names.size();
}

// Such as a sample and its buffer. A pattern would have matched the others too.
bool is_pair_out_of_more(const Names& names) {
  if (names.size() != 2) return false;
  const fs::path first = names[0];
  size_t alike = 0;
  std::error_code error;
  for (fs::directory_iterator entry(first.parent_path() / ".", error), end;
       !error && entry != end && alike <= 2; entry.increment(error)) {
    alike += series_of(entry->path().filename()) == series_of(first.filename());
  }
  return alike > 2 && first.parent_path() == fs::path(names[1]).parent_path();
}

Misorder misorder_of(const Names& given) {
  Names sorted = given;
  sort_by_numbers(sorted);
  const auto [found, wanted] = std::ranges::mismatch(given, sorted);
  if (found == given.end()) return {};
  const bool is_reversed = std::equal(given.rbegin(), given.rend(), sorted.begin());
  const bool is_automatic = (is_alphabetical(given) && !is_pair_out_of_more(given)) ||
                            (!is_reversed && is_as_listed(given));
  return {fmt::format("{} comes before {}", *found, *wanted), !is_automatic};
}

// The field that numbers all the files of a series, if one before it would put them in another
// order: a temperature, or an identifier, as in Ni_300K_0001 and Ni_290K_0002.
std::optional<size_t> overruled_count(const std::vector<NumberedName>& series) {
  bool is_overruled = false;
  for (size_t field = 0; field < series[0].fields.size(); ++field) {
    std::set<int64_t> counts;
    bool varies = false, is_padded = false, is_whole = true;
    for (const NumberedName& name : series) {
      varies |= name.fields[field] != series[0].fields[field];
      is_padded |= name.is_padded(field);
      is_whole &= name.count(field).has_value();
      counts.insert(name.count(field).value_or(0));
    }
    if (!varies) continue;
    if (series[0].is_date_or_time(field)) return std::nullopt;
    const bool is_count = is_whole && series[0].may_count(field) &&
                          *counts.rbegin() - *counts.begin() < 2 * std::ssize(series);
    if (is_count && counts.size() == series.size()) {
      return is_overruled && is_padded ? std::optional(field) : std::nullopt;
    }
    is_overruled |= !is_count;
  }
  return std::nullopt;
}

// Each series keeps its places among the others.
void follow_counts(Names& names) {
  std::map<std::string, std::pair<std::vector<NumberedName>, std::vector<size_t>>> all;
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t start = names[i].rfind('/') + 1;
    NumberedName name(std::string_view(names[i]).substr(start));
    if (name.fields.size() < 2) continue;
    auto& [series, places] = all[names[i].substr(0, start) + name.pattern];
    series.push_back(std::move(name));
    places.push_back(i);
  }
  for (const auto& [key, found] : all) {
    const auto& [series, places] = found;
    const std::optional<size_t> field = series.size() < 3 ? std::nullopt : overruled_count(series);
    if (!field) continue;
    std::map<std::optional<int64_t>, std::string> by_count;
    for (size_t i = 0; i < places.size(); ++i) by_count[series[i].count(*field)] = names[places[i]];
    auto place = places.begin();
    for (auto& [count, name] : by_count) names[*place++] = std::move(name);
  }
}

}  // namespace

void sort_by_numbers(Names& names) {
  std::vector<std::pair<OrderKey, std::string>> keyed;
  keyed.reserve(names.size());
  for (const std::string& name : names) keyed.emplace_back(order_key(name), name);
  std::ranges::sort(keyed);
  // Where "1.1" and "1.10" both occur, what follows the dot is a count.
  const auto tie = std::ranges::adjacent_find(keyed, [](const auto& a, const auto& b) {
    return a.first == b.first && without_packing(a.second) != without_packing(b.second);
  });
  if (tie != keyed.end()) {
    std::ranges::sort(names, natural_less);
  } else {
    for (size_t i = 0; i < names.size(); ++i) names[i] = std::move(keyed[i].second);
  }
  follow_counts(names);
}

Misorder find_misorder(std::span<const std::string> arguments) {
  // A shell sorts all of `run*_*.h5` together, but `run2_*.h5 run1_*.h5` one run at a time.
  std::map<std::string, Names> groups;
  for (const std::string& argument : arguments) {
    const NumberedName name(argument);
    if (name.fields.empty()) continue;
    groups[name.pattern].push_back(argument);
    std::string run = name.pattern;
    for (size_t i = 0; i + 1 < name.fields.size(); ++i) run += '/' + name.fields[i];
    if (name.fields.size() > 1) groups[run].push_back(argument);
  }
  Misorder first;
  for (const auto& [key, names] : groups) {
    Misorder found = misorder_of(names);
    if (!found.text.empty() && !found.is_by_hand) return found;
    if (first.text.empty()) first = std::move(found);
  }
  return first;
}

}  // namespace ringsum
