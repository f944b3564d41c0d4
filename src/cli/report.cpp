#include "cli/report.hpp"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "output/sink.hpp"

namespace ringsum {
namespace {

using Json = nlohmann::ordered_json;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json device_json(const DeviceUse& device) {
  return {{"name", device.name},
          {"kernel", device.kernel},
          {"threads", device.threads},
          {"frames", device.frames},
          {"rank", device.rank < 0 ? Json() : Json(device.rank)},
          {"failure", text_or_null(device.failure)}};
}

Json failure_json(const Failure& failure) {
  return {{"status", status_name(failure.status)},
          {"cause", failure.cause},
          {"file", failure.file.string()},
          {"dataset", failure.dataset},
          {"frames", failure.count},
          {"first_frame", failure.first_number},
          {"last_frame", failure.last_number},
          {"first_index", failure.first_index},
          {"last_index", failure.last_index}};
}

}  // namespace

const char* status_name(FrameStatus status) {
  constexpr std::array names = {"integrated", "missing", "damaged", "bad_monitor", "not_yet_done"};
  return names.at(static_cast<size_t>(status));
}

void check_report(const std::filesystem::path& path) {
  std::error_code ignored;
  // A pipe or /dev/stdout will do.
  if (std::filesystem::is_other(path, ignored)) return;
  check_writable(path, IfPresent::overwrite);
  // Or `--report scan_*.h5`, with the report's name forgotten, would destroy the first scan.
  const bool is_standard_stream = path == "/dev/stdout" || path == "/dev/stderr";
  if (char first = 0; !is_standard_stream && std::ifstream(path) >> first && first != '{') {
    throw InputError("cannot write " + path.string() + ": it exists, and is not a report");
  }
}

void write_report(const std::filesystem::path& path, const Summary& summary, int exit_status) {
  Json report = {{"version", program_version},
                 {"exit_status", exit_status},
                 {"error", text_or_null(summary.error)},
                 {"frames", summary.frames},
                 {"frames_ok", summary.frames_ok},
                 {"frames_failed", summary.frames_failed},
                 {"frames_not_done", summary.frames_not_done()},
                 {"frames_resumed", summary.frames_resumed},
                 {"rows", summary.rows},
                 {"rows_ok", summary.rows_ok},
                 {"seconds", summary.seconds},
                 {"setup_seconds", summary.setup_seconds},
                 {"device_reason", summary.device_reason},
                 {"numa_nodes", summary.numa_nodes},
                 {"devices", Json::array()},
                 {"failures", Json::array()}};
  for (const DeviceUse& device : summary.devices) report["devices"].push_back(device_json(device));
  for (const Failure& failure : summary.failures) {
    report["failures"].push_back(failure_json(failure));
  }
  std::ofstream stream(path);
  stream << report.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  stream.close();
  if (!stream) throw RunError("cannot write the report " + path.string());
}

}  // namespace ringsum
