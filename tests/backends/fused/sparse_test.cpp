// Products that skip zeros, against whole ones.
#include "lib/backends/fused/fused.h"
#include "lib/backends/fused/nonzeros.h"
#include "lib/core/random.h"
#include "tests/support/catch.h"

namespace rollq::fused {

TEST_CASE("skipping the zeros of rows or of columns changes no bit of a product") {
  const std::size_t rows = GENERATE(1, 37, 64);
  const bool by_columns = GENERATE(false, true);
  RandomStream random(rows);
  Floats tile(kPanel * kPanel);
  Floats right(tile.size());
  for (float& x : tile) x = static_cast<float>(std::max(random.normal() - 1, 0.0));
  for (float& x : right) x = static_cast<float>(random.normal());
  for (const std::string& set : instruction_sets()) {
    INFO(set);
    const Kernels& kernels = kernels_for(set);
    const auto product = [&](const std::uint64_t* nonzeros) {
      Floats out(tile.size());
      kernels.multiply({.left = tile.data(),
                        .left_row_step = by_columns ? 1 : kPanel,
                        .left_depth_step = by_columns ? kPanel : 1,
                        .right = {right.data(), kPanel},
                        .out = {out.data(), kPanel},
                        .rows = by_columns ? kPanel : rows,
                        .columns = kPanel,
                        .depth = by_columns ? rows : kPanel,
                        .nonzeros = nonzeros});
      return out;
    };
    Nonzeros nonzeros(kernels, kPanel, kPanel);
    nonzeros.find({tile.data(), kPanel, kPanel}, rows);
    const std::uint64_t* found = by_columns ? nonzeros.of_columns(0, 0) : nonzeros.of_rows(0);
    CHECK((found != nullptr) == (kernels.sparse_below > 0));
    CHECK((product(found) == product(nullptr)));
  }
}

}  // namespace rollq::fused
