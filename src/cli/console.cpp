#include "cli/console.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace ringsum {
namespace {

constexpr auto log_interval = std::chrono::seconds(30);
constexpr const char* erase_line = "\r\033[K";

// Unlike fmt::print, this does not end the run when no one is listening any more.
void emit(const std::string& text) { std::fputs(text.c_str(), stderr); }

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

int terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A line that wraps could not be drawn over.
std::string bar(Progress progress, const std::string& figures) {
  const int columns = terminal_columns() - 1;
  const int64_t width = std::min(30, columns - static_cast<int>(figures.size()) - 3);
  if (width < 5) return figures.substr(0, columns);
  const int64_t filled = width * progress.done / progress.total;
  return fmt::format("[{:.<{}}] {}", std::string(filled, '#'), width, figures);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (; !text.empty(); text.remove_prefix(1)) {
    const auto code = static_cast<unsigned char>(text[0]);
    const bool is_safe = (code >= 0x20 && code != 0x7f) || text.starts_with("\n  ");
    shown += is_safe ? std::string(1, text[0]) : fmt::format("\\x{:02x}", code);
  }
  return shown;
}

Console::Console() : is_terminal_(isatty(STDERR_FILENO) != 0), last_logged_(Clock::now()) {}

void Console::note(const std::string& text) {
  if (!quiet_) print("", text);
}

void Console::warning(const std::string& text) { print("warning: ", text); }

void Console::error(const std::string& text) { print("error: ", text); }

void Console::print(const char* label, const std::string& text) {
  emit(fmt::format("{}ringsum: {}{}\n", bar_shown_ ? erase_line : "", label, printable(text)));
  bar_shown_ = false;
}

void Console::progress(Progress progress) {
  if (quiet_) return;
  const Clock::time_point now = Clock::now();
  if (!first_progress_) {
    first_progress_ = now;
    done_at_first_ = progress.done;
  }
  std::string figures = fmt::format("{} of {} frames", progress.done, progress.total);
  if (progress.done > done_at_first_) {
    const double rate = static_cast<double>(progress.done - done_at_first_) /
                        std::chrono::duration<double>(now - *first_progress_).count();
    figures += fmt::format(", {:.0f} frames/s, {} left", rate,
                           clock_time(static_cast<double>(progress.total - progress.done) / rate));
  }
  if (is_terminal_) {
    emit(erase_line + bar(progress, figures));
    bar_shown_ = true;
  } else if (now - last_logged_ >= log_interval) {
    print("", figures);
    last_logged_ = now;
  }
}

void Console::status(const std::string& line, bool is_busy) {
  if (quiet_) return;
  if (is_terminal_) {
    emit(erase_line + line.substr(0, terminal_columns() - 1));
    bar_shown_ = true;
  } else if (is_busy && Clock::now() - last_logged_ >= log_interval) {
    print("", line);
    last_logged_ = Clock::now();
  }
}

std::string counted(int64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace ringsum
