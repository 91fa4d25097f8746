#include "lib/run/samples.h"

#include <fmt/format.h>

#include <array>

#include "lib/batch/rows.h"
#include "lib/env/environment.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

std::string chunk_column(std::size_t batch, std::size_t policy) {
  return fmt::format("rows.{}.{}", batch, policy);
}

/// A log has no memory, and the rewards that returns add up.
Bytes rows_to_log(const Columns& rows) {
  if (rows.empty()) return {};
  Columns kept;
  for (const auto& [name, column] : rows) {
    if (name != row::kMemory && name != row::kUnscaledReward) kept.set(name, column);
  }
  if (const Column* unscaled = rows.find(row::kUnscaledReward)) kept.set(row::kReward, *unscaled);
  return encode_columns(kept);
}

}  // namespace

Bytes encode_samples(const SampleChunk& chunk) {
  Columns columns;
  const auto batches = static_cast<std::int64_t>(chunk.batches.size());
  columns.set("place", Column::of(std::array{chunk.epoch, chunk.first_update, batches}));
  columns.set("seats", Column::of(encode_spec({.seats = chunk.seats})));
  for (std::size_t batch = 0; batch < chunk.batches.size(); ++batch) {
    for (std::size_t policy = 0; policy < chunk.seats.size(); ++policy) {
      columns.set(chunk_column(batch, policy),
                  Column::of(rows_to_log(chunk.batches[batch].at(policy))));
    }
  }
  return encode_columns(columns);
}

SampleChunk decode_samples(ByteView bytes) {
  const Columns columns = decode_columns(bytes);
  const auto place = columns.get<std::int64_t>("place", {3});
  if (place[1] < 1) throw FormatError("damaged samples: they belong to no update");
  SampleChunk chunk{place[0], place[1], decode_spec(columns.get<std::uint8_t>("seats")).seats};
  for (std::size_t batch = 0; std::cmp_less(batch, place[2]); ++batch) {
    std::vector<Columns>& rows = chunk.batches.emplace_back(chunk.seats.size());
    for (std::size_t policy = 0; policy < rows.size(); ++policy) {
      const ByteView encoded = columns.get<std::uint8_t>(chunk_column(batch, policy));
      if (encoded.empty()) continue;
      rows[policy] = decode_columns(encoded);
      check_rows(rows[policy], chunk.seats[policy]);
    }
  }
  return chunk;
}

std::vector<PolicyRows> sample_parts(const JobSettings& job, const SampleChunk& chunk,
                                     std::size_t batch) {
  std::vector<PolicyRows> parts;
  for (const PolicySettings& policy : policies_of(job)) {
    if (!policy.train) continue;
    const std::size_t index = parts.size();
    if (index == chunk.seats.size()) throw FormatError("damaged samples: they lack a policy");
    parts.push_back({job.policies.empty() ? "" : policy.name, chunk.seats[index],
                     chunk.batches.at(batch)[index]});
  }
  return parts;
}

SampleFeed::SampleFeed(Broker& broker, const std::string& job, std::int64_t taken)
    : events_(broker, job), blob_store_(BlobStore::of_job(broker, job)), taken_(taken) {}

std::optional<SampleChunk> SampleFeed::next() {
  std::optional<SampleChunk> chunk;
  while (!chunk) {
    if (named_.empty()) {
      const std::optional<wire::JobEventsT> events = events_.next();
      if (!events) break;
      if (events->number > 0) began_at_ = events->first_update;
      for (const auto& blob : events->samples) named_.push_back(*blob);
      continue;
    }
    try {
      if (position_ >= taken_) chunk = decode_samples(blob_store_.get(named_.front()));
    } catch (const MissingBlob&) {
      ++missed_;
    }
    if (++position_ <= taken_) skipped_.push_back(named_.front());
    if (chunk) given_.push_back(named_.front().hash);
    named_.pop_front();
  }
  return chunk;
}

void SampleFeed::release() {
  // An earlier reader removed them in their order, and may have ended before its last ones.
  for (; !skipped_.empty() && blob_store_.holds(skipped_.back()); skipped_.pop_back()) {
    given_.insert(given_.begin(), skipped_.back().hash);
  }
  skipped_.clear();
  for (const std::string& hash : given_) blob_store_.remove(hash);
  given_.clear();
}

}  // namespace rollq
