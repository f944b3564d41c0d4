// The parts of the output that one rank writes. Rank 0 hears of a row only once the storage has it,
// so a status is true on every host, whichever node is lost.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "output/part_writer.hpp"
#include "output/ticker.hpp"
#include "run/runner.hpp"

namespace ringsum::mpi {

// Failures throw as PartWriter's do.
class OwnParts {
 public:
  // Takes what rank 0 needs of some stored rows, from pack_rows.
  using Post = std::function<void(std::string)>;

  OwnParts(const OpenJob& open, const PartsLayout& parts, Post post);

  std::vector<bool> wanted_chunks() const { return nexus::compressed_reductions(description_); }
  // Thread-safe.
  void write(const Rows& rows);
  void close();

 private:
  std::vector<std::string> take_unsynced();

  const Description description_;
  PartWriter writer_;
  const RowsForMain for_main_;
  const Post post_;

  std::mutex mutex_;  // guards the next
  std::vector<std::string> unsynced_;
  Ticker ticker_;
};

}  // namespace ringsum::mpi
