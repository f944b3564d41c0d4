#include "source/hdf5/lambda.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "common/limits.hpp"
#include "common/names.hpp"
#include "hdf5/node.hpp"
#include "source/files/mosaic.hpp"

namespace ringsum::hdf5 {
namespace {

struct ModuleName {
  std::string series;
  std::string module;
};

std::optional<ModuleName> module_name(const std::filesystem::path& file) {
  const std::string stem = (file.parent_path() / file.stem()).string();
  const size_t at = stem.rfind("_m");
  if (at == std::string::npos) return std::nullopt;
  const std::string ending = without_numbers(stem.substr(at));
  if (ending != "_m#" && ending != "_m#_part#") return std::nullopt;
  return ModuleName{stem.substr(0, at), stem.substr(at, stem.find('_', at + 1) - at)};
}

std::optional<ModuleName> module_name(const Scan& scan) {
  return scan.image ? std::nullopt : module_name(scan.file);
}

struct ModuleFile {
  const Scan* scan;
  Rectangle place;
  std::vector<int64_t> numbers;  // of its frames, which the modules share
};

bool is_usable(double number) { return std::abs(number) <= limits::frames; }

// `counted` is how many frames the module's earlier parts held.
ModuleFile read_module(const Scan& scan, int64_t& counted) {
  // Without the file there is no knowing where its module lies.
  const Fault& fault = scan.ranges[0].stack->store().fault;
  if (fault.any()) throw InputError("a Lambda module cannot be read: " + fault.cause);
  const Node detector = Node::root(scan.file) / scan.detector;
  const std::vector<double> shift = (detector / "translation/distance").numbers();
  const StackPointer& stack = scan.ranges[0].stack;
  if (shift.size() < 2 || !is_usable(shift[0]) || !is_usable(shift[1]) ||
      stack->dimensions().size() != 3) {
    throw InputError(scan.file.string() +
                     " does not say where its module lies; give the modules one at a time");
  }
  ModuleFile file{&scan, {std::llround(shift[1]), std::llround(shift[0]), scan.shape()}, {}};
  const std::vector<double> stated = (detector / "sequence_number").numbers();
  const bool numbered = std::ssize(stated) == scan.frames() &&
                        std::ranges::all_of(stated, is_usable) &&
                        std::ranges::adjacent_find(stated, std::greater_equal()) == stated.end();
  for (int64_t i = 0; i < scan.frames(); ++i) {
    file.numbers.push_back(numbered ? std::llround(stated[i]) : counted + i + 1);
  }
  counted += scan.frames();
  return file;
}

// One piece for each run of consecutive numbers.
void add_pieces(const ModuleFile& file, int64_t first_number, std::vector<Piece>& pieces) {
  const std::vector<int64_t>& numbers = file.numbers;
  for (int64_t start = 0, end = 1; start < std::ssize(numbers); start = end++) {
    while (end < std::ssize(numbers) && numbers[end] == numbers[end - 1] + 1) ++end;
    const Region from{{{.start = start, .size = end - start}}, {0, 0, file.place.shape}};
    const Region to{{{.start = numbers[start] - first_number, .size = end - start}}, file.place};
    pieces.push_back({file.scan->ranges[0].stack, from, to});
  }
}

Scan join(const std::vector<const Scan*>& members, size_t modules) {
  std::vector<ModuleFile> files;
  std::map<std::string, int64_t> counted;
  int64_t top = limits::frames, left = top, first = top, last = -top;
  for (const Scan* member : members) {
    const ModuleFile& file =
        files.emplace_back(read_module(*member, counted[module_name(*member)->module]));
    top = std::min(top, file.place.y);
    left = std::min(left, file.place.x);
    if (file.numbers.empty()) continue;
    first = std::min(first, file.numbers.front());
    last = std::max(last, file.numbers.back());
  }

  Scan joined = *members[0];
  joined.masks.clear();
  Shape shape;
  std::vector<Piece> pieces;
  for (ModuleFile& file : files) {
    file.place.y -= top;
    file.place.x -= left;
    shape.rows = std::max(shape.rows, file.place.y + file.place.shape.rows);
    shape.columns = std::max(shape.columns, file.place.x + file.place.shape.columns);
    add_pieces(file, first, pieces);
    std::ranges::copy(file.scan->masks, std::back_inserter(joined.masks));
    std::ranges::copy(file.scan->other_files, std::back_inserter(joined.other_files));
  }
  joined.ranges = {
      whole(make_mosaic({std::max<int64_t>(last - first + 1, 0), shape.rows, shape.columns},
                        {.file = joined.file, .dataset = joined.dataset}, std::move(pieces)))};
  joined.notices.push_back(
      fmt::format("{} Lambda modules, from {} on, are joined into frames of {}", modules,
                  joined.file.string(), to_string(shape)));
  return joined;
}

// A module that is lacking may be the one that sets the origin that was calibrated.
void expect_all_modules(const std::set<std::string>& modules, const Scan& first) {
  std::set<uint64_t> numbers;
  for (const std::string& module : modules) {
    numbers.insert(std::strtoull(module.c_str() + std::strlen("_m"), nullptr, 10));
  }
  uint64_t next = numbers.contains(0) ? 0 : 1;
  while (numbers.contains(next)) ++next;
  if (next > *numbers.rbegin()) return;
  throw InputError(fmt::format(
      "module {} of the Lambda detector of {} is lacking, so a geometry of the whole detector may "
      "not fit; add its files, or give --trust numbering with a geometry of these modules alone",
      next, first.file.string()));
}

// Whether the user chose this module from among others that lie beside it.
bool is_chosen(const Scan& scan) {
  const ModuleName own = module_name(scan.file).value();
  std::error_code error;
  for (std::filesystem::directory_iterator entry(scan.file.parent_path() / ".", error), end;
       !error && entry != end; entry.increment(error)) {
    const auto other = module_name(scan.file.parent_path() / entry->path().filename());
    if (other && other->series == own.series && other->module != own.module &&
        entry->path().extension() == scan.file.extension()) {
      return true;
    }
  }
  return false;
}

bool is_lambda(const Scan* scan) {
  return (Node::root(scan->file) / scan->detector / "description").text().starts_with("Lambda");
}

}  // namespace

void join_lambda_modules(std::vector<Scan>& scans, const Trust& trust) {
  std::map<std::string, std::vector<const Scan*>> members;
  std::map<std::string, std::set<std::string>> modules;
  for (const Scan& scan : scans) {
    if (const auto name = module_name(scan)) {
      members[name->series].push_back(&scan);
      modules[name->series].insert(name->module);
    }
  }
  std::erase_if(members, [&](const auto& series) {
    if (std::ranges::none_of(series.second, is_lambda)) return true;
    const bool is_alone = modules[series.first].size() < 2;
    if (!trust.numbering && !(is_alone && is_chosen(*series.second[0]))) {
      expect_all_modules(modules[series.first], *series.second[0]);
    }
    return is_alone;
  });
  if (members.empty()) return;

  std::vector<Scan> result;
  for (const Scan& scan : scans) {
    const auto name = module_name(scan);
    const auto series = name ? members.find(name->series) : members.end();
    if (series == members.end()) {
      result.push_back(scan);
    } else if (series->second[0] == &scan) {
      result.push_back(join(series->second, modules[series->first].size()));
    }
  }
  scans = std::move(result);
}

}  // namespace ringsum::hdf5
