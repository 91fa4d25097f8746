// A read-only web server that only this machine reaches. The only code that includes httplib.h.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace rollq {

struct WebRequest {
  std::string path;
  std::map<std::string, std::string> query;
};

struct WebAnswer {
  std::string body;
  std::string type = "text/plain; charset=utf-8";
  int status = 200;
};

/// Serves for as long as it lives. It refuses all but GET, and any Host header that is not a name
/// of loopback, by which a site that points its own name at 127.0.0.1 could read it.
class LoopbackServer {
 public:
  /// Several threads call it at once. What it throws becomes status 500.
  using Handler = std::function<WebAnswer(const WebRequest&)>;

  /// 0 takes any free port. Throws InputError if it cannot listen.
  LoopbackServer(int port, Handler handler);
  ~LoopbackServer();

  int port() const { return port_; }

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
  int port_;
};

}  // namespace rollq
