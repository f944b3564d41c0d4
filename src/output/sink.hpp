// Where integrated rows go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codec/row_chunks.hpp"
#include "output/description.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

// Consecutive rows, each with the bins of all the reductions, and what became of their frames.
struct Rows {
  int64_t first = 0;
  int64_t count = 0;
  std::span<const float> intensity;
  std::span<const float> errors;  // empty without an error model

  // For each frame.
  std::span<const FrameStatus> statuses;
  std::span<const int32_t> invalid_pixels;
  std::span<const std::string> causes;   // empty if every frame was integrated
  std::span<const int32_t> overloads{};  // of flagged frames too

  std::span<const RowChunks> chunks{};  // count x reductions, or empty

  // `row` counts in the job.
  std::span<const FrameStatus> statuses_of(int64_t row, const Grouping& grouping) const {
    return statuses.subspan(grouping.first_frame(row) - grouping.first_frame(first),
                            grouping.frames_in(row));
  }
  // Those from `from` to `end`, which count in the job.
  Rows slice(int64_t from, int64_t end, const Grouping& grouping) const;
};

// Whether the frame has gone into its row, if that has values.
inline bool is_in_row(FrameStatus status) {
  return status == FrameStatus::integrated || status == FrameStatus::partial;
}

// That of the row's first flagged frame, if there is one. With `skip_flagged`, one good frame makes
// a row good.
FrameStatus row_status(std::span<const FrameStatus> frames, bool skip_flagged);
// How many frames the row's values are the sum of.
int32_t frames_used(std::span<const FrameStatus> frames, bool skip_flagged);

class Sink {
 public:
  virtual ~Sink() = default;
  // For each row that it was opened with, whether an earlier run integrated it.
  virtual std::vector<bool> rows_done() const = 0;
  // For each reduction, whether Rows::chunks may stand in for its floats. Empty if for none.
  virtual std::vector<bool> wanted_chunks() const { return {}; }
  // Of what it found in an earlier run's files.
  virtual std::vector<std::string> warnings() const { return {}; }
  // Leaves its parts to other processes, and returns them. If there are any, it then takes rows
  // as RowsForMain makes them. Throws RunError.
  virtual PartsLayout hand_over_parts() { return {}; }
  // Adds rows, which may be written once it returns. One thread calls it, while others write
  // earlier rows; the last call may add none. Throws RunError, or InputError if a file is in the
  // way.
  virtual void grow(const RowFacts& /*facts*/) {}
  // Called by many threads at once, for different rows. When it returns, the rows outlive the
  // process; if it is cut short, no row that is not whole counts as done. Throws RunError.
  virtual void write(const Rows& rows) = 0;
  // Returns once the storage has the output, under its name. Throws RunError.
  virtual void close() = 0;
  // Of all the frames, those of earlier runs included. For use once the writing has ended.
  virtual int64_t overloads() const { return 0; }
};

// What to do about an output that exists. `resume` starts afresh if there is none.
enum class IfPresent { refuse, overwrite, resume };

enum class OutputFormat { nexus, xy, xye, dat, csv, fxye, chi, qye, esg };

// By the extension. Throws InputError.
OutputFormat output_format(const std::filesystem::path& path);
std::string_view extension_of(OutputFormat format);

// As Sink::wanted_chunks, of an output that need not be open.
std::vector<bool> wanted_chunks(const std::filesystem::path& path, const Description& description);

// Every file that these rows go to. The last is there once the output has been begun.
std::vector<std::filesystem::path> output_files(const std::filesystem::path& path,
                                                const Description& description,
                                                const RowFacts& facts);

// Those that an earlier run left under that name, if any.
std::vector<std::filesystem::path> earlier_output_files(const std::filesystem::path& path);

// The unit that the format's readers assume, as they heed no heading. Empty if there is none.
std::string_view assumed_unit(OutputFormat format);

// Throws InputError if `file` cannot be a new or replaced file, or exists and must not.
void check_writable(const std::filesystem::path& file, IfPresent if_present);

// Opens it with its first rows, which are all of a finished job's. Replaces only what ringsum
// wrote, or an empty file. Throws InputError, having changed nothing, or RunError.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& path, Description description,
                                const RowFacts& first, IfPresent if_present);

}  // namespace ringsum
