// Prints what is derived from the table of options: `option_reference manual` gives docs/flags.md,
// and `option_reference python` the stub that holds the types of Python's keywords.
#include <fmt/format.h>

#include "options/table.hpp"

namespace {

using namespace ringsum;

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : std::string(1, letter);
  return cell;
}

void print_manual_row(const Option& option) {
  const std::string alias = option.alias.empty() ? "" : fmt::format(", `{}`", option.alias);
  std::string meaning(option.help);
  if (option.uses == Uses::repeated || option.uses == Uses::named) meaning += ". May be repeated";
  if (!option.link.empty()) meaning += fmt::format(" ([more]({}))", option.link);
  fmt::print("| `{}{}{}`{} | {} | {} | {}. |\n", option.flag(), option.shown.empty() ? "" : " ",
             table_cell(option.shown), alias, option.default_text(),
             option.is_per_call() ? "yes" : "", table_cell(meaning));
}

void print_manual() {
  fmt::print(
      "<!-- From src/options/table.cpp: build/option_reference manual > docs/flags.md -->\n"
      "# Flags of `integrate`\n\n"
      "[Reduction](reduction.md) defines the numbers. In [Python](python.md) and "
      "[C++](library.md), those marked\n\"per call\" can differ between the calls of one "
      "`Integrator`.\n");
  for (const Section& section : option_sections()) {
    fmt::print("\n## {}\n\n| Flag | Default | Per call | Meaning |\n|---|---|---|---|\n",
               section.title);
    for (const Option& option : section.options) print_manual_row(option);
  }
  fmt::print("\n`-q`, `--quiet` prints only errors and warnings. Flagged frames are warnings.\n");
}

void print_typed_dict(const char* name, const char* base, Keyword keyword) {
  fmt::print("\nclass {}({}, total=False):\n", name, base);
  for_each_option([&](const Option& option) {
    if (option.keyword != keyword) return;
    fmt::print("    {}: {}\n", option.python_name(), option.python_type());
  });
}

void print_stub() {
  fmt::print(
      "# The build writes this from the table of options.\n"
      "from collections.abc import Mapping, Sequence\n"
      "from typing import Literal, TypedDict\n\n"
      "from numpy.typing import ArrayLike\n\n"
      "from ringsum._keywords import Path\n"
      "from ringsum._listener import Progress\n");
  print_typed_dict("CallKeywords", "TypedDict", Keyword::call);
  fmt::print("    progress: Progress\n");
  print_typed_dict("FileKeywords", "CallKeywords", Keyword::output);
  print_typed_dict("Keywords", "CallKeywords", Keyword::integrator);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view wanted = argc == 2 ? argv[1] : "";
  if (wanted == "manual") {
    print_manual();
  } else if (wanted == "python") {
    print_stub();
  } else {
    std::fputs("usage: option_reference manual|python\n", stderr);
    return 2;
  }
}
