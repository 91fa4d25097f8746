#include "lib/datasets/parquet_writer.h"

#include <nlohmann/json.hpp>

#include "lib/datasets/seat_note.h"

namespace rollq {

ParquetWriter::ParquetWriter(std::string subject) {
  python_.work_on(std::move(subject));
  python_.send({{"write", "parquet"}});
  python_.receive();
}

Bytes ParquetWriter::add(const PolicyRows& part, bool whole_episodes) {
  Bytes written;
  const Seat& seat = part.seat;
  const bool is_one_list = !seat.declared && !seat.action.low.empty();
  const Space action = is_one_list ? Space::box(seat.action.shape) : seat.spaces().action;
  nlohmann::json request{
      {"seat", logs::seat_note(seat)}, {"policy", part.policy}, {"actions", space_json(action)}};
  for_each_step_table(part, whole_episodes, [&](const Columns& table) {
    nlohmann::json& forms = request["columns"] = nlohmann::json::array();
    Bytes payload;
    for (const auto& [name, column] : table) {
      forms.push_back({name, name_of(column.dtype()), column.shape()});
      payload.insert(payload.end(), column.bytes().begin(), column.bytes().end());
    }
    python_.send(request, payload);
    python_.receive();
    written.insert(written.end(), python_.payload().begin(), python_.payload().end());
  });
  return written;
}

Bytes ParquetWriter::finish() {
  python_.send(nlohmann::json::object());
  python_.receive();
  return {python_.payload().begin(), python_.payload().end()};
}

}  // namespace rollq
