// Lookups and the fused sparse update for the CPU. portable.py defines what they compute.
//
// They are bound by the latency of random rows, so their loops prefetch. Each output row is
// summed by one thread in the order of the ids, so no result depends on the number of threads.
// Ids and lengths are not trusted: bad ones are passed over, and the caller reports them.

#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "rows.h"

namespace {

constexpr int kAhead = 16;  // ids between a prefetch and its use, at the least
constexpr int kBurst = 64;  // rows prefetched at a time: page walks overlap only if close together
constexpr uint32_t kBad = 1u << 31;       // in place of a row number; tables have fewer rows
constexpr uint32_t kGolden = 0x9E3779B1;  // 2^32 over the golden ratio, for hashing
enum Rule { kSgd, kAdagrad, kRowWiseAdagrad };

// One table, and the feature that it is read with.
struct Table {
  void* data;
  float* moments;
  int64_t rows, width, column;  // column: where it starts in the pooled matrix
  int32_t start, count;         // its ids in the shared buffer
  const int32_t* offsets;       // lists + 1 places in that buffer
  bool mean, halves, has_singles;  // the last: each list holds one id
  float rate, epsilon, decay;
};

struct Job {
  std::vector<Table> tables;
  std::vector<int32_t> offsets;
  const void* ids;
  bool wide_ids;
  const float* weights;  // or null
  float* pooled;         // the result of pooling, or its gradient
  int64_t lists, stride, floats;
  int rule;
};

// Copies ids out as row numbers, with kBad for those out of range. Says whether there are any.
template <typename Id>
INLINE bool narrow(const Id* __restrict ids, int32_t count, Id rows, uint32_t* __restrict out) {
  uint32_t bad = 0;
  for (int32_t at = 0; at < count; ++at) {
    out[at] = ids[at] < rows ? ids[at] : kBad;
    bad |= out[at];
  }
  return bad & kBad;
}

INLINE bool row_numbers(const Job& job, const Table& table, int32_t begin, int32_t end, uint32_t* out) {
  if (job.wide_ids)
    return narrow<uint64_t>(static_cast<const uint64_t*>(job.ids) + begin, end - begin, table.rows, out);
  return narrow<uint32_t>(static_cast<const uint32_t*>(job.ids) + begin, end - begin, table.rows, out);
}

// Pools some lists of one table. Returns the place of its first bad id, or its count.
template <int Lanes, typename T>
INLINE int32_t pool_lists(const Job& job, const Table table, int64_t width, int64_t first, int64_t last) {
  thread_local Scratch<uint32_t> scratch;
  const int32_t base = table.offsets[first], count = table.offsets[last] - base;
  uint32_t* rows = scratch.of(count);
  const bool any_bad = row_numbers(job, table, base, base + count, rows);
  const float* weights = job.weights ? job.weights + base : nullptr;
  float* const pooled = job.pooled + table.column;
  const T* const data = static_cast<const T*>(table.data);
  const int64_t stride = job.stride;
  int32_t fetched = 0;
  for (int64_t list = first; list < last; ++list) {
    const int32_t begin = table.offsets[list] - base, end = table.offsets[list + 1] - base;
    prefetch(pooled + std::min(list + 8, last - 1) * stride, width);
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> sum;
      for (int32_t at = begin; at < end; ++at) {
        if (fetched - at < kAhead)
          for (const int32_t stop = fetched + std::min(kBurst, count - fetched); fetched < stop; ++fetched)
            prefetch(data + (rows[fetched] & ~kBad) * width, width);
        sum.add(data + (rows[at] & ~kBad) * width + column, weights ? weights[at] : 1.f);
      }
      if (table.mean)
        for (auto& part : sum.parts) part /= static_cast<float>(std::max(end - begin, 1));
      sum.store(pooled + list * stride + column);
    });
  }
  if (!any_bad) return table.count;
  for (int64_t list = first; list < last; ++list)
    if (std::count(rows + (table.offsets[list] - base), rows + (table.offsets[list + 1] - base), kBad))
      std::fill_n(pooled + list * stride, width, std::numeric_limits<float>::quiet_NaN());
  return std::find(rows, rows + count, kBad) - rows + base - table.start;
}

// Copies the rows of some ids, with NaN for a bad one.
template <int Lanes, typename T>
INLINE void take_rows(const Job& job, const Table table, int64_t width, int32_t begin, int32_t end) {
  thread_local Scratch<uint32_t> scratch;
  const int32_t count = end - begin;
  uint32_t* rows = scratch.of(count);
  const bool any_bad = row_numbers(job, table, begin, end, rows);
  const T* const data = static_cast<const T*>(table.data);
  float* const taken = job.pooled + begin * width;
  for (int32_t at = 0; at < count; ++at) {
    prefetch(data + (rows[std::min(at + kBurst, count - 1)] & ~kBad) * width, width);
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> copy;
      for (auto& part : copy.parts) part = -part;  // only -0 adds nothing to every number
      copy.add(data + (rows[at] & ~kBad) * width + column, 1.f);
      copy.store(taken + at * width + column);
    });
  }
  for (int32_t at = 0; any_bad && at < count; ++at)
    if (rows[at] == kBad) std::fill_n(taken + at * width, width, std::numeric_limits<float>::quiet_NaN());
}

// The distinct ids of a feature, and the places where they occur: first all of the first id's.
struct Repeats {
  struct Use { int32_t place, list; };
  const uint32_t* rows;  // of each distinct id
  const int32_t* ends;   // of its uses
  const Use* uses;
  int32_t distinct;
};

// Keeps only the good ids of `part`, so that several threads can share one table. Whether an id is
// kept or new, and where a list ends, cannot be predicted, so no branch depends on those.
INLINE Repeats find_repeats(const Job& job, const Table& table, uint32_t part, uint32_t parts) {
  thread_local Scratch<uint32_t> row_space, slot_space;
  thread_local Scratch<int32_t> place_space;
  thread_local Scratch<Repeats::Use> use_space;
  const int32_t all = table.offsets[job.lists] - table.start;
  const size_t room = all + size_t{kAhead};
  uint32_t* __restrict rows = row_space.of(2 * room);
  uint32_t* __restrict distinct_rows = rows + room;  // these and `ends` are numbered from 1
  int32_t* __restrict places = place_space.of(3 * room);
  int32_t *__restrict ends = places + room, *__restrict lists = ends + room;
  row_numbers(job, table, table.start, table.start + all, rows);
  int32_t count = 0;
  for (int32_t at = 0; at < all; ++at) {
    const uint32_t row = rows[count] = rows[at];
    places[count] = at;
    // Sixteen neighbours go to one thread, since their row-wise moments share a cache line.
    count += (row != kBad) & (((row >> 4) * kGolden >> 16) * parts >> 16 == part);
  }
  std::fill_n(rows + count, kAhead, 0);

  int bits = 4;
  while (bits < 31 && (int64_t{1} << bits) < 2 * std::min<int64_t>(count, table.rows)) ++bits;
  const uint32_t mask = (uint32_t{1} << bits) - 1;
  uint32_t* __restrict slots = slot_space.of(mask + size_t{1});  // each id's number, or 0
  std::fill_n(slots, mask + size_t{1}, 0);
  uint32_t distinct = distinct_rows[0] = 0;
  for (int32_t at = 0; at < count; ++at) {  // which replaces each row by its number
    const uint32_t row = rows[at];
    __builtin_prefetch(slots + (rows[at + kAhead] * kGolden >> (32 - bits)));
    uint32_t slot = row * kGolden >> (32 - bits);
    while (std::min(slots[slot], distinct_rows[slots[slot]] ^ row))  // taken by another id
      slot = (slot + 1) & mask;
    const uint32_t is_new = slots[slot] == 0;
    distinct_rows[distinct + 1] = row;
    distinct += is_new;
    rows[at] = slots[slot] += distinct & -is_new;
  }

  if (!table.has_singles) {
    std::fill_n(lists, all + 1, 0);
    for (int64_t list = 1; list <= job.lists; ++list) ++lists[table.offsets[list] - table.start];
    std::partial_sum(lists, lists + all, lists);
  }
  std::fill_n(ends, distinct + 1, 0);
  for (int32_t at = 0; at < count; ++at) ++ends[rows[at]];
  std::exclusive_scan(ends, ends + distinct + 1, ends, 0);
  Repeats::Use* __restrict uses = use_space.of(count + size_t{kBurst});
  for (int32_t at = 0; at < count; ++at)
    uses[ends[rows[at]]++] = {places[at], table.has_singles ? places[at] : lists[places[at]]};
  std::fill_n(uses + count, kBurst, Repeats::Use{});
  return {distinct_rows + 1, ends + 1, uses, static_cast<int32_t>(distinct)};
}

// Steps one row. `gradient` is scratch, with zeros after it up to a multiple of eight.
template <int Lanes, typename T>
INLINE void step_row(const Table& table, int rule, int64_t width, int64_t id, int uses, float* __restrict gradient) {
  T* __restrict row = static_cast<T*>(table.data) + id * width;
  float keep = 1, step = table.rate;
  uint32_t salt = 0;
  if (rule == kSgd) {
    if (table.decay != 1) keep = std::pow(table.decay, static_cast<float>(uses));
  } else if (table.decay != 0) {
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> sum;
      sum.add(gradient + column, 1.f);
      sum.add(row + column, table.decay);
      sum.store(gradient + column);
    });
  }
  if (rule == kAdagrad) {
    float* __restrict moment = table.moments + id * width;
    for (int64_t i = 0; i < width; ++i) {
      moment[i] += gradient[i] * gradient[i];
      gradient[i] /= std::sqrt(moment[i]) + table.epsilon;
    }
  } else if (rule == kRowWiseAdagrad) {
    Piece<8, 8>::Vector s = {};  // eight partial sums on every machine, so that all round alike
    for (int64_t i = 0; i < width; i += 8) {
      const auto part = *reinterpret_cast<const Piece<8, 8>::Vector*>(gradient + i);
      s += part * part;
    }
    const float squares = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
    step /= std::sqrt(table.moments[id] += squares / width) + table.epsilon;
    salt = (std::bit_cast<uint32_t>(table.moments[id]) + std::bit_cast<uint32_t>(squares) + id) * kGolden;
  }
  in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> sum;
    sum.add(row + column, keep);
    sum.add(gradient + column, step);
    sum.store(row + column, salt + column);
  });
}

template <int Lanes, typename T>
INLINE void update_rows(const Job& job, const Table table, int64_t width, const Repeats repeats) {
  thread_local Scratch<float> scratch;
  const int64_t lists = job.lists, stride = job.stride, padded = (width + 15) / 16 * 16;
  // A packed copy of this table's columns stays in the cache, which the strided ones would not.
  const bool packs = table.mean || stride != width;
  float* const sum = scratch.of(padded + packs * lists * width);
  const float* const pooled = job.pooled + table.column;
  const float* const gradients = packs ? sum + padded : pooled;
  std::fill_n(sum, padded, 0.f);
  for (int64_t list = 0; packs && list < lists; ++list) {
    prefetch(pooled + std::min(list + 8, lists - 1) * stride, width);
    const float share = table.mean ? 1.f / std::max(table.offsets[list + 1] - table.offsets[list], 1) : 1.f;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> copy;
      copy.add(pooled + list * stride + column, share);
      copy.store(sum + padded + list * width + column);
    });
  }

  const float* weights = job.weights ? job.weights + table.start : nullptr;
  const int32_t rule = job.rule;
  for (int32_t at = 0, fetched = 0; at < repeats.distinct; ++at) {
    if (fetched - at < kAhead)
      for (const int32_t stop = fetched + std::min(kBurst, repeats.distinct - fetched); fetched < stop; ++fetched) {
        const int64_t next = repeats.rows[fetched];
        prefetch(static_cast<T*>(table.data) + next * width, width);
        if (rule == kAdagrad) prefetch(table.moments + next * width, width);
        if (rule == kRowWiseAdagrad) prefetch(table.moments + next, 1);
      }
    const int32_t begin = repeats.ends[at - 1], end = repeats.ends[at];
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> total;
      for (const Repeats::Use* use = repeats.uses + begin; use < repeats.uses + end; ++use) {
        if (!packs) prefetch(gradients + use[kBurst].list * width + column, N);
        total.add(gradients + use->list * width + column, weights ? weights[use->place] : 1.f);
      }
      total.store(sum + column);
    });
    step_row<Lanes, T>(table, rule, width, repeats.rows[at], end - begin, sum);
  }
}

}  // namespace
