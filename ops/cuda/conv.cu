// Trees of gates over a sliding window, pooled. The backward pass computes the winning trees again, leaves their
// leaves' gradients in a scratch buffer, and lets each input gather from that.
//
// A kernel's outputs are [position][sample] items. A warp takes a run of them, so its loads are contiguous.
#include "../gate_tree.h"
#include "launch.cuh"

namespace lgn {
namespace {

constexpr int64_t kItemsPerWarp = 16 * kWarp;

LGN_INLINE int64_t items_of(const Conv& layer) { return layer.pooled_plane() * layer.batch; }
LGN_INLINE int64_t warps_per_kernel(const Conv& layer) { return (items_of(layer) + kItemsPerWarp - 1) / kItemsPerWarp; }

// One warp's part of one kernel.
template <class Element, int Leaves>
struct Part {
  int64_t kernel, begin, end;
  int32_t channel[Leaves], dy[Leaves], dx[Leaves];

  __device__ __forceinline__ Part(const Conv& layer, int64_t warp) : kernel(warp / warps_per_kernel(layer)) {
    begin = warp % warps_per_kernel(layer) * kItemsPerWarp;
    end = begin + kItemsPerWarp < items_of(layer) ? begin + kItemsPerWarp : items_of(layer);
    LGN_UNROLL
    for (int leaf = 0; leaf < Leaves; ++leaf) {
      const int32_t cell = layer.cells.indices[kernel * Leaves + leaf], line = cell / layer.columns.size;
      channel[leaf] = line / layer.rows.size, dy[leaf] = line % layer.rows.size, dx[leaf] = cell % layer.columns.size;
    }
  }

  // Reads the leaves at one cell of an item's pool. False where that cell is padding.
  __device__ __forceinline__ bool load(const Conv& layer, int64_t item, int cell, float* leaves) const {
    const int32_t output = int32_t(item / layer.batch);
    const int32_t row = layer.pool_rows.at(output / layer.pool_columns.positions, cell / layer.pool_columns.size);
    const int32_t column = layer.pool_columns.at(output % layer.pool_columns.positions, cell % layer.pool_columns.size);
    if (!layer.pool_rows.holds(row) || !layer.pool_columns.holds(column)) return false;
    const Element* x = static_cast<const Element*>(layer.x) + (item - output * layer.batch);
    LGN_UNROLL
    for (int leaf = 0; leaf < Leaves; ++leaf) {
      const int32_t down = layer.rows.at(row, dy[leaf]), across = layer.columns.at(column, dx[leaf]);
      const int64_t input = (int64_t(channel[leaf]) * layer.rows.extent + down) * layer.columns.extent + across;
      leaves[leaf] = layer.rows.holds(down) && layer.columns.holds(across) ? read(x, input * layer.batch) : 0.0f;
    }
    return true;
  }
};

template <class Basis, int Depth, class Element>
__global__ void trees_kernel(const Conv layer, bool discrete, Element* y, uint8_t* winners) {
  const int64_t warp = thread_number() / kWarp;
  if (warp >= layer.kernels * warps_per_kernel(layer)) return;
  using Gates = Tree<Basis, Depth, float>;
  const Part<Element, Gates::kLeaves> part(layer, warp);
  for (int64_t item = part.begin + lane_number(); item < part.end; item += kWarp) {
    float best = -INFINITY;
    int winner = -1;
    for (int cell = 0; cell < layer.pool_rows.size * layer.pool_columns.size; ++cell) {
      Gates tree;
      if (!part.load(layer, item, cell, tree.nodes)) continue;
      LGN_UNROLL
      for (int leaf = 0; leaf < Gates::kLeaves; ++leaf)
        tree.nodes[leaf] = discrete ? float(tree.nodes[leaf] > 0.5f) : tree.nodes[leaf];
      const float value = tree.value(layer.coefficients + part.kernel * Gates::kCoefficients);
      if (winner < 0 || !(value <= best)) best = value, winner = cell;
    }
    write(y, part.kernel * items_of(layer) + item, best);
    if (layer.pools()) winners[part.kernel * items_of(layer) + item] = uint8_t(winner);
  }
}

// `grad_leaves` is [kernel][leaf][item], or null. `shares` is [warp][coefficient].
template <class Basis, int Depth, class Element>
__global__ void trees_backward_kernel(const Conv layer, const uint8_t* winners, const Element* grad_y,
                                      float* grad_leaves, float* shares) {
  const int64_t warp = thread_number() / kWarp, items = items_of(layer);
  if (warp >= layer.kernels * warps_per_kernel(layer)) return;
  using Gates = Tree<Basis, Depth, float>;
  const Part<Element, Gates::kLeaves> part(layer, warp);
  float moments[Gates::kMoments + 1] = {};
#pragma unroll 1
  for (int64_t item = part.begin + lane_number(); item < part.end; item += kWarp) {
    Gates tree;
    if (!part.load(layer, item, layer.pools() ? winners[part.kernel * items + item] : 0, tree.nodes)) continue;
    tree.backward(layer.coefficients + part.kernel * Gates::kCoefficients, read(grad_y, part.kernel * items + item),
                  moments);
    if (!grad_leaves) continue;
    LGN_UNROLL
    for (int leaf = 0; leaf < Gates::kLeaves; ++leaf)
      grad_leaves[(part.kernel * Gates::kLeaves + leaf) * items + item] = tree.nodes[leaf];
  }
  LGN_UNROLL
  for (int gate = 0; gate != Gates::kGates; ++gate) {
    float* sums = moments + gate * Basis::kMoments;
    LGN_UNROLL
    for (int k = 0; k < Basis::kMoments; ++k) sums[k] = warp_sum(sums[k]);
    if (lane_number() == 0)
      store_coefficient_gradient<Basis>(sums, 0, shares + warp * Gates::kCoefficients + gate * Basis::kTerms);
  }
}

// One warp per coefficient.
__global__ void sum_shares_kernel(const Conv layer, const float* shares, float* grad_coefficients) {
  const int64_t index = thread_number() / kWarp, size = layer.gates() / layer.kernels * layer.terms;
  if (index >= layer.kernels * size) return;
  float sum = 0;
  for (int64_t part = lane_number(); part < warps_per_kernel(layer); part += kWarp)
    sum += shares[(index / size * warps_per_kernel(layer) + part) * size + index % size];
  sum = warp_sum(sum);
  if (lane_number() == 0) grad_coefficients[index] = sum;
}

// Calls body(position, offset) wherever the window covers this place.
template <class Body>
__device__ __forceinline__ void for_each_cover(const Slide& slide, int32_t place, Body body) {
  int32_t position = (place + slide.padding) / slide.stride, offset = (place + slide.padding) % slide.stride;
  for (; position >= 0 && offset < slide.size; --position, offset += slide.stride) {
    if (position < slide.positions) body(position, offset);
  }
}

// One thread per input and sample follows the windows that cover it, the pools that cover those, and the leaves there.
template <class Element>
__global__ void gather_leaves_kernel(const Conv layer, const uint8_t* winners, const float* grad_leaves, float factor,
                                     Element* grad_x) {
  const int64_t input = thread_number() / layer.batch, sample = thread_number() % layer.batch, items = items_of(layer);
  if (input >= layer.channels * layer.plane()) return;
  const int32_t channel = int32_t(input / layer.plane()), place = int32_t(input % layer.plane());
  float sum = 0;
  for_each_cover(layer.rows, place / layer.columns.extent, [&](int32_t row, int32_t dy) {
    for_each_cover(layer.columns, place % layer.columns.extent, [&](int32_t column, int32_t dx) {
      const int32_t* starts = layer.cells.starts + (channel * layer.rows.size + dy) * layer.columns.size + dx;
      for_each_cover(layer.pool_rows, row, [&](int32_t pooled_row, int32_t down) {
        for_each_cover(layer.pool_columns, column, [&](int32_t pooled_column, int32_t across) {
          const int64_t item =
              (int64_t(pooled_row) * layer.pool_columns.positions + pooled_column) * layer.batch + sample;
          for (int32_t use = starts[0]; use < starts[1]; ++use) {
            const int64_t leaf = layer.cells.positions[use];
            if (!layer.pools() ||
                winners[(leaf >> layer.depth) * items + item] == down * layer.pool_columns.size + across)
              sum += grad_leaves[leaf * items + item];
          }
        });
      });
    });
  });
  write(grad_x, thread_number(), factor * sum);
}

// visit(basis, depth, element)
template <class Visit>
void with_types(const Conv& layer, Visit visit) {
  with_tree(layer, [&](auto basis, auto depth) {
    with_real_element(layer.storage, [&](auto element) { visit(basis, depth, element); });
  });
}

}  // namespace

void conv_forward(const Tensor&, const Conv& layer, bool discrete, void* y, uint8_t* winners) {
  with_types(layer, [&](auto basis, auto depth, auto element) {
    using Element = decltype(element);
    launch(layer.device, layer.kernels * warps_per_kernel(layer) * kWarp,
           trees_kernel<decltype(basis), decltype(depth)::value, Element>, layer, discrete, static_cast<Element*>(y),
           winners);
  });
}

void conv_backward(const Tensor& like, const Conv& layer, const uint8_t* winners, const Gradients& gradients) {
  const Tensor leaves =
      allocate(like, {gradients.x ? layer.kernels << layer.depth : 0, items_of(layer)}, ScalarType::Float);
  const Tensor parts = allocate(like, {warps_per_kernel(layer), layer.gates(), layer.terms}, ScalarType::Float);
  float* const grad_leaves = gradients.x ? static_cast<float*>(leaves.data_ptr()) : nullptr;
  float* const shares = static_cast<float*>(parts.data_ptr());
  with_types(layer, [&](auto basis, auto depth, auto element) {
    using Element = decltype(element);
    launch(layer.device, layer.kernels * warps_per_kernel(layer) * kWarp,
           trees_backward_kernel<decltype(basis), decltype(depth)::value, Element>, layer, winners,
           static_cast<const Element*>(gradients.y), grad_leaves, shares);
    if (gradients.x)
      launch(layer.device, layer.channels * layer.plane() * layer.batch, gather_leaves_kernel<Element>, layer, winners,
             grad_leaves, gradients.x_factor, static_cast<Element*>(gradients.x));
  });
  launch(layer.device, layer.gates() * layer.terms * kWarp, sum_shares_kernel, layer, shares, gradients.coefficients);
}

}  // namespace lgn
