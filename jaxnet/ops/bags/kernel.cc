// Pooling and the fused sparse update for the CPU. portable.py defines what they compute.
//
// Both are bound by the latency of random rows, so their loops prefetch. Each output row is
// summed by one thread in the order of the ids, so no result depends on the number of threads.
// Ids and lengths are not trusted: bad ones are passed over, and the caller reports them.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <numeric>
#include <thread>
#include <unordered_map>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

#define INLINE inline __attribute__((always_inline))

namespace {

constexpr int kAhead = 16;  // ids between a prefetch and its use, at the least
constexpr int kBurst = 64;  // rows prefetched at a time: page walks overlap only if close together
constexpr int64_t kFloatsPerThread = 1 << 17;  // with less to do, waking a thread costs more
constexpr int kListsPerTask = 512;
constexpr uint32_t kBad = 1u << 31;       // in place of a row number; tables have fewer rows
constexpr uint32_t kGolden = 0x9E3779B1;  // 2^32 over the golden ratio, for hashing
enum Rule { kSgd, kAdagrad, kRowWiseAdagrad };

// One table, and the feature that it is read with.
struct Table {
  float *data, *moments;
  int64_t rows, width, column;  // column: where it starts in the pooled matrix
  int32_t start, count;         // its ids in the shared buffer
  const int32_t* offsets;       // lists + 1 places in that buffer
  bool mean;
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

// Into the second cache, which can wait for more lines at once than the first.
INLINE void prefetch(const float* row, int64_t width) {
  for (int64_t at = 0; at < width; at += 16) __builtin_prefetch(row + at, 0, 2);
  if (width % 16 && width > 1) __builtin_prefetch(row + width - 1, 0, 2);
}

// Calls body.operator()<N>(column) over a row, in pieces whose fixed sizes stay in registers.
template <typename Body>
INLINE void in_pieces(int64_t width, Body&& body) {
  int64_t at = 0;
  for (; at + 64 <= width; at += 64) body.template operator()<64>(at);
  switch (width & 56) {  // one piece, since each piece is a pass over the ids
    case 8: body.template operator()<8>(at); break;
    case 16: body.template operator()<16>(at); break;
    case 24: body.template operator()<24>(at); break;
    case 32: body.template operator()<32>(at); break;
    case 40: body.template operator()<40>(at); break;
    case 48: body.template operator()<48>(at); break;
    case 56: body.template operator()<56>(at); break;
  }
  at += width & 56;
  if (width & 4) body.template operator()<4>(at), at += 4;
  for (; at < width; ++at) body.template operator()<1>(at);
}

// N floats as vectors of the machine's width, which the compiler would not always find by itself.
template <int N, int Lanes>
struct Piece {
  static constexpr int kLanes = std::min(N & -N, Lanes);
  typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  Vector parts[N / kLanes] = {};

  INLINE void add(const float* row, float weight) {
    for (int i = 0; i < N / kLanes; ++i) parts[i] += weight * reinterpret_cast<const Vector*>(row)[i];
  }
  INLINE void store(float* row) const {
    for (int i = 0; i < N / kLanes; ++i) reinterpret_cast<Vector*>(row)[i] = parts[i];
  }
};

// Scratch space that a thread keeps from call to call, aligned to a cache line.
template <typename T>
struct Scratch {
  std::unique_ptr<T[]> memory;  // not cleared, so the room to grow costs nothing until it is used
  size_t room = 0;
  T* of(size_t size) {
    if (room < size + 16) memory.reset(new T[room = 2 * size + 16]);
    return memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) % 64) / sizeof(T);
  }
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
template <int Lanes>
INLINE int32_t pool_lists(const Job& job, const Table table, int64_t width, int64_t first, int64_t last) {
  thread_local Scratch<uint32_t> scratch;
  const int32_t base = table.offsets[first], count = table.offsets[last] - base;
  uint32_t* rows = scratch.of(count);
  const bool any_bad = row_numbers(job, table, base, base + count, rows);
  const float* weights = job.weights ? job.weights + base : nullptr;
  float* const pooled = job.pooled + table.column;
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
            prefetch(table.data + (rows[fetched] & ~kBad) * width, width);
        sum.add(table.data + (rows[at] & ~kBad) * width + column, weights ? weights[at] : 1.f);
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

// The distinct ids of a feature, each with a chain through the places where it occurs.
struct Repeats {
  struct Use { int32_t next, list; };
  const uint32_t* rows;  // at each place
  const Use* uses;       // at each place
  const int32_t* heads;  // the first place of each distinct id
  int32_t distinct;
};

// Keeps only the ids of `part`, so that several threads can share one table. Whether an id is new
// and where a list ends cannot be predicted, so no branch depends on either.
INLINE Repeats find_repeats(const Job& job, const Table& table, uint32_t part, uint32_t parts) {
  thread_local Scratch<uint32_t> row_space;
  thread_local Scratch<Repeats::Use> use_space;
  thread_local Scratch<int32_t> slot_space, head_space;
  const int32_t count = table.offsets[job.lists] - table.start;
  uint32_t* __restrict rows = row_space.of(count + 1);
  Repeats::Use* __restrict uses = use_space.of(count + 1);
  int32_t* __restrict heads = head_space.of(count + 1);
  row_numbers(job, table, table.start, table.start + count, rows);
  rows[count] = 0;
  // Sixteen neighbours go to one thread, since their row-wise moments share a cache line.
  for (int32_t at = 0; parts > 1 && at < count; ++at)
    if (((rows[at] >> 4) * kGolden >> 16) * parts >> 16 != part) rows[at] = kBad;

  // Until the last loop, `heads` counts the lists that end at each place, then flags first uses.
  std::fill_n(heads, count + 1, 0);
  for (int64_t list = 1; list <= job.lists; ++list) ++heads[table.offsets[list] - table.start];
  for (int32_t at = 0, list = 0; at < count; ++at) uses[at].list = list += heads[at];

  int bits = 4;
  while (bits < 31 && (int64_t{1} << bits) < 2 * std::min<int64_t>(count, table.rows)) ++bits;
  const uint32_t mask = (uint32_t{1} << bits) - 1;
  int32_t* __restrict slots = slot_space.of(mask + size_t{1});  // the latest place seen of each id
  std::fill_n(slots, mask + size_t{1}, count);
  for (int32_t at = count - 1; at >= 0; --at) {  // backwards, so that chains ascend
    const uint32_t row = rows[at];
    __builtin_prefetch(slots + (rows[std::max(at - kAhead, 0)] * kGolden >> (32 - bits)));
    uses[at].next = at;  // which leaves a bad id out, as if it were not a first use
    if (row == kBad) continue;
    uint32_t slot = row * kGolden >> (32 - bits);
    while (std::min<uint32_t>(slots[slot] ^ count, rows[slots[slot]] ^ row))  // taken by another id
      slot = (slot + 1) & mask;
    uses[at].next = slots[slot];
    slots[slot] = at;
  }
  std::fill_n(heads, count, 1);
  for (int32_t at = 0; at < count; ++at) heads[uses[at].next] = 0;
  int32_t distinct = 0;
  for (int32_t at = 0; at < count; ++at) {
    const int32_t is_first = heads[at];
    heads[distinct] = at;
    distinct += is_first;
  }
  return {rows, uses, heads, distinct};
}

// Steps one row. `gradient` is scratch, with zeros after it up to a multiple of eight.
template <int Lanes>
INLINE void step_row(const Table& table, int rule, int64_t width, int64_t id, int uses, float* __restrict gradient) {
  float* __restrict row = table.data + id * width;
  float keep = 1, step = table.rate;
  if (rule == kSgd) {
    if (table.decay != 1) keep = std::pow(table.decay, static_cast<float>(uses));
  } else if (table.decay != 0) {
    for (int64_t i = 0; i < width; ++i) gradient[i] += table.decay * row[i];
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
  }
  in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> sum;
    sum.add(row + column, keep);
    sum.add(gradient + column, step);
    sum.store(row + column);
  });
}

template <int Lanes>
INLINE void update_rows(const Job& job, const Table table, int64_t width, const Repeats repeats) {
  // A packed copy of this table's columns stays in the cache, which the strided ones would not.
  thread_local Scratch<float> scratch;
  const int64_t lists = job.lists, stride = job.stride, padded = (width + 15) / 16 * 16;
  float* const sum = scratch.of(padded + lists * width);
  float* const gradients = sum + padded;
  const float* const pooled = job.pooled + table.column;
  std::fill_n(sum, padded, 0.f);
  for (int64_t list = 0; list < lists; ++list) {
    prefetch(pooled + std::min(list + 8, lists - 1) * stride, width);
    const float share = table.mean ? 1.f / std::max(table.offsets[list + 1] - table.offsets[list], 1) : 1.f;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> copy;
      copy.add(pooled + list * stride + column, share);
      copy.store(gradients + list * width + column);
    });
  }

  const float* weights = job.weights ? job.weights + table.start : nullptr;
  const int32_t end = table.offsets[lists] - table.start, rule = job.rule;
  for (int32_t at = 0, fetched = 0; at < repeats.distinct; ++at) {
    if (fetched - at < kAhead)
      for (const int32_t stop = fetched + std::min(kBurst, repeats.distinct - fetched); fetched < stop; ++fetched) {
        const int64_t next = repeats.rows[repeats.heads[fetched]];
        prefetch(table.data + next * width, width);
        if (rule == kAdagrad) prefetch(table.moments + next * width, width);
        if (rule == kRowWiseAdagrad) prefetch(table.moments + next, 1);
      }
    int uses = 0;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> total;
      uses = 0;
      for (int32_t use = repeats.heads[at]; use != end; use = repeats.uses[use].next, ++uses)
        total.add(gradients + repeats.uses[use].list * width + column, weights ? weights[use] : 1.f);
      total.store(sum + column);
    });
    step_row<Lanes>(table, rule, width, repeats.rows[repeats.heads[at]], uses, sum);
  }
}

// Calls body(width) with a constant for the usual widths, which unrolls every loop over a row.
template <typename Body>
INLINE auto with_width(int64_t width, Body&& body) {
  switch (width) {
    case 16: return body(16);
    case 32: return body(32);
    case 64: return body(64);
    default: return body(width);
  }
}

// The same loops, compiled once for each instruction set.
struct Loops {
  const char* name;
  int32_t (*pool)(const Job&, const Table&, int64_t first, int64_t last);
  void (*update)(const Job&, const Table&, uint32_t part, uint32_t parts);
};

#define LOOPS(name, lanes, target)                                                            \
  target int32_t pool_##name(const Job& job, const Table& table, int64_t first, int64_t last) { \
    return with_width(table.width, [&](int64_t width) __attribute__((always_inline)) {        \
      return pool_lists<lanes>(job, table, width, first, last);                               \
    });                                                                                       \
  }                                                                                           \
  target void update_##name(const Job& job, const Table& table, uint32_t part, uint32_t parts) { \
    const Repeats repeats = find_repeats(job, table, part, parts);                            \
    with_width(table.width, [&](int64_t width) __attribute__((always_inline)) {               \
      update_rows<lanes>(job, table, width, repeats);                                         \
    });                                                                                       \
  }                                                                                           \
  constexpr Loops name = {#name, pool_##name, update_##name};

LOOPS(baseline, 4, )
#ifdef __x86_64__
LOOPS(avx2, 8, __attribute__((target("avx2"))))
LOOPS(avx512, 16, __attribute__((target("avx512f,avx512vl"))))
#endif

const Loops* widest_loops([[maybe_unused]] int bits) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (bits >= 512 && __builtin_cpu_supports("avx512vl")) return &avx512;
  if (bits >= 256 && __builtin_cpu_supports("avx2")) return &avx2;
#endif
  return &baseline;
}

std::atomic<const Loops*> loops = widest_loops(512);

// The caller works too, and waits only for tasks that have begun, so a busy pool cannot block it.
void in_parallel(ffi::ThreadPool& pool, int threads, int tasks, std::function<void(int)> task) {
  struct Progress {
    std::atomic<int> next = 0, done = 0;
    std::function<void(int)> task;
  };
  auto progress = std::make_shared<Progress>();
  progress->task = std::move(task);
  auto work = [progress, tasks] {
    for (int at; (at = progress->next++) < tasks; ++progress->done) progress->task(at);
  };
  for (int helper = 1; helper < std::min(threads, tasks); ++helper) pool.Schedule(decltype(work)(work));
  work();
  while (progress->done < tasks) std::this_thread::yield();
}

int threads_for(const Job& job, ffi::ThreadPool& pool) {
  const int64_t wanted = job.floats / kFloatsPerThread;
  return wanted < 2 ? 1 : std::clamp<int64_t>(pool.num_threads(), 1, wanted);
}

// Huge pages spare a random row its page walk. Moving to them copies the table, so it waits until
// a buffer is seen again, and is repeated rarely, in case another table has come to that address.
void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef __linux__
  constexpr uintptr_t kPage = 2 << 20;
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1
  if (bytes < 2 * kPage) return;
  static std::mutex mutex;
  static std::unordered_map<void*, uint32_t> sightings;
  {
    std::lock_guard lock(mutex);
    if (sightings.size() > 4096) sightings.clear();
    if (++sightings[data] % 4096 != 8) return;
  }
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kPage - 1) / kPage * kPage;
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) / kPage * kPage;
  if (madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE) == 0)
    madvise(reinterpret_cast<void*>(begin), end - begin, kCollapse);
#endif
}

using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using Numbers = ffi::Span<const int32_t>;

// Lays out the lists, cutting whatever lengths or counts would reach outside the buffer of ids.
Job describe(const ffi::AnyBuffer& ids, const Ints& lengths, const Ints& counts, const Floats& weights,
             const std::vector<Floats>& tables, Numbers features, Numbers means) {
  Job job{};
  job.ids = ids.untyped_data();
  job.wide_ids = ids.element_type() == ffi::S64;
  job.weights = weights.element_count() ? weights.typed_data() : nullptr;
  job.lists = lengths.dimensions()[1];
  job.offsets.resize(counts.element_count() * (job.lists + 1));
  std::vector<int32_t> edges = {0};
  for (size_t feature = 0; feature < counts.element_count(); ++feature) {
    int64_t at = edges.back();
    const int64_t end = std::min<int64_t>(at + std::max(counts.typed_data()[feature], 0), ids.element_count());
    const int32_t* length = lengths.typed_data() + feature * job.lists;
    int32_t* offsets = &job.offsets[feature * (job.lists + 1)];
    offsets[0] = at;
    for (int64_t list = 0; list < job.lists; ++list)
      offsets[list + 1] = std::min(at += std::max(length[list], 0), end);
    edges.push_back(end);
  }
  for (size_t at = 0; at < tables.size(); ++at) {
    const int32_t feature = features[at];
    Table table{};
    table.data = tables[at].typed_data();
    table.rows = tables[at].dimensions()[0];
    table.width = tables[at].dimensions()[1];
    table.column = job.stride;
    table.start = edges[feature];
    table.count = edges[feature + 1] - edges[feature];
    table.offsets = &job.offsets[feature * (job.lists + 1)];
    table.mean = means[at];
    job.stride += table.width;
    job.floats += table.count * std::max<int64_t>(table.width, 16);
    job.tables.push_back(table);
    prefer_huge_pages(table.data, tables[at].size_bytes());
  }
  return job;
}

ffi::Error pool(ffi::ThreadPool threads, ffi::AnyBuffer ids, Ints lengths, Ints counts, Floats weights,
                ffi::RemainingArgs rest, ffi::Result<Floats> pooled, ffi::Result<ffi::AnyBuffer> findings,
                Numbers features, Numbers means) {
  std::vector<Floats> tables;
  for (size_t at = 0; at < rest.size(); ++at) tables.push_back(rest.get<Floats>(at).value());
  Job job = describe(ids, lengths, counts, weights, tables, features, means);
  job.pooled = pooled->typed_data();
  const int count = tables.size(), blocks = (job.lists + kListsPerTask - 1) / kListsPerTask;
  std::vector<int32_t> bad(count * blocks);
  in_parallel(threads, threads_for(job, threads), count * blocks, [&](int task) {
    const int64_t first = int64_t{task % blocks} * kListsPerTask;
    const int64_t last = std::min(first + kListsPerTask, job.lists);
    bad[task] = loops.load()->pool(job, job.tables[task / blocks], first, last);
  });
  auto report = [&]<typename Id>(Id* out) {
    for (int at = 0; at < count; ++at) {
      const Table& table = job.tables[at];
      const int32_t* length = lengths.typed_data() + features[at] * job.lists;
      const int64_t total = std::accumulate(length, length + job.lists, int64_t{0});
      const int32_t first_bad = *std::min_element(&bad[at * blocks], bad.data() + (at + 1) * blocks);
      out[at] = std::reduce(length, length + job.lists, *length, std::ranges::min);
      out[count + at] = std::min<int64_t>(total, std::numeric_limits<Id>::max());
      out[2 * count + at] = counts.typed_data()[features[at]];
      out[3 * count + at] = first_bad;
      out[4 * count + at] = first_bad < table.count ? static_cast<const Id*>(job.ids)[table.start + first_bad] : 0;
    }
  };
  job.wide_ids ? report(static_cast<int64_t*>(findings->untyped_data()))
               : report(static_cast<int32_t*>(findings->untyped_data()));
  return ffi::Error::Success();
}

// The remaining results are the tables, then their moments. Each is its argument's own buffer.
ffi::Error update(ffi::ThreadPool threads, ffi::AnyBuffer ids, Ints lengths, Ints counts, Floats weights,
                  Floats gradient, Floats rates, ffi::Buffer<ffi::PRED> ok, ffi::RemainingArgs,
                  ffi::RemainingRets state, Numbers features, Numbers means, int32_t rule) {
  if (!*ok.typed_data()) return ffi::Error::Success();
  const size_t count = features.size();
  std::vector<Floats> tables;
  for (size_t at = 0; at < count; ++at) tables.push_back(*state.get<Floats>(at).value());
  Job job = describe(ids, lengths, counts, weights, tables, features, means);
  job.pooled = gradient.typed_data();
  job.rule = rule;
  const int workers = threads_for(job, threads);
  struct Task { const Table* table; int64_t part, parts, floats; };
  std::vector<Task> tasks;
  for (size_t at = 0; at < count; ++at) {
    Table& table = job.tables[at];
    if (rule != kSgd) {
      const Floats moments = *state.get<Floats>(count + at).value();
      table.moments = moments.typed_data();
      prefer_huge_pages(table.moments, moments.size_bytes());
    }
    const float* scalars = rates.typed_data() + 3 * at;
    table.rate = scalars[0], table.epsilon = scalars[1], table.decay = scalars[2];
    // A table with more than one thread's share of the work is split by id.
    const int64_t floats = table.count * std::max<int64_t>(table.width, 16);
    const int64_t parts = floats ? (2 * floats * workers + job.floats) / (2 * job.floats) : 0;
    for (int64_t part = 0; part < std::max<int64_t>(parts, floats > 0); ++part)
      tasks.push_back({&table, part, parts, floats / std::max<int64_t>(parts, 1)});
  }
  std::ranges::sort(tasks, std::greater(), &Task::floats);
  in_parallel(threads, workers, tasks.size(), [&](int at) {
    loops.load()->update(job, *tasks[at].table, tasks[at].part, tasks[at].parts);
  });
  return ffi::Error::Success();
}

auto with_bags() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<ffi::AnyBuffer>().Arg<Ints>().Arg<Ints>().Arg<Floats>();
}

}  // namespace

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_pool, pool,
                              with_bags().RemainingArgs().Ret<Floats>().Ret<ffi::AnyBuffer>()
                                  .Attr<Numbers>("features").Attr<Numbers>("means"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_update, update,
                              with_bags().Arg<Floats>().Arg<Floats>().Arg<ffi::Buffer<ffi::PRED>>()
                                  .RemainingArgs().RemainingRets()
                                  .Attr<Numbers>("features").Attr<Numbers>("means").Attr<int32_t>("rule"));

// Chooses the widest vectors that the processor has, up to `bits`, and returns their name.
extern "C" const char* jaxnet_choose_vectors(int bits) { return (loops = widest_loops(bits))->name; }

#pragma GCC visibility pop
