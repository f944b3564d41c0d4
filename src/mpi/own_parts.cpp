#include "mpi/own_parts.hpp"

#include <utility>

#include "mpi/messages.hpp"

namespace ringsum::mpi {
namespace {

constexpr std::chrono::milliseconds sync_pause(100);

Description describe_with(const OpenJob& open, const PartsLayout& parts) {
  Description description =
      describe(open.options, open.job, *open.prepared->recipe, open.plan(), &open.prepared->record);
  description.parts = parts;
  return description;
}

}  // namespace

OwnParts::OwnParts(const OpenJob& open, const PartsLayout& parts, Post post)
    : description_(describe_with(open, parts)),
      writer_(open.options.output, description_),
      for_main_(description_),
      post_(std::move(post)) {
  ticker_.start(sync_pause, [this] {
    std::vector<std::string> written = take_unsynced();
    if (written.empty()) return;
    writer_.sync();
    writer_.expect_in_place();
    for (std::string& rows : written) post_(std::move(rows));
  });
}

void OwnParts::write(const Rows& rows) {
  ticker_.rethrow();
  PartWriter::commit(writer_.stage(rows));
  std::vector<float> values;
  std::string bytes = pack_rows(for_main_.shrink(rows, values));
  const std::scoped_lock lock(mutex_);
  unsynced_.push_back(std::move(bytes));
}

void OwnParts::close() {
  ticker_.stop();
  ticker_.rethrow();  // after a failed sync, a later success means nothing
  writer_.close();
  for (std::string& rows : take_unsynced()) post_(std::move(rows));
}

std::vector<std::string> OwnParts::take_unsynced() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(unsynced_, {});
}

}  // namespace ringsum::mpi
