// Trees of gates over a sliding window, pooled. The backward pass computes the winning trees again.
//
// A thread takes one vector of samples at a time, and copies it into a padded image of its own. The trees then see no
// border, element type or ragged batch, and the input's gradient is summed without atomics.
#include <optional>
#include <vector>

#include "../backend.h"
#include "../gate_tree.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

using Octets = uint8_t __attribute__((vector_size(kLanes)));

// GCC widens the generic conversion a few lanes at a time.
LGN_INLINE Ints widen(Octets octets) {
#if defined(__AVX512F__)
  return (Ints)_mm512_cvtepu8_epi32((__m128i)octets);
#else
  return __builtin_convertvector(octets, Ints);
#endif
}

// Copies as much of each piece as both sides have.
void copy_pieces(void* to, int64_t to_size, const void* from, int64_t from_size, int64_t pieces) {
  if (to_size == from_size) return void(memcpy(to, from, pieces * to_size));
  for (int64_t i = 0; i < pieces; ++i)
    memcpy(static_cast<char*>(to) + i * to_size, static_cast<const char*>(from) + i * from_size,
           std::min(to_size, from_size));
}

// One vector's worth of samples in rows of `batch`.
struct Slice {
  Storage storage;
  int64_t batch, first, count;

  Slice(const Conv& layer, int64_t number)
      : storage(layer.storage),
        batch(layer.batch),
        first(number * kLanes),
        count(std::min<int64_t>(kLanes, batch - first)) {}

  // Samples beyond the batch read as 0.
  __attribute__((noinline)) void load_rows(const void* rows, int64_t row, int64_t length, Floats* to) const {
    with_real_element(storage, [&](auto element) {
      const auto* from = static_cast<const decltype(element)*>(rows) + row * batch + first;
      for (int64_t i = 0; i < length; ++i, from += batch) {
        __builtin_prefetch(from + 16 * batch);
        if (count == kLanes) {
          to[i] = load_vector(from, 0);
        } else {
          to[i] = Floats{};
          for (int lane = 0; lane < count; ++lane) to[i][lane] = read(from, lane);
        }
      }
    });
  }

  __attribute__((noinline)) void store_rows(const Floats* from, int64_t length, float factor, void* rows,
                                            int64_t row) const {
    with_real_element(storage, [&](auto element) {
      auto* to = static_cast<decltype(element)*>(rows) + row * batch + first;
      for (int64_t i = 0; i < length; ++i, to += batch) {
        __builtin_prefetch(to + 16 * batch, 1);
        if (count == kLanes)
          write(to, 0, factor * from[i]);
        else
          for (int lane = 0; lane < count; ++lane) write(to, lane, factor * from[i][lane]);
      }
    });
  }

  // Only the backward pass reads the winners, so they lie slice by slice, and threads share no cache line.
  template <class Byte>
  Byte* winners_of(Byte* winners, int64_t outputs, int64_t output) const {
    return winners + first * outputs + output * count;
  }
};

// [channels][padded height][padded width] vectors, in a pooled buffer.
struct Image {
  const Conv& layer;
  const int64_t width, plane;
  const Tensor memory;
  Floats* const data;

  Image(const Tensor& like, const Conv& layer)
      : layer(layer),
        width(layer.columns.extent + 2 * int64_t(layer.columns.padding)),
        plane(width * (layer.rows.extent + 2 * int64_t(layer.rows.padding))),
        memory(allocate(like, {layer.channels * plane, kLanes}, ScalarType::Float)),
        data(static_cast<Floats*>(memory.data_ptr())) {
    std::fill_n(data, layer.channels * plane, Floats{});
  }

  // Calls body(a line's vectors, its first row among the activations), leaving out the padding.
  template <class Body>
  void for_each_line(Body body) const {
    for (int64_t channel = 0; channel < layer.channels; ++channel) {
      for (int64_t y = 0; y < layer.rows.extent; ++y)
        body(data + channel * plane + (y + layer.rows.padding) * width + layer.columns.padding,
             channel * layer.plane() + y * layer.columns.extent);
    }
  }

  void load(const Slice& slice, bool discrete) const {
    for_each_line([&](Floats* line, int64_t row) {
      slice.load_rows(layer.x, row, layer.columns.extent, line);
      for (int x = 0; discrete && x < layer.columns.extent; ++x) line[x] = line[x] > 0.5f ? splat<Floats>(1) : Floats{};
    });
  }

  // Where a kernel's leaves are when the window is at its first position.
  void find_leaves(int64_t kernel, int64_t* leaves) const {
    for (int leaf = 0; leaf < 1 << layer.depth; ++leaf) {
      const int32_t cell = layer.cells.indices[(kernel << layer.depth) + leaf], line = cell / layer.columns.size;
      leaves[leaf] = line / layer.rows.size * plane + line % layer.rows.size * width + cell % layer.columns.size;
    }
  }
};

// For each pooled output, how far the window has moved in an Image at each cell of the pool that is not padding.
struct Pools {
  std::vector<int64_t> starts{0}, moves;

  explicit Pools(const Conv& layer) {
    const Slide rows = layer.pool_rows, columns = layer.pool_columns;
    const int64_t width = layer.columns.extent + 2 * int64_t(layer.columns.padding);
    for (int64_t output = 0; output < layer.pooled_plane(); ++output) {
      for (int cell = 0; cell < rows.size * columns.size; ++cell) {
        const int64_t y = rows.at(output / columns.positions, cell / columns.size);
        const int64_t x = columns.at(output % columns.positions, cell % columns.size);
        if (rows.holds(y) && columns.holds(x))
          moves.push_back(y * layer.rows.stride * width + x * layer.columns.stride);
      }
      starts.push_back(moves.size());
    }
  }
};

template <class Basis, int Depth>
void kernel_forward(const float* __restrict__ coefficients, const int64_t* __restrict__ leaves, const Pools& pools,
                    const Floats* __restrict__ image, Floats* __restrict__ y, Octets* __restrict__ winners) {
  Tree<Basis, Depth, Floats> tree;
  for (size_t output = 0; output + 1 < pools.starts.size(); ++output) {
    Floats best = splat<Floats>(-INFINITY);
    Ints winner = {};
    for (int64_t first = pools.starts[output], cell = first; cell < pools.starts[output + 1]; ++cell) {
      LGN_UNROLL
      for (int leaf = 0; leaf < tree.kLeaves; ++leaf) tree.nodes[leaf] = image[pools.moves[cell] + leaves[leaf]];
      const Floats value = tree.value(coefficients);
      winner = value <= best ? winner : Ints{} + int32_t(cell - first);
      best = value <= best ? best : value;
    }
    y[output] = best, winners[output] = __builtin_convertvector(winner, Octets);
  }
}

// `grad_image` may be null. `grad_coefficients` gets this slice's share.
template <class Basis, int Depth>
void kernel_backward(const float* __restrict__ coefficients, const int64_t* __restrict__ leaves, const Pools& pools,
                     const Floats* __restrict__ image, const Floats* __restrict__ grad_y,
                     const Octets* __restrict__ winners, Floats* __restrict__ grad_image, float* grad_coefficients) {
  Tree<Basis, Depth, Floats> tree = {};
  Floats moments[tree.kMoments + 1] = {};
  for (size_t output = 0; output + 1 < pools.starts.size(); ++output) {
    const int64_t* const moves = &pools.moves[pools.starts[output]];
    const int32_t cells = pools.starts[output + 1] - pools.starts[output];
    const Ints winner = widen(winners[output]);
    for (int32_t cell = 0; cell < cells; ++cell) {
      LGN_UNROLL
      for (int leaf = 0; leaf < tree.kLeaves; ++leaf) {
        const Floats value = image[moves[cell] + leaves[leaf]];
        tree.nodes[leaf] = winner == cell ? value : tree.nodes[leaf];
      }
    }
    tree.backward(coefficients, grad_y[output], moments);
    for (int32_t cell = 0; grad_image && cell < cells; ++cell) {
      LGN_UNROLL
      for (int leaf = 0; leaf < tree.kLeaves; ++leaf) {
        Floats& sum = grad_image[moves[cell] + leaves[leaf]];
        sum += winner == cell ? tree.nodes[leaf] : Floats{};
      }
    }
  }
  for (int gate = 0; gate < tree.kGates; ++gate)
    finish_moments<Basis>(moments + gate * Basis::kMoments, 0, grad_coefficients + gate * Basis::kTerms);
}

// A task is a slice, or where that would leave threads idle, a part of its kernels. Parts that `are_summed` depend on
// the shape alone, so that any number of threads gives the same sums.
struct Tasks {
  static constexpr int64_t kFewestSummed = 16;
  int64_t kernels, slices, parts = 1, cost;

  Tasks(const Conv& layer, bool are_summed) : kernels(layer.kernels), slices((layer.batch + kLanes - 1) / kLanes) {
    const int64_t threads = torch::stable::get_num_threads();
    const auto leaves_idle = [&] { return 6 * ((count() + threads - 1) / threads * threads) > 7 * count(); };
    while (parts < kernels && (are_summed ? count() < kFewestSummed : leaves_idle())) ++parts;
    cost = kernels * layer.plane() * kLanes / parts;
  }

  int64_t count() const { return slices * parts; }
  int64_t first_kernel(int64_t task) const { return task % parts * kernels / parts; }
  int64_t end_kernel(int64_t task) const { return (task % parts + 1) * kernels / parts; }
};

}  // namespace

void conv_forward(const Tensor& like, const Conv& layer, bool discrete, void* y, uint8_t* winners) {
  decltype(&kernel_forward<Product, 0>) run;
  with_tree(layer, [&](auto basis, auto depth) { run = kernel_forward<decltype(basis), depth>; });
  const Pools pools(layer);
  const int64_t plane = layer.pooled_plane(), per_kernel = layer.gates() / layer.kernels * layer.terms;
  const Tasks tasks(layer, false);
  in_parallel(tasks.count(), tasks.cost, [&](int64_t begin, int64_t end) {
    const Image image(like, layer);
    std::vector<Floats> values(plane);
    std::vector<Octets> won(plane);
    int64_t leaves[1 << kMostDepth];
    for (int64_t task = begin; task < end; ++task) {
      const Slice slice(layer, task / tasks.parts);
      if (task == begin || task % tasks.parts == 0) image.load(slice, discrete);
      for (int64_t kernel = tasks.first_kernel(task); kernel < tasks.end_kernel(task); ++kernel) {
        image.find_leaves(kernel, leaves);
        run(layer.coefficients + kernel * per_kernel, leaves, pools, image.data, values.data(), won.data());
        slice.store_rows(values.data(), plane, 1, y, kernel * plane);
        if (layer.pools())
          copy_pieces(slice.winners_of(winners, layer.kernels * plane, kernel * plane), slice.count, won.data(), kLanes,
                      plane);
      }
    }
  });
}

void conv_backward(const Tensor& like, const Conv& layer, const uint8_t* winners, const Gradients& gradients) {
  decltype(&kernel_backward<Product, 0>) run;
  with_tree(layer, [&](auto basis, auto depth) { run = kernel_backward<decltype(basis), depth>; });
  const Pools pools(layer);
  const Tasks tasks(layer, gradients.x != nullptr);
  const int64_t plane = layer.pooled_plane(), size = layer.gates() * layer.terms;
  std::vector<float> shares(tasks.slices * size);
  std::vector<std::optional<Image>> grad_images(tasks.count());
  // Adds up a slice's parts.
  const auto store_gradient = [&](int64_t number) {
    std::optional<Image>* const own = &grad_images[number * tasks.parts];
    own[0]->for_each_line([&](Floats* line, int64_t row) {
      for (int64_t part = 1; part < tasks.parts; ++part) {
        const Floats* const other = own[part]->data + (line - own[0]->data);
        for (int x = 0; x < layer.columns.extent; ++x) line[x] += other[x];
      }
      Slice(layer, number).store_rows(line, layer.columns.extent, gradients.x_factor, gradients.x, row);
    });
    own[0].reset();
  };
  in_parallel(tasks.count(), tasks.cost, [&](int64_t begin, int64_t end) {
    const Image image(like, layer);
    std::vector<Floats> grad_y(plane);
    std::vector<Octets> won(plane);
    int64_t leaves[1 << kMostDepth];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t number = task / tasks.parts;
      const Slice slice(layer, number);
      if (task == begin || task % tasks.parts == 0) image.load(slice, false);
      Floats* const grad_image = gradients.x ? grad_images[task].emplace(like, layer).data : nullptr;
      for (int64_t kernel = tasks.first_kernel(task); kernel < tasks.end_kernel(task); ++kernel) {
        const int64_t offset = kernel * (size / layer.kernels);
        image.find_leaves(kernel, leaves);
        slice.load_rows(gradients.y, kernel * plane, plane, grad_y.data());
        if (layer.pools())
          copy_pieces(won.data(), kLanes, slice.winners_of(winners, layer.kernels * plane, kernel * plane), slice.count,
                      plane);
        run(layer.coefficients + offset, leaves, pools, image.data, grad_y.data(), won.data(), grad_image,
            shares.data() + number * size + offset);
      }
      if (grad_image && tasks.parts == 1) store_gradient(number);
    }
  });
  if (gradients.x && tasks.parts > 1) {
    in_parallel(tasks.slices, tasks.parts * layer.channels * layer.plane() * kLanes, [&](int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) store_gradient(number);
    });
  }
  std::fill_n(gradients.coefficients, size, 0.0f);
  for (int64_t number = 0; number < tasks.slices; ++number) {
    for (int64_t i = 0; i < size; ++i) gradients.coefficients[i] += shares[number * size + i];
  }
}

}  // namespace lgn
