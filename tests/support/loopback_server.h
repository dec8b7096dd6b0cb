// An HTTP server on loopback for unit tests. It answers one request on each connection.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <functional>
#include <string>
#include <thread>

#include "base/descriptor.h"
#include "base/error.h"

namespace stfs::test {

class LoopbackServer {
 public:
  struct Answer {
    int status;
    std::string headers;  // Each ends with "\r\n".
    std::string body;
  };

  // `answer` is given the request's line and headers, on the server's thread.
  explicit LoopbackServer(std::function<Answer(const std::string&)> answer)
      : answer_(std::move(answer)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_.get(), generic, size) != 0 || listen(socket_.get(), SOMAXCONN) != 0 ||
        getsockname(socket_.get(), generic, &size) != 0)
      fail_errno("cannot listen on loopback");
    origin_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this] {
      while (const Descriptor client{accept(socket_.get(), nullptr, nullptr)}) serve(client.get());
    });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() { shutdown(socket_.get(), SHUT_RDWR); }

  const std::string& origin() const { return origin_; }

 private:
  void serve(int client) const {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n"); request += c) {
      if (recv(client, &c, 1, 0) != 1) return;
    }
    const auto [status, headers, body] = answer_(request);
    const std::string reply =
        fmt::format("HTTP/1.1 {} Status\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                    status, body.size(), headers, body);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  std::function<Answer(const std::string&)> answer_;
  Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string origin_;
  std::jthread thread_;
};

}  // namespace stfs::test
