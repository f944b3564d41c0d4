// Integrator.integrate_scans, for ringsum._scans.
#include "python/relay.hpp"

namespace ringsum::python {
namespace {

void list_jobs(ScanJobs* place, const Integrator& integrator, const nb::list& inputs,
               const nb::dict& settings, nb::handle listener) {
  const std::vector<std::string> names = from_list(inputs);
  Call call = call_from(settings);
  new (place) ScanJobs(Relay(listener).run([&](const Observer& observer) {
    call.observer = observer;
    return integrator.integrate_scans(names, call);
  }));
}

// None after the last.
nb::object next_job(ScanJobs& jobs, nb::handle listener) {
  const std::optional<JobResult> job =
      Relay(listener).run([&](const Observer& observer) { return jobs.next(observer); });
  if (!job) return nb::none();
  nb::dict fields;
  fields["output"] = to_str(job->output);
  fields["scans"] = to_list(job->scans);
  fields["action"] = name(job->action);
  fields["reason"] = to_str(job->reason);
  fields["shortfalls"] = to_list(job->shortfalls);
  fields["error"] = to_str(job->summary.error);
  fields["frames_failed"] = job->summary.frames_failed;
  add_summary(fields, job->summary);
  return fields;
}

}  // namespace

void bind_scans(nb::module_& module) {
  nb::class_<ScanJobs>(module, "ScanJobs")
      .def("__init__", list_jobs)
      .def("__len__", &ScanJobs::size)
      .def("next", next_job);
}

}  // namespace ringsum::python
