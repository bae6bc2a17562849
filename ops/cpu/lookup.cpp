// A layer of relaxed lookup tables. Its long arithmetic is compiled once for each fan-in, for whole vectors of floats.
// Rows of another type or length are copied into such, a piece at a time.
#include "../backend.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

constexpr int64_t kPiece = 128;
using Piece = Floats[kPiece / kLanes];

// Where a piece of a row lies, and one that is needed soon.
struct Place {
  float *now, *soon;

  LGN_INLINE Floats get(int k) const { return prefetch_at(soon, k * kLanes), load<Floats>(now, k * kLanes); }
  LGN_INLINE void set(int k, Floats value) const { prefetch_at(soon, k * kLanes), write(now, k * kLanes, value); }
};

// Some samples of any row.
struct Span {
  Storage storage;
  int64_t batch, first, count;

  Span(const Lookup& layer, int64_t first)
      : storage(layer.storage), batch(layer.batch), first(first), count(std::min(kPiece, batch - first)) {}

  int vectors() const { return int((count + kLanes - 1) / kLanes); }
  bool needs_copies() const { return storage != Storage::kFloat || count % kLanes; }

  Place place_of(const void* rows, int64_t row, int64_t soon, Floats* spare) const {
    if (needs_copies()) return {reinterpret_cast<float*>(spare), reinterpret_cast<float*>(spare)};
    return {Rows<float>(rows, batch)[row] + first, Rows<float>(rows, batch)[soon] + first};
  }

  Place read(const void* rows, int64_t row, int64_t soon, Floats* spare) const {
    if (needs_copies()) load_row(rows, row, soon, spare);
    return place_of(rows, row, soon, spare);
  }

  // Samples beyond the batch read as 0.
  __attribute__((noinline)) void load_row(const void* rows, int64_t row, int64_t soon, Floats* to) const {
    to[vectors() - 1] = Floats{};
    with_real_element(storage, [&](auto element) {
      const Rows<decltype(element)> from(rows, batch);
      copy(from[row] + first, reinterpret_cast<float*>(to), from[soon] + first);
    });
  }

  __attribute__((noinline)) void store_row(const Floats* from, void* rows, int64_t row) const {
    with_real_element(storage, [&](auto element) {
      const Rows<decltype(element)> to(rows, batch);
      copy(reinterpret_cast<const float*>(from), to[row] + first, to[row + 2] + first);
    });
  }

  template <class From, class To, class Later>
  LGN_INLINE void copy(const From* from, To* to, const Later* later) const {
    with_lanes(count, [&](auto lanes) {
      along_row<decltype(lanes)>(count, [&](int64_t at, int64_t, auto) {
        prefetch_at(later, at), write(to, at, load<decltype(lanes)>(from, at));
      });
    });
  }

  void read_inputs(const Lookup& layer, int64_t node, Piece* spare, Place* x) const {
    const int64_t soon = std::min(node + 2, layer.nodes - 1);
    for (int i = 0; i < layer.fan_in; ++i)
      x[i] = read(layer.x, layer.input_of(node, i), layer.input_of(soon, i), spare[i]);
  }
};

template <int FanIn>
void piece_forward(const float* __restrict__ entries, const Place* __restrict__ x, int vectors, const Place y) {
  for (int k = 0; k < vectors; ++k) {
    Floats own[FanIn];
    for (int i = 0; i < FanIn; ++i) own[i] = x[i].get(k);
    y.set(k, table_value<FanIn>(entries, own));
  }
}

// Adds to the gradient of the entries. That of the inputs may take their place.
template <int FanIn, bool NeedsX>
void piece_backward(const float* __restrict__ entries, const Place* __restrict__ x, int vectors, const Place grad,
                    float factor, const Place* __restrict__ grad_x, float* __restrict__ grad_entries) {
  Floats moments[1 << FanIn] = {};
  for (int k = 0; k < vectors; ++k) {
    Floats own[FanIn], slopes[FanIn];
    for (int i = 0; i < FanIn; ++i) own[i] = x[i].get(k), slopes[i] = Floats{};
    table_backward<FanIn>(entries, own, grad.get(k), slopes, moments);
    if (NeedsX)
      for (int i = 0; i < FanIn; ++i) grad_x[i].set(k, factor * slopes[i]);
  }
  float sums[1 << FanIn];
  sum_lanes<1 << FanIn>(moments, sums);
  for (int entry = 0; entry < 1 << FanIn; ++entry) grad_entries[entry] += sums[entry];
}

}  // namespace

void lookup_forward(const Lookup& layer, void* y) {
  decltype(&piece_forward<2>) run;
  with_fan_in(layer.fan_in, [&](auto fan_in) { run = piece_forward<fan_in>; });
  in_parallel(layer.nodes, (16 + layer.batch) << (layer.fan_in - 2), [&](int64_t begin, int64_t end) {
    Piece spare[kMostFanIn], values;
    Place x[kMostFanIn];
    for (int64_t node = begin; node < end; ++node) {
      for (int64_t first = 0; first < layer.batch; first += kPiece) {
        const Span span(layer, first);
        span.read_inputs(layer, node, spare, x);
        run(layer.entries + (node << layer.fan_in), x, span.vectors(), span.place_of(y, node, node + 2, values));
        if (span.needs_copies()) span.store_row(values, y, node);
      }
    }
  });
}

void lookup_backward(const Lookup& layer, const Gradients& gradients) {
  decltype(&piece_backward<2, true>) run;
  with_fan_in(layer.fan_in,
              [&](auto fan_in) { run = gradients.x ? piece_backward<fan_in, true> : piece_backward<fan_in, false>; });
  in_parallel(layer.nodes, (16 + layer.batch) << layer.fan_in, [&](int64_t begin, int64_t end) {
    Piece spare[kMostFanIn], spare_grad;
    Place x[kMostFanIn], grad_x[kMostFanIn];
    const int needed = gradients.x ? layer.fan_in : 0;
    for (int64_t node = begin; node < end; ++node) {
      float* const grad_entries = gradients.coefficients + (node << layer.fan_in);
      std::fill_n(grad_entries, 1 << layer.fan_in, 0.0f);
      for (int64_t first = 0; first < layer.batch; first += kPiece) {
        const Span span(layer, first);
        span.read_inputs(layer, node, spare, x);
        const Place grad = span.read(gradients.y, node, node + 2, spare_grad);
        for (int i = 0; i < needed; ++i)
          grad_x[i] = span.place_of(gradients.x, layer.slot_of(node, i), layer.slot_of(node + 2, i), spare[i]);
        run(layer.entries + (node << layer.fan_in), x, span.vectors(), grad, gradients.x_factor, grad_x, grad_entries);
        for (int i = 0; span.needs_copies() && i < needed; ++i)
          span.store_row(spare[i], gradients.x, layer.slot_of(node, i));
      }
    }
  });
}

}  // namespace lgn
