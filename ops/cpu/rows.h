// Feature-major activations, visited in any order.
#pragma once

#include <atomic>

#include "../gate_algebra.h"
#include "simd.h"
#include "threads.h"

namespace lgn {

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

  OutputRows(void* memory, int64_t rows, int64_t batch)
      : Rows<Element>(memory, batch),
        batch(batch),
        streams(kLanes > 4 && std::is_same_v<Element, float> && batch >= 16 &&
                (rows * batch * 4 >= 16 << 20 || (rows * batch * 4 >= 1 << 20 && threads_are_far_apart()))) {}

  LGN_INLINE void prefetch(int64_t row) const {
    if (!streams) Rows<Element>::prefetch(row);
  }

  // Sets a row to value(at, index, fresh), as along_row covers it.
  template <class V, class Value>
  LGN_INLINE void fill(int64_t index, Value value) const {
    Element* row = (*this)[index];
    if constexpr (std::is_same_v<Element, float> && Lanes<V>::count > 1) {
      if (streams) {
        along_row<V>(batch, [&](int64_t at, int64_t k, auto fresh) __attribute__((always_inline)) {
          const V values = value(at, k, fresh);
          stream(row, k * kLanes, at == k * kLanes ? values : without_first(values, k * kLanes - at));
        });
        // A line that is only partly written would go to memory in pieces.
        if (kLanes < 16 && (batch - 1) % 16 < kLanes) stream(row, this->length - kLanes, V{});
        return;
      }
    }
    along_row<V>(batch, [&](int64_t at, int64_t k, auto fresh) { write(row, at, value(at, k, fresh)); });
  }

  // Streaming stores need a fence before another thread may read them.
  void publish() const { std::atomic_thread_fence(std::memory_order_seq_cst); }
};

// Sums a gate's moments across lanes, and stores the gradient of its coefficients.
template <class Basis, class V>
LGN_INLINE void finish_moments(const V* moments, int side, float* row) {
  float sums[Basis::kMoments];
  sum_lanes<Basis::kMoments>(moments, sums);
  store_coefficient_gradient<Basis>(sums, side, row);
}

}  // namespace lgn
