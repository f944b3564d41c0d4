// libzmq, loaded at its first use. With the libraries that it needs, linking it would add
// milliseconds to the start of every command.
#pragma once

#include <zmq.h>

namespace ringsum::stream {

struct Libzmq {
  decltype(&zmq_bind) bind;
  decltype(&zmq_close) close;
  decltype(&zmq_connect) connect;
  decltype(&zmq_ctx_new) ctx_new;
  decltype(&zmq_ctx_term) ctx_term;
  decltype(&zmq_getsockopt) getsockopt;
  decltype(&zmq_errno) last_error;
  decltype(&zmq_msg_close) msg_close;
  decltype(&zmq_msg_data) msg_data;
  decltype(&zmq_msg_init) msg_init;
  decltype(&zmq_msg_init_data) msg_init_data;
  decltype(&zmq_msg_more) msg_more;
  decltype(&zmq_msg_recv) msg_recv;
  decltype(&zmq_msg_send) msg_send;
  decltype(&zmq_msg_size) msg_size;
  decltype(&zmq_poll) poll;
  decltype(&zmq_setsockopt) setsockopt;
  decltype(&zmq_socket) socket;
  decltype(&zmq_socket_monitor) socket_monitor;
  decltype(&zmq_strerror) strerror;
};

// Throws InputError if the library is absent.
const Libzmq& zmq();

}  // namespace ringsum::stream
