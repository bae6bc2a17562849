// The samples that one thread moves in one access, and the team of threads that moves a row.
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

  static __device__ __forceinline__ Bundle at(const Element* first, bool exists = true) {
    Bundle bundle = {};
    if (exists) bundle = *reinterpret_cast<const Bundle*>(first);
    return bundle;
  }
  __device__ __forceinline__ void store(Element* first) const { *reinterpret_cast<Bundle*>(first) = *this; }
};

template <int Count>
struct Samples {
  float values[Count] = {};

  Samples() = default;

  // Zeros unless they `exist`. Only the load depends on that, so several can be in flight.
  template <class Element>
  __device__ __forceinline__ Samples(const Element* row, int64_t at, bool exist = true) {
    if constexpr (std::is_same_v<Element, BFloat16> && Count > 1) {
      const auto pairs = Bundle<uint32_t, Count / 2>::at(reinterpret_cast<const uint32_t*>(row + at), exist);
      LGN_UNROLL
      for (int i = 0; i < Count; ++i)
        values[i] = bit_cast<float>(i % 2 ? pairs.items[i / 2] & 0xffff0000u : pairs.items[i / 2] << 16);
    } else {
      constexpr bool packed = std::is_same_v<Element, Packed>;
      const auto bundle = Bundle < Element, packed ? 1 : Count > ::at(row + (packed ? at >> 5 : at), exist);
      LGN_UNROLL
      for (int i = 0; i < Count; ++i) values[i] = read(bundle.items, packed ? (at & 31) + i : i);
    }
  }

  template <class Element>
  __device__ __forceinline__ void store(Element* row, int64_t at) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<Element, BFloat16> && Count > 1) {
      Bundle<uint32_t, Count / 2> pairs;
      LGN_UNROLL
      for (int i = 0; i < Count; i += 2)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs.items[i / 2]) : "f"(values[i + 1]), "f"(values[i]));
      pairs.store(reinterpret_cast<uint32_t*>(row + at));
    } else
#endif
    {
      Bundle<Element, Count> bundle;
      LGN_UNROLL
      for (int i = 0; i < Count; ++i) write(bundle.items, i, values[i]);
      bundle.store(row + at);
    }
  }
};

// What fits in the widest access.
template <class Element>
constexpr int kWidest = 16 / sizeof(Element);

// Calls visit(count as a type) with the most samples, of 8, 4 or 1, that the rows allow. A view may start anywhere in
// its storage, hence the addresses.
template <int Most = 4, class Visit>
void with_count(int64_t batch, const void* first, const void* second, Visit visit) {
  if constexpr (Most > 1) {
    if (batch % Most || (uintptr_t(first) | uintptr_t(second)) % 16)
      return with_count<Most == 8 ? 4 : 1>(batch, first, second, visit);
  }
  visit(std::integral_constant<int, Most>{});
}

// A team is the fewest neighbouring lanes that cover a row in one access each, or else a warp.
struct Teams {
  int shift = 0;

  Teams(int64_t batch, int count) {
    while (1 << shift < kWarp && int64_t(count) << shift < batch) ++shift;
  }
  int64_t threads(int64_t teams) const { return teams << shift; }

  __device__ __forceinline__ int size() const { return 1 << shift; }
  __device__ __forceinline__ int member() const { return threadIdx.x & (size() - 1); }
  __device__ __forceinline__ int64_t of(int64_t thread) const { return thread >> shift; }
};

}  // namespace lgn
