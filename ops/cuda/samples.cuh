// The samples that one thread moves in one access: four where the rows allow it, else one.
#pragma once

#include <type_traits>

#include "launch.cuh"

namespace lgn {

template <class Element>
__device__ __forceinline__ const Element* row_of(const void* rows, int64_t row, int64_t batch) {
  return static_cast<const Element*>(rows) + row * row_length<Element>(batch);
}

template <class Element, int Count>
struct alignas(sizeof(Element) * Count) Bundle {
  Element items[Count];
};

template <int Count>
struct Samples {
  float values[Count] = {};

  Samples() = default;

  template <class Element>
  __device__ __forceinline__ Samples(const Element* row, int64_t at) {
    constexpr bool packed = std::is_same_v<Element, Packed>;
    const auto bundle = *reinterpret_cast<const Bundle<Element, packed ? 1 : Count>*>(row + (packed ? at >> 5 : at));
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = read(bundle.items, packed ? (at & 31) + i : i);
  }

  template <class Element>
  __device__ __forceinline__ void store(Element* row, int64_t at) const {
    Bundle<Element, Count> bundle;
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) write(bundle.items, i, values[i]);
    *reinterpret_cast<Bundle<Element, Count>*>(row + at) = bundle;
  }
};

// Calls visit(count) with the count as a type. A view may start anywhere in its storage, hence the addresses.
template <class Visit>
void with_count(int64_t batch, const void* first, const void* second, Visit visit) {
  const bool wide = batch % 4 == 0 && (uintptr_t(first) | uintptr_t(second)) % 16 == 0;
  wide ? visit(std::integral_constant<int, 4>{}) : visit(std::integral_constant<int, 1>{});
}

}  // namespace lgn
