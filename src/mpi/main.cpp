// ringsum-mpi: `integrate` on many ranks. Every rank opens the inputs and builds the plan for
// itself. Rank 0 alone prints, writes the output and gives the exit status, and alone runs the
// other commands.
#include <fmt/format.h>
#include <zlib.h>

#include <chrono>
#include <thread>
#include <utility>

#include "cli/commands.hpp"
#include "cli/guard.hpp"
#include "cli/report.hpp"
#include "mpi/coordinator.hpp"
#include "mpi/node_share.hpp"
#include "mpi/rank.hpp"
#include "output/name_template.hpp"
#include "run/file_job.hpp"

namespace ringsum::mpi {
namespace {

using Clock = std::chrono::steady_clock;

// MPI's own waits spin, which would take a core from the work.
constexpr auto nap = std::chrono::microseconds(500);
constexpr int most_writers = 8;  // they compress cakes

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

// A failure that all ranks know of, and that rank 0 reports.
struct SharedFailure {};

struct Outcome {
  int status = exit_ok;
  std::string message;

  auto fields() { return std::tie(status, message); }
};

// Every rank takes a step of the set-up. If it fails on any, rank 0 throws the first rank's error,
// and the others SharedFailure.
void agree(World& world, const std::function<void()>& step) {
  Outcome own;
  try {
    step();
  } catch (const InputError& error) {
    own = {exit_refused, error.what()};
  } catch (const std::bad_alloc&) {
    own = {exit_failed, "out of memory"};
  } catch (const std::exception& error) {
    own = {exit_failed, error.what()};
  }
  const std::vector<std::string> all = world.gather(pack(own));
  for (size_t rank = 0; rank < all.size(); ++rank) {
    Outcome outcome = unpack<Outcome>(all[rank]);
    if (outcome.status == exit_ok) continue;
    if (world.rank() > 0) throw SharedFailure();
    if (rank > 0) outcome.message = fmt::format("rank {}: {}", rank, outcome.message);
    if (outcome.status == exit_refused) throw InputError(outcome.message);
    throw RunError(outcome.message);
  }
}

// What decides the numbers. Files count by their sizes: hosts may differ in paths and times.
std::string digest(OpenJob& open) {
  const RunRecord record = {
      open.first_rows().inputs,
      describe(open.options, open.job, *open.prepared->recipe, open.plan()).fingerprint};
  const std::string bytes = pack(record.fingerprint, record.file_bytes, record.source_file,
                                 record.source_index, record.monitor);
  return pack(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

class Program {
 public:
  explicit Program(World& world) : world_(world) {}

  int run(int argc, const char* const* argv) {
    Console console;
    const Integrate integrate = [this](const Options& options, Console& own) {
      return this->integrate(options, own);
    };
    if (world_.rank() == 0) {
      const int status = run_program(argc, argv, console, integrate);
      if (!has_begun_) is_integrate(false);
      if (must_abort_) world_.abort(status);
      return status;
    }
    if (!is_integrate(false)) return exit_ok;
    console.set_quiet(true);
    try {
      // Only what this rank alone knows of comes back as a status, and the others cannot go on.
      const int status = run_program(argc, argv, console, integrate);
      if (status != exit_ok) world_.abort(status);
    } catch (const SharedFailure&) {
    }
    return exit_ok;
  }

 private:
  // Rank 0 reads the arguments first, so that help and complaints come once.
  bool is_integrate(bool says_so) { return !world_.gather(says_so ? "yes" : "").front().empty(); }

  int integrate(Options options, Console& console) {
    const Clock::time_point start = Clock::now();
    const bool is_first = world_.rank() == 0;
    if (is_first) has_begun_ = is_integrate(true);
    Observer observer = console_observer(console);
    guard_until(observer.stop);
    agree(world_, [&] { world_.expect_usable(); });
    if (!is_first) observer.warn = [](const std::string&) {};  // the inputs' are rank 0's too

    Runner runner(share_devices(options, observer));
    std::optional<OpenJob> open;
    std::string own_digest;
    agree(world_, [&] {
      hold_geometry(options, observer.notify);
      require_one_geometry(options, "ringsum-mpi");
      open = open_files(runner, options, observer);
      open->start = start;
      if (world_.size() > 1) own_digest = digest(*open);
    });
    const std::string first_digest = world_.gather(own_digest).front();
    agree(world_, [&] {
      if (own_digest == first_digest) return;
      throw InputError(
          "its inputs or options differ from rank 0's; is a file still being written?");
    });

    if (!is_first) {
      agree(world_, [] {});  // that the output is open
      exchange(runner, *open, share_parts({}), observer, nullptr);
      return exit_ok;
    }
    return conclude(options, coordinate(runner, *open, observer), console);
  }

  // This rank's part of its node.
  DeviceRequest share_devices(Options& options, const Observer& observer) {
    const int threads = take_cores(world_, observer.notify);
    if (options.threads == 0) options.threads = threads;
    const bool shares_node = world_.size_on_node() > 1;
    DeviceRequest request;
    std::vector<Gpu> gpus;
    agree(world_, [&] {
      if (world_.rank() == 0) {
        if (!options.report.empty()) check_report(options.report);
        if (options.update || options.dry_run || NameTemplate(options.output).has_fields()) {
          throw InputError(
              "ringsum-mpi shares one job among its ranks, so it takes no --update, --dry-run or "
              "output name with fields; give each plain ringsum its own --scans");
        }
        check_output_free(options);
      }
      request = device_request(options);
      if (shares_node) gpus = find_listed_gpus(request.list);
    });
    if (shares_node) request.allotted = take_gpus(world_, gpus, request.list.has_cpu);
    if (gpus.empty()) request.allotted.reset();
    return request;
  }

  Summary coordinate(Runner& runner, OpenJob& open, const Observer& observer) {
    bool is_open = false;
    const auto fill = [&](Sink& sink) {
      const PartsLayout parts = sink.hand_over_parts();
      Coordinator coordinator(world_, open.job, sink, parts, observer,
                              std::min(runner.threads() + 1, most_writers));
      is_open = true;
      agree(world_, [] {});
      must_abort_ = true;
      exchange(runner, open, share_parts(parts), observer, &coordinator);
      must_abort_ = coordinator.has_lost_a_rank();
      return coordinator.finish();
    };
    try {
      return write_output(open, observer, fill, Striping::one_stripe_each);
    } catch (const std::exception&) {
      if (!is_open) agree(world_, [] { throw; });
      throw;
    }
  }

  // Rank 0's.
  PartsLayout share_parts(const PartsLayout& own) {
    return unpack<PartsLayout>(world_.gather(pack(own)).front());
  }

  void exchange(Runner& runner, const OpenJob& open, const PartsLayout& parts,
                const Observer& observer, Coordinator* coordinator) {
    Rank rank(world_, runner, open, parts, observer);
    Clock::time_point last = Clock::now();
    while (coordinator != nullptr ? !coordinator->is_done() : !rank.is_done()) {
      const Clock::time_point now = Clock::now();
      const double seconds = seconds_between(std::exchange(last, now), now);
      world_.poll(coordinator == nullptr || coordinator->has_space());
      bool is_busy = rank.step(seconds);
      if (coordinator != nullptr) is_busy |= coordinator->step(seconds);
      if (rank.has_lost_coordinator()) {
        throw RunError(fmt::format(
            "rank 0 is lost: it has been silent for {} s; to go on, run it again with --resume",
            Silence::longest_seconds));
      }
      if (!is_busy) std::this_thread::sleep_for(nap);
    }
  }

  World& world_;
  bool has_begun_ = false;
  bool must_abort_ = false;  // as not every rank will come to MPI's end
};

}  // namespace
}  // namespace ringsum::mpi

int main(int argc, char** argv) {
  using namespace ringsum;
  int status = exit_ok;
  {
    mpi::World world(argc, argv);
    guard_without_restarts(
        "ranks cannot start again, so leave it out, or finish with plain ringsum and --resume");
    status = mpi::Program(world).run(argc, argv);
  }
  return leave(status);
}
