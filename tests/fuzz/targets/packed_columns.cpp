#include <numeric>
#include <stdexcept>

#include "lib/core/columns.h"
#include "tests/fuzz/targets/targets.h"

namespace rollq::fuzz {
namespace {

std::vector<Bytes> column_seeds() {
  std::vector<Bytes> seeds;
  for (const Codec codec : {Codec::raw, Codec::runs, Codec::zstd}) {
    for (const DType dtype : {DType::u8, DType::i32, DType::f64}) {
      Columns columns;
      const auto bytes = columns.set("numbers", Column(dtype, {6, 3}, codec)).bytes();
      std::iota(bytes.begin(), bytes.begin() + 9, 1);
      columns.set("none", Column(dtype, {0, 2}, codec));
      seeds.push_back(encode_columns(columns));
    }
  }
  Columns narrow;
  narrow.add<float>("numbers", {3, 40}, Codec::narrow)[20] = 0.5F;
  seeds.push_back(encode_columns(narrow));
  return seeds;
}

void read_columns(const Bytes& input) {
  const Columns columns = decode_columns(input);
  // Runs can hold far more than it is worth writing again.
  const auto is_large = [](const auto& entry) { return entry.second.size() > 100'000; };
  if (std::ranges::any_of(columns, is_large)) return;
  if (decode_columns(encode_columns(columns)) != columns) {
    throw std::logic_error("columns changed as they were written and read again");
  }
  concatenate(std::array{columns, columns});
}

}  // namespace

Target packed_columns() { return {"columns", column_seeds, read_columns}; }

}  // namespace rollq::fuzz
