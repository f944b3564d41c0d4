// Where integrated rows go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/frame_status.hpp"
#include "output/description.hpp"

namespace ringsum {

// Consecutive rows, laid out as Axes says, and what became of their frames.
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
};

class Sink {
 public:
  virtual ~Sink() = default;
  // For each row, whether an earlier run integrated it.
  virtual std::vector<bool> rows_done() const = 0;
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

enum class OutputFormat { nexus, xy, xye, dat, csv };

// By the extension. Throws InputError.
OutputFormat output_format(const std::filesystem::path& path);

// Every file that the output consists of.
std::vector<std::filesystem::path> output_files(const std::filesystem::path& path,
                                                const Description& description);

// Those that an earlier run left under that name, if any.
std::vector<std::filesystem::path> earlier_output_files(const std::filesystem::path& path);

// The unit that the format's readers assume, as they heed no heading. Empty if there is none.
std::string_view assumed_unit(OutputFormat format);

// Throws InputError if `file` cannot be a new or replaced file, or exists and must not.
void check_writable(const std::filesystem::path& file, IfPresent if_present);

// Replaces only what ringsum wrote, or an empty file. `description` outlives the sink. Throws
// InputError, having changed nothing, or RunError.
std::unique_ptr<Sink> open_sink(const std::filesystem::path& path, const Description& description,
                                IfPresent if_present);

}  // namespace ringsum
