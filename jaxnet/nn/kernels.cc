// Gives XLA the loops of towers.h and columns.h, compiled for each instruction set and shared out
// among threads. How the work is cut up follows from its size alone, so no result depends on those.

#include "../ops/bags/machine.h"
#include "columns.h"
#include "towers.h"

namespace {

constexpr int64_t kProductsPerThread = 1 << 21;  // with less to do, waking a thread costs more
constexpr int64_t kQuantileCost = 12, kKeyCost = 128;  // in such products
constexpr int64_t kFewRows = 4;
constexpr int64_t kMostParts = 16;               // each sums a gradient of all weights for itself

struct Loops {
  void (*forward)(const Towers&, int64_t begin, int64_t end);
  void (*backward)(const Towers&, int64_t begin, int64_t end, float* sums);
  void (*embed)(Quantiles, int64_t begin, int64_t end);
  void (*pull)(Quantiles, int64_t column);
};

#define LOOPS(name, lanes, target)                                                                            \
  target __attribute__((noinline)) void times_##name(Product product) { multiply<lanes>(product); }           \
  target void forward_##name(const Towers& job, int64_t begin, int64_t end) {                                 \
    forward_rows<lanes>(job, times_##name, begin, end);                                                       \
  }                                                                                                           \
  target void backward_##name(const Towers& job, int64_t begin, int64_t end, float* sums) {                   \
    backward_rows<lanes>(job, times_##name, begin, end, sums);                                                \
  }                                                                                                           \
  target void embed_##name(Quantiles job, int64_t begin, int64_t end) { embed_rows<lanes>(job, begin, end); } \
  target void pull_##name(Quantiles job, int64_t column) { pull_column<lanes>(job, column); }                 \
  constexpr Loops name = {forward_##name, backward_##name, embed_##name, pull_##name};

FOR_EACH_MACHINE(LOOPS)

int threads_for(int64_t products, ffi::ThreadPool& pool) {
  const int64_t wanted = products / kProductsPerThread;
  return wanted < 2 ? 1 : std::clamp<int64_t>(pool.num_threads(), 1, wanted);
}

int64_t parts_for(int64_t rows) { return rows < 128 ? 1 : std::clamp<int64_t>(rows / 256, 2, kMostParts); }

using Scales = ffi::Span<const float>;

// `table` has the first five fields of each layer.
Towers describe(ffi::RemainingArgs inputs, const Floats& logits, const Floats& pairs, const Floats& kept, Numbers table,
                Scales scales) {
  Towers job{};
  for (size_t at = 0; at < inputs.size(); ++at) {
    const Floats input = inputs.get<Floats>(at).value();
    job.inputs.push_back({input.typed_data(), nullptr, static_cast<int64_t>(input.element_count()) / input.dimensions()[0]});
  }
  for (size_t at = 0; at < scales.size(); ++at) {
    const int32_t* row = table.begin() + 5 * at;
    job.layers.push_back({row[0], row[1], row[2], row[3], row[4], scales[at], at ? job.layers.back().packed_end() : 0});
    job.widest = std::max(job.widest, padded(row[4]));
  }
  job.members = logits.dimensions()[1];
  job.depth = (job.layers.size() - 1) / job.members;
  job.logits = logits.typed_data(), job.pairs = pairs.typed_data(), job.kept = kept.typed_data();
  job.pair_width = pairs.dimensions()[1], job.kept_width = kept.dimensions()[1];
  return job;
}

ffi::Error towers(ffi::ThreadPool pool, Floats flat, ffi::RemainingArgs inputs, ffi::Result<Floats> logits,
                  ffi::Result<Floats> pairs, ffi::Result<Floats> kept, Numbers table, Scales scales) {
  thread_local Scratch<float> scratch;
  Towers job = describe(inputs, *logits, *pairs, *kept, table, scales);
  const int64_t rows = logits->dimensions()[0], parts = parts_for(rows);
  job.flat = flat.typed_data();
  if (rows > kFewRows) {
    float* const packed = scratch.of(job.layers.back().packed_end());
    for (const Layer& layer : job.layers) pack(layer, job.flat, layer.is_thin(), packed);
    job.packed = packed;
  }
  in_parallel(threads_for(rows * flat.element_count(), pool), parts, [&](int64_t part) {
    LOOPS_HERE.forward(job, part * rows / parts, (part + 1) * rows / parts);
  });
  return ffi::Error::Success();
}

// `logits` and `pairs` are the gradients of those. The remaining results are the inputs' gradients.
// The last of them takes its input's place, whose rows have just been read into the cache.
ffi::Error towers_gradient(ffi::ThreadPool pool, Floats logits, Floats pairs, Floats kept, Floats flat,
                           ffi::RemainingArgs inputs, ffi::Result<Floats> gradient, ffi::RemainingRets gradients,
                           Numbers table, Scales scales) {
  thread_local Scratch<float> scratch;
  Towers job = describe(inputs, logits, pairs, kept, table, scales);
  for (size_t at = 0; at < inputs.size(); ++at) job.inputs[at].gradient = gradients.get<Floats>(at).value()->typed_data();
  const int64_t rows = logits.dimensions()[0], size = job.layers.back().packed_end();
  const int64_t parts = parts_for(rows);
  const int threads = threads_for(2 * rows * flat.element_count(), pool);
  float* const packed = scratch.of((1 + parts) * size);
  job.packed = packed;
  in_parallel(threads, job.layers.size(), [&](int at) { pack(job.layers[at], flat.typed_data(), true, packed); });
  in_parallel(threads, parts, [&](int64_t part) {
    float* const sums = packed + (1 + part) * size;
    std::fill_n(sums, size, 0.f);
    LOOPS_HERE.backward(job, part * rows / parts, (part + 1) * rows / parts, sums);
  });
  in_parallel(threads, job.layers.size(), [&](int at) {
    unpack(job.layers[at], packed + size, parts, size, gradient->typed_data());
  });
  return ffi::Error::Success();
}

Quantiles describe(const Floats& x, const Floats& bins, const Floats& pieces, const Floats& vectors) {
  const auto shape = pieces.dimensions();
  return {x.typed_data(), bins.typed_data(), pieces.typed_data(), vectors.typed_data(), nullptr,
          x.dimensions()[0], shape[0], shape[1], shape[2]};
}

ffi::Error quantiles(ffi::ThreadPool pool, Floats x, Floats bins, Floats pieces, ffi::Result<Floats> vectors) {
  constexpr int64_t kRows = 256;
  const Quantiles job = describe(x, bins, pieces, *vectors);
  in_parallel(threads_for(kQuantileCost * job.rows * pieces.element_count(), pool), (job.rows + kRows - 1) / kRows,
              [&](int64_t at) { LOOPS_HERE.embed(job, at * kRows, std::min((at + 1) * kRows, job.rows)); });
  return ffi::Error::Success();
}

ffi::Error quantiles_gradient(ffi::ThreadPool pool, Floats x, Floats bins, Floats vectors, ffi::Result<Floats> gradient) {
  Quantiles job = describe(x, bins, *gradient, vectors);
  job.gradient = gradient->typed_data();
  in_parallel(threads_for(kQuantileCost * job.rows * gradient->element_count(), pool), job.columns,
              [&](int64_t column) { LOOPS_HERE.pull(job, column); });
  return ffi::Error::Success();
}

// The values may be of any type with 32 bits.
ffi::Error keys(ffi::ThreadPool pool, Ints ids, Ints layout, ffi::AnyBuffer values, ffi::Result<ffi::AnyBuffer> found,
                ffi::Result<Ints> fault) {
  const int64_t rows = ids.dimensions()[0], width = ids.dimensions()[1], count = layout.dimensions()[1];
  const int64_t parts = parts_for(rows);
  std::pair<int32_t, int32_t> faults[kMostParts] = {};
  in_parallel(threads_for(kKeyCost * rows * count, pool), parts, [&](int64_t part) {
    const int64_t first = part * rows / parts, end = (part + 1) * rows / parts;
    faults[part] = look_up_keys(ids.typed_data() + first * width, end - first, width, layout.typed_data(), count,
                                static_cast<const uint32_t*>(values.untyped_data()), values.element_count(),
                                static_cast<uint32_t*>(found->untyped_data()) + first * count);
  });
  std::tie(fault->typed_data()[0], fault->typed_data()[1]) =
      *std::find_if(faults, faults + parts - 1, [](auto found) { return found.first; });
  return ffi::Error::Success();
}

auto with_threads() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>(); }

}  // namespace

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_towers, towers,
                              with_threads().Arg<Floats>().RemainingArgs().Ret<Floats>().Ret<Floats>().Ret<Floats>()
                                  .Attr<Numbers>("table").Attr<Scales>("scales"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_towers_gradient, towers_gradient,
                              with_threads().Arg<Floats>().Arg<Floats>().Arg<Floats>().Arg<Floats>().RemainingArgs()
                                  .Ret<Floats>().RemainingRets().Attr<Numbers>("table").Attr<Scales>("scales"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_quantiles, quantiles,
                              with_threads().Arg<Floats>().Arg<Floats>().Arg<Floats>().Ret<Floats>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_quantiles_gradient, quantiles_gradient,
                              with_threads().Arg<Floats>().Arg<Floats>().Arg<Floats>().Ret<Floats>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxnet_keys, keys,
                              with_threads().Arg<Ints>().Arg<Ints>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Ret<Ints>());

#pragma GCC visibility pop
