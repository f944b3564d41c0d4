// The library's Observer, in Python's terms.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "python/binding.hpp"

namespace ringsum::python {

// Passes on what the library says, to a ringsum._listener.Listener. Messages can come while the
// library holds a lock, when taking the GIL could deadlock, so they wait for the next progress.
class Relay {
 public:
  explicit Relay(nb::handle listener) : listener_(listener) {}

  // Calls `work(observer)` without the GIL.
  template <class Work>
  auto run(const Work& work) {
    Observer observer;
    observer.notify = [this](const std::string& text) { messages_.emplace_back("notify", text); };
    observer.warn = [this](const std::string& text) { messages_.emplace_back("warn", text); };
    observer.progress = [this](Progress progress) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      deliver();
      listener_.attr("progress")(progress.done, progress.total);
    };
    try {
      auto result = [&] {
        const nb::gil_scoped_release released;
        return work(observer);
      }();
      deliver();
      return result;
    } catch (const std::runtime_error&) {
      deliver();
      throw;
    }
  }

  // With the GIL.
  void deliver() {
    for (const auto& [method, text] : std::exchange(messages_, {})) {
      listener_.attr(method)(to_str(text));
    }
  }

 private:
  nb::handle listener_;
  std::vector<std::pair<const char*, std::string>> messages_;
};

}  // namespace ringsum::python
