// The inner loops of reading columns. The Python beside each call defines what it computes.
//
// They allocate nothing and share only constants, so threads may run them at once, without Python's lock.

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;  // and so the hash of the empty key
constexpr int64_t kBlock = 128;                   // keys whose cache misses overlap

uint64_t scrambled(uint64_t state) {
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
  state = (state ^ state >> 27) * 0x94D049BB133111EB;
  return state ^ state >> 31;
}

// Memory may be read up to `end`, which lets most keys take their last bytes as a whole word.
uint64_t hash_of(const char* text, int64_t left, const char* end) {
  uint64_t state = (left + 1) * kGolden;
  for (; left > 0; left -= 8, text += 8) {
    uint64_t word = 0;
    end - text >= 8 ? std::memcpy(&word, text, 8) : std::memcpy(&word, text, end - text);
    state = scrambled(state ^ (word & ~uint64_t{0} >> 8 * std::max<int64_t>(8 - left, 0)));
  }
  return state;
}

// Sets the places of an Arrow array's nulls. Its bits start at `first`, and may be absent.
template <typename T>
void fill_nulls(const uint8_t* valid, int64_t first, int64_t count, T value, T* out) {
  if (!valid) return;
  for (int64_t at = 0; at < count;) {
    const int64_t bit = first + at, taken = std::min<int64_t>(count - at, 56);
    uint64_t word = 0;
    std::memcpy(&word, valid + bit / 8, (bit % 8 + taken + 7) / 8);
    for (word = ~word >> bit % 8 & ((uint64_t{1} << taken) - 1); word; word &= word - 1)
      out[at + std::countr_zero(word)] = value;
    at += taken;
  }
}

}  // namespace

EXPORT void jaxnet_scramble(uint64_t* states, int64_t count) {
  for (int64_t at = 0; at < count; ++at) states[at] = scrambled(states[at]);
}

EXPORT void jaxnet_with_nans(const uint8_t* valid, const double* values, int64_t first, int64_t count, double* out) {
  std::copy_n(values + first, count, out);
  fill_nulls<double>(valid, first, count, NAN, out);
}

// `terms` are the center, the scale and the two limits. Most numbers that call for a logarithm are
// counts, and most counts are small, so those are worked out in advance.
EXPORT void jaxnet_scale_logs(const float* values, int64_t count, const double* terms, double* out) {
  const auto scaled = [terms](double log) { return std::clamp((log - terms[0]) / terms[1], terms[2], terms[3]); };
  static const auto logs = [] {
    std::array<double, 2048> table;
    for (size_t at = 0; at < table.size(); ++at) table[at] = std::log1p(at);
    return table;
  }();
  double listed[logs.size() + 1] = {};  // the first is for NaN, which is too common to branch on
  std::transform(logs.begin(), logs.end(), listed + 1, scaled);
  for (int64_t at = 0; at < count; ++at) {
    const float x = values[at] + 0.f;  // which makes 0 of -0
    const uint32_t bits = std::bit_cast<uint32_t>(x), if_small = -(bits < std::bit_cast<uint32_t>(float{logs.size()}));
    const int whole = std::bit_cast<float>(bits & if_small);
    out[at] = listed[(whole + 1) & if_small];
    if (std::islessgreater(x, static_cast<float>(whole))) [[unlikely]]
      out[at] = scaled(std::copysign(std::log1p(std::abs(double{x})), x));
  }
}

// NumPy would wait for each row before it asked for the next.
EXPORT void jaxnet_take_bytes(const char* rows, int64_t size, const int64_t* places, int64_t count, char* out) {
  for (int64_t at = 0; at < count; ++at) {
    const char* later = rows + places[std::min(at + 16, count - 1)] * size;
    for (int64_t line = 0; line < std::min<int64_t>(size, 256); line += 64) __builtin_prefetch(later + line);
    __builtin_prefetch(later + size - 1);
    std::memcpy(out + at * size, rows + places[at] * size, size);
  }
}

EXPORT void jaxnet_hash_text(const uint8_t* valid, const int32_t* offsets, const char* text,
                             int64_t first, int64_t count, uint64_t* hashes) {
  offsets += first;
  const char* const end = text + offsets[count];
  for (int64_t at = 0; at < count; ++at)
    hashes[at] = hash_of(text + offsets[at], offsets[at + 1] - offsets[at], end);
  fill_nulls(valid, first, count, kGolden, hashes);
}

EXPORT void jaxnet_hash_integers(const uint8_t* valid, const int64_t* values, int64_t first,
                                 int64_t count, uint64_t* hashes) {
  // A block is written before it is read, as a word is slow to load from bytes just stored.
  char digits[kBlock][24] = {};
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t size = std::min(kBlock, count - start);
    uint64_t* const out = hashes + start;
    for (int64_t at = 0; at < size; ++at)
      out[at] = std::to_chars(digits[at], digits[at] + 24, values[first + start + at]).ptr - digits[at];
    for (int64_t at = 0; at < size; ++at) out[at] = hash_of(digits[at], out[at], digits[at] + 24);
  }
  fill_nulls(valid, first, count, kGolden, hashes);
}

// Codes that are null, or outside the dictionary, take the last of its `size` rows.
EXPORT void jaxnet_decode(const uint8_t* valid, const uint32_t* codes, int64_t first, int64_t count,
                          const int32_t* rows, int64_t size, int32_t* out) {
  for (int64_t at = 0; at < count; ++at) out[at] = rows[std::min<int64_t>(codes[first + at], size - 1)];
  fill_nulls(valid, first, count, rows[size - 1], out);
}

EXPORT void jaxnet_place(int32_t* slots, int64_t bits, const uint64_t* hashes, int64_t first, int64_t end) {
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  for (int64_t row = first; row < end; ++row) {
    __builtin_prefetch(slots + (hashes[std::min(row + 32, end - 1)] >> (64 - bits)));
    uint64_t slot = hashes[row] >> (64 - bits);
    while (slots[slot]) slot = (slot + 1) & mask;
    slots[slot] = row;
  }
}

// Each pass over a block fetches what the next one reads, and only the last one branches.
EXPORT void jaxnet_find(const int32_t* slots, int64_t bits, const uint64_t* hashes,
                        const uint64_t* wanted, int64_t count, int64_t if_empty, int32_t* rows) {
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t end = std::min(start + kBlock, count);
    for (int64_t at = start; at < end; ++at) {
      __builtin_prefetch(slots + (wanted[std::min(at + kBlock, count - 1)] >> (64 - bits)));
      __builtin_prefetch(hashes + (rows[at] = slots[wanted[at] >> (64 - bits)]));
    }
    int64_t collided[kBlock], collisions = 0;
    for (int64_t at = start; at < end; ++at) {
      const int32_t row = rows[at], is_empty = wanted[at] == kGolden;
      collided[collisions] = at;
      collisions += (row != 0) & (hashes[row] != wanted[at]) & !is_empty;
      rows[at] = row ^ ((row ^ if_empty) & -is_empty);
    }
    while (collisions) {
      const int64_t at = collided[--collisions];
      uint64_t slot = wanted[at] >> (64 - bits);
      do rows[at] = slots[slot = (slot + 1) & mask];
      while (rows[at] && hashes[rows[at]] != wanted[at]);
    }
  }
}

// -1 if one is negative.
EXPORT int64_t jaxnet_total(const char* bytes, int count) {
  int64_t total = 0;
  int32_t bits = 0;
  for (int64_t at = 0; at < count; ++at) {
    int32_t length;
    std::memcpy(&length, bytes + 4 * at, 4);
    total += length, bits |= length;
  }
  return bits < 0 ? -1 : total;
}

EXPORT void jaxnet_tally(int64_t* counts, const int32_t* rows, int64_t count) {
  for (int64_t at = 0; at < count; ++at) {
    __builtin_prefetch(counts + rows[std::min(at + 32, count - 1)]);
    ++counts[rows[at]];
  }
}
