// How each type of field in Options is written as words. Only table.cpp needs this.
#pragma once

#include <type_traits>

#include "options/table.hpp"

namespace ringsum::forms {

using Motors = std::map<std::string, PerFrame>;

// `read` is given whole uses, and at least one. `write` gives nothing for a field that is empty.
void read(const Values& values, const std::string& flag, bool& field);
void read(const Values& values, const std::string& flag, int& field);
void read(const Values& values, const std::string& flag, int64_t& field);
void read(const Values& values, const std::string& flag, float& field);
void read(const Values& values, const std::string& flag, double& field);
void read(const Values& values, const std::string& flag, std::string& field);
void read(const Values& values, const std::string& flag, std::filesystem::path& field);
void read(const Values& values, const std::string& flag, Range& field);
void read(const Values& values, const std::string& flag, FrameSlice& field);
void read(const Values& values, const std::string& flag, Trust& field);
void read(const Values& values, const std::string& flag, FrameGroup& field);
void read(const Values& values, const std::string& flag, PerFrame& field);
void read(const Values& values, const std::string& flag, Motors& field);
void read(const Values& values, const std::string& flag, Roi& field);
void read(const Values& values, const std::string& flag, FurtherReduction& field);
void read(const Values& values, const std::string& flag, Fit2dNumbers& field);
void read(const Values& values, const std::string& flag, MergedDetector& field);

inline Values write(bool field) { return {field}; }
inline Values write(int field) { return {int64_t{field}}; }
inline Values write(int64_t field) { return {field}; }
inline Values write(double field) { return {field}; }
Values write(const std::string& field);
inline Values write(const std::filesystem::path& field) { return write(field.native()); }
inline Values write(const Range& field) { return {field.low, field.high}; }
Values write(const FrameSlice& field);
Values write(const Trust& field);
Values write(const FrameGroup& field);
Values write(const PerFrame& field);
Values write(const Motors& field);
Values write(const Roi& field);
Values write(const FurtherReduction& field);
Values write(const Fit2dNumbers& field);
Values write(const MergedDetector& field);

// The words that a type takes, unless the table says otherwise.
template <Word... Words>
inline constexpr std::array<Word, sizeof...(Words)> words = {Words...};
template <class T>
inline constexpr auto& words_of = words<std::is_same_v<T, bool>       ? Word::truth
                                        : std::is_enum_v<T>           ? Word::choice
                                        : std::is_integral_v<T>       ? Word::whole
                                        : std::is_floating_point_v<T> ? Word::real
                                                                      : Word::text>;
template <>
inline constexpr auto& words_of<std::filesystem::path> = words<Word::path>;
template <>
inline constexpr auto& words_of<Range> = words<Word::real, Word::real>;
template <>
inline constexpr auto& words_of<FrameGroup> = words<Word::whole_or_text>;
template <>
inline constexpr auto& words_of<PerFrame> = words<Word::source>;
template <>
inline constexpr auto& words_of<Motors> = words<Word::text, Word::source>;
template <>
inline constexpr auto& words_of<Roi> = words<Word::text, Word::real, Word::real>;
template <>
inline constexpr auto& words_of<FurtherReduction> = words<Word::text, Word::path>;
template <>
inline constexpr auto& words_of<Fit2dNumbers> =
    words<Word::real, Word::real, Word::real, Word::real, Word::real>;
template <>
inline constexpr auto& words_of<MergedDetector> = words<Word::path, Word::path>;
template <>
inline constexpr auto& words_of<FrameSlice> = words<Word::slice>;
template <class T>
inline constexpr auto& words_of<std::optional<T>> = words_of<T>;
template <class T>
inline constexpr auto& words_of<std::vector<T>> = words_of<T>;

template <class T>
inline constexpr Uses uses_of = Uses::one;
template <class T>
inline constexpr Uses uses_of<std::vector<T>> = Uses::repeated;

template <class T>
void read(const Values& values, const std::string& flag, std::optional<T>& field) {
  read(values, flag, field.emplace());
}

template <class T>
Values write(const std::optional<T>& field) {
  return field ? write(*field) : Values();
}

template <class T>
void read(const Values& values, const std::string& flag, std::vector<T>& field) {
  const auto size = std::ssize(words_of<T>);
  field.clear();
  for (auto use = values.begin(); use != values.end(); use += size) {
    read(Values(use, use + size), flag, field.emplace_back());
  }
}

template <class T>
Values write(const std::vector<T>& field) {
  Values values;
  for (const T& use : field) {
    for (Value& value : write(use)) values.push_back(std::move(value));
  }
  return values;
}

// The value's place among `names`.
int read_choice(const Value& value, const std::string& flag, std::span<const char* const> names);

// Options that are more than their field.
Values get_scans(const Options& options);
void put_scans(Options& options, const Values& values, const std::string& flag);
Values get_sum(const Options& options);
void put_sum(Options& options, const Values& values, const std::string& flag);
Values get_map(const Options& options);
void put_map(Options& options, const Values& values, const std::string& flag);
Values get_bin_edges(const Options& options);
void put_bin_edges(Options& options, const Values& values, const std::string& flag);
Values get_monitor(const Options& options);
void put_monitor(Options& options, const Values& values, const std::string& flag);
Values get_threads(const Options& options);
void put_threads(Options& options, const Values& values, const std::string& flag);

const Options& defaults();

}  // namespace ringsum::forms
