#include "mpi/world.hpp"

#include <fmt/format.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <list>
#include <numeric>

#include "mpi/launcher.hpp"
#include "ringsum/error.hpp"

namespace ringsum::mpi {
namespace {

struct Transfer {
  Tag tag;
  Message message;
  MPI_Request request = MPI_REQUEST_NULL;

  bool is_done() const { return request == MPI_REQUEST_NULL; }
};

int length_of(const std::string& bytes) {
  if (bytes.size() > std::numeric_limits<int>::max())
    throw RunError("a message is too long for MPI");
  return static_cast<int>(bytes.size());
}

std::vector<std::string> gather_among(MPI_Comm ranks, int size, const std::string& own) {
  const int length = length_of(own);
  std::vector<int> lengths(size);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, ranks);
  std::vector<int> starts(size);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(own.data(), length, MPI_BYTE, joined.data(), lengths.data(), starts.data(),
                 MPI_BYTE, ranks);
  std::vector<std::string> all(size);
  for (int rank = 0; rank < size; ++rank) all[rank] = joined.substr(starts[rank], lengths[rank]);
  return all;
}

}  // namespace

struct World::State {
  // Read first, as MPI sets some of the same variables when it starts alone.
  std::string several_tasks = sign_of_several_tasks();
  int thread_level = MPI_THREAD_SINGLE;
  MPI_Comm node = MPI_COMM_NULL;
  std::list<Transfer> sending;
  std::list<Transfer> receiving;
};

World::World(int& argc, char**& argv) : state_(std::make_unique<State>()) {
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &state_->thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &state_->node);
  MPI_Comm_rank(state_->node, &rank_on_node_);
  MPI_Comm_size(state_->node, &size_on_node_);
}

World::~World() {
  for (Transfer& transfer : state_->sending) MPI_Wait(&transfer.request, MPI_STATUS_IGNORE);
  MPI_Comm_free(&state_->node);
  MPI_Finalize();
}

void World::expect_usable() const {
  if (size_ == 1 && !state_->several_tasks.empty()) {
    throw InputError(fmt::format(
        "the launcher started several tasks ({}), but MPI sees this one alone, so each would do "
        "the whole job; use srun --mpi=pmix or --mpi=pmi2, or the mpirun of the MPI that "
        "ringsum-mpi was built with. Tasks that work apart take plain ringsum",
        state_->several_tasks));
  }
  if (state_->thread_level < MPI_THREAD_FUNNELED) {
    throw InputError(
        "this MPI allows no threads beside its own, and ringsum-mpi needs MPI_THREAD_FUNNELED; "
        "build it with another MPI, or run plain ringsum on one node");
  }
}

std::vector<std::string> World::gather(const std::string& own) {
  return gather_among(MPI_COMM_WORLD, size_, own);
}

std::vector<std::string> World::gather_on_node(const std::string& own) {
  return gather_among(state_->node, size_on_node_, own);
}

void World::send(int to, Tag tag, std::string bytes) {
  const int length = length_of(bytes);
  Transfer& transfer = state_->sending.emplace_back(Transfer{tag, {to, std::move(bytes)}});
  MPI_Issend(transfer.message.bytes.data(), length, MPI_BYTE, to, static_cast<int>(tag),
             MPI_COMM_WORLD, &transfer.request);
}

// Where MPI yields, each call that finds nothing to do gives the core to a worker for a whole time
// slice. So there are two such calls, however many messages are under way.
void World::poll(bool takes_rows) {
  constexpr int64_t most_rows_at_once = 32;
  std::list<Transfer>& receiving = state_->receiving;
  int64_t rows = std::ranges::count(receiving, Tag::rows, &Transfer::tag);
  // Long messages arrive side by side, and one from a rank that dies halfway blocks no other.
  const auto fetch = [&](int tag) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status);
    if (found == 0) return false;
    int length = 0;
    MPI_Get_count(&status, MPI_BYTE, &length);
    Transfer& transfer = receiving.emplace_back(
        Transfer{static_cast<Tag>(status.MPI_TAG), {status.MPI_SOURCE, std::string(length, '\0')}});
    MPI_Irecv(transfer.message.bytes.data(), length, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG,
              MPI_COMM_WORLD, &transfer.request);
    rows += transfer.tag == Tag::rows;
    return true;
  };
  const auto has_space = [&] { return takes_rows && rows < most_rows_at_once; };
  while (has_space() && fetch(MPI_ANY_TAG)) {
  }
  for (const Tag tag : {Tag::request, Tag::grant, Tag::final_report}) {
    while (!has_space() && fetch(static_cast<int>(tag))) {
    }
  }

  const std::array lists = {&state_->sending, &receiving};
  std::vector<MPI_Request> requests;
  for (const std::list<Transfer>* list : lists) {
    for (const Transfer& transfer : *list) requests.push_back(transfer.request);
  }
  if (requests.empty()) return;
  int count = 0;
  std::vector<int> places(requests.size());
  MPI_Testsome(int(requests.size()), requests.data(), &count, places.data(), MPI_STATUSES_IGNORE);
  auto request = requests.begin();
  for (std::list<Transfer>* list : lists) {
    for (Transfer& transfer : *list) transfer.request = *request++;
  }
  state_->sending.remove_if([](const Transfer& transfer) { return transfer.is_done(); });
}

std::vector<Message> World::take(Tag tag) {
  std::vector<Message> messages;
  state_->receiving.remove_if([&](Transfer& transfer) {
    if (transfer.tag != tag || !transfer.is_done()) return false;
    messages.push_back(std::move(transfer.message));
    return true;
  });
  return messages;
}

size_t World::unsent_bytes(Tag tag) const {
  size_t bytes = 0;
  for (const Transfer& transfer : state_->sending) {
    if (transfer.tag == tag) bytes += transfer.message.bytes.size();
  }
  return bytes;
}

bool World::is_receiving() const { return !state_->receiving.empty(); }

void World::abort(int status) {
  std::fflush(nullptr);
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace ringsum::mpi
