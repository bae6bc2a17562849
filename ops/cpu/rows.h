// Feature-major activations, visited in any order.
#pragma once

#include <atomic>

#include "../gate_algebra.h"
#include "simd.h"
#include "threads.h"

namespace lgn {

// A row is covered by floats, by Floats, or in bfloat16 by Pairs: one load gives a vector of its even samples and one
// of its odd ones, and neither needs a shuffle.
struct Pairs {};
template <class Cover>
using VectorOf = std::conditional_t<std::is_same_v<Cover, Pairs>, Floats, Cover>;

template <bool Odd>
struct Half {
  int64_t at;
};

template <class V, bool Odd>
LGN_INLINE Floats load(const BFloat16* row, Half<Odd> half) {
  const Unsigneds both = load_bytes<Unsigneds>(row + half.at);
  return (Floats)(Odd ? both & 0xffff0000u : both << 16);
}

template <class V, bool Odd>
LGN_INLINE Floats load(const Packed* row, Half<Odd> half) {
  return floats_of(load_bits<2 * kLanes>(row, half.at), 2 * kLaneNumbers + uint32_t(Odd));
}

template <bool Odd>
LGN_INLINE void write(float* row, Half<Odd> half, Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) row[half.at + 2 * lane + Odd] = x[lane];
}

// Fetches a later row bit by bit, as the one at hand is covered. A burst of requests would stall the arithmetic.
template <class Element>
LGN_INLINE void prefetch_at(const Element* row, int64_t at) {
  __builtin_prefetch(row + (std::is_same_v<Element, Packed> ? at >> 5 : at));
}
template <class Element, bool Odd>
LGN_INLINE void prefetch_at(const Element* row, Half<Odd> half) {
  if (!Odd) prefetch_at(row, half.at);
}

// Rounds to the nearest, and a tie away from zero.
LGN_INLINE Floats join_halves(Floats even, Floats odd) {
  const Unsigneds low = ((Unsigneds)even + 0x8000u) >> 16, high = (Unsigneds)odd + 0x8000u;
#if defined(__AVX2__) && !defined(__AVX512F__)
  return (Floats)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
#else
  return (Floats)(low | (high & 0xffff0000u));
#endif
}

// As along_row. `index` stays under vectors_in(batch).
template <class Cover, class Body>
LGN_INLINE void cover_row(int64_t batch, Body body) {
  if constexpr (std::is_same_v<Cover, Pairs>) {
    const auto all = [](Floats x) { return x; };
    const int64_t whole = uint64_t(batch) / (2 * kLanes) * 2;
    for (int64_t index = 0; index < whole; index += 2)
      body(Half<false>{index * kLanes}, index, all), body(Half<true>{index * kLanes}, index + 1, all);
    if (const uint32_t seen = -batch & (2 * kLanes - 1)) {
      body(Half<false>{batch - 2 * kLanes}, whole, [&](Floats x) { return 2 * kLaneNumbers >= seen ? x : Floats{}; });
      body(Half<true>{batch - 2 * kLanes}, whole + 1,
           [&](Floats x) { return 2 * kLaneNumbers + 1 >= seen ? x : Floats{}; });
    }
  } else {
    along_row<Cover>(batch, body);
  }
}

template <class Cover>
int64_t vectors_in(int64_t batch) {
  return batch / Lanes<VectorOf<Cover>>::count + 2;
}

// Calls visit(Cover{}) with the widest that a row of this length can fill.
template <class Element, class Visit>
void with_cover(int64_t batch, Visit visit) {
  if constexpr (std::is_same_v<Element, BFloat16>) {
    if (batch >= 2 * kLanes) return visit(Pairs{});
  }
  with_lanes(batch, visit);
}

template <class Element>
struct Rows {
  Element* data;
  int64_t length;

  Rows(const void* memory, int64_t batch)
      : data(static_cast<Element*>(const_cast<void*>(memory))), length(row_length<Element>(batch)) {}

  LGN_INLINE Element* operator[](int64_t row) const { return data + row * length; }

  // Within a longer row the hardware takes over.
  LGN_INLINE void prefetch(int64_t row) const {
    const char* start = reinterpret_cast<const char*>((*this)[row]);
    const int64_t bytes = length * sizeof(Element);
    __builtin_prefetch(start);
    if (bytes > 64) __builtin_prefetch(start + 64), __builtin_prefetch(start + 128), __builtin_prefetch(start + 192);
    if (bytes > 256) {
      LGN_UNROLL
      for (int byte = 256; byte < 512; byte += 64) __builtin_prefetch(start + byte);
    }
  }
};

// Rows in a fresh buffer. They are written past the caches where an ordinary store would first fetch each line from
// far away: from memory, for a large buffer, or from a core on another die that used the buffer last.
template <class Element>
struct OutputRows : Rows<Element> {
  int64_t batch;
  bool streams;

  OutputRows(void* memory, int64_t rows, int64_t batch) : Rows<Element>(memory, batch), batch(batch) {
    const int64_t bytes = rows * this->length * sizeof(Element);
    streams = kLanes > 4 && batch * sizeof(Element) >= 64 &&
              (bytes >= 8 << 20 || (bytes >= 1 << 20 && threads_are_far_apart()));
  }

  // Sets a row to value(at, index, fresh), as cover_row covers it. Row `soon` is one of the next.
  template <class Cover, class Value>
  LGN_INLINE void fill(int64_t index, int64_t soon, Value value) const {
    Element* const row = (*this)[index];
    if constexpr (kFillsVectors<Cover>) {
      if (streams) {
        fill_vectors<Cover>(value, [&](int64_t at, int64_t aligned, Floats x) __attribute__((always_inline)) {
          stream(row + aligned, at == aligned ? x : without_first(x, (aligned - at) * sizeof(Element)));
        });
        // A line that is only partly written would go to memory in pieces.
        if (this->length - batch >= kPerVector) stream(row + this->length - kPerVector, Floats{});
      } else {
        fill_vectors<Cover>(value, [&](int64_t at, int64_t, Floats x) {
          __builtin_prefetch((*this)[soon] + at, 1), store_vector(row + at, x);
        });
      }
    } else {
      cover_row<Cover>(batch, [&](int64_t at, int64_t k, auto fresh) { write(row, at, value(at, k, fresh)); });
    }
  }

  // Streaming stores need a fence before another thread may read them.
  void publish() const { std::atomic_thread_fence(std::memory_order_seq_cst); }

 private:
  static constexpr int kPerVector = sizeof(Floats) / sizeof(Element);
  template <class Cover>
  static constexpr bool kFillsVectors = std::is_same_v<Cover, std::conditional_t<sizeof(Element) == 2, Pairs, Floats>>;

  // store(where the bytes go, where they would go if no vector overlapped, the bytes)
  template <class Cover, class Value, class Store>
  LGN_INLINE void fill_vectors(Value value, Store store) const {
    Floats even;
    cover_row<Cover>(batch, [&](auto at, int64_t k, auto fresh) __attribute__((always_inline)) {
      if constexpr (std::is_same_v<decltype(at), Half<false>>)
        even = value(at, k, fresh);
      else if constexpr (std::is_same_v<decltype(at), Half<true>>)
        store(at.at, (k - 1) * kLanes, join_halves(even, value(at, k, fresh)));
      else
        store(at, k * kLanes, value(at, k, fresh));
    });
  }
};

// Sums a gate's moments across lanes, and stores the gradient of its coefficients.
template <class Basis, class V>
LGN_INLINE void finish_moments(const V* moments, int side, float* row) {
  float sums[Basis::kMoments];
  sum_lanes<Basis::kMoments>(moments, sums);
  store_coefficient_gradient<Basis>(sums, side, row);
}

template <class Basis, class V>
struct Moments {
  V sums[Basis::kMoments];

  // One by one, or GCC would keep them in memory.
  LGN_INLINE Moments() {
    LGN_UNROLL
    for (V& sum : sums) sum = V{};
  }

  LGN_INLINE void finish(int side, float* row) const { finish_moments<Basis>(sums, side, row); }
};

}  // namespace lgn
