#include "run/info.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/names.hpp"
#include "run/check_series.hpp"
#include "source/files/series.hpp"
#include "source/hdf5/bliss.hpp"

namespace ringsum {
namespace {

using InfoJson = nlohmann::ordered_json;

// Of each list, for people; the JSON has everything.
constexpr size_t most_lines = 12;

// What the series gives only on request, or by throwing.
struct Findings {
  std::vector<std::string> notices;
  std::optional<StatedGeometry> geometry;
  std::string no_geometry;  // why not
  std::vector<std::string> value_names;
  std::vector<std::string> geometry_changes;
  std::string refusal;
  bool only_needs_choice = false;  // the inputs are sound, and the refusal says how to take them
  std::vector<ListedScan> listed;
  int64_t masked_pixels = 0;
  int64_t lost_frames = 0;
};

void examine(const Series& series, Trust trust, Findings& findings) {
  findings.refusal = series.refusal();
  for (const GeometryChange& change : series.geometry_changes({0, 1, series.frames()})) {
    findings.geometry_changes.push_back(change.text);
    if (findings.refusal.empty() && !trust.geometry) findings.refusal = refusal_of(change);
  }
  try {
    findings.geometry = series.geometry();
  } catch (const InputError& error) {
    findings.no_geometry = error.what();
  }
  for (const FrameValues& values : series.motors_and_counters()) {
    findings.value_names.push_back(values.name);
  }
  const Mask mask = series.pixel_mask();
  findings.masked_pixels = std::ranges::count(mask.values, 1);
  for (const Hole& hole : series.holes()) findings.lost_frames += hole.frames;
}

InfoJson or_null(const std::string& text) { return text.empty() ? InfoJson() : InfoJson(text); }
InfoJson or_null(double bound) { return std::isfinite(bound) ? InfoJson(bound) : InfoJson(); }

InfoJson as_json(const StatedGeometry& g) {
  return {{"origin", g.origin},
          {"distance", g.distance},
          {"poni1", g.poni1},
          {"poni2", g.poni2},
          {"rot1", g.rot1},
          {"rot2", g.rot2},
          {"rot3", g.rot3},
          {"pixel1", g.detector.pixel1},
          {"pixel2", g.detector.pixel2},
          {"orientation", g.detector.orientation},
          {"wavelength", or_null(g.wavelength.value_or(NAN))}};
}

InfoJson as_json(const Scan& scan) {
  InfoJson masks = InfoJson::array();
  for (const MaskPlace& mask : scan.masks)
    masks.push_back(mask.file.string() + "::" + mask.dataset);
  return {{"file", scan.file.string()},
          {"dataset", or_null(scan.dataset)},
          {"frames", scan.frames()},
          {"channels", scan.channels},
          {"channel", or_null(scan.channel)},
          {"underload", or_null(scan.bounds.lowest_valid)},
          {"saturation", or_null(scan.bounds.highest_valid)},
          {"masks", masks}};
}

InfoJson as_json(const SourcePart& part, const Store& store) {
  return {{"file", part.file.string()},
          {"dataset", or_null(part.dataset)},
          {"first_frame", part.first_frame},
          {"frames", part.frames},
          {"pixel_type", or_null(store.pixel_type)},
          {"codec", or_null(store.codec)}};
}

InfoJson as_json(const Hole& hole) {
  return {{"first_frame", hole.first_frame},
          {"frames", hole.frames},
          {"status", hole.fault->status == FrameStatus::missing ? "missing" : "damaged"},
          {"file", hole.store->file.string()},
          {"cause", hole.fault->cause}};
}

InfoJson as_json(const std::vector<ListedScan>& scans) {
  InfoJson list = InfoJson::array();
  for (const ListedScan& scan : scans) {
    list.push_back({{"name", scan.name},
                    {"number", scan.number},
                    {"title", or_null(scan.title)},
                    {"start_time", or_null(scan.start_time)},
                    {"cameras", scan.cameras},
                    {"frames", scan.frames},
                    {"state", name(scan.state)},
                    {"folder", scan.folder.string()},
                    {"stem", scan.stem},
                    {"refusal", or_null(scan.refusal)}});
  }
  return list;
}

// Names in files need not be UTF-8.
std::string dumped(const InfoJson& all) {
  return all.dump(2, ' ', false, InfoJson::error_handler_t::replace) + '\n';
}

std::string info_as_json(const Series& series, const Findings& findings) {
  InfoJson inputs = InfoJson::array(), parts = InfoJson::array(), gaps = InfoJson::array(),
           slow_paths = InfoJson::array();
  for (const Scan& scan : series.scans()) inputs.push_back(as_json(scan));
  for (size_t i = 0; i < series.parts().size(); ++i) {
    parts.push_back(as_json(series.parts()[i], *series.stores()[i]));
  }
  InfoJson scans = InfoJson::array();
  for (const ScanSpan& scan : series.scan_spans()) {
    scans.push_back({{"name", scan.name},
                     {"first_frame", scan.first_frame},
                     {"frames", scan.frames},
                     {"title", or_null(scan.title)},
                     {"start_time", or_null(scan.start_time)}});
  }
  for (const Hole& hole : series.holes()) gaps.push_back(as_json(hole));
  for (const SlowPath& slow_path : series.slow_paths()) slow_paths.push_back(describe(slow_path));
  const InfoJson all = {{"frames", series.frames()},
                        {"frames_lost", findings.lost_frames},
                        {"shape", {series.shape().rows, series.shape().columns}},
                        {"inputs", inputs},
                        {"scans", scans},
                        {"scan_list", as_json(findings.listed)},
                        {"parts", parts},
                        {"gaps", gaps},
                        {"fast_path", slow_paths.empty()},
                        {"fast_path_problems", slow_paths},
                        {"masked_pixels", findings.masked_pixels},
                        {"geometry", findings.geometry ? as_json(*findings.geometry) : InfoJson()},
                        {"geometry_problem", or_null(findings.no_geometry)},
                        {"geometry_changes", findings.geometry_changes},
                        {"motors_and_counters", findings.value_names},
                        {"notices", findings.notices},
                        {"refusal", or_null(findings.refusal)}};
  return dumped(all);
}

void add_lines(std::string& text, std::string_view label, const std::vector<std::string>& lines,
               size_t most = most_lines) {
  for (size_t i = 0; i < std::min(lines.size(), most); ++i) {
    std::string line = lines[i];
    // A file's own text must not steer the terminal.
    std::ranges::replace_if(
        line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    text += fmt::format("{:<11}{}\n", i == 0 ? label : "", line);
  }
  if (lines.size() > most) {
    text += fmt::format("{:<11}and {} more, which --json lists\n", "", lines.size() - most);
  }
}

template <class Items, class Describe>
void add_each(std::string& text, std::string_view label, const Items& items,
              const std::string& if_none, const Describe& describe_item) {
  std::vector<std::string> lines;
  lines.reserve(items.size());
  for (const auto& item : items) lines.push_back(describe_item(item));
  add_lines(text, label, lines.empty() ? std::vector{if_none} : lines);
}

std::string frames_text(int64_t frames) {
  return fmt::format("{} frame{}", frames, frames == 1 ? "" : "s");
}

std::string scan_line(const Scan& scan) {
  std::string line = scan.name() + ": " + frames_text(scan.frames());
  if (!scan.channel.empty()) line += ", channel " + scan.channel;
  if (scan.channels.size() > 1) line += fmt::format(" (of {})", fmt::join(scan.channels, ", "));
  const PixelFormat& bounds = scan.bounds;
  if (std::isfinite(bounds.lowest_valid))
    line += fmt::format(", valid from {}", bounds.lowest_valid);
  if (std::isfinite(bounds.highest_valid))
    line += fmt::format(", valid up to {}", bounds.highest_valid);
  return line;
}

std::vector<std::string> geometry_lines(const Findings& findings) {
  if (!findings.geometry) return {findings.no_geometry};
  const StatedGeometry& g = *findings.geometry;
  return {"from " + g.origin,
          fmt::format("distance {:g} m, poni1 {:g} m, poni2 {:g} m", g.distance, g.poni1, g.poni2),
          fmt::format("rot1 {:g}, rot2 {:g}, rot3 {:g} rad, orientation {}", g.rot1, g.rot2, g.rot3,
                      g.detector.orientation),
          fmt::format("pixels {:g} x {:g} um, {}", g.detector.pixel1 * 1e6, g.detector.pixel2 * 1e6,
                      g.wavelength ? fmt::format("wavelength {:g} angstrom", *g.wavelength * 1e10)
                                   : "no wavelength")};
}

std::string mask_line(const Series& series, const Findings& findings) {
  const std::vector<MaskPlace>& masks = series.scans()[0].masks;
  if (masks.empty() && findings.masked_pixels == 0) return "none";
  return fmt::format(
      "{} pixels{}", findings.masked_pixels,
      masks.empty() ? "" : ", from " + masks[0].file.string() + "::" + masks[0].dataset);
}

std::vector<std::string> wrapped(const std::vector<std::string>& names) {
  constexpr size_t width = 85;
  std::vector<std::string> lines;
  for (const std::string& name : names) {
    if (lines.empty() || lines.back().size() + name.size() >= width) {
      lines.push_back(name);
    } else {
      lines.back() += " " + name;
    }
  }
  return lines;
}

// An image file is an input too, so a series of those is only summed up.
void add_storage(std::string& text, const Series& series) {
  const auto how = [&](const SourcePart& part) {
    const Store& store = *series.stores()[&part - series.parts().data()];
    return store.codec.empty() ? "absent" : store.pixel_type + ", codec " + store.codec;
  };
  const auto is_hdf5 = [](const SourcePart& part) { return !part.dataset.empty(); };
  if (series.parts().size() < 2 || std::ranges::any_of(series.parts(), is_hdf5)) {
    return add_each(text, "Stored in", series.parts(), "nothing", [&](const SourcePart& part) {
      return fmt::format("{}: {}, {}", series.stores()[&part - series.parts().data()]->name(),
                         frames_text(part.frames), how(part));
    });
  }
  std::map<std::string, int64_t> frames;
  for (const SourcePart& part : series.parts()) frames[how(part)] += part.frames;
  add_each(text, "Stored as", frames, "", [](const auto& kind) {
    return fmt::format("{}: {}", kind.first, frames_text(kind.second));
  });
}

// A table for each file or folder.
void add_scan_list(std::string& text, const std::vector<ListedScan>& scans) {
  std::vector<std::string> lines, choices, refusals;
  std::string place;
  for (const ListedScan& scan : scans) {
    if (const std::string own = scan.folder / scan.stem; std::exchange(place, own) != own) {
      lines.push_back(own);
      lines.emplace_back("  scan  frames  state       cameras       title");
    }
    const std::string cameras = fmt::format("{}", fmt::join(scan.cameras, ","));
    lines.emplace_back(fmt::format("{:6}{:8}  {:<12}{:<13} {}", scan.number, scan.frames,
                                   name(scan.state), cameras.empty() ? "-" : cameras, scan.title));
    if (!scan.refusal.empty())
      (scan.cameras.size() > 1 ? choices : refusals).push_back(scan.refusal);
  }
  add_lines(text, "Scan list", lines, lines.size());
  add_lines(text, "Cameras", choices);
  add_lines(text, "Refused", refusals);
}

std::string info_as_text(const Series& series, const Findings& findings) {
  std::string text;
  const std::string lost = findings.lost_frames > 0 ? fmt::format(", {} of them missing or damaged",
                                                                  findings.lost_frames)
                                                    : "";
  add_lines(text, "Frames",
            {fmt::format("{} of {} pixels{}", series.frames(), to_string(series.shape()), lost)});
  add_each(text, "Inputs", series.scans(), "", scan_line);
  if (const std::vector<ScanSpan> scans = series.scan_spans(); scans.size() > 1) {
    add_each(text, "Scans", scans, "", [](const ScanSpan& scan) {
      return fmt::format("{} from frame {}, beginning with {}", frames_text(scan.frames),
                         scan.first_frame, scan.name);
    });
  }
  add_storage(text, series);
  const auto in_words = [](const auto& item) { return describe(item); };
  add_each(text, "Gaps", series.holes(), "none; frames are checked only when they are read",
           in_words);
  const bool readable = findings.lost_frames < series.frames();
  add_each(text, "Fast path", series.slow_paths(), readable ? "yes" : "unknown", in_words);
  add_lines(text, "Mask", {mask_line(series, findings)});
  add_lines(text, "Geometry", geometry_lines(findings));
  add_lines(text, "Changes", findings.geometry_changes);
  add_lines(text, "Per frame", wrapped(findings.value_names));
  add_lines(text, "Notices", findings.notices);
  add_scan_list(text, findings.listed);
  // Its further lines repeat the gaps.
  const std::string& refusal = findings.refusal;
  if (!refusal.empty()) add_lines(text, "Refused", {refusal.substr(0, refusal.find("\n  "))});
  return text;
}

std::string info_of(const Series& series, Trust trust, Findings& findings, InfoFormat format) {
  examine(series, trust, findings);
  return format == InfoFormat::json ? info_as_json(series, findings)
                                    : info_as_text(series, findings);
}

std::unique_ptr<ScanList> list_if_any(const SourceOptions& options, const Notify& notify) try {
  return std::make_unique<ScanList>(options, notify, notify);
} catch (const InputError&) {
  return nullptr;
}

// Those without images too, each in its place.
std::vector<ListedScan> all_scans(const ScanList& list) {
  std::vector<ListedScan> scans = list.scans();
  scans.insert(scans.end(), list.skipped().begin(), list.skipped().end());
  std::ranges::stable_sort(scans, [](const ListedScan& a, const ListedScan& b) {
    const std::string first = a.folder / a.stem, second = b.folder / b.stem;
    return first == second ? a.number < b.number : natural_less(first, second);
  });
  return scans;
}

std::string info_of(const ScanList& list, Trust trust, Findings& findings, InfoFormat format) {
  findings.listed = all_scans(list);
  if (list.scans().size() == 1) {
    const Notify keep = [&](const std::string& text) { findings.notices.push_back(text); };
    try {
      const size_t only[] = {0};
      return info_of(static_cast<const Series&>(*list.open(only, keep, keep)), trust, findings,
                     format);
    } catch (const ChoiceNeeded& error) {
      findings.refusal = error.what();
      findings.only_needs_choice = true;
    } catch (const InputError& error) {
      findings.only_needs_choice = false;
      findings.refusal = error.what();
    }
  }
  int64_t frames = 0;
  for (const ListedScan& scan : list.scans()) frames += scan.frames;
  if (format == InfoFormat::json) {
    return dumped({{"frames", frames},
                   {"scan_list", as_json(findings.listed)},
                   {"notices", findings.notices},
                   {"refusal", or_null(findings.refusal)}});
  }
  std::string text;
  add_lines(text, "Frames", {fmt::format("{} in {} scans", frames, list.scans().size())});
  add_scan_list(text, findings.listed);
  add_lines(text, "Notices", findings.notices);
  if (!findings.refusal.empty())
    add_lines(text, findings.only_needs_choice ? "Usage" : "Refused",
              {findings.refusal.substr(0, findings.refusal.find("\n  "))});
  return text;
}

}  // namespace

std::string describe_inputs(const SourceOptions& options, InfoFormat format) {
  Findings findings;
  const Notify keep = [&](const std::string& text) { findings.notices.push_back(text); };
  const Notify ignore = [](const std::string&) {};
  if (options.lists_scans())
    return info_of(ScanList(options, keep, keep), options.trust, findings, format);
  InputSurvey found;
  try {
    found = survey(options, keep, keep);
  } catch (const ChoiceNeeded&) {
    // The choice may be one among scans, and listing those is the answer.
    const std::unique_ptr<ScanList> list = list_if_any(options, keep);
    const auto has_cameras = [](const ListedScan& scan) { return !scan.cameras.empty(); };
    if (!list || std::ranges::none_of(list->scans(), has_cameras)) throw;
    if (list->scans().size() < 2 && !hdf5::bliss_name(hdf5::name_in(list->scans()[0].name))) throw;
    findings.refusal =
        "an output's name with {scan} gives each scan a result; one series needs --camera or "
        "--scans";
    findings.only_needs_choice = true;
    return info_of(*list, options.trust, findings, format);
  }
  if (hdf5::bliss_name(found.scans[0].entry)) {
    if (const auto list = list_if_any(options, ignore)) findings.listed = all_scans(*list);
  }
  return info_of(Series(std::move(found), options.trust), options.trust, findings, format);
}

}  // namespace ringsum
