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

constexpr int kAhead = 16;              // rows between a prefetch and its use
constexpr int64_t kFloatsPerThread = 1 << 17;  // with less to do, waking a thread costs more
constexpr int kListsPerTask = 512;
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

  INLINE uint64_t id(int64_t at) const {  // a negative one comes out huge
    return wide_ids ? static_cast<const int64_t*>(ids)[at] : static_cast<const int32_t*>(ids)[at];
  }
};

INLINE void prefetch(const float* row, int64_t width) {
  for (int64_t at = 0; at < width; at += 16) __builtin_prefetch(row + at);
  if (width % 16) __builtin_prefetch(row + width - 1);
}

// Calls body.operator()<N>(column) over a row, in pieces whose fixed sizes stay in registers.
template <typename Body>
INLINE void in_pieces(int64_t width, Body&& body) {
  int64_t at = 0;
  for (; at + 64 <= width; at += 64) body.template operator()<64>(at);
  if (width & 32) body.template operator()<32>(at), at += 32;
  if (width & 16) body.template operator()<16>(at), at += 16;
  if (width & 8) body.template operator()<8>(at), at += 8;
  if (width & 4) body.template operator()<4>(at), at += 4;
  for (; at < width; ++at) body.template operator()<1>(at);
}

// N floats as vectors of the machine's width, which the compiler would not always find by itself.
template <int N, int Lanes>
struct Piece {
  static constexpr int kLanes = N < Lanes ? N : Lanes;
  typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  Vector parts[N / kLanes] = {};

  INLINE void add(const float* row, float weight) {
    for (int i = 0; i < N / kLanes; ++i) parts[i] += weight * reinterpret_cast<const Vector*>(row)[i];
  }
  INLINE void store(float* row) const {
    for (int i = 0; i < N / kLanes; ++i) reinterpret_cast<Vector*>(row)[i] = parts[i];
  }
};

// Pools some lists of one table. Returns the place of its first bad id, or its count.
template <int Lanes>
INLINE int32_t pool_lists(const Job& job, const Table& table, int64_t first, int64_t last) {
  const int64_t width = table.width, stop = table.offsets[last];
  const uint64_t rows = table.rows;
  int32_t first_bad = table.count;
  for (int64_t list = first; list < last; ++list) {
    const int32_t begin = table.offsets[list], end = table.offsets[list + 1];
    float* out = job.pooled + list * job.stride + table.column;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> sum;
      bool bad = false;
      for (int32_t at = begin; at < end; ++at) {
        if (column == 0 && at + kAhead < stop && job.id(at + kAhead) < rows)
          prefetch(table.data + job.id(at + kAhead) * width, width);
        if (job.id(at) < rows) [[likely]] {
          sum.add(table.data + job.id(at) * width + column, job.weights ? job.weights[at] : 1.f);
        } else {
          bad = true;
          first_bad = std::min(first_bad, at - table.start);
        }
      }
      if (table.mean && end - begin > 1)
        for (auto& part : sum.parts) part /= static_cast<float>(end - begin);
      sum.store(out + column);
      if (bad) std::fill_n(out + column, N, std::numeric_limits<float>::quiet_NaN());
    });
  }
  return first_bad;
}

// The distinct ids of a feature, each with a chain of the places where it occurs.
struct Repeats {
  struct Row { uint32_t id; int32_t head; };
  struct Use { int32_t next, list; };
  std::vector<Row> rows;
  std::vector<Use> uses;
  std::vector<int32_t> slots;  // a hash table of 1 + places in `rows`
  int32_t distinct;

  // Keeps only the ids of `part`, so that several threads can share one table.
  INLINE void find(const Job& job, const Table& table, uint32_t part, uint32_t parts) {
    int bits = 4;
    while ((int64_t{1} << bits) < 2 * std::min<int64_t>(table.count, table.rows)) ++bits;
    const uint32_t mask = (uint64_t{1} << bits) - 1;
    slots.assign(size_t{1} << bits, 0);
    rows.resize(std::max<size_t>(rows.size(), table.count + 1));
    uses.resize(std::max<size_t>(uses.size(), table.count));
    int32_t found = 0;
    for (int32_t list = job.lists - 1; list >= 0; --list) {  // backwards, so that chains ascend
      for (int32_t at = table.offsets[list + 1] - 1; at >= table.offsets[list]; --at) {
        const uint64_t id = job.id(at);
        // Sixteen neighbours go to one thread, since their row-wise moments share a cache line.
        if (id >= static_cast<uint64_t>(table.rows) || (parts > 1 && (id >> 4) % parts != part)) continue;
        uint32_t slot = (id * 0x9E3779B97F4A7C15) >> (64 - bits);
        rows[found] = {static_cast<uint32_t>(id), -1};
        int32_t row;
        // Whether an id is new cannot be predicted, so no branch depends on it.
        while (row = slots[slot] ? slots[slot] - 1 : found, rows[row].id != id) slot = (slot + 1) & mask;
        slots[slot] = row + 1;
        found += row == found;
        uses[at - table.start] = {rows[row].head, list};
        rows[row].head = at - table.start;
      }
    }
    distinct = found;
  }
};

template <int Lanes>
INLINE void step_row(const Table& table, int rule, int64_t id, int uses, float* __restrict gradient) {
  const int64_t width = table.width;
  float* __restrict row = table.data + id * width;
  const float rate = table.rate, epsilon = table.epsilon, decay = table.decay;
  if (rule == kSgd) {
    const float factor = decay == 1 ? 1 : std::pow(decay, static_cast<float>(uses));
    for (int64_t i = 0; i < width; ++i) row[i] = factor * row[i] + rate * gradient[i];
    return;
  }
  if (decay != 0)
    for (int64_t i = 0; i < width; ++i) gradient[i] += decay * row[i];
  if (rule == kAdagrad) {
    float* __restrict moment = table.moments + id * width;
    for (int64_t i = 0; i < width; ++i) {
      moment[i] += gradient[i] * gradient[i];
      row[i] += rate * gradient[i] / (std::sqrt(moment[i]) + epsilon);
    }
    return;
  }
  // Eight partial sums on every machine, so that all round alike.
  Piece<8, 8> squares;
  using Vector = typename Piece<8, 8>::Vector;
  for (int64_t i = 0; i < width; i += 8) {  // the scratch row is padded with zeros
    const Vector part = *reinterpret_cast<const Vector*>(gradient + i);
    squares.parts[0] += part * part;
  }
  const Vector s = squares.parts[0];
  const float total = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
  const float step = rate / (std::sqrt(table.moments[id] += total / width) + epsilon);
  in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> sum;
    sum.add(row + column, 1);
    sum.add(gradient + column, step);
    sum.store(row + column);
  });
}

template <int Lanes>
INLINE int32_t update_rows(const Job& job, const Table& table, int64_t part, int64_t parts) {
  thread_local Repeats kept;
  thread_local std::vector<float> scratch;
  Repeats& repeats = kept;
  repeats.find(job, table, part, parts);

  // A packed copy of this table's columns stays in the cache, which the strided ones would not.
  const int64_t width = table.width, padded = (width + 15) / 16 * 16;
  scratch.resize(std::max<size_t>(scratch.size(), 16 + padded + job.lists * width));
  float* sum = scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) % 64) / 4;
  float* gradients = sum + padded;
  std::fill_n(sum, padded, 0.f);
  for (int64_t list = 0; list < job.lists; ++list) {
    const float* source = job.pooled + list * job.stride + table.column;
    const int32_t length = table.offsets[list + 1] - table.offsets[list];
    const float share = table.mean && length > 1 ? 1.f / length : 1.f;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> copy;
      copy.add(source + column, share);
      copy.store(gradients + list * width + column);
    });
  }

  const Repeats::Row* rows = repeats.rows.data();
  const Repeats::Use* chain = repeats.uses.data();
  const float* weights = job.weights ? job.weights + table.start : nullptr;
  for (int32_t at = 0; at < repeats.distinct; ++at) {
    if (at + kAhead < repeats.distinct) {
      const int64_t next = rows[at + kAhead].id;
      prefetch(table.data + next * width, width);
      if (job.rule == kAdagrad) prefetch(table.moments + next * width, width);
      if (job.rule == kRowWiseAdagrad) __builtin_prefetch(table.moments + next);
    }
    int uses = 0;
    in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
      Piece<N, Lanes> total;
      uses = 0;
      for (int32_t use = rows[at].head; use >= 0; use = chain[use].next, ++uses)
        total.add(gradients + chain[use].list * width + column, weights ? weights[use] : 1.f);
      total.store(sum + column);
    });
    step_row<Lanes>(table, job.rule, rows[at].id, uses, sum);
  }
  return 0;
}

// The same loops, compiled once for each instruction set.
using Loop = int32_t (*)(const Job&, const Table&, int64_t, int64_t);
struct Loops { const char* name; Loop pool, update; };

#define LOOPS(name, lanes, target)                                                                \
  target int32_t pool_##name(const Job& job, const Table& table, int64_t a, int64_t b) {          \
    return pool_lists<lanes>(job, table, a, b);                                                   \
  }                                                                                               \
  target int32_t update_##name(const Job& job, const Table& table, int64_t a, int64_t b) {        \
    return update_rows<lanes>(job, table, a, b);                                                  \
  }                                                                                               \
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
                ffi::RemainingArgs rest, ffi::Result<Floats> pooled, ffi::Result<Ints> first_bad,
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
  for (int at = 0; at < count; ++at)
    first_bad->typed_data()[at] = *std::min_element(&bad[at * blocks], bad.data() + (at + 1) * blocks);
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
                              with_bags().RemainingArgs().Ret<Floats>().Ret<Ints>()
                                  .Attr<Numbers>("features").Attr<Numbers>("means"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_update, update,
                              with_bags().Arg<Floats>().Arg<Floats>().Arg<ffi::Buffer<ffi::PRED>>()
                                  .RemainingArgs().RemainingRets()
                                  .Attr<Numbers>("features").Attr<Numbers>("means").Attr<int32_t>("rule"));

// Chooses the widest vectors that the processor has, up to `bits`, and returns their name.
extern "C" const char* jaxnet_choose_vectors(int bits) { return (loops = widest_loops(bits))->name; }

#pragma GCC visibility pop
