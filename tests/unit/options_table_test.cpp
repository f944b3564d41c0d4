// Goes through the whole table, so a new option is tested without a line here.
#include <gtest/gtest.h>

#include <set>

#include "common/text.hpp"
#include "options/check.hpp"
#include "options/record.hpp"
#include "options/table.hpp"

namespace ringsum {
namespace {

Value sample_word(const Option& option, Word word, int64_t seed) {
  if (word == Word::truth) return !option.is_negated();
  if (word == Word::whole || word == Word::whole_or_text) return seed;
  if (word == Word::real) return double(seed) + 0.5;
  if (word == Word::slice) return std::to_string(seed) + ":";
  if (option.name == "trust") return std::string(trust_names[seed % 2].first);
  if (word != Word::choice) return "/name" + std::to_string(seed);
  std::vector<std::string_view> choices = split(option.shown, '|');
  std::erase(choices, option.default_text());
  return std::string(choices[seed % 2]);
}

// With only this option set. Odd and even seeds give different values, but for a switch.
Options sample(const Option& option, int64_t seed = 2) {
  Values values;
  for (const Word word : option.words) values.push_back(sample_word(option, word, seed += 2));
  Options options;
  option.set(options, values);
  return options;
}

TEST(OptionTable, EachOptionHasFieldsAndANameOfItsOwn) {
  std::set<std::string> names;
  for_each_option([&](const Option& option) {
    EXPECT_TRUE(names.insert(option.python_name()).second) << option.name;
    Options options = sample(option);
    for_each_option([&](const Option& other) {
      EXPECT_EQ(other.is_set(options), &other == &option) << option.name << " and " << other.name;
    });
    Options copy;
    option.set(copy, option.get(options));
    EXPECT_TRUE(same_values(option.get(copy), option.get(options))) << option.name;
    option.set(options, {});
    EXPECT_FALSE(option.is_set(options)) << option.name;
    for (const std::string_view other : {option.needs, option.excludes}) {
      if (!other.empty()) find_option(other);
    }
  });
}

// tests/test_options.py shows that the files count by their content.
TEST(OptionTable, AllThatDecidesTheNumbersReachesTheFingerprint) {
  const RecordedOptions plain = record_options({});
  for_each_option([&](const Option& option) {
    SCOPED_TRACE(option.name);
    const RecordedOptions one = record_options(sample(option));
    const RecordedOptions other = record_options(sample(option, 3));
    if (!option.decides_numbers()) {
      EXPECT_EQ(one.fingerprint, plain.fingerprint);
      EXPECT_EQ(one.arguments, plain.arguments);
    } else if (option.recording >= Recording::by_content) {
      EXPECT_EQ(one.fingerprint, other.fingerprint);
      EXPECT_EQ(one.settings.size(), plain.settings.size() + 1);
    } else {
      EXPECT_NE(one.fingerprint, plain.fingerprint);
      EXPECT_NE(one.arguments, plain.arguments);
      EXPECT_EQ(one.fingerprint == other.fingerprint, option.is_switch());
    }
    EXPECT_EQ(plan_settings(sample(option)) != plan_settings({}), option.scope == Scope::plan);
  });
}

// Stored outputs hold these lines, and resume only while they are the same.
TEST(OptionTable, TheFingerprintOfTheDefaultsNeverChanges) {
  std::string lines;
  for (const std::string& line : record_options({}).fingerprint) lines += line + ' ';
  EXPECT_EQ(lines,
            "--flip-rows: off --channel: none --frames: 0::1 --sum: 1 --map: none --snake: off "
            "--unit: none --bins: 1000 --azimuthal-bins: 0 --with-1d: off --split: full "
            "--radial-range: none --azimuth-range: none --centre-sectors: off --flip-mask: off "
            "--invert-mask: off --no-file-mask: off --no-solid-angle: off --polarization: none "
            "--polarization-offset: 0 --dummy: none --dummy-tolerance: 0 --overloads: flag "
            "--monitor: none --normalization: 1 --errors: none --sigma-clip: none "
            "--clip-iterations: 5 --percentile: none --empty: nan --like-pyfai: off ");
}

TEST(OptionTable, ACallChangesOnlyWhatIsPerCall) {
  for_each_option([&](const Option& option) {
    const auto change = [&](Options& options) { option.set(options, option.get(sample(option))); };
    std::string refusal;
    try {
      EXPECT_TRUE(option.is_set(options_for_call({}, {.change = change}))) << option.name;
    } catch (const InputError& error) {
      refusal = error.what();
    }
    EXPECT_EQ(refusal.ends_with("not for one call"), !option.is_per_call()) << option.name;
  });
}

}  // namespace
}  // namespace ringsum
