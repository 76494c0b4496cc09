// The blocks of columns.py, which defines what they compute.

#pragma once

#include "../ops/bags/rows.h"

namespace {

struct Quantiles {
  const float *x, *bins, *pieces;
  float *vectors, *gradient;  // of the pieces, which is worked out from that of the vectors
  int64_t rows, columns, count, width;  // count: of each column's bins

  const float* part(int64_t which, int64_t column) const { return bins + (which * columns + column) * count; }
};

// How far the next `Lanes` numbers of a column fill each bin. A lane is a row.
template <int Lanes, typename Vector>
INLINE void fill_bins(const Quantiles job, int64_t first, int64_t column, Vector* filled) {
  const float *lows = job.part(0, column), *slopes = job.part(1, column), *means = job.part(2, column);
  Vector x;
  for (int lane = 0; lane < Lanes; ++lane) x[lane] = job.x[std::min(first + lane, job.rows - 1) * job.columns + column];
  for (int64_t bin = 0; bin < job.count; ++bin) {
    Vector share = (x - lows[bin]) * slopes[bin];
    share = share < 0 ? Vector{} : share;
    filled[bin] = (share > 1 ? Vector{} + 1 : share) - means[bin];
  }
}

template <int Lanes>
INLINE void embed_rows(const Quantiles job, int64_t begin, int64_t end) {
  typedef typename VectorOf<float, Lanes>::Type Vector;
  thread_local Scratch<float> scratch;
  Vector* const filled = reinterpret_cast<Vector*>(scratch.of(job.count * Lanes));
  for (int64_t first = begin; first < end; first += Lanes)
    for (int64_t column = 0; column < job.columns; ++column) {
      fill_bins<Lanes>(job, first, column, filled);
      const float *pieces = job.pieces + column * job.count * job.width, *shares = job.part(3, column);
      for (int64_t at = 0; at < job.width; ++at) {
        Vector sum = {};
        for (int64_t bin = 0; bin < job.count; ++bin) sum += filled[bin] * (pieces[bin * job.width + at] + shares[bin]);
        for (int lane = 0; lane < std::min<int64_t>(Lanes, end - first); ++lane)
          job.vectors[((first + lane) * job.columns + column) * job.width + at] = sum[lane];
      }
    }
}

template <int Lanes>
INLINE void pull_column(const Quantiles job, int64_t column) {
  typedef typename VectorOf<float, Lanes>::Type Vector;
  thread_local Scratch<float> scratch;
  const int64_t size = job.count * job.width;
  Vector* const filled = reinterpret_cast<Vector*>(scratch.of((job.count + size) * Lanes));
  Vector* const sums = filled + job.count;
  for (int64_t at = 0; at < size; ++at) sums[at] = Vector{};
  for (int64_t first = 0; first < job.rows; first += Lanes) {
    fill_bins<Lanes>(job, first, column, filled);
    for (int64_t at = 0; at < job.width; ++at) {
      Vector g;
      for (int lane = 0; lane < Lanes; ++lane)
        g[lane] = first + lane < job.rows ? job.vectors[((first + lane) * job.columns + column) * job.width + at] : 0;
      for (int64_t bin = 0; bin < job.count; ++bin) sums[bin * job.width + at] += filled[bin] * g;
    }
  }
  for (int64_t at = 0; at < size; ++at) {
    float total = 0;
    for (int lane = 0; lane < Lanes; ++lane) total += sums[at][lane];
    job.gradient[column * size + at] = total;
  }
}

// Returns 1 and the first id that is outside its stretch, or zeros. Nothing is trusted: places are clipped.
inline std::pair<int32_t, int32_t> look_up_keys(const int32_t* ids, int64_t rows, int64_t width, const int32_t* layout,
                                                int64_t count, const uint32_t* values, int64_t size, uint32_t* found) {
  thread_local Scratch<int32_t> scratch;
  int32_t* const columns = scratch.of(count);
  const int32_t *starts = layout + count, *sizes = layout + 2 * count;
  for (int64_t at = 0; at < count; ++at) columns[at] = std::clamp<int64_t>(layout[at], 0, width - 1);
  std::pair<int32_t, int32_t> fault;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t at = 0; at < count; ++at) {
      const int32_t id = ids[row * width + columns[at]];
      if ((id < 0 || id >= sizes[at]) && !fault.first) [[unlikely]] fault = {1, id};
      __builtin_prefetch(values + (found[row * count + at] = std::clamp<int64_t>(int64_t{id} + starts[at], 0, size - 1)), 0, 2);
    }
  for (int64_t at = 0; at < rows * count; ++at) found[at] = values[found[at]];
  return fault;
}

}  // namespace
