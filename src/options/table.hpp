// Each option is declared once, in table.cpp. The flags and their help, Python's keywords and their
// types, the manual's list, the checks and what an output records all come from that table.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ringsum/options.hpp"

namespace ringsum {

// What an option can change. The first two decide the numbers, so outputs record them.
enum class Scope {
  plan,     // the weights and the terms for each pixel
  job,      // which frames are taken, and how they become rows
  output,   // where and how the rows are stored
  devices,  // what does the work
};

// One word after a flag. Python's keywords take the same words, as objects of a fitting type.
enum class Word {
  truth,  // the flag alone, with no word
  whole,
  real,
  text,
  whole_or_text,
  choice,
  slice,
  source,  // of a number for each frame: a counter, a dataset, a file or an array
  // The rest name files.
  path,
  numbers,  // or an array
  image,    // or an array, held in Options under a name
  mask,     // likewise
};

enum class Uses {
  one,
  repeated,  // the flag may be given again
  listed,    // likewise, and commas part the values
  named,     // likewise, and its two words are written NAME=VALUE
};

// The words of all uses of a flag, in one list. None stands for the default. A number may be text.
using Value = std::variant<bool, int64_t, double, std::string, std::vector<double>>;
using Values = std::vector<Value>;

// What the numbers of one use must satisfy.
struct Rule {
  bool (*holds)(std::span<const double>) = nullptr;
  const char* complaint = "";  // follows the flag
};

enum class Recording {
  if_set,      // so that adding an option leaves earlier outputs' fingerprints true
  always,      // as the first options were
  by_content,  // the fingerprint has no line for it, but checksums of what was read
  as_setting,  // likewise, and no argument: the recorded geometry and other arguments say it all
};

// Where Python takes it, if at all. An Integrator holds defaults for its calls, but for no output.
enum class Keyword { none, integrator, call, output };

struct Option {
  std::string_view name{};   // the flag without its dashes; one that begins "no-" clears its field
  std::string_view shown{};  // the words, in the help
  std::string_view alias{};
  std::string_view help{};
  std::string_view shown_default{};
  std::string_view link{};  // to the manual's page on it
  Scope scope = Scope::plan;
  Keyword keyword = Keyword::none;
  Recording recording = Recording::if_set;

  std::span<const Word> words{};
  Uses uses = Uses::one;
  int fields = 1;  // of Options that hold it
  Values (*get)(const Options&) = nullptr;
  void (*put)(Options&, const Values&, const std::string& flag) = nullptr;

  Rule rule{};
  std::string_view needs{};     // another option's name
  std::string_view excludes{};  // likewise

  std::string flag() const { return "--" + std::string(name); }
  bool is_negated() const { return name.starts_with("no-"); }
  bool is_switch() const { return words[0] == Word::truth; }
  bool decides_numbers() const { return scope == Scope::plan || scope == Scope::job; }
  bool is_per_call() const { return keyword == Keyword::call || keyword == Keyword::output; }
  std::string python_name() const;
  std::string python_type() const;
  // As the help gives it; may be empty.
  std::string default_text() const;

  // Throws InputError, naming the flag.
  void set(Options& options, const Values& values) const;
  // Whether it differs from the default.
  bool is_set(const Options& options) const;
};

// One heading of the help.
struct Section {
  std::string_view title;
  std::span<const Option> options;
};

std::span<const Section> option_sections();
// Throws std::logic_error if there is none.
const Option& find_option(std::string_view name);

template <class Visit>
void for_each_option(Visit visit) {
  for (const Section& section : option_sections()) {
    for (const Option& option : section.options) visit(option);
  }
}

// Equal for options that give one plan, provided that their geometry and images are equal.
std::string plan_settings(const Options& options);

// The inputs, and all else that the options name to be read.
std::vector<std::string> files_named(const Options& options);

// NaN equals NaN here.
bool same_values(const Values& first, const Values& second);
std::string to_word(const Value& value);
bool names_a_file(Word word, const Value& value);

// Stricter than CLI11, which reads 010 as 8 and nothing at all as 0. All throw InputError.
int64_t whole_number(const Value& value, const std::string& flag, int64_t most = INT64_MAX);
double real_number(const Value& value, const std::string& flag);
FrameSlice frame_slice(const Value& value, const std::string& flag);

}  // namespace ringsum
