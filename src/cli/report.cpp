#include "cli/report.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "output/file.hpp"
#include "output/sink.hpp"
#include "ringsum/error.hpp"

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

Json job_json(const JobResult& job) {
  const Summary& summary = job.summary;
  return {{"output", job.output.string()},
          {"scans", job.scans},
          {"action", name(job.action)},
          {"reason", text_or_null(job.reason)},
          {"shortfalls", job.shortfalls},
          {"error", text_or_null(summary.error)},
          {"frames", summary.frames},
          {"frames_ok", summary.frames_ok},
          {"frames_failed", summary.frames_failed},
          {"frames_not_done", summary.frames_not_done()},
          {"frames_resumed", summary.frames_resumed}};
}

template <class Value>
Json value_or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json energy_json(const Energy& energy, int64_t frames) {
  if (energy.parts.empty()) return nullptr;
  Json parts = Json::array();
  for (const EnergyPart& part : energy.parts) {
    const bool measured = part.not_measured.empty();
    parts.push_back({{"part", part.part},
                     {"source", part.source},
                     {"joules", measured ? Json(part.joules) : Json()},
                     {"seconds", measured ? Json(part.seconds) : Json()},
                     {"not_measured", text_or_null(part.not_measured)}});
  }
  const std::optional<double> joules = energy.joules();
  return {{"joules", value_or_null(joules)},
          {"joules_per_frame", joules && frames > 0 ? Json(*joules / frames) : Json()},
          {"parts", parts}};
}

Json rate_json(const Rate& rate, double bytes_per_frame) {
  const double bytes = rate.frames_per_second * bytes_per_frame;
  return {{"device", rate.device},
          {"kernel", text_or_null(rate.kernel)},
          {"stage", rate.stage},
          {"threads", rate.threads},
          {"frames_per_second", rate.frames_per_second},
          {"bytes_per_second", rate.stage == "write" ? Json() : Json(bytes)},
          {"energy", rate.energy ? energy_json(*rate.energy, rate.energy_frames) : Json()}};
}

Json stages_json(const std::optional<StageSeconds>& seconds) {
  if (!seconds) return nullptr;
  return {{"read", value_or_null(seconds->read)},
          {"decode", seconds->decode},
          {"integrate", seconds->integrate},
          {"write", seconds->write}};
}

std::string report_text(const Json& report) {
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

// Opening such a file again would empty the log that the stream may be appended to.
std::FILE* standard_stream(const std::filesystem::path& path) {
  if (names_file(path, STDOUT_FILENO)) return stdout;
  return names_file(path, STDERR_FILENO) ? stderr : nullptr;
}

bool is_pipe_or_terminal(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_fifo(path, ignored) ||
         std::filesystem::is_character_file(path, ignored);
}

bool is_report(const std::filesystem::path& path) {
  const auto top_level_only = [](int depth, Json::parse_event_t, const Json&) { return depth < 2; };
  const Json json = Json::parse(std::ifstream(path), top_level_only, false);
  return json.contains("setup_seconds") &&
         ((json.contains("frames_ok") && json.contains("exit_status")) ||
          (json.contains("rates") && json.contains("limit")));
}

}  // namespace

const char* status_name(FrameStatus status) {
  constexpr std::array names = {"integrated",   "missing",   "damaged", "bad_monitor",
                                "not_yet_done", "saturated", "overrun", "partial"};
  return names.at(static_cast<size_t>(status));
}

void check_report(const std::filesystem::path& path) {
  if (standard_stream(path) != nullptr || is_pipe_or_terminal(path)) return;
  check_writable(path, IfPresent::overwrite);
  // Or `--report scan_*.edf`, with the report's name forgotten, would destroy the first frame.
  if (std::filesystem::exists(path) && !std::filesystem::is_empty(path) && !is_report(path)) {
    refuse_to_replace(path, "it is not a report");
  }
}

std::string run_report(const Summary& summary, const Energy& energy, int exit_status,
                       std::span<const JobResult> jobs) {
  const int64_t frames_now = summary.frames_ok - summary.frames_resumed;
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
                 {"overloads", summary.overloads},
                 {"seconds", summary.seconds},
                 {"setup_seconds", summary.setup_seconds},
                 {"device_reason", summary.device_reason},
                 {"numa_nodes", summary.numa_nodes},
                 {"devices", Json::array()},
                 {"energy", energy_json(energy, frames_now)},
                 {"failures", Json::array()}};
  for (const DeviceUse& device : summary.devices) report["devices"].push_back(device_json(device));
  for (const Failure& failure : summary.failures) {
    report["failures"].push_back(failure_json(failure));
  }
  for (const JobResult& job : jobs) report["jobs"].push_back(job_json(job));
  return report_text(report);
}

std::string live_report(const LiveScan& scan, int exit_status) {
  const Latency& latency = scan.latency;
  Json report = {{"event", "scan"},
                 {"scan", scan.number},
                 {"name", scan.name},
                 {"output", text_or_null(scan.refusal.empty() ? scan.output.string() : "")},
                 {"refusal", text_or_null(scan.refusal)},
                 {"up_to_date", scan.was_up_to_date},
                 {"interrupted", scan.was_interrupted},
                 {"latency", nullptr}};
  if (latency.rows > 0) {
    report["latency"] = {{"rows", latency.rows},
                         {"median", latency.median},
                         {"percentile_99", latency.percentile_99},
                         {"longest", latency.longest}};
  }
  report.update(Json::parse(run_report(scan.summary, {}, exit_status)));
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string bench_report(const BenchResult& result) {
  const Limit limit = result.limit();
  Json report = {
      {"version", program_version},
      {"input",
       {{"name", result.input},
        {"frames", result.frames},
        {"shape", {result.shape.rows, result.shape.columns}},
        {"bytes_per_frame", result.bytes_per_frame}}},
      {"setup_seconds", result.setup_seconds},
      {"rates", Json::array()},
      {"stages", stages_json(result.stage_seconds())},
      {"limit", {{"device", limit.device}, {"stage", limit.stage}, {"words", limit.words}}},
      {"not_measured", Json::array()}};
  for (const Rate& rate : result.rates)
    report["rates"].push_back(rate_json(rate, result.bytes_per_frame));
  for (const Omission& omission : result.omissions) {
    report["not_measured"].push_back({{"what", omission.what}, {"reason", omission.reason}});
  }
  return report_text(report);
}

void save_report(const std::filesystem::path& path, const std::string& report) try {
  const std::string text = report + '\n';
  if (std::FILE* stream = standard_stream(path)) {
    if (std::fputs(text.c_str(), stream) < 0 || std::fflush(stream) != 0) fail_to("write", path);
  } else if (is_pipe_or_terminal(path)) {
    if (!(std::ofstream(path) << text << std::flush)) fail_to("write", path);
  } else {
    // The jobs of an array may all name one report.
    const OutputLock lock(path, OutputLock::IfHeld::wait);
    check_report(path);
    write_whole(path, text);
    sync_folder_of(path);
  }
} catch (const InputError& error) {
  throw RunError(error.what());  // the work is done by now
}

}  // namespace ringsum
