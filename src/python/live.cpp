// Integrator.live, for ringsum._live.
#include "live/live.hpp"

#include <atomic>

#include "python/relay.hpp"

namespace ringsum::python {
namespace {

// Those that are None keep their defaults.
LiveOptions live_options_from(const nb::dict& given) {
  LiveOptions live;
  const auto has = [&](const char* key) { return !given[key].is_none(); };
  if (has("stop_after")) live.stop_after = nb::cast<int64_t>(given["stop_after"]);
  if (has("idle")) live.idle = nb::cast<double>(given["idle"]);
  if (has("max_frames")) live.max_frames = nb::cast<int64_t>(given["max_frames"]);
  if (has("sole_reader")) live.sole_reader = nb::cast<bool>(given["sole_reader"]);
  if (has("forward")) live.forward = from_str(given["forward"]);
  if (has("buffer")) live.buffer = size_in_bytes(from_str(given["buffer"]));
  return live;
}

// Calls the methods of a ringsum._live.Events.
LiveObserver observer_for(nb::handle events, Relay& relay) {
  const auto tell = [events, &relay](const char* method, const auto&... values) {
    const nb::gil_scoped_acquire gil;
    relay.deliver();
    [[maybe_unused]] const auto convert = []<class T>(const T& value) {
      if constexpr (std::is_arithmetic_v<T>) {
        return value;
      } else {
        return to_str(value);
      }
    };
    events.attr(method)(convert(values)...);
  };
  return {.ready = [tell] { tell("ready"); },
          .started = [tell](const LiveScan& scan) { tell("started", scan.output); },
          .ended = [tell](const LiveScan& scan) { tell("ended", scan.name, scan.refusal); },
          .status =
              [tell](const LiveStatus& status) {
                tell("status", status.frames_done, status.frames_lost, status.frames_waiting,
                     status.bytes_waiting, status.messages_discarded);
              }};
}

class LiveRun {
 public:
  // Returns why it could not go on, or "" if it ended or was stopped.
  nb::str run(const Integrator& integrator, const nb::list& inputs, const nb::dict& settings,
              const nb::dict& live_settings, nb::handle events) {
    const std::vector<std::string> names = from_list(inputs);
    const LiveOptions live = live_options_from(live_settings);
    Call call = call_from(settings);
    Relay relay(events);
    return to_str(relay.run([&](const Observer& observer) {
      call.observer = observer;
      call.observer.stop = &stop_;
      return integrator.live(names, live, call, observer_for(events, relay)).error;
    }));
  }

  void stop() { stop_ = true; }

 private:
  std::atomic<bool> stop_ = false;
};

}  // namespace

void bind_live(nb::module_& module) {
  nb::class_<LiveRun>(module, "LiveRun")
      .def(nb::init<>())
      .def("run", &LiveRun::run)
      .def("stop", &LiveRun::stop);
}

}  // namespace ringsum::python
