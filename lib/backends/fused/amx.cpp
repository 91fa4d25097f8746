#include "lib/backends/fused/amx.h"

#if defined(__x86_64__)

#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>

#define ROLLQ_AMX __attribute__((target("avx512f,avx512bw,amx-tile,amx-bf16")))

namespace rollq::fused::amx {
namespace {

/// From Linux's asm/prctl.h, which has them since 5.16.
constexpr int kGetSupportedState = 0x1021;
constexpr int kRequestState = 0x1023;
constexpr int kTileState = 18;

/// A tile is 16 lines of the cache. Each of its words has the pieces of two numbers that are 16
/// apart in depth. Two tiles of one piece lie side by side, and the three pieces after each other.
constexpr std::size_t kTile = kLine * kLine;
constexpr std::size_t kPiece = 2 * kTile;
constexpr std::size_t kSquare = 3 * kPiece;
constexpr std::size_t kSquaresInPanel = kPanel / kStep;

struct alignas(kLineBytes) TileShapes {
  std::uint8_t palette = 1;
  std::array<std::uint8_t, 15> unused{};
  std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr TileShapes kShapes;

/// The first piece's tile for 16 lines from `line` on.
float* tile_at(Pieces panel, std::size_t line, std::size_t along) {
  return panel.from(0, along).data + line / kStep * kSquare + line % kStep / kLine * kTile;
}

ROLLQ_AMX inline __m512 line_or_zeros(const float* from, bool exists) {
  return exists ? _mm512_load_ps(from) : _mm512_setzero_ps();
}

ROLLQ_AMX inline void store_pieces(__m512 near, __m512 far, float* to) {
  const __m512i upper_halves = _mm512_set1_epi32(static_cast<int>(0xFFFF'0000));
  const __m512i lowering = _mm512_set4_epi32(0x0F0E'0F0E, 0x0B0A'0B0A, 0x0706'0706, 0x0302'0302);
  constexpr __mmask64 kLowerHalves = 0x3333'3333'3333'3333;
#pragma GCC unroll 3
  for (std::size_t piece = 0; piece < 3; ++piece) {
    const __m512i near_bits = _mm512_castps_si512(near);
    const __m512i far_bits = _mm512_castps_si512(far);
    _mm512_store_si512(to + piece * kPiece,
                       _mm512_mask_shuffle_epi8(far_bits, kLowerHalves, near_bits, lowering));
    near -= _mm512_castsi512_ps(near_bits & upper_halves);
    far -= _mm512_castsi512_ps(far_bits & upper_halves);
  }
}

// Tiles 0 to 3 hold a square of sums, 4 and 5 one piece of the left factor, and 6 and 7 one of the
// right. Each of these two replaces one side's piece, and adds the product.

ROLLQ_AMX inline void add_with_left(const float* piece) {
  _tile_loadd(4, piece, kLineBytes);
  _tile_dpbf16ps(0, 4, 6);
  _tile_dpbf16ps(1, 4, 7);
  _tile_loadd(5, piece + kTile, kLineBytes);
  _tile_dpbf16ps(2, 5, 6);
  _tile_dpbf16ps(3, 5, 7);
}

ROLLQ_AMX inline void add_with_right(const float* piece) {
  _tile_loadd(6, piece, kLineBytes);
  _tile_dpbf16ps(0, 4, 6);
  _tile_dpbf16ps(2, 5, 6);
  _tile_loadd(7, piece + kTile, kLineBytes);
  _tile_dpbf16ps(1, 4, 7);
  _tile_dpbf16ps(3, 5, 7);
}

/// The pairs of pieces are 0 2, 0 1, 1 1, 1 0, 2 0 and 0 0, so that only one side changes at a
/// time.
ROLLQ_AMX inline void add_product(const float* left, const float* right) {
  _tile_loadd(4, left, kLineBytes);
  _tile_loadd(5, left + kTile, kLineBytes);
  add_with_right(right + 2 * kPiece);
  add_with_right(right + kPiece);
  add_with_left(left + kPiece);
  add_with_right(right);
  add_with_left(left + 2 * kPiece);
  add_with_left(left);
}

ROLLQ_AMX inline void begin_sums(ConstMatrix start, std::size_t row, std::size_t column) {
  if (start.data == nullptr) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    return;
  }
  const ConstMatrix square = start.from(row, column);
  const std::size_t stride = start.stride * sizeof(float);
  _tile_loadd(0, square.data, stride);
  _tile_loadd(1, square.data + kLine, stride);
  _tile_loadd(2, square.row(kLine), stride);
  _tile_loadd(3, square.row(kLine) + kLine, stride);
}

ROLLQ_AMX inline void store_sums(Matrix square) {
  const std::size_t stride = square.stride * sizeof(float);
  _tile_stored(0, square.data, stride);
  _tile_stored(1, square.data + kLine, stride);
  _tile_stored(2, square.row(kLine), stride);
  _tile_stored(3, square.row(kLine) + kLine, stride);
}

}  // namespace

bool present() {
  std::uint64_t states = 0;
  return syscall(SYS_arch_prctl, kGetSupportedState, &states) == 0 &&
         (states >> kTileState & 1) != 0 && __builtin_cpu_supports("amx-bf16");
}

bool start() { return syscall(SYS_arch_prctl, kRequestState, kTileState) == 0; }

ROLLQ_AMX void split_left(ConstMatrix from, std::size_t rows, Pieces to) {
  for (std::size_t row = 0; row < whole_steps(rows); ++row) {
    for (std::size_t along = 0; along < kPanel; along += kStep) {
      const float* near = from.row(row) + along;
      store_pieces(line_or_zeros(near, row < rows), line_or_zeros(near + kLine, row < rows),
                   tile_at(to, row, along) + row % kLine * kLine);
    }
  }
}

ROLLQ_AMX void split_right(ConstMatrix from, std::size_t rows, Pieces to) {
  for (std::size_t along = 0; along < rows; along += kStep) {
    for (std::size_t near = along, far = along + kLine; near < along + kLine; ++near, ++far) {
      for (std::size_t column = 0; column < kPanel; column += kLine) {
        store_pieces(line_or_zeros(from.row(near) + column, near < rows),
                     line_or_zeros(from.row(far) + column, far < rows),
                     tile_at(to, column, along) + (near - along) * kLine);
      }
    }
  }
}

ROLLQ_AMX void multiply(const Product& product) {
  const auto [left, right, start, out, rows, depth, ahead] = product;
  const std::size_t steps = rows / kStep * kSquaresInPanel * (depth / kStep);
  const std::size_t share = whole_lines(divide_up(ahead.size(), steps));
  std::size_t fetched = 0;

  // GCC does not know that loads of tiles read memory.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  _tile_loadconfig(&kShapes);
  for (std::size_t row = 0; row < rows; row += kStep) {
    const std::size_t within = row % kPanel;
    for (std::size_t column = 0; column < kPanel; column += kStep) {
      begin_sums(start, row, column);
      for (std::size_t along = 0; along < depth; along += kStep) {
        for (const std::size_t end = std::min(fetched + share, ahead.size()); fetched < end;
             fetched += kLine) {
          __builtin_prefetch(&ahead[fetched], 0, 2);
        }
        add_product(left.from(row - within, along).data + within / kStep * kSquare,
                    right.from(0, along).data + column / kStep * kSquare);
      }
      store_sums(out.from(row, column));
    }
  }
  // Or every switch of threads would save 8 kB of tiles.
  _tile_release();
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace rollq::fused::amx

#else

#include <exception>

namespace rollq::fused::amx {

bool present() { return false; }
bool start() { return false; }
void split_left(ConstMatrix, std::size_t, Pieces) { std::terminate(); }
void split_right(ConstMatrix, std::size_t, Pieces) { std::terminate(); }
void multiply(const Product&) { std::terminate(); }

}  // namespace rollq::fused::amx

#endif
