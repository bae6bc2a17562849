// Trees of gates over a sliding window, pooled. The backward pass computes the winning trees again, leaves their
// leaves' gradients in a scratch buffer, and lets each input gather from that.
//
// A kernel's outputs are [position][sample] items. A warp takes a run of them, so its loads are contiguous.
#include "../gate_tree.h"
#include "samples.cuh"

namespace lgn {
namespace {

constexpr int kItemsPerWarp = 16 * kWarp;
constexpr int kBlock = 128;  // a tree takes many registers, and small blocks waste fewer

LGN_INLINE int64_t items_of(const Conv& layer) { return layer.pooled_plane() * layer.batch; }
LGN_INLINE int64_t warps_per_kernel(const Conv& layer) { return (items_of(layer) + kItemsPerWarp - 1) / kItemsPerWarp; }

// One warp's part of one kernel.
template <class Gates, class Element, int Count>
struct Part {
  using Leaves = Samples<Count>[Gates::kLeaves];

  int64_t kernel;
  uint32_t begin, end, offset[Gates::kLeaves];
  int32_t dy[Gates::kLeaves], dx[Gates::kLeaves];

  __device__ __forceinline__ Part(const Conv& layer, int64_t warp) : kernel(warp / warps_per_kernel(layer)) {
    begin = (warp - kernel * warps_per_kernel(layer)) * kItemsPerWarp;
    end = begin + kItemsPerWarp < items_of(layer) ? begin + kItemsPerWarp : items_of(layer);
    LGN_UNROLL
    for (int leaf = 0; leaf < Gates::kLeaves; ++leaf) {
      const uint32_t cell = layer.cells.indices[kernel * Gates::kLeaves + leaf], line = cell / layer.columns.size;
      dy[leaf] = line % layer.rows.size, dx[leaf] = cell % layer.columns.size;
      offset[leaf] = (line / layer.rows.size * layer.rows.extent + dy[leaf]) * layer.columns.extent + dx[leaf];
    }
  }

  // Calls body(cell, leaves) for each cell of an item's pool that is not padding.
  template <class Body>
  __device__ __forceinline__ void for_each_cell(const Conv& layer, uint32_t item, Body body) const {
    const uint32_t batch = layer.batch, output = item / batch;
    const Element* x = static_cast<const Element*>(layer.x) + item % batch;
    const int32_t first_row = layer.pool_rows.at(output / layer.pool_columns.positions, 0),
                  first_column = layer.pool_columns.at(output % layer.pool_columns.positions, 0);
#pragma unroll 1
    for (int32_t row = first_row, cell = 0; row < first_row + layer.pool_rows.size; ++row) {
#pragma unroll 1
      for (int32_t column = first_column; column < first_column + layer.pool_columns.size; ++column, ++cell) {
        if (!layer.pool_rows.holds(row) || !layer.pool_columns.holds(column)) continue;
        const int32_t top = layer.rows.at(row, 0), left = layer.columns.at(column, 0);
        const uint32_t corner = uint32_t(top) * layer.columns.extent + left;
        Leaves leaves;
        LGN_UNROLL
        for (int leaf = 0; leaf < Gates::kLeaves; ++leaf) {
          const bool is_inside = layer.rows.holds(top + dy[leaf]) && layer.columns.holds(left + dx[leaf]);
          leaves[leaf] = {x, int64_t(uint64_t(corner + offset[leaf]) * batch), is_inside};
        }
        body(cell, leaves);
      }
    }
  }
};

// A kernel's coefficients: in registers, unless the tree is too large for that.
template <class Gates, bool Held = Gates::kLeaves <= 8>
struct Coefficients {
  std::conditional_t<Held, float[Gates::kCoefficients + 1], const float*> values;

  __device__ __forceinline__ Coefficients(const Conv& layer, int64_t kernel) {
    const float* own = layer.coefficients + kernel * Gates::kCoefficients;
    if constexpr (Held) {
      LGN_UNROLL
      for (int k = 0; k != Gates::kCoefficients; ++k) values[k] = own[k];
    } else {
      values = own;
    }
  }
};

template <class Gates, class Element, int Count>
__global__ void trees_kernel(const Conv layer, bool discrete, Element* y, uint8_t* winners) {
  const int64_t warp = start_thread() / kWarp;
  if (warp >= layer.kernels * warps_per_kernel(layer)) return;
  const Part<Gates, Element, Count> part(layer, warp);
  const Coefficients<Gates> coefficients(layer, part.kernel);
#pragma unroll 1
  for (uint32_t item = part.begin + lane_number() * Count; item < part.end; item += kWarp * Count) {
    Samples<Count> best;
    int winner[Count] = {};
    bool is_first = true;
    part.for_each_cell(layer, item, [&](int cell, Samples<Count>* leaves) {
      if (discrete) {
        LGN_UNROLL
        for (int k = 0; k < Gates::kLeaves * Count; ++k) {
          float& value = leaves[k / Count].values[k % Count];
          value = value > 0.5f;
        }
      }
      LGN_UNROLL
      for (int i = 0; i < Count; ++i) {
        Gates tree;
        LGN_UNROLL
        for (int leaf = 0; leaf < Gates::kLeaves; ++leaf) tree.nodes[leaf] = leaves[leaf].values[i];
        const float value = tree.value(coefficients.values);
        if (is_first || !(value <= best.values[i])) best.values[i] = value, winner[i] = cell;
      }
      is_first = false;
    });
    best.store(y, part.kernel * items_of(layer) + item);
    Bundle<uint8_t, Count> bytes;
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) bytes.items[i] = uint8_t(winner[i]);
    if (layer.pools()) bytes.store(winners + part.kernel * items_of(layer) + item);
  }
}

// `grad_leaves` is [kernel][leaf][item], or null. `shares` is [warp][coefficient].
template <class Basis, class Gates, class Element, int Count>
__global__ void trees_backward_kernel(const Conv layer, const uint8_t* winners, const Element* grad_y,
                                      Element* grad_leaves, float* shares) {
  const int64_t warp = start_thread() / kWarp, items = items_of(layer);
  if (warp >= layer.kernels * warps_per_kernel(layer)) return;
  const Part<Gates, Element, Count> part(layer, warp);
  const Coefficients<Gates> coefficients(layer, part.kernel);
  float moments[Gates::kMoments + 1] = {};
#pragma unroll 1
  for (uint32_t item = part.begin + lane_number() * Count; item < part.end; item += kWarp * Count) {
    const auto winner = Bundle<uint8_t, Count>::at(winners + part.kernel * items + item, layer.pools());
    const Samples<Count> grad(grad_y, part.kernel * items + item);
    Samples<Count> won[Gates::kLeaves];
    part.for_each_cell(layer, item, [&](int cell, const Samples<Count>* leaves) {
      LGN_UNROLL
      for (int i = 0; i < Count; ++i) {
        LGN_UNROLL
        for (int leaf = 0; leaf < Gates::kLeaves; ++leaf)
          won[leaf].values[i] = winner.items[i] == cell ? leaves[leaf].values[i] : won[leaf].values[i];
      }
    });
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) {
      Gates tree;
      LGN_UNROLL
      for (int leaf = 0; leaf < Gates::kLeaves; ++leaf) tree.nodes[leaf] = won[leaf].values[i];
      tree.backward(coefficients.values, grad.values[i], moments);
      LGN_UNROLL
      for (int leaf = 0; leaf < Gates::kLeaves; ++leaf) won[leaf].values[i] = tree.nodes[leaf];
    }
    if (!grad_leaves) continue;
    LGN_UNROLL
    for (int leaf = 0; leaf < Gates::kLeaves; ++leaf)
      won[leaf].store(grad_leaves, (part.kernel * Gates::kLeaves + leaf) * items + item);
  }
  LGN_UNROLL
  for (int gate = 0; gate != Gates::kGates; ++gate) {
    float* sums = moments + gate * Basis::kMoments;
    sum_over_lanes<Basis::kMoments>(sums);
    if (lane_number() == 0)
      store_coefficient_gradient<Basis>(sums, 0, shares + warp * Gates::kCoefficients + gate * Basis::kTerms);
  }
}

// One team per coefficient.
__global__ void sum_shares_kernel(const Conv layer, const Teams teams, uint32_t per_kernel, const float* shares,
                                  float* grad_coefficients) {
  const int64_t index = teams.of(start_thread()), kernel = index / per_kernel, parts = warps_per_kernel(layer);
  if (kernel >= layer.kernels) return;
  float sum = 0;
  for (int64_t part = teams.member(); part < parts; part += teams.size())
    sum += shares[(kernel * (parts - 1) + part) * per_kernel + index];
  sum_over_lanes<1>(&sum, teams.size());
  if (teams.member() == 0) grad_coefficients[index] = sum;
}

// Calls body(position, offset) wherever the window covers this place.
template <class Body>
__device__ __forceinline__ void for_each_cover(const Slide& slide, int32_t place, Body body) {
  int32_t position = uint32_t(place + slide.padding) / slide.stride;
#pragma unroll 1
  for (int32_t offset = place + slide.padding - position * slide.stride; position >= 0 && offset < slide.size;
       --position, offset += slide.stride) {
    if (position < slide.positions) body(position, offset);
  }
}

// A team per input follows the windows that cover it, the pools that cover those, and the leaves there.
template <class Element, int Count>
__global__ void gather_leaves_kernel(const Conv layer, const Teams teams, const uint8_t* winners,
                                     const Element* grad_leaves, float factor, Element* grad_x) {
  const int64_t input = teams.of(start_thread()), items = items_of(layer);
  if (input >= layer.channels * layer.plane()) return;
  const uint32_t channel = uint32_t(input) / uint32_t(layer.plane()), place = uint32_t(input) % uint32_t(layer.plane());
#pragma unroll 1
  for (int64_t at = teams.member() * Count; at < layer.batch; at += teams.size() * Count) {
    Samples<Count> sum;
    for_each_cover(layer.rows, place / layer.columns.extent, [&](int32_t row, int32_t dy) {
      for_each_cover(layer.pool_rows, row, [&](int32_t pooled_row, int32_t down) {
        for_each_cover(layer.columns, place % layer.columns.extent, [&](int32_t column, int32_t dx) {
          const int32_t* starts = layer.cells.starts + (channel * layer.rows.size + dy) * layer.columns.size + dx;
          const int32_t first = starts[0], end = starts[1];
          for_each_cover(layer.pool_columns, column, [&](int32_t pooled_column, int32_t across) {
            const int64_t item = (pooled_row * layer.pool_columns.positions + pooled_column) * layer.batch + at;
            const int cell = down * layer.pool_columns.size + across;
#pragma unroll 2
            for (int32_t use = first; use < end; ++use) {
              const int64_t leaf = layer.cells.positions[use];
              const auto winner =
                  Bundle<uint8_t, Count>::at(winners + (leaf >> layer.depth) * items + item, layer.pools());
              const Samples<Count> grad(grad_leaves, leaf * items + item);
              LGN_UNROLL
              for (int i = 0; i < Count; ++i) sum.values[i] += winner.items[i] == cell ? grad.values[i] : 0;
            }
          });
        });
      });
    });
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) sum.values[i] *= factor;
    sum.store(grad_x, input * layer.batch + at);
  }
}

// visit(basis, tree, element, count), with the rows at this address and the layer's input.
template <class Visit>
void with_types(const Conv& layer, uintptr_t addresses, Visit visit) {
  STD_TORCH_CHECK(items_of(layer) <= INT32_MAX && layer.channels * layer.plane() <= INT32_MAX,
                  "the images are too large");
  with_tree(layer, [&](auto basis, auto depth) {
    using Gates = Tree<decltype(basis), decltype(depth)::value, float>;
    with_real_element(layer.storage, [&](auto element) {
      with_count<Gates::kLeaves <= 8 ? 4 : 1>(layer.batch, layer.x, reinterpret_cast<const void*>(addresses),
                                              [&](auto count) { visit(basis, Gates{}, element, count); });
    });
  });
}

Grid tree_grid(const Conv& layer) { return {layer.kernels * warps_per_kernel(layer) * kWarp, kBlock}; }

}  // namespace

void conv_forward(const Tensor&, const Conv& layer, bool discrete, void* y, uint8_t* winners) {
  with_types(layer, uintptr_t(y), [&](auto, auto tree, auto element, auto count) {
    using Element = decltype(element);
    launch(layer.device, tree_grid(layer), trees_kernel<decltype(tree), Element, decltype(count)::value>, layer,
           discrete, static_cast<Element*>(y), winners);
  });
}

void conv_backward(const Tensor& like, const Conv& layer, const uint8_t* winners, const Gradients& gradients) {
  const Tensor leaves =
      allocate(like, {gradients.x ? layer.kernels << layer.depth : 0, items_of(layer)}, like.scalar_type());
  const Tensor parts = allocate(like, {warps_per_kernel(layer), layer.gates(), layer.terms}, ScalarType::Float);
  void* const grad_leaves = gradients.x ? leaves.data_ptr() : nullptr;
  float* const shares = static_cast<float*>(parts.data_ptr());
  with_types(layer, uintptr_t(gradients.y) | uintptr_t(winners), [&](auto basis, auto tree, auto element, auto count) {
    using Element = decltype(element);
    launch(layer.device, tree_grid(layer),
           trees_backward_kernel<decltype(basis), decltype(tree), Element, decltype(count)::value>, layer, winners,
           static_cast<const Element*>(gradients.y), static_cast<Element*>(grad_leaves), shares);
  });
  const Teams sharers(warps_per_kernel(layer), 4);
  launch(layer.device, sharers.threads(layer.gates() * layer.terms), sum_shares_kernel, layer, sharers,
         uint32_t(layer.gates() / layer.kernels * layer.terms), shares, gradients.coefficients);
  if (!gradients.x) return;
  with_real_element(layer.storage, [&](auto element) {
    using Element = decltype(element);
    with_count<kWidest<Element>>(layer.batch, winners, nullptr, [&](auto count) {
      const Teams teams(layer.batch, count);
      launch(layer.device, teams.threads(layer.channels * layer.plane()),
             gather_leaves_kernel<Element, decltype(count)::value>, layer, teams, winners,
             static_cast<const Element*>(grad_leaves), gradients.x_factor, static_cast<Element*>(gradients.x));
    });
  });
}

}  // namespace lgn
