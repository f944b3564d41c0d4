#include "source/stream/stream_feed.hpp"

#include <fmt/format.h>

#include <charconv>

#include "common/text.hpp"
#include "ringsum/error.hpp"
#include "source/stream/receiver.hpp"

namespace ringsum {
namespace {

bool is_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size();
}

// ZeroMQ would take a port of 99999 for another one.
bool is_whole_address(std::string_view address) {
  constexpr size_t scheme = 6;
  if (address.starts_with("ipc://")) return address.size() > scheme;
  const size_t colon = address.rfind(':');
  return address.starts_with("tcp://") && colon > scheme && is_port(address.substr(colon + 1));
}

std::string forward_address(const std::string& given, const std::string& input) {
  std::string address = is_port(given) ? "tcp://127.0.0.1:" + given : given;
  if (!is_whole_address(address)) {
    throw InputError(fmt::format("--forward takes a port, tcp://ADDRESS:PORT or ipc://PATH, not {}",
                                 in_quotes(given)));
  }
  if (address == input) throw InputError("--forward names the stream itself; give another address");
  if (!address.starts_with("ipc://")) return address;
  // ZeroMQ removes whatever has the name.
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(address.substr(6), ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_socket(status)) {
    throw InputError(fmt::format("--forward {} would replace a file; give another path", address));
  }
  return address;
}

}  // namespace

std::unique_ptr<ScanFeed> open_stream_feed(FeedOptions options) {
  const std::string address = options.source.inputs.at(0);
  if (!is_whole_address(address)) {
    throw InputError(fmt::format(
        "{} is not tcp://HOST:PORT or ipc://PATH; DECTRIS's port is 31001 for V2 and 9999 for V1",
        in_quotes(address)));
  }
  if (!options.sole_reader && options.forward.empty()) {
    throw InputError(fmt::format(
        "{} gives each message to one consumer, so ringsum would take frames from a file writer "
        "that reads it too. Give --sole-reader if nothing else needs them, or --forward PORT and "
        "connect the writer there",
        address));
  }
  if (!options.forward.empty()) options.forward = forward_address(options.forward, address);
#ifdef RINGSUM_HAVE_STREAMS
  return stream::make_receiver(std::move(options));
#else
  throw InputError(
      "this build cannot read streams, as it lacks libzmq or libcbor; build from source with both "
      "(on Debian, libzmq3-dev and libcbor-dev), or follow the files");
#endif
}

}  // namespace ringsum
