#include "lib/broker/blobs.h"

#include "lib/broker/jetstream.h"
#include "lib/broker/subjects.h"
#include "lib/broker/upload.h"
#include "lib/core/file_streams.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// It costs less to send so few bytes again than to ask whether they are there.
constexpr std::int64_t kFewBytes = 4096;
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

std::size_t total_size(std::span<const wire::BlobRefT> refs) {
  std::size_t total = 0;
  for (const wire::BlobRefT& ref : refs) {
    check_ref(ref);
    total += static_cast<std::size_t>(ref.size);
  }
  return total;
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

BlobStore::BlobStore(Broker& broker, const Stream& stream, const std::string& owner, bool on_disk)
    : broker_(broker),
      link_(broker.bulk()),
      stream_(stream),
      root_(stream.subject(owner)),
      on_disk_(on_disk) {}

BlobStore BlobStore::of_inputs(Broker& broker, const std::string& job, std::int64_t epoch) {
  return {broker, broker.names().inputs, fmt::format("{}.{}", job, epoch), false};
}

BlobStore BlobStore::of_job(Broker& broker, const std::string& job) {
  return {broker, broker.names().blobs, job, true};
}

BlobStore BlobStore::of_program(Broker& broker, const std::string& job) {
  return {broker, broker.names().files, job, true};
}

std::string BlobStore::part_subject(const std::string& hash, std::size_t part) const {
  return fmt::format("{}.{}.{}", root_, hash, part);
}

void BlobStore::report(const Flow::Transfer& transfer, const OnProgress& on_progress) const {
  if (on_progress) on_progress();
  if (transfer.is_slow(Clock::now())) broker_.while_transfer_is_slow();
}

void BlobStore::note_sequences(const std::string& hash, std::vector<std::uint64_t> sequences) {
  // A broker that was restarted may have given the same numbers to other messages.
  if (std::exchange(sequences_dial_, link_.dials()) != link_.dials()) sequences_.clear();
  if (on_disk_) sequences_[hash] = std::move(sequences);
}

/// The broker is asked, since it may have lost or removed what it had confirmed.
std::vector<std::string> BlobStore::parts_sent_before(std::span<const wire::BlobRefT> refs) {
  if (std::cmp_less_equal(total_size(refs), kFewBytes)) return {};
  const std::string first = fmt::format("{}.{}.*", root_, refs.front().hash);
  if (!broker_.unfinished().begin_upload(first)) return {};
  return subjects_in(link_, stream_, refs.size() == 1 ? first : root_ + ".>");
}

void BlobStore::upload(std::span<const wire::BlobRefT> refs, const ReadPart& read) {
  struct Part {
    std::size_t blob, offset, size;
    std::string subject;
  };
  const std::vector<std::string> stored = parts_sent_before(refs);
  const std::size_t part_size = link_.part_size();
  std::vector<Part> missing;
  std::size_t kept = 0;
  for (std::size_t blob = 0; blob < refs.size(); ++blob) {
    const auto size = static_cast<std::size_t>(refs[blob].size);
    for (std::size_t offset = 0; offset < size; offset += part_size) {
      Part part{blob, offset, std::min(part_size, size - offset),
                part_subject(refs[blob].hash, offset / part_size)};
      if (std::ranges::binary_search(stored, part.subject)) {
        kept += part.size;
      } else {
        missing.push_back(std::move(part));
      }
    }
  }

  std::vector<std::vector<std::uint64_t>> sequences(refs.size());
  Flow::Transfer transfer(link_.sending(), total_size(refs), kept, Clock::now());
  Upload upload(link_, transfer, kept, [&] { report(transfer, {}); });
  for (const Part& part : missing) {
    upload.send(part.subject, read(part.blob, part.offset, part.size), part.size,
                [&numbers = sequences[part.blob]](std::optional<std::uint64_t> sequence) {
                  if (sequence) numbers.push_back(*sequence);
                });
  }
  upload.finish();
  for (std::size_t blob = 0; blob < refs.size(); ++blob) {
    const bool knows_all =
        std::cmp_greater_equal(sequences[blob].size() * part_size, refs[blob].size);
    if (knows_all) note_sequences(refs[blob].hash, std::move(sequences[blob]));
  }
}

void BlobStore::put(const wire::BlobRefT& ref, ByteView content) {
  upload(std::span(&ref, 1), [&](std::size_t, std::size_t offset, std::size_t size) {
    return content.subspan(offset, size);
  });
}

void BlobStore::put_soon(const wire::BlobRefT& ref, ByteView content) {
  check_ref(ref);
  link_.publish(part_subject(ref.hash, 0), content);
}

void BlobStore::put_files(std::span<const BlobFile> files) {
  std::vector<wire::BlobRefT> refs;
  for (const auto& [ref, path] : files) refs.push_back(ref);
  Bytes part;
  upload(refs, [&](std::size_t blob, std::size_t offset, std::size_t size) -> ByteView {
    return part = InputFile(files[blob].second).read_at(static_cast<std::int64_t>(offset), size);
  });
}

void BlobStore::download_rest(const wire::BlobRefT& ref, PartialDownload& partial,
                              const std::function<void(ByteView)>& take,
                              const OnProgress& on_progress) {
  const auto size = static_cast<std::size_t>(ref.size);
  Flow::Transfer transfer(link_.receiving(), size, partial.size, Clock::now());
  std::vector<std::uint64_t> sequences;
  std::deque<Reply> asked;
  for (std::size_t next = partial.parts; partial.size < size;) {
    // Until the first part tells, they are taken to be as large as this process would make them.
    const std::size_t part_size = partial.parts > 0 ? partial.part_size : link_.part_size();
    while (next * part_size < size && asked.size() < kMaxPartsInFlight &&
           asked.size() * part_size < link_.receiving().window()) {
      asked.push_back(ask_for_last(link_, stream_, part_subject(ref.hash, next++)));
    }
    if (asked.empty()) return;
    std::size_t coming = 0;
    const std::optional<Message> part = found(asked.front().get_part([&](std::size_t bytes) {
      coming = std::min(coming + bytes, part_size);
      transfer.reach(partial.size + coming);
      report(transfer, on_progress);
    }));
    asked.pop_front();
    if (!part) throw MissingBlob(ref.hash);
    if (part->data.empty()) return;
    take(part->data);
    if (partial.parts++ == 0) partial.part_size = part->data.size();
    partial.size += part->data.size();
    sequences.push_back(part->sequence);
    transfer.reach(partial.size);
    report(transfer, on_progress);
  }
  if (sequences.size() == partial.parts) note_sequences(ref.hash, std::move(sequences));
}

void BlobStore::download(const wire::BlobRefT& ref, const std::string& name,
                         PartialDownload& partial, const std::function<void(ByteView)>& take,
                         const OnProgress& on_progress) {
  try {
    download_rest(ref, partial, take, on_progress);
  } catch (const MissingBlob&) {
    throw;
  } catch (...) {
    if (partial.parts > 0) broker_.unfinished().keep(name, std::move(partial), Clock::now());
    throw;
  }
}

Bytes BlobStore::get(const wire::BlobRefT& ref, const OnProgress& on_progress) {
  check_ref(ref);
  Bytes content = ref.content;
  if (content.empty()) {
    const std::string name = part_subject(ref.hash, 0);
    PartialDownload partial = broker_.unfinished().take(name);
    const auto append = [&held = partial.content](ByteView part) {
      held.insert(held.end(), part.begin(), part.end());
    };
    download(ref, name, partial, append, on_progress);
    content = std::move(partial.content);
  }
  check_hash(content_hash(content), ref);
  return content;
}

void BlobStore::get_file(const wire::BlobRefT& ref, const std::filesystem::path& file,
                         const OnProgress& on_progress) {
  check_ref(ref);
  const std::string name = part_subject(ref.hash, 0) + file.string();
  PartialDownload partial = broker_.unfinished().take(name);
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) != partial.size) partial = {};
  OutputFile output(file, partial.parts > 0 ? OutputFile::Mode::append : OutputFile::Mode::replace);
  download(ref, name, partial, [&](ByteView part) { output.write(part); }, on_progress);
  check_hash(file_hash(file), ref);
}

void BlobStore::get_each(std::span<const wire::BlobRefT> refs,
                         const std::function<void(const wire::BlobRefT&, ByteView)>& take,
                         const OnProgress& on_progress) {
  Flow::Transfer transfer(link_.receiving(), total_size(refs), 0, Clock::now());
  std::deque<Reply> asked;
  std::size_t next = 0;
  std::size_t asked_bytes = 0;
  std::size_t done = 0;
  for (const wire::BlobRefT& ref : refs) {
    for (; next < refs.size() && asked.size() < kMaxPartsInFlight &&
           asked_bytes - done < link_.receiving().window();
         ++next) {
      asked.push_back(ask_for_last(link_, stream_, part_subject(refs[next].hash, 0)));
      asked_bytes += static_cast<std::size_t>(refs[next].size);
    }
    std::optional<Message> part =
        found(asked.front().get_part([&](std::size_t) { report(transfer, on_progress); }));
    asked.pop_front();
    if (!part) throw MissingBlob(ref.hash);
    if (std::ssize(part->data) < ref.size) part->data = get(ref, on_progress);
    check_hash(content_hash(part->data), ref);
    take(ref, part->data);
    done += part->data.size();
    transfer.reach(done);
    report(transfer, on_progress);
  }
}

bool BlobStore::holds(const wire::BlobRefT& ref) {
  check_ref(ref);
  return found(ask_for_last(link_, stream_, part_subject(ref.hash, 0)).get()).has_value();
}

void BlobStore::remove(const std::string& hash) {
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

void BlobStore::clear() {
  const std::string all = fmt::format("{}.>", root_);
  if (on_disk_) delete_matching(link_, stream_, all);
  purge(link_, stream_, all);
}

}  // namespace rollq
