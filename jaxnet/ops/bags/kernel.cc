// Gives XLA the loops of bags.h, compiled for each instruction set and shared out among threads.

#include <mutex>
#include <numeric>
#include <unordered_map>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "bags.h"
#include "machine.h"

namespace {

constexpr int64_t kFloatsPerThread = 1 << 17;  // with less to do, waking a thread costs more
constexpr int kListsPerTask = 512, kIdsPerTask = 4096;
constexpr uintptr_t kHugePage = 2 << 20;

// Calls body.operator()<T>(width), with the type of the table's numbers.
template <typename Body>
INLINE auto with_rows(const Table& table, Body&& body) {
  if (table.halves) return body.template operator()<Half>(table.width);
  return with_width(table.width, [&](int64_t width) __attribute__((always_inline)) {
    return body.template operator()<float>(width);
  });
}

struct Loops {
  int32_t (*pool)(const Job&, const Table&, int64_t first, int64_t last);
  void (*take)(const Job&, const Table&, int32_t begin, int32_t end);
  void (*update)(const Job&, const Table&, uint32_t part, uint32_t parts);
};

#define ROWS(call) with_rows(table, [&]<typename T>(int64_t width) __attribute__((always_inline)) { return call; })
#define LOOPS(name, lanes, target)                                                               \
  target int32_t pool_##name(const Job& job, const Table& table, int64_t first, int64_t last) {  \
    return ROWS((pool_lists<lanes, T>(job, table, width, first, last)));                         \
  }                                                                                              \
  target void take_##name(const Job& job, const Table& table, int32_t begin, int32_t end) {      \
    ROWS((take_rows<lanes, T>(job, table, width, begin, end)));                                  \
  }                                                                                              \
  target void update_##name(const Job& job, const Table& table, uint32_t part, uint32_t parts) { \
    const Repeats repeats = find_repeats(job, table, part, parts);                               \
    ROWS((update_rows<lanes, T>(job, table, width, repeats)));                                   \
  }                                                                                              \
  constexpr Loops name = {pool_##name, take_##name, update_##name};

FOR_EACH_MACHINE(LOOPS)

int threads_for(const Job& job, ffi::ThreadPool& pool) {
  const int64_t wanted = job.floats / kFloatsPerThread;
  return wanted < 2 ? 1 : std::clamp<int64_t>(pool.num_threads(), 1, wanted);
}

// Huge pages spare a random row its page walk. `collapse` also moves the pages that are in use.
void ask_for_huge_pages([[maybe_unused]] const ffi::AnyBuffer& buffer, [[maybe_unused]] bool collapse) {
#ifdef __linux__
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1
  const uintptr_t start = reinterpret_cast<uintptr_t>(buffer.untyped_data());
  const uintptr_t begin = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (start + buffer.size_bytes()) / kHugePage * kHugePage;
  if (begin < end && madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE) == 0 && collapse)
    madvise(reinterpret_cast<void*>(begin), end - begin, kCollapse);
#endif
}

// Moving a table that was not made in huge pages copies it, so that waits until its buffer is seen
// again. It is repeated rarely, in case another table has come to that address.
void prefer_huge_pages(const ffi::AnyBuffer& buffer) {
  if (buffer.size_bytes() < 2 * kHugePage) return;
  static std::mutex mutex;
  static std::unordered_map<void*, uint32_t> sightings;
  {
    std::lock_guard lock(mutex);
    if (sightings.size() > 4096) sightings.clear();
    if (++sightings[buffer.untyped_data()] % 4096 != 8) return;
  }
  ask_for_huge_pages(buffer, true);
}

Table table_in(const ffi::AnyBuffer& buffer) {
  Table table{};
  table.data = buffer.untyped_data();
  table.halves = buffer.element_type() == ffi::F16;
  table.rows = buffer.dimensions()[0];
  table.width = buffer.dimensions()[1];
  prefer_huge_pages(buffer);
  return table;
}

// Lays out the lists, cutting whatever lengths or counts would reach outside the buffer of ids.
Job describe(const ffi::AnyBuffer& ids, const Ints& lengths, const Ints& counts, const Floats& weights,
             const std::vector<ffi::AnyBuffer>& tables, Numbers features, Numbers means) {
  Job job{};
  job.ids = ids.untyped_data();
  job.wide_ids = ids.element_type() == ffi::S64;
  job.weights = weights.element_count() ? weights.typed_data() : nullptr;
  job.lists = lengths.dimensions()[1];
  job.offsets.resize(counts.element_count() * (job.lists + 1));
  std::vector<int32_t> edges = {0}, singles;
  for (size_t feature = 0; feature < counts.element_count(); ++feature) {
    int64_t at = edges.back();
    const int64_t end = std::min<int64_t>(at + std::max(counts.typed_data()[feature], 0), ids.element_count());
    const int32_t* length = lengths.typed_data() + feature * job.lists;
    int32_t* offsets = &job.offsets[feature * (job.lists + 1)];
    offsets[0] = at;
    singles.push_back(end - at == job.lists && std::count(length, length + job.lists, 1) == job.lists);
    if (singles.back())
      std::iota(offsets, offsets + job.lists + 1, edges.back());
    else
      for (int64_t list = 0; list < job.lists; ++list)
        offsets[list + 1] = std::min(at += std::max(length[list], 0), end);
    edges.push_back(end);
  }
  for (size_t at = 0; at < tables.size(); ++at) {
    const int32_t feature = features[at];
    Table table = table_in(tables[at]);
    table.column = job.stride;
    table.start = edges[feature];
    table.count = edges[feature + 1] - edges[feature];
    table.offsets = &job.offsets[feature * (job.lists + 1)];
    table.mean = means[at];
    table.has_singles = singles[feature];
    job.stride += table.width;
    job.floats += table.count * std::max<int64_t>(table.width, 16);
    job.tables.push_back(table);
  }
  return job;
}

ffi::Error pool(ffi::ThreadPool threads, ffi::AnyBuffer ids, Ints lengths, Ints counts, Floats weights,
                ffi::RemainingArgs rest, ffi::Result<Floats> pooled, ffi::Result<ffi::AnyBuffer> findings,
                Numbers features, Numbers means) {
  std::vector<ffi::AnyBuffer> tables;
  for (size_t at = 0; at < rest.size(); ++at) tables.push_back(rest.get<ffi::AnyBuffer>(at).value());
  Job job = describe(ids, lengths, counts, weights, tables, features, means);
  job.pooled = pooled->typed_data();
  const int count = tables.size(), blocks = (job.lists + kListsPerTask - 1) / kListsPerTask;
  std::vector<int32_t> bad(count * blocks);
  in_parallel(threads_for(job, threads), count * blocks, [&](int task) {
    const int64_t first = int64_t{task % blocks} * kListsPerTask;
    const int64_t last = std::min(first + kListsPerTask, job.lists);
    bad[task] = LOOPS_HERE.pool(job, job.tables[task / blocks], first, last);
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

ffi::Error take(ffi::ThreadPool threads, ffi::AnyBuffer data, ffi::AnyBuffer ids, ffi::Result<Floats> taken,
                ffi::Result<Floats> first) {
  const Table table = table_in(data);
  const int64_t count = ids.element_count();
  Job job{};
  job.ids = ids.untyped_data();
  job.wide_ids = ids.element_type() == ffi::S64;
  job.pooled = taken->typed_data();
  job.floats = count * std::max<int64_t>(table.width, 16);
  in_parallel(threads_for(job, threads), (count + kIdsPerTask - 1) / kIdsPerTask, [&](int64_t task) {
    LOOPS_HERE.take(job, table, task * kIdsPerTask, std::min((task + 1) * kIdsPerTask, count));
  });
  *first->typed_data() = *job.pooled;
  return ffi::Error::Success();
}

// Leaves its results untouched, so that they get huge pages when they are first written.
ffi::Error blanks(ffi::RemainingRets results) {
  for (size_t at = 0; at < results.size(); ++at) ask_for_huge_pages(*results.get<ffi::AnyBuffer>(at).value(), false);
  return ffi::Error::Success();
}

// The remaining results are the tables, then their moments. Each is its argument's own buffer.
ffi::Error update(ffi::ThreadPool threads, ffi::AnyBuffer ids, Ints lengths, Ints counts, Floats weights,
                  Floats gradient, Floats rates, ffi::Buffer<ffi::PRED> ok, ffi::RemainingArgs,
                  ffi::RemainingRets state, Numbers features, Numbers means, int32_t rule) {
  if (!*ok.typed_data()) return ffi::Error::Success();
  const size_t count = features.size();
  std::vector<ffi::AnyBuffer> tables;
  for (size_t at = 0; at < count; ++at) tables.push_back(*state.get<ffi::AnyBuffer>(at).value());
  Job job = describe(ids, lengths, counts, weights, tables, features, means);
  job.pooled = gradient.typed_data();
  job.rule = rule;
  const int workers = threads_for(job, threads);
  struct Task { const Table* table; int64_t part, parts, floats; };
  std::vector<Task> tasks;
  for (size_t at = 0; at < count; ++at) {
    Table& table = job.tables[at];
    if (rule != kSgd) {
      const ffi::AnyBuffer moments = *state.get<ffi::AnyBuffer>(count + at).value();
      table.moments = moments.typed_data<float>();
      prefer_huge_pages(moments);
    }
    const float* scalars = rates.typed_data() + 3 * at;
    table.rate = scalars[0], table.epsilon = scalars[1], table.decay = scalars[2];
    // A table with more than one thread's share of the work is split by id.
    const int64_t floats = table.count * std::max<int64_t>(table.width, 16);
    const int64_t parts = floats ? (2 * floats * workers + job.floats) / (2 * job.floats) : 0;
    for (int64_t part = 0; part < std::max<int64_t>(parts, floats > 0); ++part)
      tasks.push_back({&table, part, std::max<int64_t>(parts, 1), floats / std::max<int64_t>(parts, 1)});
  }
  std::ranges::sort(tasks, std::greater(), &Task::floats);
  in_parallel(workers, tasks.size(), [&](int at) {
    LOOPS_HERE.update(job, *tasks[at].table, tasks[at].part, tasks[at].parts);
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

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_take, take,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<ffi::AnyBuffer>().Arg<ffi::AnyBuffer>()
                                  .Ret<Floats>().Ret<Floats>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_blanks, blanks, ffi::Ffi::Bind().RemainingRets());

// Chooses the widest vectors that the processor has, up to `bits`, and returns their name.
extern "C" const char* jaxnet_choose_vectors(int bits) {
  const int lanes = chosen_lanes = widest_lanes(bits);
  return lanes == 16 ? "avx512" : lanes == 8 ? "avx2" : "baseline";
}

extern "C" int jaxnet_lanes() { return chosen_lanes; }

#pragma GCC visibility pop
