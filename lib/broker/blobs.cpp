#include "lib/broker/blobs.h"

#include "lib/broker/jetstream.h"
#include "lib/core/file_streams.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kPartsInFlight = 8;
constexpr std::size_t kHashLength = 64;

void check_ref(const wire::BlobRefT& ref) {
  if (ref.hash.size() != kHashLength || !is_word(ref.hash) || ref.size < 0) {
    throw FormatError("damaged reference to a blob: it needs a SHA-256 and a size");
  }
  if (ref.size > kMaxTransferBytes) {
    throw FormatError(
        fmt::format("a blob of {} bytes is over the limit of 2 GiB", with_commas(ref.size)));
  }
}

void check_hash(const std::string& found, const wire::BlobRefT& ref) {
  if (found == ref.hash) return;
  throw FormatError(fmt::format("damaged blob: its content does not have the hash {}", ref.hash));
}

}  // namespace

MissingBlob::MissingBlob(const std::string& hash)
    : UnavailableError(fmt::format("the broker lacks the blob {}", hash)) {}

std::string MissingBlob::hash() const {
  const std::string_view text = what();
  return std::string(text.substr(text.rfind(' ') + 1));
}

wire::BlobRefT blob_ref(ByteView content) {
  wire::BlobRefT ref;
  ref.hash = content_hash(content);
  ref.size = std::ssize(content);
  return ref;
}

Shelf::Shelf(Broker& broker, const Stream& stream, const std::string& owner, bool on_disk)
    : link_(broker.bulk()), stream_(stream), root_(stream.subject(owner)), on_disk_(on_disk) {}

Shelf Shelf::of_inputs(Broker& broker, const std::string& job, std::int64_t epoch) {
  return {broker, broker.names().inputs, fmt::format("{}.{}", job, epoch), false};
}

Shelf Shelf::of_job(Broker& broker, const std::string& job) {
  return {broker, broker.names().blobs, job, true};
}

std::string Shelf::part_subject(const std::string& hash, std::size_t part) const {
  return fmt::format("{}.{}.{}", root_, hash, part);
}

Upload Shelf::start_upload(const wire::BlobRefT& ref) {
  check_ref(ref);
  // A broker that was restarted may have given the same numbers to other messages.
  if (std::exchange(sequences_dial_, link_.dials()) != link_.dials()) sequences_.clear();
  return Upload(link_, [this, hash = ref.hash](std::uint64_t sequence) {
    if (on_disk_) sequences_[hash].push_back(sequence);
  });
}

void Shelf::put(const wire::BlobRefT& ref, ByteView content) {
  const std::size_t part_size = link_.part_size();
  Upload upload = start_upload(ref);
  for (std::size_t offset = 0; offset < content.size(); offset += part_size) {
    upload.send(part_subject(ref.hash, offset / part_size),
                content.subspan(offset, std::min(part_size, content.size() - offset)));
  }
  upload.finish();
}

void Shelf::put_soon(const wire::BlobRefT& ref, ByteView content) {
  check_ref(ref);
  link_.publish(part_subject(ref.hash, 0), content);
}

void Shelf::put_file(const wire::BlobRefT& ref, const std::filesystem::path& file) {
  const std::size_t part_size = link_.part_size();
  const InputFile input(file);
  Upload upload = start_upload(ref);
  for (std::size_t offset = 0; std::cmp_less(offset, ref.size); offset += part_size) {
    upload.send(part_subject(ref.hash, offset / part_size),
                input.read_at(static_cast<std::int64_t>(offset), part_size));
  }
  upload.finish();
}

void Shelf::download(const wire::BlobRefT& ref, const std::function<void(ByteView)>& take) {
  const auto size = static_cast<std::size_t>(ref.size);
  std::deque<Reply> asked;
  // The first part's size tells how many there are.
  std::size_t parts = 1;
  for (std::size_t next = 0, got = 0, taken = 0; got < parts && taken < size; ++got) {
    while (next < parts && asked.size() < kPartsInFlight) {
      asked.push_back(ask_for_last(link_, stream_, part_subject(ref.hash, next++)));
    }
    const std::optional<Message> part = found(asked.front().get());
    asked.pop_front();
    if (!part) throw MissingBlob(ref.hash);
    if (part->data.empty()) return;
    if (got == 0) parts = (size + part->data.size() - 1) / part->data.size();
    taken += part->data.size();
    take(part->data);
  }
}

Bytes Shelf::get(const wire::BlobRefT& ref, const std::function<void()>& on_part) {
  check_ref(ref);
  Bytes content = ref.content;
  if (content.empty()) {
    download(ref, [&](ByteView part) {
      content.insert(content.end(), part.begin(), part.end());
      if (on_part) on_part();
    });
  }
  check_hash(content_hash(content), ref);
  return content;
}

void Shelf::get_file(const wire::BlobRefT& ref, const std::filesystem::path& file,
                     const std::function<void()>& on_part) {
  check_ref(ref);
  OutputFile output(file);
  download(ref, [&](ByteView part) {
    output.write(part);
    on_part();
  });
  check_hash(file_hash(file), ref);
}

bool Shelf::holds(const wire::BlobRefT& ref) {
  check_ref(ref);
  return found(ask_for_last(link_, stream_, part_subject(ref.hash, 0)).get()).has_value();
}

void Shelf::remove(const std::string& hash) {
  if (!is_word(hash)) return;
  const std::string parts = fmt::format("{}.{}.*", root_, hash);
  const auto known = sequences_.extract(hash);
  if (known && sequences_dial_ == link_.dials()) {
    for (const std::uint64_t sequence : known.mapped()) delete_soon(link_, stream_, sequence);
  } else if (on_disk_) {
    delete_matching(link_, stream_, parts);
  } else {
    purge_soon(link_, stream_, parts);
  }
}

void Shelf::clear() {
  const std::string all = fmt::format("{}.>", root_);
  if (on_disk_) delete_matching(link_, stream_, all);
  purge(link_, stream_, all);
}

void Upload::send(const std::string& subject, ByteView data) {
  if (unconfirmed_.size() == kPartsInFlight) confirm_oldest();
  unconfirmed_.push_back(link_.request(subject, data));
}

void Upload::finish() {
  while (!unconfirmed_.empty()) confirm_oldest();
}

void Upload::confirm_oldest() {
  const std::optional<std::uint64_t> sequence = stored_as(unconfirmed_.front().get());
  if (sequence && on_stored_) on_stored_(*sequence);
  unconfirmed_.pop_front();
}

}  // namespace rollq
