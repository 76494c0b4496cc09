// Products of matrices that are small enough to stay in a core's own cache.

#pragma once

#include <bit>

#include "../ops/bags/rows.h"

namespace {

// The rows of such matrices end in zeros up to a multiple of the widest vector.
constexpr int64_t padded(int64_t width) { return (width + 15) / 16 * 16; }

// Floats that are needed next. They are fetched during a product, which itself needs no memory.
struct Ahead {
  const float* start = nullptr;
  int64_t count = 0;

  // How far to move at each of so many turns: a cache line at most.
  int64_t pace(int64_t turns) const { return turns ? std::min<int64_t>((count + turns - 1) / turns, 16) : 0; }
};

// C (+)= A B, for A [rows, depth] and B [depth, columns]. Only A may be read transposed.
struct Product {
  const float* a;
  int64_t a_row, a_column;  // strides
  const float* b;
  float* c;
  int64_t rows, depth, columns;  // the last is padded, and is the stride of B and C
  bool adds;
  Ahead ahead;
  bool is_sparse = false;  // whether A is mostly zeros
};

// One tile of C, which stays in registers.
template <int Lanes, int Rows, int Vectors>
INLINE void tile(const Product p, const float* a, const float* b, float* c, const float*& next, int64_t pace) {
  typedef typename VectorOf<float, Lanes>::Type Vector;
  Vector sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int at = 0; at < Rows * Vectors; ++at)
    sums[at / Vectors][at % Vectors] =
        p.adds ? reinterpret_cast<Vector*>(c + at / Vectors * p.columns)[at % Vectors] : Vector{};
  for (int64_t k = 0; k < p.depth; ++k, a += p.a_column, b += p.columns) {
    __builtin_prefetch(next += pace, 0, 2);
#pragma GCC unroll 24
    for (int at = 0; at < Rows * Vectors; ++at)
      sums[at / Vectors][at % Vectors] += a[at / Vectors * p.a_row] * reinterpret_cast<const Vector*>(b)[at % Vectors];
  }
#pragma GCC unroll 24
  for (int at = 0; at < Rows * Vectors; ++at)
    reinterpret_cast<Vector*>(c + at / Vectors * p.columns)[at % Vectors] = sums[at / Vectors][at % Vectors];
}

template <int Lanes, int Vectors>
INLINE void panel(const Product p, int64_t column, const float*& next, int64_t pace) {
  for (int64_t row = 0; row < p.rows;) {
    const float *a = p.a + row * p.a_row, *b = p.b + column;
    float* c = p.c + row * p.columns + column;
    if (p.rows - row >= 6) tile<Lanes, 6, Vectors>(p, a, b, c, next, pace), row += 6;
    else if (p.rows - row >= 4) tile<Lanes, 4, Vectors>(p, a, b, c, next, pace), row += 4;
    else if (p.rows - row >= 2) tile<Lanes, 2, Vectors>(p, a, b, c, next, pace), row += 2;
    else tile<Lanes, 1, Vectors>(p, a, b, c, next, pace), row += 1;
  }
}

// An element of A that is not zero, with the place of its row of B.
struct Entry {
  int32_t place;
  float value;
};

// `ends` has the end of each row's entries.
template <int Lanes, int Vectors>
INLINE void sparse_panel(const Product p, const Entry* entries, const int32_t* ends, int64_t column, const float*& next,
                         int64_t pace) {
  typedef typename VectorOf<float, Lanes>::Type Vector;
  for (int64_t row = 0, at = 0; row < p.rows; ++row) {
    Vector* const c = reinterpret_cast<Vector*>(p.c + row * p.columns + column);
    Vector sums[Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Vectors; ++i) sums[i] = p.adds ? c[i] : Vector{};
    for (; at < ends[row]; ++at) {
      __builtin_prefetch(next += pace, 0, 2);
      const Vector* b = reinterpret_cast<const Vector*>(p.b + column + entries[at].place);
      asm("" : "+r"(b));  // or each load has an index, which makes it two operations on Intel's cores
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) sums[i] += entries[at].value * b[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < Vectors; ++i) c[i] = sums[i];
  }
}

// The same sums in the same order, without the terms that are zero.
template <int Lanes>
INLINE void multiply_sparse(const Product p) {
  thread_local Scratch<Entry> entry_space;
  thread_local Scratch<int32_t> end_space;
  Entry* const entries = entry_space.of(p.rows * p.depth + 1);
  int32_t* const ends = end_space.of(p.rows);
  int32_t count = 0;
  for (int64_t row = 0; row < p.rows; ends[row++] = count)
    for (int32_t k = 0; k < p.depth; ++k) {
      const float value = p.a[row * p.a_row + k * p.a_column];
      entries[count] = {static_cast<int32_t>(k * p.columns), value};
      count += std::bit_cast<uint32_t>(value) != 0;
    }
  const int64_t pace = p.ahead.pace(count * (p.columns / (8 * Lanes)));
  const float* next = pace ? p.ahead.start : p.b;
  int64_t column = 0;
  for (; column + 8 * Lanes <= p.columns; column += 8 * Lanes) sparse_panel<Lanes, 8>(p, entries, ends, column, next, pace);
  if (column + 6 * Lanes <= p.columns) sparse_panel<Lanes, 6>(p, entries, ends, column, next, 0), column += 6 * Lanes;
  if (column + 4 * Lanes <= p.columns) sparse_panel<Lanes, 4>(p, entries, ends, column, next, 0), column += 4 * Lanes;
  if (column + 2 * Lanes <= p.columns) sparse_panel<Lanes, 2>(p, entries, ends, column, next, 0), column += 2 * Lanes;
  if (column < p.columns) sparse_panel<Lanes, 1>(p, entries, ends, column, next, 0);
}

template <int Lanes>
INLINE void multiply(const Product p) {
  if (p.is_sparse) return multiply_sparse<Lanes>(p);
  constexpr int64_t kTile = Lanes == 16 ? 64 : 2 * Lanes;
  const int64_t pace = p.ahead.pace((p.rows + 5) / 6 * ((p.columns + kTile - 1) / kTile) * p.depth);
  const float* next = pace ? p.ahead.start : p.b;
  int64_t column = 0;
  if constexpr (Lanes == 16)  // which comes with twice the registers
    for (; column + 64 <= p.columns; column += 64) panel<Lanes, 4>(p, column, next, pace);
  for (; column + 2 * Lanes <= p.columns; column += 2 * Lanes) panel<Lanes, 2>(p, column, next, pace);
  if constexpr (Lanes == 16)
    if (column < p.columns) panel<Lanes, 1>(p, column, next, pace);
}

template <int Lanes>
INLINE float dot(const float* a, const float* b, int64_t padded_width) {
  typedef typename VectorOf<float, Lanes>::Type Vector;
  const Vector *left = reinterpret_cast<const Vector*>(a), *right = reinterpret_cast<const Vector*>(b);
  Vector parts[4] = {};  // with one, each addition would wait for the last
  int64_t at = 0;
  for (; at + 4 <= padded_width / Lanes; at += 4)
    for (int i = 0; i < 4; ++i) parts[i] += left[at + i] * right[at + i];
  for (; at < padded_width / Lanes; ++at) parts[0] += left[at] * right[at];
  Vector sums = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  for (int half = Lanes / 2; half; half /= 2)
    for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  return sums[0];
}

}  // namespace
