// Content of any size, stored in parts and named by its hash.
#pragma once

#include <filesystem>
#include <map>
#include <span>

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

using BlobFile = std::pair<wire::BlobRefT, std::filesystem::path>;

/// The blobs of one owner. Each call throws UnavailableError if the broker is away. To repeat a
/// `put` or `get` then, on any BlobStore of this process, moves only the parts that are missing.
class BlobStore {
 public:
  /// Runs whenever bytes have come, and may throw.
  using OnProgress = std::function<void()>;

  /// What the tasks of one epoch read, in the broker's memory.
  static BlobStore of_inputs(Broker& broker, const std::string& job, std::int64_t epoch);
  /// A job's checkpoints, samples and logs, on the broker's disk.
  static BlobStore of_job(Broker& broker, const std::string& job);
  /// The files that travel with a job's programs: all that workers may read of the broker's blobs.
  static BlobStore of_program(Broker& broker, const std::string& job);

  /// A part that is already there stays as it is.
  void put(const wire::BlobRefT& ref, ByteView content);
  /// For content of one part. It does not wait, and so does not learn of a refusal.
  void put_soon(const wire::BlobRefT& ref, ByteView content);
  /// It does not wait between one file and the next.
  void put_files(std::span<const BlobFile> files);

  /// Throws MissingBlob, or FormatError if the content does not have its hash.
  Bytes get(const wire::BlobRefT& ref, const OnProgress& on_progress = {});
  /// To go on after a cut, leave the file as it is.
  void get_file(const wire::BlobRefT& ref, const std::filesystem::path& file,
                const OnProgress& on_progress);
  /// Passes each blob to `take` in turn. Those of one part do not wait for each other.
  void get_each(std::span<const wire::BlobRefT> refs,
                const std::function<void(const wire::BlobRefT&, ByteView)>& take,
                const OnProgress& on_progress);

  /// Whether its first part is there.
  bool holds(const wire::BlobRefT& ref);

  /// Whatever it misses, `clear` removes.
  void remove(const std::string& hash);
  void clear();

 private:
  /// Gives `size` bytes of a blob from `offset` on. They stay valid until its next call.
  using ReadPart = std::function<ByteView(std::size_t blob, std::size_t offset, std::size_t size)>;

  BlobStore(Broker& broker, const Stream& stream, const std::string& owner, bool on_disk);
  std::string part_subject(const std::string& hash, std::size_t part) const;
  std::vector<std::string> parts_sent_before(std::span<const wire::BlobRefT> refs);
  void upload(std::span<const wire::BlobRefT> refs, const ReadPart& read);
  void download(const wire::BlobRefT& ref, const std::string& name, PartialDownload& partial,
                const std::function<void(ByteView)>& take, const OnProgress& on_progress);
  void download_rest(const wire::BlobRefT& ref, PartialDownload& partial,
                     const std::function<void(ByteView)>& take, const OnProgress& on_progress);
  void report(const Flow::Transfer& transfer, const OnProgress& on_progress) const;
  void note_sequences(const std::string& hash, std::vector<std::uint64_t> sequences);

  Broker& broker_;
  Connection& link_;
  const Stream& stream_;
  std::string root_;
  /// Parts on a disk are deleted by their sequence numbers, if all are known: see delete_matching.
  bool on_disk_;
  std::map<std::string, std::vector<std::uint64_t>> sequences_;
  std::uint64_t sequences_dial_ = 0;
};

}  // namespace rollq
