// Feature-major activations, visited in any order.
#pragma once

#include <atomic>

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
  bool streams;

  OutputRows(void* memory, int64_t rows, int64_t batch)
      : Rows<Element>(memory, batch),
        streams(kLanes > 4 && std::is_same_v<Element, float> && batch % 16 == 0 &&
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
        for (int64_t k = 0; k < this->length / kLanes; ++k)
          stream(row, k * kLanes, value(k * kLanes, k, [](V x) { return x; }));
        return;
      }
    }
    along_row<V>(this->length, [&](int64_t at, int64_t k, auto fresh) { write(row, at, value(at, k, fresh)); });
  }

  // Streaming stores need a fence before another thread may read them.
  void publish() const { std::atomic_thread_fence(std::memory_order_seq_cst); }
};

}  // namespace lgn
