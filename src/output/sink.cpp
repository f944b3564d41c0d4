#include "output/sink.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "common/text.hpp"
#include "output/destination.hpp"
#include "output/nexus_arrays.hpp"
#include "output/nexus_output.hpp"
#include "output/nexus_parts.hpp"
#include "output/text_sink.hpp"
#include "ringsum/error.hpp"

namespace ringsum {

namespace fs = std::filesystem;

namespace {

struct FormatFacts {
  OutputFormat format;
  std::string_view extension;
  std::string_view assumed_unit;
};

constexpr FormatFacts format_facts[] = {
    {OutputFormat::nexus, ".h5", ""},       {OutputFormat::nexus, ".hdf5", ""},
    {OutputFormat::nexus, ".nxs", ""},      {OutputFormat::xy, ".xy", "2th_deg"},  // GSAS-II, TOPAS
    {OutputFormat::xye, ".xye", "2th_deg"}, {OutputFormat::fxye, ".fxye", "2th_deg"},
    {OutputFormat::chi, ".chi", "2th_deg"}, {OutputFormat::qye, ".qye", "q_A^-1"},
    {OutputFormat::esg, ".esg", "2th_deg"},  // MAUD
    {OutputFormat::dat, ".dat", "q_A^-1"},   // SasView
    {OutputFormat::csv, ".csv", ""},
};

const FormatFacts& facts_of(OutputFormat format) {
  return *std::ranges::find(format_facts, format, &FormatFacts::format);
}

}  // namespace

Rows Rows::slice(int64_t from, int64_t end, const Grouping& grouping) const {
  const auto of_rows = [&](auto values) {
    const int64_t each = std::ssize(values) / count;
    return values.subspan((from - first) * each, (end - from) * each);
  };
  const auto of_frames = [&](auto values) {
    return values.empty() ? values
                          : values.subspan(grouping.first_frame(from) - grouping.first_frame(first),
                                           grouping.first_frame(end) - grouping.first_frame(from));
  };
  return {from,
          end - from,
          of_rows(intensity),
          of_rows(errors),
          of_frames(statuses),
          of_frames(invalid_pixels),
          of_frames(causes),
          of_frames(overloads),
          of_rows(chunks)};
}

FrameStatus row_status(std::span<const FrameStatus> frames, bool skip_flagged) {
  const auto flagged = std::ranges::find_if(
      frames, [](FrameStatus status) { return status != FrameStatus::integrated; });
  if (flagged == frames.end()) return FrameStatus::integrated;
  if (!skip_flagged) return *flagged;
  if (std::ranges::count(frames, FrameStatus::not_yet_done) > 0) return FrameStatus::not_yet_done;
  return std::ranges::any_of(frames, is_in_row) ? FrameStatus::integrated : *flagged;
}

int32_t frames_used(std::span<const FrameStatus> frames, bool skip_flagged) {
  if (row_status(frames, skip_flagged) != FrameStatus::integrated) return 0;
  return static_cast<int32_t>(std::ranges::count_if(frames, is_in_row));
}

OutputFormat output_format(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  std::string known;
  for (const FormatFacts& facts : format_facts) {
    if (facts.extension == extension) return facts.format;
    if (facts.format != OutputFormat::nexus) known += fmt::format(" {}", facts.extension);
  }
  throw InputError(fmt::format(
      "the output's name, '{}', must end in .h5, .hdf5 or .nxs for NeXus, or for text in one of{}",
      path.string(), known));
}

std::string_view extension_of(OutputFormat format) { return facts_of(format).extension; }

std::vector<bool> wanted_chunks(const fs::path& path, const Description& description) {
  if (output_format(path) != OutputFormat::nexus) return {};
  return nexus::compressed_reductions(description);
}

std::vector<fs::path> output_files(const fs::path& path, const Description& description,
                                   const RowFacts& facts) {
  if (output_format(path) != OutputFormat::nexus) return text_files(path, description, facts);
  std::vector<fs::path> files;
  files.reserve(description.parts.count() + 1);
  for (int64_t part = 0; part < description.parts.count(); ++part) {
    files.push_back(nexus::part_file(path, description.parts, part));
  }
  files.push_back(path);
  return files;
}

std::vector<fs::path> earlier_output_files(const fs::path& path) {
  if (output_format(path) != OutputFormat::nexus) return earlier_text_files(path);
  return earlier_nexus_files(path);
}

std::string_view assumed_unit(OutputFormat format) { return facts_of(format).assumed_unit; }

void check_writable(const fs::path& file, IfPresent if_present) {
  std::error_code error, ignored;
  const fs::file_status status = fs::status(file, error);
  const fs::path folder = behind_links(file).parent_path();
  const auto refuse = [&](const std::string& reason) {
    throw InputError(fmt::format("cannot write {}: {}", file.string(), reason));
  };
  if (!fs::is_directory(folder, ignored)) refuse("its folder does not exist");
  if (access(folder.c_str(), W_OK) != 0) refuse("its folder is read-only");
  if (!fs::status_known(status)) refuse(error.message());
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status)) refuse("it exists, and is not a plain file");
  if (if_present == IfPresent::refuse) {
    refuse("it exists; --overwrite replaces it, and --resume finishes it");
  }
  if (access(file.c_str(), W_OK) != 0) refuse("it is read-only");
}

std::unique_ptr<Sink> open_sink(const fs::path& path, Description description,
                                const RowFacts& first, IfPresent if_present) {
  if (output_format(path) == OutputFormat::nexus) {
    check_writable(path, if_present);
    return open_nexus_sink(path, std::move(description), first, if_present);
  }
  for (const fs::path& file : text_files(path, description, first))
    check_writable(file, if_present);
  return open_text_sink(path, std::move(description), first, if_present);
}

}  // namespace ringsum
