#include "source/files/folder_series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/names.hpp"
#include "common/text.hpp"
#include "source/files/numbered_name.hpp"

namespace ringsum {
namespace {

using Words = std::vector<std::string>;

// The files of one kind whose names have the same words.
struct Family {
  enum class Role : uint8_t { data, maybe_correction, correction };

  std::vector<Candidate*> files;
  int64_t frames = 0;
  Role role = Role::data;
};
using Families = std::map<std::pair<std::string, Words>, Family>;  // by kind and words
using Role = Family::Role;

struct Tally {
  int64_t frames = 0;
  size_t files = 0;
  const Family* largest = nullptr;
};

NumberedName name_of(const Candidate& file) {
  return NumberedName(file.input.file.filename().native());
}

Words words_in(const Candidate& file) {
  const std::string stem = std::filesystem::path(name_of(file).pattern).stem();
  Words words(1);
  for (const char letter : lower_case(stem)) {
    if ((letter >= 'a' && letter <= 'z') || static_cast<unsigned char>(letter) > 127) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// "dark_10s" is a dark, and so is "Ni_dark" beside "Ni". But "flat_plate" may be a sample.
Role role_of(const Families::value_type& entry, const Families& families) {
  auto [kind, words] = entry.first;
  if (names_a_correction(kind)) return Role::correction;  // such as Dioptas's .mask
  const bool is_mask = std::ranges::count(words, "mask") > 0 && entry.second.files.size() == 1;
  if (std::erase_if(words, names_a_correction) == 0) return Role::data;
  static const std::set<std::string> plain = {"field", "current", "image", "img",  "frame",
                                              "scan",  "master",  "data",  "mean", "avg"};
  const bool says_no_more = std::ranges::all_of(
      words, [](const std::string& word) { return word.size() <= 2 || plain.contains(word); });
  const bool is_sure = is_mask || says_no_more || families.contains({kind, words});
  return is_sure ? Role::correction : Role::maybe_correction;
}

std::string in_words(const Family& family) {
  const std::string first = family.files[0]->input.file.filename();
  const size_t more = family.files.size() - 1;
  return more == 0 ? first : fmt::format("{} with {} more like it", first, more);
}

[[noreturn]] void refuse_both(const Family& main, const Family& other) {
  const Candidate& file = *other.files[0];
  const std::string folder = file.input.file.parent_path();
  const std::string name = main.files[0]->input.file.filename();
  const size_t digits = name.find_first_of("0123456789");
  const std::string example = main.files.size() == 1 || digits == name.npos
                                  ? name
                                  : name.substr(0, digits) + '*' + extension_of(name);
  throw InputError(fmt::format(
      "the folder {} holds {}, and also {}{}; name the files that you mean, as in '{}/{}'", folder,
      in_words(main), in_words(other), file.problem.empty() ? "" : " (" + file.problem + ")",
      folder, example.ends_with(".#") ? example.substr(0, example.size() - 2) : example));
}

// Whether files outside the series are surely not what the user wants.
bool is_incidental(const Family& family, const Tally& series) {
  const bool is_alone = family.files.size() == 1;
  if (family.role == Role::correction) {
    return is_alone || series.files > 1 || family.frames <= series.frames;
  }
  if (!is_alone || family.frames >= series.frames) return false;
  if (family.role == Role::maybe_correction) return true;
  const Candidate& file = *family.files[0];
  const bool is_member = !name_of(file).fields.empty() && series.largest->files.size() > 1 &&
                         words_in(file) == words_in(*series.largest->files[0]);
  return family.frames == 1 && file.problem.empty() && !is_member;
}

// A calibrant or an average, saved beside a numbered series, would become one of its rows.
void refuse_strays(const std::vector<const Family*>& taken, const Family& largest) {
  std::vector<const Family*> strays;
  for (const Family* family : taken) {
    if (family->files.size() > 1) continue;
    const NumberedName name = name_of(*family->files[0]);
    bool is_numbered = false;
    for (size_t i = 0; i < name.fields.size(); ++i) is_numbered |= name.is_padded(i);
    if (!is_numbered) strays.push_back(family);
  }
  if (!strays.empty() && strays.size() < largest.files.size()) refuse_both(largest, *strays[0]);
}

}  // namespace

void keep_folders_series(std::span<Candidate> folder) {
  Families families;
  for (Candidate& file : folder) {
    if (!file.is_taken()) continue;
    Family& family = families[{file.kind, words_in(file)}];
    family.files.push_back(&file);
    for (const Scan& scan : file.scans) family.frames += scan.frames();
  }
  if (families.size() < 2) return;
  Role best = Role::correction;
  for (auto& entry : families) {
    entry.second.role = role_of(entry, families);
    best = std::min(best, entry.second.role);
  }

  std::map<std::string, Tally> kinds;
  for (const auto& [key, family] : families) {
    if (family.role != best) continue;
    Tally& tally = kinds[key.first];
    tally.frames += family.frames;
    tally.files += family.files.size();
    if (tally.largest == nullptr || family.files.size() > tally.largest->files.size()) {
      tally.largest = &family;
    }
  }
  const auto& [kind, series] =
      *std::ranges::max_element(kinds, {}, [](const auto& entry) { return entry.second.frames; });

  std::vector<const Family*> taken;
  for (const auto& [key, family] : families) {
    if (family.role == best && key.first == kind) {
      taken.push_back(&family);
      continue;
    }
    if (!is_incidental(family, series)) refuse_both(*series.largest, family);
    for (Candidate* file : family.files) {
      file->left_out = file->input.file.string() +
                       (family.role == best ? " is not of the folder's main kind, " + kind
                                            : " is named as a mask, a dark or a flat");
    }
  }
  refuse_strays(taken, *series.largest);
}

}  // namespace ringsum
