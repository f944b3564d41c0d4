#include "source/stream/libzmq.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "ringsum/error.hpp"

namespace ringsum::stream {
namespace {

void* loaded(void* found) {
  if (found != nullptr) return found;
  throw InputError(
      fmt::format("streams need libzmq (on Debian, libzmq5), which did not load: {}", dlerror()));
}

Libzmq load_libzmq() {
  void* library = loaded(dlopen("libzmq.so.5", RTLD_NOW | RTLD_LOCAL));
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(loaded(dlsym(library, name)));
  };
  Libzmq calls{};
  find(calls.bind, "zmq_bind");
  find(calls.close, "zmq_close");
  find(calls.connect, "zmq_connect");
  find(calls.ctx_new, "zmq_ctx_new");
  find(calls.ctx_term, "zmq_ctx_term");
  find(calls.getsockopt, "zmq_getsockopt");
  find(calls.last_error, "zmq_errno");
  find(calls.msg_close, "zmq_msg_close");
  find(calls.msg_data, "zmq_msg_data");
  find(calls.msg_init, "zmq_msg_init");
  find(calls.msg_init_data, "zmq_msg_init_data");
  find(calls.msg_more, "zmq_msg_more");
  find(calls.msg_recv, "zmq_msg_recv");
  find(calls.msg_send, "zmq_msg_send");
  find(calls.msg_size, "zmq_msg_size");
  find(calls.poll, "zmq_poll");
  find(calls.setsockopt, "zmq_setsockopt");
  find(calls.socket, "zmq_socket");
  find(calls.socket_monitor, "zmq_socket_monitor");
  find(calls.strerror, "zmq_strerror");
  return calls;
}

}  // namespace

const Libzmq& zmq() {
  static const Libzmq calls = load_libzmq();
  return calls;
}

}  // namespace ringsum::stream
