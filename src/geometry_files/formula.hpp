// The formulas in pyFAI's goniometer files: the part of numexpr's language that is arithmetic.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ringsum {

// Numbers, names, parentheses, + - * / ** with Python's precedence, and a few functions.
class Formula {
 public:
  static constexpr size_t most_characters = 10000;
  static constexpr int most_depth = 100;  // of parentheses, signs and powers within each other

  using Variables = std::map<std::string, size_t, std::less<>>;  // each name's place in `values`

  // Throws InputError, with a clause.
  Formula(std::string_view text, const Variables& variables);

  // Thread-safe.
  double evaluate(std::span<const double> values) const;

 private:
  class Parser;

  // In postfix order. With no operands, it pushes `number`, or the variable if there is one.
  struct Step {
    int operands = 0;
    double (*function)(double, double) = nullptr;
    double number = 0;
    size_t variable = std::string_view::npos;
  };

  std::vector<Step> steps_;
};

}  // namespace ringsum
