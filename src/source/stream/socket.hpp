// Owners of libzmq's objects. All throw RunError.
#pragma once

#include <atomic>
#include <deque>

#include "source/stream/libzmq.hpp"
#include "source/stream/message.hpp"

namespace ringsum::stream {

using Handle = std::unique_ptr<void, int (*)(void*)>;

// Destroying it waits for its sockets to be closed, and for as long as they linger.
Handle make_context();

// All parts of one message, in the memory that ZeroMQ read them into.
class Received {
 public:
  Received() = default;
  Received(const Received&) = delete;
  Received& operator=(const Received&) = delete;
  ~Received();

  // Null if none is waiting.
  static std::shared_ptr<const Received> from(void* socket);
  std::span<const Bytes> parts() const { return parts_; }

 private:
  std::deque<zmq_msg_t> messages_;  // a short part lies within its zmq_msg_t, which must not move
  std::vector<Bytes> parts_;
};

// A socket that tells what happens to its connections. Those events must be taken, or ZeroMQ's
// thread will block on them.
class Socket {
 public:
  Socket(void* context, int type);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  void* get() const { return socket_.get(); }
  void* events() const { return events_.get(); }
  // ZMQ_EVENT_DISCONNECTED, or one that shows a connection or a try at it; 0 if none is waiting.
  int take_event() const;

  void set(int option, int value) const;
  void limit_part_bytes(int64_t bytes) const;
  // These two throw InputError. `bind` returns the address, with the port that it got.
  void connect(const std::string& address) const;
  std::string bind(const std::string& address) const;

  // False if it would have to wait. `unsent` counts the parts that ZeroMQ has not yet written out,
  // and outlives the context.
  bool send(const std::shared_ptr<const Received>& message, size_t part,
            std::atomic<int64_t>& unsent) const;

 private:
  Handle socket_, events_;
};

}  // namespace ringsum::stream
