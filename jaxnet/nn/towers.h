// The towers of ensembles.py, which defines what they compute, and their gradients.
//
// A block of rows goes through all layers while it is in the cache, so that each pass reads the
// inputs once. A layer at a time, the passes over memory would take longer than the products.

#pragma once

#include <vector>

#include "products.h"

namespace {

constexpr int64_t kBlock = 48;  // rows

struct Layer {
  int64_t weights, stride, bias;  // in the flat parameter; a bias of -1 is none
  int64_t ins, outs;
  float scale;
  int64_t place;  // in a packed copy of all layers

  // Vectors along so few outputs would be mostly empty.
  bool is_thin() const { return outs < 6; }
  int64_t packed_bias() const { return place + padded(ins) * (is_thin() ? outs : padded(outs)); }
  int64_t packed_end() const { return packed_bias() + padded(outs); }
};

struct Input {
  const float* values;
  float* gradient;
  int64_t width;
};

struct Towers {
  std::vector<Input> inputs;
  std::vector<Layer> layers;  // the linear term, then those of each member in turn
  const float *flat, *packed;  // the weights; the second may be absent
  int64_t members, depth, widest;  // widest: of all layers' outputs, padded
  int64_t kept_width, pair_width;
  float *logits, *pairs;  // or their gradients
  float* kept;            // each row's hidden activations, layer by layer

  const Layer& layer(int64_t member, int64_t level) const { return layers[1 + member * depth + level]; }
};

typedef void (*Multiply)(Product);

// Copies a layer's weights, scaled, as [ins, padded outs] or transposed as [outs, padded ins].
inline void pack(const Layer layer, const float* __restrict flat, bool transposed, float* __restrict packed) {
  std::fill(packed + layer.place, packed + layer.packed_end(), 0.f);
  const float* from = flat + layer.weights;
  float* to = packed + layer.place;
  if (transposed)
    for (int64_t first = 0; first < layer.ins; first += 16)
      for (int64_t out = 0; out < layer.outs; ++out)
        for (int64_t in = first; in < std::min(first + 16, layer.ins); ++in)
          to[out * padded(layer.ins) + in] = from[in * layer.stride + out] * layer.scale;
  else
    for (int64_t in = 0; in < layer.ins; ++in)
      for (int64_t out = 0; out < layer.outs; ++out)
        to[in * padded(layer.outs) + out] = from[in * layer.stride + out] * layer.scale;
  for (int64_t out = 0; layer.bias >= 0 && out < layer.outs; ++out)
    packed[layer.packed_bias() + out] = flat[layer.bias + out] * layer.scale;
}

// Adds up some transposed gradients of a layer, which lie `apart`, and puts the sum in its place.
inline void unpack(const Layer layer, float* __restrict packed, int64_t parts, int64_t apart, float* __restrict flat) {
  const int64_t end = layer.packed_end();
  for (int64_t part = 1; part < parts; ++part)
    for (int64_t at = layer.place; at < end; ++at) packed[at] += packed[part * apart + at];
  for (int64_t first = 0; first < layer.outs; first += 16)
    for (int64_t in = 0; in < layer.ins; ++in)
      for (int64_t out = first; out < std::min(first + 16, layer.outs); ++out)
        flat[layer.weights + in * layer.stride + out] = packed[layer.place + out * padded(layer.ins) + in] * layer.scale;
  for (int64_t out = 0; layer.bias >= 0 && out < layer.outs; ++out)
    flat[layer.bias + out] = packed[layer.packed_bias() + out] * layer.scale;
}

INLINE void copy(const float* __restrict from, int64_t count, float* __restrict to) {
  int64_t at = 0;
  for (; at + 16 <= count; at += 16) __builtin_memcpy(to + at, from + at, 64);
  if (count >= 16) return void(__builtin_memcpy(to + count - 16, from + count - 16, 64));
  for (; at < count; ++at) to[at] = from[at];
}

// Some rows of a matrix, padded.
INLINE void padded_rows(const float* from, int64_t stride, int64_t rows, int64_t width, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    std::fill_n(to + (row + 1) * padded(width) - 16, 16, 0.f);
    copy(from + row * stride, width, to + row * padded(width));
  }
}

INLINE void join_inputs(const Towers& job, int64_t first, int64_t rows, float* x) {
  const int64_t stride = padded(job.layers[0].ins);
  for (int64_t row = 0; row < rows; ++row) {
    float* to = x + row * stride;
    std::fill_n(to + stride - 16, 16, 0.f);
    for (const Input& input : job.inputs) {
      copy(input.values + (first + row) * input.width, input.width, to);
      to += input.width;
    }
  }
}

template <int Lanes>
INLINE void pair_up(const float* vectors, int64_t length, int64_t width, float* pairs) {
  in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> before, total;
    for (int64_t at = column; at < length; at += width) {
      typedef typename Piece<N, Lanes>::Vector Vector;
      for (size_t i = 0; i < std::size(total.parts); ++i)
        total.parts[i] += before.parts[i] * reinterpret_cast<const Vector*>(vectors + at)[i];
      before.add(vectors + at, 1.f);
    }
    total.store(pairs + column);
  });
}

// Each vector's gradient is `rest`, plus that of the pairs times the sum of the other vectors.
template <int Lanes>
INLINE void pull_pairs(const float* vectors, int64_t length, int64_t width, const float* pairs, const float* rest,
                       float* gradient) {
  in_pieces(width, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> all, factor;
    factor.add(pairs + column, 1.f);
    for (int64_t at = column; at < length; at += width) all.add(vectors + at, 1.f);
    for (int64_t at = column; at < length; at += width) {
      typedef typename Piece<N, Lanes>::Vector Vector;
      for (size_t i = 0; i < std::size(all.parts); ++i)
        reinterpret_cast<Vector*>(gradient + at)[i] =
            reinterpret_cast<const Vector*>(rest + at)[i] +
            factor.parts[i] * (all.parts[i] - reinterpret_cast<const Vector*>(vectors + at)[i]);
    }
  });
}

// For so few rows that packing the weights would take longer than using them.
template <int Lanes>
INLINE void apply_unpacked(const Layer layer, const float* flat, const float* x, float* y) {
  in_pieces(layer.outs, [&]<int N>(int64_t column) __attribute__((always_inline)) {
    Piece<N, Lanes> sum;
    if (layer.bias >= 0) sum.add(flat + layer.bias + column, 1.f);
    for (int64_t in = 0; in < layer.ins; ++in) sum.add(flat + layer.weights + in * layer.stride + column, x[in]);
    for (auto& part : sum.parts) part *= layer.scale;
    sum.store(y + column);
  });
}

template <int Lanes>
INLINE void apply(const Towers& job, const Layer layer, Multiply times, const float* x, int64_t rows, float* y,
                  Ahead ahead = {}) {
  const int64_t ins = padded(layer.ins), outs = padded(layer.outs);
  const float* const packed = job.packed;
  if (!packed) {
    for (int64_t row = 0; row < rows; ++row) apply_unpacked<Lanes>(layer, job.flat, x + row * ins, y + row * outs);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) copy(packed + layer.packed_bias(), outs, y + row * outs);
  if (!layer.is_thin()) return times({x, ins, 1, packed + layer.place, y, rows, layer.ins, outs, true, ahead});
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t out = 0; out < layer.outs; ++out)
      y[row * outs + out] += dot<Lanes>(x + row * ins, packed + layer.place + out * ins, ins);
}

// `later` rows come next on this thread.
template <int Lanes>
INLINE void forward_block(const Towers& job, Multiply times, int64_t first, int64_t rows, int64_t later) {
  thread_local Scratch<float> scratch;
  const int64_t stride = padded(job.layers[0].ins), width = job.layers[0].outs, room = kBlock * job.widest;
  float* const x = scratch.of(kBlock * stride + 3 * room);
  float *const linear = x + kBlock * stride, *const turns = linear + room;
  join_inputs(job, first, rows, x);
  const Input last = job.inputs.back();
  const Ahead ahead = {last.values + (first + rows) * last.width, later * last.width};
  for (int64_t row = first; job.pair_width && row < first + rows; ++row)
    pair_up<Lanes>(last.values + row * last.width, last.width, job.pair_width, job.pairs + row * job.pair_width);
  apply<Lanes>(job, job.layers[0], times, x, rows, linear);
  for (int64_t member = 0; member < job.members; ++member) {
    float *y = x, *kept = job.kept + first * job.kept_width;
    for (int64_t level = 0; level < job.depth; ++level) {
      const Layer layer = job.layer(member, level);
      const float* in = y;
      apply<Lanes>(job, layer, times, in, rows, y = turns + level % 2 * room, member || level ? Ahead{} : ahead);
      if (level + 1 == job.depth) break;
      const int64_t outs = padded(layer.outs);
      for (int64_t at = 0; at < rows * outs; ++at) y[at] = y[at] < 0 ? 0 : y[at];  // NaN stays
      for (int64_t row = 0; row < rows; ++row)
        copy(y + row * outs, layer.outs, kept + row * job.kept_width + member * layer.outs);
      kept += job.members * layer.outs;
    }
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t out = 0, at = row * padded(width); out < width; ++out, ++at)
        job.logits[((first + row) * job.members + member) * width + out] = y[at] + linear[at];
  }
}

// From the gradient `g` of a layer's outputs, adds to `sums` that of its weights, and gives that of `x`.
INLINE void pull(const Layer layer, const float* packed, Multiply times, const float* x, const float* __restrict g,
                 int64_t rows, float* sums, float* gradient, bool adds, Ahead ahead = {}) {
  const int64_t ins = padded(layer.ins), outs = padded(layer.outs);
  // Behind a ReLU most are zeros. Finding the others pays if each serves a long row.
  int32_t others = 0;
  for (int64_t at = 0; at < rows * outs; ++at) others += g[at] != 0;
  const bool is_sparse = others * (ins * 3 / 2) + rows * layer.outs * 96 < rows * layer.outs * ins;
  times({g, 1, outs, x, sums + layer.place, layer.outs, rows, ins, true, ahead, is_sparse});
  times({g, outs, 1, packed + layer.place, gradient, rows, layer.outs, ins, adds, {}, is_sparse});
  const float one = 1;
  times({&one, 0, 0, g, sums + layer.packed_bias(), 1, rows, outs, true});
}

template <int Lanes>
INLINE void backward_block(const Towers& job, Multiply times, int64_t first, int64_t rows, int64_t later, float* sums) {
  thread_local Scratch<float> scratch;
  const int64_t stride = padded(job.layers[0].ins), width = job.layers[0].outs, room = kBlock * job.widest;
  float* const x = scratch.of(2 * kBlock * stride + 3 * room);
  float *const dx = x + kBlock * stride, *const hidden = dx + kBlock * stride;
  float *g = hidden + room, *next = g + room;
  const Input last = job.inputs.back();
  const float* logits = job.logits + first * job.members * width;
  join_inputs(job, first, rows, x);
  std::fill_n(g, rows * padded(width), 0.f);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t member = 0; member < job.members; ++member)
      for (int64_t out = 0; out < width; ++out)
        g[row * padded(width) + out] += logits[(row * job.members + member) * width + out];
  pull(job.layers[0], job.packed, times, x, g, rows, sums, dx, false);
  for (int64_t member = 0; member < job.members; ++member) {
    padded_rows(logits + member * width, job.members * width, rows, width, g);
    const float* kept = job.kept + (first + 1) * job.kept_width;
    for (int64_t level = job.depth - 1; level > 0; --level) {
      const Layer layer = job.layer(member, level);
      kept -= job.members * layer.ins;
      padded_rows(kept + member * layer.ins, job.kept_width, rows, layer.ins, hidden);
      pull(layer, job.packed, times, hidden, g, rows, sums, next, false);
      for (int64_t at = 0; at < rows * padded(layer.ins); ++at) next[at] = hidden[at] > 0 ? next[at] : 0;
      std::swap(g, next);
    }
    const Ahead ahead = {last.values + (first + rows) * last.width, member ? 0 : later * last.width};
    pull(job.layer(member, 0), job.packed, times, x, g, rows, sums, dx, true, ahead);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const float *from = dx + row * stride, *pairs = job.pairs + (first + row) * job.pair_width;
    for (const Input& input : job.inputs) {
      const int64_t place = (first + row) * input.width;
      if (job.pair_width && &input == &job.inputs.back())
        pull_pairs<Lanes>(input.values + place, input.width, job.pair_width, pairs, from, input.gradient + place);
      else
        copy(from, input.width, input.gradient + place);
      from += input.width;
    }
  }
}

template <int Lanes>
INLINE void forward_rows(const Towers& job, Multiply times, int64_t begin, int64_t end) {
  for (int64_t rows; (rows = std::min(kBlock, end - begin)); begin += rows)
    forward_block<Lanes>(job, times, begin, rows, std::min(kBlock, end - begin - rows));
}

template <int Lanes>
INLINE void backward_rows(const Towers& job, Multiply times, int64_t begin, int64_t end, float* sums) {
  for (int64_t rows; (rows = std::min(kBlock, end - begin)); begin += rows)
    backward_block<Lanes>(job, times, begin, rows, std::min(kBlock, end - begin - rows), sums);
}

}  // namespace
