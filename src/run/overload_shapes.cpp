#include "run/overload_shapes.hpp"

#include <algorithm>
#include <bit>
#include <compare>
#include <utility>

#include "engine/engine.hpp"

namespace ringsum {
namespace {

// In pixels.
constexpr int64_t shortest_gap = 256;
constexpr int64_t shortest_module = 64;
constexpr int64_t shortest_arc = 20;

// Part of a row, or of a column.
struct OverloadRun {
  int64_t line, first, end;
  auto operator<=>(const OverloadRun&) const = default;  // NOLINT(modernize-use-nullptr)
};

std::vector<OverloadRun> runs_of(const std::vector<uint32_t>& pixels, int64_t line_length) {
  std::vector<OverloadRun> runs;
  for (const int64_t pixel : pixels) {
    const int64_t line = pixel / line_length, place = pixel % line_length;
    if (runs.empty() || runs.back().line != line || runs.back().end != place) {
      runs.push_back({line, place, place});
    }
    ++runs.back().end;
  }
  return runs;
}

// A module has the same run some lines away, and a gap has none there. A disc has another one.
bool is_straight(const OverloadRun& run, const std::vector<OverloadRun>& runs) {
  const int64_t length = run.end - run.first, middle = run.first + length / 2;
  if (length < shortest_module) return false;
  bool is_alone = true;
  for (const int64_t line : {run.line - shortest_module / 2, run.line + shortest_module / 2}) {
    const auto after = std::ranges::lower_bound(runs, OverloadRun{line, middle + 1, 0});
    if (after == runs.begin() || after[-1].line != line || after[-1].end <= middle) continue;
    if (after[-1] == OverloadRun{line, run.first, run.end}) return true;
    is_alone = false;
  }
  return is_alone && length >= shortest_gap;
}

std::vector<uint32_t> gaps_along(bool rows, std::vector<uint32_t> pixels, const Plan& plan) {
  const Shape frame = plan.frame;
  const int64_t line_length = rows ? frame.columns : frame.rows;
  if (!rows) {
    for (uint32_t& pixel : pixels) {
      pixel = uint32_t(pixel % frame.columns * frame.rows + pixel / frame.columns);
    }
    std::ranges::sort(pixels);
  }
  const std::vector<OverloadRun> runs = runs_of(pixels, line_length);
  std::vector<uint32_t> in_gaps;
  for (const OverloadRun& run : runs) {
    const auto pixel_at = [&](int64_t place) {
      return rows ? run.line * frame.columns + place : place * frame.columns + run.line;
    };
    const auto is_integrated = [&](int64_t place) {
      return place >= 0 && place < line_length &&
             (plan.active[pixel_at(place) / 64] >> pixel_at(place) % 64 & 1) != 0;
    };
    const bool crosses =
        run.end - run.first > 1 && !is_integrated(run.first - 1) && !is_integrated(run.end);
    if (!crosses && !is_straight(run, runs)) continue;
    for (int64_t place = run.first; place < run.end; ++place) in_gaps.push_back(pixel_at(place));
  }
  return in_gaps;
}

}  // namespace

std::vector<uint32_t> without_gaps(const std::vector<uint32_t>& pixels, const Plan& plan) {
  std::vector<uint32_t> rest = pixels;
  for (const bool rows : {true, false}) {
    std::vector<uint32_t> in_gaps = gaps_along(rows, pixels, plan);
    std::ranges::sort(in_gaps);
    std::erase_if(rest, [&](uint32_t pixel) { return std::ranges::binary_search(in_gaps, pixel); });
  }
  // No detector is all gaps.
  int64_t integrated = 0;
  for (int64_t word = 0; 64 * word < plan.pixels(); ++word) {
    integrated += std::popcount(plan.active[word]);
  }
  return 10 * (std::ssize(pixels) - std::ssize(rest)) > 9 * integrated ? pixels : rest;
}

std::optional<uint32_t> find_arc(const std::vector<uint32_t>& pixels, int64_t columns) {
  struct Patch {
    size_t joined_to;  // itself, or a later one
    int64_t top, left, right, pixels;
  };
  const std::vector<OverloadRun> runs = runs_of(pixels, columns);
  std::vector<Patch> patches;  // one starts with each run, and takes in those that touch it above
  size_t above = 0;
  for (const OverloadRun& run : runs) {
    const size_t own = patches.size();
    Patch patch{own, run.line, run.first, run.end, run.end - run.first};
    patches.push_back(patch);
    while (std::pair(runs[above].line, runs[above].end) < std::pair(run.line - 1, run.first)) {
      ++above;
    }
    for (size_t at = above; runs[at].line < run.line && runs[at].first <= run.end; ++at) {
      for (size_t link = at; link != own;) {
        Patch& other = patches[link];
        const size_t next = std::exchange(other.joined_to, own);
        if (next == link) {
          patch = {own, std::min(patch.top, other.top), std::min(patch.left, other.left),
                   std::max(patch.right, other.right), patch.pixels + other.pixels};
        }
        link = next == link ? own : next;
      }
    }
    patches.back() = patch;
  }
  for (size_t at = 0; at < patches.size(); ++at) {
    const Patch& patch = patches[at];
    const int64_t height = runs[at].line + 1 - patch.top, width = patch.right - patch.left;
    if (patch.joined_to == at && patch.pixels >= fewest_harmful_overloads &&
        std::max(height, width) >= shortest_arc && std::min(height, width) >= shortest_arc / 4 &&
        2 * patch.pixels < height * width) {
      return uint32_t(runs[at].line * columns + runs[at].first);
    }
  }
  return std::nullopt;
}

}  // namespace ringsum
