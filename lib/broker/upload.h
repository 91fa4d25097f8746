// Messages on their way to a stream, as many at once as the link's window allows.
#pragma once

#include <deque>

#include "lib/broker/connection.h"

namespace rollq {

/// Each call throws UnavailableError if the broker is away or refuses.
class Upload {
 public:
  /// With the message's sequence number, or none if the stream had it already.
  using OnStored = std::function<void(std::optional<std::uint64_t>)>;

  /// `on_progress` runs whenever a message has been stored and another is waited for or sent.
  Upload(Connection& link, Flow::Transfer& transfer, std::size_t done,
         std::function<void()> on_progress)
      : link_(link), transfer_(transfer), done_(done), on_progress_(std::move(on_progress)) {}

  /// Returns once the window has room for another message.
  void make_room();

  /// The message holds `size` of the transfer's bytes.
  void send(const std::string& subject, ByteView message, std::size_t size, OnStored on_stored);

  /// Returns once all are stored.
  void finish();

 private:
  struct Unconfirmed {
    Reply reply;
    std::size_t size = 0;
    OnStored on_stored;
  };

  void confirm_oldest();

  Connection& link_;
  Flow::Transfer& transfer_;
  std::size_t done_;
  std::function<void()> on_progress_;
  std::deque<Unconfirmed> unconfirmed_;
  std::size_t in_flight_ = 0;
};

}  // namespace rollq
