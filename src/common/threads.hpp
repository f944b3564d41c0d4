// Starting threads where the system may refuse them.
#pragma once

#include <new>
#include <system_error>
#include <thread>
#include <utility>

#include "ringsum/error.hpp"

namespace ringsum {

// False if one more thread's stack would leave little of a limited address space to work in.
bool can_afford_thread();

// For a thread that the work can do without. It is not joinable if it was not started.
template <class Body>
std::jthread try_thread(Body&& body) try {
  return can_afford_thread() ? std::jthread(std::forward<Body>(body)) : std::jthread();
} catch (const std::system_error&) {
  return {};
} catch (const std::bad_alloc&) {
  return {};
}

// Throws RunError.
template <class Body>
std::jthread start_thread(Body&& body) try {
  return std::jthread(std::forward<Body>(body));
} catch (const std::system_error& error) {
  throw RunError("cannot start a thread: " + error.code().message() +
                 "; raise the limit on processes (ulimit -u) or on memory (ulimit -v)");
}

}  // namespace ringsum
