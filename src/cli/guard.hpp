// Guards a program against files that crash libhdf5 or send it into an endless loop.
//
// The process replaces itself with a new start of the same command, which refuses that file. So it
// keeps its number, its descriptors and its place in the job, and a sound run pays for no second
// process.
#pragma once

#include <atomic>

#include "cli/console.hpp"

namespace ringsum {

// First thing in main. After a restart it warns of the file that caused it.
void guard_with_restarts(char** argv, Console& console);

// For a program that cannot start again: it names the file, adds `remedy` and exits.
void guard_without_restarts(const char* remedy);

// Once `stop` is set, a crash or a loop ends the program instead.
void guard_until(const std::atomic<bool>* stop);

}  // namespace ringsum
