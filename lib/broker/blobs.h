// Content of any size, stored in parts and named by its hash.
#pragma once

#include <deque>
#include <filesystem>
#include <map>

#include "lib/broker/broker.h"
#include "lib/core/error.h"
#include "schema/common_generated.h"

namespace rollq {

/// The most that a blob or a result may hold, since a FlatBuffer ends at 2 GiB.
constexpr std::int64_t kMaxTransferBytes = (std::int64_t{1} << 31) - 1;

class MissingBlob : public UnavailableError {
 public:
  explicit MissingBlob(const std::string& hash);
  std::string hash() const;
};

wire::BlobRefT blob_ref(ByteView content);

class Upload;

/// The blobs of one owner. Each call throws UnavailableError if the broker is away.
class Shelf {
 public:
  /// What the tasks of one epoch read, in the broker's memory.
  static Shelf of_inputs(Broker& broker, const std::string& job, std::int64_t epoch);
  /// A job's checkpoints and files, on the broker's disk.
  static Shelf of_job(Broker& broker, const std::string& job);

  /// A part that is already there stays as it is.
  void put(const wire::BlobRefT& ref, ByteView content);
  /// For content of one part. It does not wait, and so does not learn of a refusal.
  void put_soon(const wire::BlobRefT& ref, ByteView content);
  void put_file(const wire::BlobRefT& ref, const std::filesystem::path& file);

  /// Throws MissingBlob, or FormatError if the content does not have its hash.
  Bytes get(const wire::BlobRefT& ref, const std::function<void()>& on_part = {});
  void get_file(const wire::BlobRefT& ref, const std::filesystem::path& file,
                const std::function<void()>& on_part);

  /// Whether its first part is there.
  bool holds(const wire::BlobRefT& ref);

  /// Whatever it misses, `clear` removes.
  void remove(const std::string& hash);
  void clear();

 private:
  Shelf(Broker& broker, const Stream& stream, const std::string& owner, bool on_disk);
  Upload start_upload(const wire::BlobRefT& ref);
  std::string part_subject(const std::string& hash, std::size_t part) const;
  void download(const wire::BlobRefT& ref, const std::function<void(ByteView)>& take);

  Connection& link_;
  const Stream& stream_;
  std::string root_;
  /// Parts on a disk are deleted one by one, by their sequence numbers: see delete_matching.
  bool on_disk_;
  std::map<std::string, std::vector<std::uint64_t>> sequences_;
  std::uint64_t sequences_dial_ = 0;
};

/// Keeps a few messages on their way to a stream: enough to fill a long link, and too few to make
/// the broker take a slow one for dead.
class Upload {
 public:
  /// `on_stored` gets the sequence number of each message that was new.
  explicit Upload(Connection& link, std::function<void(std::uint64_t)> on_stored = {})
      : link_(link), on_stored_(std::move(on_stored)) {}

  void send(const std::string& subject, ByteView data);

  /// Returns once all are stored.
  void finish();

 private:
  void confirm_oldest();

  Connection& link_;
  std::function<void(std::uint64_t)> on_stored_;
  std::deque<Reply> unconfirmed_;
};

}  // namespace rollq
