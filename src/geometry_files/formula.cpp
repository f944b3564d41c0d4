// Not muparser: Debian's build loads libgomp, which confines the whole process to one core when
// OMP_PROC_BIND or OMP_PLACES is set.
#include "geometry_files/formula.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

struct NamedFunction {
  std::string_view name;
  int operands;
  double (*function)(double, double);
};

constexpr NamedFunction named_functions[] = {
    {"sin", 1, [](double x, double) { return std::sin(x); }},
    {"cos", 1, [](double x, double) { return std::cos(x); }},
    {"tan", 1, [](double x, double) { return std::tan(x); }},
    {"arcsin", 1, [](double x, double) { return std::asin(x); }},
    {"arccos", 1, [](double x, double) { return std::acos(x); }},
    {"arctan", 1, [](double x, double) { return std::atan(x); }},
    {"sqrt", 1, [](double x, double) { return std::sqrt(x); }},
    {"exp", 1, [](double x, double) { return std::exp(x); }},
    {"log", 1, [](double x, double) { return std::log(x); }},
    {"log10", 1, [](double x, double) { return std::log10(x); }},
    {"abs", 1, [](double x, double) { return std::abs(x); }},
    {"arctan2", 2, [](double y, double x) { return std::atan2(y, x); }},
    {"hypot", 2, [](double x, double y) { return std::hypot(x, y); }},
};

constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

}  // namespace

//   sum     = product {("+" | "-") product}
//   product = factor {("*" | "/") factor}
//   factor  = ("+" | "-") factor | atom ["**" factor]
//   atom    = number | name | name "(" sum {"," sum} ")" | "(" sum ")"
class Formula::Parser {
 public:
  Parser(std::string_view text, const Variables& variables) : rest_(text), variables_(variables) {}

  std::vector<Step> parse() && {
    sum();
    if (!trim(rest_).empty()) unexpected();
    return std::move(steps_);
  }

 private:
  bool take(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) unexpected();
  }

  [[noreturn]] void unexpected() const {
    if (rest_.empty()) throw InputError("it ends too soon");
    if (rest_.starts_with('^')) throw InputError("^ is not a power; write **");
    throw InputError(fmt::format("it cannot be read from {} on", in_quotes(rest_)));
  }

  void sum() {
    for (product();;) {
      if (take("+")) {
        product();
        steps_.push_back({2, [](double a, double b) { return a + b; }});
      } else if (take("-")) {
        product();
        steps_.push_back({2, [](double a, double b) { return a - b; }});
      } else {
        return;
      }
    }
  }

  void product() {
    for (factor();;) {
      if (take("*")) {
        factor();
        steps_.push_back({2, [](double a, double b) { return a * b; }});
      } else if (take("/")) {
        factor();
        steps_.push_back({2, [](double a, double b) { return a / b; }});
      } else {
        return;
      }
    }
  }

  void factor() {
    if (++depth_ > most_depth) {
      throw InputError(fmt::format("it is nested more than {} deep", most_depth));
    }
    if (take("+")) {
      factor();
    } else if (take("-")) {
      factor();
      steps_.push_back({1, [](double a, double) { return -a; }});
    } else if (atom(); take("**")) {
      factor();
      steps_.push_back({2, [](double a, double b) { return std::pow(a, b); }});
    }
    --depth_;
  }

  void atom() {
    if (take("(")) {
      sum();
      return expect(")");
    }
    if (rest_.find_first_of(".0123456789") == 0) return number();
    const std::string_view name = rest_.substr(0, rest_.find_first_not_of(name_characters));
    if (name.empty()) unexpected();
    rest_.remove_prefix(name.size());
    if (take("(")) return call(name);
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
      throw InputError(fmt::format("{} is no parameter, motor or constant", in_quotes(name)));
    }
    steps_.push_back({.variable = found->second});
  }

  void number() {
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) unexpected();
    rest_.remove_prefix(end - rest_.data());
    steps_.push_back({.number = value});
  }

  void call(std::string_view name) {
    const auto* found = std::ranges::find(named_functions, name, &NamedFunction::name);
    if (found == std::end(named_functions)) {
      std::string known;
      for (const NamedFunction& other : named_functions) known += fmt::format(" {}", other.name);
      throw InputError(fmt::format("the function {} is not one of{}", in_quotes(name), known));
    }
    int operands = 0;
    do {
      sum();
      ++operands;
    } while (take(","));
    expect(")");
    if (operands != found->operands) {
      throw InputError(fmt::format("{} takes {} argument(s)", name, found->operands));
    }
    steps_.push_back({operands, found->function});
  }

  std::string_view rest_;
  const Variables& variables_;
  std::vector<Step> steps_;
  int depth_ = 0;
};

Formula::Formula(std::string_view text, const Variables& variables) {
  if (text.size() > most_characters) {
    throw InputError(fmt::format("it is longer than {} characters", most_characters));
  }
  steps_ = Parser(text, variables).parse();
}

double Formula::evaluate(std::span<const double> values) const {
  std::vector<double> stack;
  for (const Step& step : steps_) {
    if (step.operands == 0) {
      stack.push_back(step.variable == std::string_view::npos ? step.number
                                                              : values[step.variable]);
      continue;
    }
    const double last = stack.back();
    if (step.operands == 2) stack.pop_back();
    stack.back() = step.function(stack.back(), last);
  }
  return stack.back();
}

}  // namespace ringsum
