#include "bench/sample.hpp"

#include <fmt/format.h>

#include <set>

#include "bench/stages.hpp"
#include "common/limits.hpp"
#include "engine/cpu/expander.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// More than a processor's caches hold, and little enough to stay in the page cache.
constexpr size_t sample_bytes = size_t{512} << 20;
constexpr int64_t most_sample_frames = 2048;

}  // namespace

Sample::Sample(const Job& job, const Notify& warn) : source_(*job.source) {
  cpu::Expander expander(decoding_kernel(""), shape().pixels());
  size_t bytes = 0;
  int64_t unreadable = 0;
  std::string cause;
  for (int64_t frame = 0; frame < job.grouping.frames(); ++frame) {
    if (bytes >= sample_bytes || distinct_frames() == most_sample_frames) break;
    try {
      const EncodedFrame opened = source_.open_frame(job.number(frame), {});
      expander.expand({&opened, 1});
      bytes += opened.bytes->size();
      decodes_on_opening_ |= opened.bytes->held_bytes() > 0;
      numbers_.push_back(job.number(frame));
    } catch (const FrameError& error) {
      if (unreadable++ > 0) continue;
      const SourcePart& part = parts()[source_.origin(job.number(frame)).part];
      cause =
          fmt::format("frame {}, in {}: {}", job.number(frame), part.file.string(), error.what());
    }
  }
  if (numbers_.empty()) throw InputError("no frame can be read; " + cause);
  if (unreadable > 0) {
    warn(fmt::format("frames that cannot be read are left out ({}); {}", unreadable, cause));
  }
  weigh_files();
  if (!decodes_on_opening_)
    stored_bytes_per_frame_ = static_cast<double>(bytes) / distinct_frames();
}

std::optional<int64_t> Sample::promised_frames() const { return limits::frames; }

void Sample::weigh_files() {
  std::set<std::filesystem::path> seen;
  double bytes = 0;
  int64_t frames = 0;
  for (const SourcePart& part : parts()) {
    std::error_code missing;
    const auto size = std::filesystem::file_size(part.file, missing);
    if (missing) continue;
    frames += part.frames;
    if (!seen.insert(part.file).second) continue;
    data_files_.push_back(part.file);
    bytes += static_cast<double>(size);
  }
  stored_bytes_per_frame_ = bytes / std::max<int64_t>(frames, 1);
}

}  // namespace ringsum
