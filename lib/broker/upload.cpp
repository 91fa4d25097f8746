#include "lib/broker/upload.h"

#include "lib/broker/jetstream.h"

namespace rollq {

void Upload::make_room() {
  while (unconfirmed_.size() >= kMaxPartsInFlight || in_flight_ >= link_.sending().window()) {
    confirm_oldest();
    on_progress_();
  }
}

void Upload::send(const std::string& subject, ByteView message, std::size_t size,
                  OnStored on_stored) {
  make_room();
  unconfirmed_.push_back({link_.request(subject, message), size, std::move(on_stored)});
  in_flight_ += size;
}

void Upload::finish() {
  while (!unconfirmed_.empty()) {
    confirm_oldest();
    if (!unconfirmed_.empty()) on_progress_();
  }
}

void Upload::confirm_oldest() {
  Unconfirmed& oldest = unconfirmed_.front();
  oldest.on_stored(stored_as(oldest.reply.get_part()));
  in_flight_ -= oldest.size;
  done_ += oldest.size;
  transfer_.reach(done_);
  unconfirmed_.pop_front();
}

}  // namespace rollq
