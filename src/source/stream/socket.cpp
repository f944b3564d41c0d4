#include "source/stream/socket.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>

#include "ringsum/error.hpp"

namespace ringsum::stream {
namespace {

void expect_done(bool is_done) {
  if (!is_done)
    throw RunError(fmt::format("ZeroMQ failed: {}", zmq().strerror(zmq().last_error())));
}

// Of a call that was told not to wait.
template <class Call>
bool went_through(const Call& call) {
  while (call() < 0) {
    if (zmq().last_error() == EAGAIN) return false;
    expect_done(zmq().last_error() == EINTR);
  }
  return true;
}

Handle make_socket(void* context, int type) {
  Handle socket(zmq().socket(context, type), zmq().close);
  const int linger = 0;
  expect_done(socket && zmq().setsockopt(socket.get(), ZMQ_LINGER, &linger, sizeof linger) == 0);
  return socket;
}

int end_context(void* context) {
  while (zmq().ctx_term(context) != 0 && zmq().last_error() == EINTR) {
  }
  return 0;
}

struct PartInFlight {
  std::shared_ptr<const Received> message;
  std::atomic<int64_t>& unsent;

  static void release(void* /*data*/, void* hint) {
    const std::unique_ptr<PartInFlight> part(static_cast<PartInFlight*>(hint));
    --part->unsent;
  }
};

}  // namespace

Handle make_context() {
  Handle context(zmq().ctx_new(), end_context);
  expect_done(context != nullptr);
  return context;
}

Received::~Received() {
  for (zmq_msg_t& message : messages_) zmq().msg_close(&message);
}

std::shared_ptr<const Received> Received::from(void* socket) {
  auto received = std::make_shared<Received>();
  // The parts of a message come together or not at all.
  for (bool has_more = true; has_more;) {
    zmq_msg_t* part = &received->messages_.emplace_back();
    zmq().msg_init(part);
    if (!went_through([&] { return zmq().msg_recv(part, socket, ZMQ_DONTWAIT); })) return nullptr;
    received->parts_.emplace_back(static_cast<uint8_t*>(zmq().msg_data(part)),
                                  zmq().msg_size(part));
    has_more = zmq().msg_more(part) != 0;
  }
  return received;
}

Socket::Socket(void* context, int type)
    : socket_(make_socket(context, type)), events_(make_socket(context, ZMQ_PAIR)) {
  static std::atomic<int64_t> made = 0;
  const std::string address = fmt::format("inproc://events-{}", ++made);
  constexpr int wanted = ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_CONNECTED;
  expect_done(zmq().socket_monitor(get(), address.c_str(), wanted) == 0 &&
              zmq().connect(events(), address.c_str()) == 0);
}

Socket::~Socket() { zmq().socket_monitor(get(), nullptr, 0); }

int Socket::take_event() const {
  const std::shared_ptr<const Received> message = Received::from(events());
  uint16_t event = 0;
  if (message) std::memcpy(&event, message->parts()[0].data(), sizeof event);
  return event;
}

void Socket::set(int option, int value) const {
  expect_done(zmq().setsockopt(get(), option, &value, sizeof value) == 0);
}

void Socket::limit_part_bytes(int64_t bytes) const {
  expect_done(zmq().setsockopt(get(), ZMQ_MAXMSGSIZE, &bytes, sizeof bytes) == 0);
}

void Socket::connect(const std::string& address) const {
  set(ZMQ_IPV6, address.starts_with("tcp://["));
  if (zmq().connect(get(), address.c_str()) == 0) return;
  throw InputError(fmt::format("cannot connect to {}: {}; write tcp://HOST:PORT or ipc://PATH",
                               address, zmq().strerror(zmq().last_error())));
}

std::string Socket::bind(const std::string& address) const {
  set(ZMQ_IPV6, address.starts_with("tcp://["));
  if (zmq().bind(get(), address.c_str()) != 0) {
    throw InputError(fmt::format("--forward cannot listen on {}: {}", address,
                                 zmq().strerror(zmq().last_error())));
  }
  char bound[256];
  size_t size = sizeof bound;
  expect_done(zmq().getsockopt(get(), ZMQ_LAST_ENDPOINT, bound, &size) == 0);
  return bound;
}

bool Socket::send(const std::shared_ptr<const Received>& message, size_t part,
                  std::atomic<int64_t>& unsent) const {
  const Bytes bytes = message->parts()[part];
  zmq_msg_t own;
  auto* hint = new PartInFlight{message, unsent};
  ++unsent;
  if (zmq().msg_init_data(&own, const_cast<uint8_t*>(bytes.data()), bytes.size(),
                          PartInFlight::release, hint) != 0) {
    PartInFlight::release(nullptr, hint);
    throw std::bad_alloc();
  }
  const std::unique_ptr<zmq_msg_t, int (*)(zmq_msg_t*)> closer(&own, zmq().msg_close);
  const int flags = ZMQ_DONTWAIT | (part + 1 < message->parts().size() ? ZMQ_SNDMORE : 0);
  return went_through([&] { return zmq().msg_send(&own, get(), flags); });
}

}  // namespace ringsum::stream
