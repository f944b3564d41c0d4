// The `image` command: what became of the frames, in words.
#include "image/image.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"

namespace ringsum {

int run_image(const Options& options, const ImageRequest& request, Console& console) {
  const Summary summary =
      reduce_to_image(nullptr, options, request, console_observer(console)).summary;
  tell_failures(summary, "", console);
  console.note(
      fmt::format("{}{} used in {:.2f} s, {:.1f} frames/s",
                  summary.frames_failed > 0 ? fmt::format("{} of ", summary.frames_ok) : "",
                  counted(summary.frames, "frame"), summary.seconds,
                  static_cast<double>(summary.frames) / summary.seconds));
  return summary.frames_failed > 0 ? exit_frames_lost : exit_ok;
}

}  // namespace ringsum
