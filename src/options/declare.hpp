// The vocabulary of table.cpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "options/forms.hpp"

namespace ringsum::declare {

// An Option, with a method for each thing that may be said of it.
struct Declared {
  Option option;

  constexpr operator Option() const { return option; }

  template <class T>
  constexpr Declared with(T Option::*member, T value) const {
    Declared changed = *this;
    changed.option.*member = value;
    return changed;
  }

  template <Word... Words>
  constexpr Declared takes() const {
    return with<std::span<const Word>>(&Option::words, forms::words<Words...>);
  }
  constexpr Declared used(Uses uses) const { return with(&Option::uses, uses); }
  constexpr Declared alias(std::string_view flag) const { return with(&Option::alias, flag); }
  // For a default that the field's own value does not tell.
  constexpr Declared by_default(std::string_view text) const {
    return with(&Option::shown_default, text);
  }
  constexpr Declared see(std::string_view link) const { return with(&Option::link, link); }
  constexpr Declared must(Rule rule) const { return with(&Option::rule, rule); }
  constexpr Declared needs(std::string_view name) const { return with(&Option::needs, name); }
  constexpr Declared excludes(std::string_view name) const { return with(&Option::excludes, name); }
  constexpr Declared keyword(Keyword where) const { return with(&Option::keyword, where); }
  constexpr Declared always_recorded() const { return with(&Option::recording, Recording::always); }
  constexpr Declared by_content() const { return with(&Option::recording, Recording::by_content); }
  constexpr Declared as_setting() const { return with(&Option::recording, Recording::as_setting); }
};

// An option that two functions keep in `fields` fields. `usage` is the flag, then its words.
constexpr Declared computed(std::string_view usage, Scope scope, std::string_view help, int fields,
                            decltype(Option::get) get, decltype(Option::put) put) {
  constexpr Keyword keywords[] = {Keyword::integrator, Keyword::call, Keyword::output,
                                  Keyword::integrator};
  const size_t space = std::min(usage.find(' '), usage.size());
  return {{.name = usage.substr(2, space - 2),
           .shown = usage.substr(std::min(space + 1, usage.size())),
           .help = help,
           .scope = scope,
           .keyword = keywords[static_cast<int>(scope)],
           .fields = fields,
           .get = get,
           .put = put}};
}

template <auto Field>
using TypeOf = std::remove_cvref_t<decltype(std::declval<Options>().*Field)>;

template <auto Field>
constexpr Declared option(std::string_view usage, Scope scope, std::string_view help) {
  const auto get = [](const Options& options) { return forms::write(options.*Field); };
  const auto put = [](Options& options, const Values& values, const std::string& flag) {
    options.*Field = forms::defaults().*Field;
    if (!values.empty()) forms::read(values, flag, options.*Field);
  };
  Declared declared = computed(usage, scope, help, 1, get, put);
  declared.option.words = forms::words_of<TypeOf<Field>>;
  return declared.used(forms::uses_of<TypeOf<Field>>);
}

// For an enumeration, whose `Names` the usage must list.
template <auto Field, const auto& Names>
constexpr Declared choice(std::string_view usage, Scope scope, std::string_view help) {
  const auto get = [](const Options& options) {
    return Values{std::string(Names[static_cast<size_t>(options.*Field)])};
  };
  const auto put = [](Options& options, const Values& values, const std::string& flag) {
    options.*Field = values.empty()
                         ? forms::defaults().*Field
                         : static_cast<TypeOf<Field>>(forms::read_choice(values[0], flag, Names));
  };
  return computed(usage, scope, help, 1, get, put).template takes<Word::choice>();
}

using Numbers = std::span<const double>;

inline bool all_finite(Numbers numbers) {
  return std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
}

constexpr Rule be_finite = {all_finite, "must be finite"};
constexpr Rule be_1_or_more = {[](Numbers n) { return std::ranges::min(n) >= 1; },
                               "must be 1 or more"};
constexpr Rule not_be_negative = {[](Numbers n) { return n[0] >= 0 && all_finite(n); },
                                  "must be finite, and not negative"};
constexpr Rule be_positive = {[](Numbers n) { return n[0] > 0 && all_finite(n); },
                              "must be finite, and above 0"};
constexpr Rule be_ordered = {[](Numbers n) { return n[0] <= n[1]; },
                             "takes two numbers, the lower first; inf and -inf leave an end open"};
constexpr Rule be_an_arc = {
    [](Numbers n) { return n[0] != n[1] && std::abs(n[1] - n[0]) <= 360 + 1e-9; },
    "takes two different finite numbers, at most 360 degrees apart"};

// An aggregate has N fields if N initialisers suit it, and one more does not.
struct AnyField {
  template <class T>
  operator T() const;
};

template <class T, size_t... Each>
constexpr bool takes_initialisers(std::index_sequence<Each...>) {
  return requires { T{(static_cast<void>(Each), AnyField())...}; };
}

template <class T, size_t Count>
constexpr bool has_fields = takes_initialisers<T>(std::make_index_sequence<Count>()) &&
                            !takes_initialisers<T>(std::make_index_sequence<Count + 1>());

}  // namespace ringsum::declare
