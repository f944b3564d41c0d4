// Standard error: messages, and a progress bar below them.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "ringsum/observer.hpp"

namespace ringsum {

class Console {
 public:
  Console();

  // Silences notes and progress.
  void set_quiet(bool quiet) { quiet_ = quiet; }

  void note(const std::string& text);
  void warning(const std::string& text);
  void error(const std::string& text);
  // A bar on a terminal, and otherwise a line now and then.
  void progress(Progress progress);
  // Likewise, for a run with no end in sight. It is logged only while `is_busy`.
  void status(const std::string& line, bool is_busy);

 private:
  using Clock = std::chrono::steady_clock;

  void print(const char* label, const std::string& text);

  bool is_terminal_;
  bool quiet_ = false;
  bool bar_shown_ = false;
  std::optional<Clock::time_point> first_progress_;
  int64_t done_at_first_ = 0;
  Clock::time_point last_logged_;
};

// Names from files must not start a message of their own or steer the terminal. An indented line
// continues a message, as in a list of choices.
std::string printable(std::string_view text);

// "1 frame", "2 frames".
std::string counted(int64_t count, const char* noun);

}  // namespace ringsum
