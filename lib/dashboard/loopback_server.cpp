#include "lib/dashboard/loopback_server.h"

#include <fmt/format.h>
#include <httplib.h>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

/// With any port, since a tunnel may end on another.
bool names_loopback(std::string host) {
  const std::size_t last = host.find_last_not_of("0123456789");
  if (last != std::string::npos && host[last] == ':') host.erase(last);
  return host == kLoopback || host == "[::1]" || strcasecmp(host.c_str(), "localhost") == 0;
}

WebAnswer answer_to(const httplib::Request& request, const LoopbackServer::Handler& handler) {
  if (request.get_header_value_count("Host") != 1 ||
      !names_loopback(request.get_header_value("Host"))) {
    return {.body = "rollq answers only to localhost, 127.0.0.1 and [::1]\n", .status = 403};
  }
  if (request.method != "GET") return {.body = "rollq answers only to GET\n", .status = 405};
  try {
    return handler({request.path, {request.params.begin(), request.params.end()}});
  } catch (const std::exception& error) {
    return {.body = fmt::format("{}\n", error.what()), .status = 500};
  }
}

void send_answer(WebAnswer answer, httplib::Response& response) {
  response.status = answer.status;
  response.set_header("Allow", "GET");
  response.set_header("Cache-Control", "no-store");
  response.set_header("Cross-Origin-Resource-Policy", "same-origin");
  response.set_header("Referrer-Policy", "no-referrer");
  response.set_header("X-Content-Type-Options", "nosniff");
  response.set_header("X-Frame-Options", "DENY");
  // The library compresses a plain body with Brotli, which takes seconds a megabyte.
  const std::size_t size = answer.body.size();
  response.set_content_provider(size, answer.type,
                                [body = std::move(answer.body)](
                                    std::size_t from, std::size_t length, httplib::DataSink& sink) {
                                  return from < body.size() &&
                                         sink.write(body.data() + from,
                                                    std::min(length, body.size() - from));
                                });
}

}  // namespace

struct LoopbackServer::Parts {
  httplib::Server server;
  std::atomic<bool> has_ended = false;
  std::thread thread;
};

LoopbackServer::LoopbackServer(int port, Handler handler)
    : parts_(std::make_unique<Parts>()), port_(port) {
  httplib::Server& server = parts_->server;
  // The library's default lets two servers share a port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  // An idle connection would hold one of its few threads.
  server.set_keep_alive_max_count(1);
  server.set_keep_alive_timeout(1);
  server.set_pre_routing_handler(
      [handler = std::move(handler)](const auto& request, auto& response) {
        send_answer(answer_to(request, handler), response);
        return httplib::Server::HandlerResponse::Handled;
      });
  if (port == 0) port_ = server.bind_to_any_port(kLoopback);
  if (port == 0 ? port_ < 0 : !server.bind_to_port(kLoopback, port)) {
    throw InputError(
        fmt::format("cannot listen on {}:{}: {}; choose another with --port, or any with --port 0",
                    kLoopback, port, std::generic_category().message(errno)));
  }
  parts_->thread = std::thread([parts = parts_.get()] {
    parts->server.listen_after_bind();
    parts->has_ended = true;
  });
}

LoopbackServer::~LoopbackServer() {
  // A server that does not run yet ignores `stop`.
  while (!parts_->server.is_running() && !parts_->has_ended) std::this_thread::yield();
  parts_->server.stop();
  parts_->thread.join();
}

}  // namespace rollq
