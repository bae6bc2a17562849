// A layer of relaxed lookup tables. A node's rows are copied into floats a piece at a time, so that its long arithmetic
// is compiled once for each fan-in, and sees no element type or ragged batch.
#include "../backend.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

constexpr int64_t kPiece = 128;
using Piece = Floats[kPiece / kLanes];

// Some samples of any row.
struct Span {
  Storage storage;
  int64_t batch, first, count;

  Span(const Lookup& layer, int64_t first)
      : storage(layer.storage), batch(layer.batch), first(first), count(std::min(kPiece, batch - first)) {}

  int vectors() const { return int((count + kLanes - 1) / kLanes); }

  // Samples beyond the batch read as 0. Row `soon` is one of the next.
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

  void load_inputs(const Lookup& layer, int64_t node, Piece* x) const {
    const int64_t soon = std::min(node + 2, layer.nodes - 1);
    for (int i = 0; i < layer.fan_in; ++i) load_row(layer.x, layer.input_of(node, i), layer.input_of(soon, i), x[i]);
  }
};

template <int FanIn>
void piece_forward(const float* __restrict__ entries, const Piece* __restrict__ x, int vectors,
                   Floats* __restrict__ y) {
  for (int k = 0; k < vectors; ++k) {
    Floats own[FanIn];
    for (int i = 0; i < FanIn; ++i) own[i] = x[i][k];
    y[k] = table_value<FanIn>(entries, own);
  }
}

// Replaces the inputs by their gradient, and adds to that of the entries.
template <int FanIn>
void piece_backward(const float* __restrict__ entries, Piece* __restrict__ x, int vectors,
                    const Floats* __restrict__ grad, float factor, float* __restrict__ grad_entries) {
  Floats moments[1 << FanIn] = {};
  for (int k = 0; k < vectors; ++k) {
    Floats own[FanIn], grad_x[FanIn];
    for (int i = 0; i < FanIn; ++i) own[i] = x[i][k], grad_x[i] = Floats{};
    table_backward<FanIn>(entries, own, grad[k], grad_x, moments);
    for (int i = 0; i < FanIn; ++i) x[i][k] = factor * grad_x[i];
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
    Piece x[kMostFanIn], values;
    for (int64_t node = begin; node < end; ++node) {
      for (int64_t first = 0; first < layer.batch; first += kPiece) {
        const Span span(layer, first);
        span.load_inputs(layer, node, x);
        run(layer.entries + (node << layer.fan_in), x, span.vectors(), values);
        span.store_row(values, y, node);
      }
    }
  });
}

void lookup_backward(const Lookup& layer, const Gradients& gradients) {
  decltype(&piece_backward<2>) run;
  with_fan_in(layer.fan_in, [&](auto fan_in) { run = piece_backward<fan_in>; });
  in_parallel(layer.nodes, (16 + layer.batch) << layer.fan_in, [&](int64_t begin, int64_t end) {
    Piece x[kMostFanIn], grad;
    for (int64_t node = begin; node < end; ++node) {
      float* const grad_entries = gradients.coefficients + (node << layer.fan_in);
      std::fill_n(grad_entries, 1 << layer.fan_in, 0.0f);
      for (int64_t first = 0; first < layer.batch; first += kPiece) {
        const Span span(layer, first);
        span.load_inputs(layer, node, x), span.load_row(gradients.y, node, node + 2, grad);
        run(layer.entries + (node << layer.fan_in), x, span.vectors(), grad, gradients.x_factor, grad_entries);
        for (int i = 0; gradients.x && i < layer.fan_in; ++i) span.store_row(x[i], gradients.x, layer.slot_of(node, i));
      }
    }
  });
}

}  // namespace lgn
