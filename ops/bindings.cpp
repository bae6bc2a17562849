// The native ops of one device, in the namespace LGN_LIBRARY. Shapes and types are checked here; the indices in a
// route or a program were checked when it was built.
#include <torch/csrc/stable/library.h>

#include <tuple>
#include <vector>

#include "arguments.h"
#include "stack.h"

namespace lgn {
namespace {

Tensor choose_op(Tensor logits, Tensor table, OptionalTensor frozen, OptionalTensor beta, OptionalTensor beta_factor,
                 OptionalTensor seed) {
  const Choice choice = describe_choice(logits, table, frozen, beta, beta_factor, seed);
  Tensor coefficients = allocate(logits, {choice.gates, choice.terms}, ScalarType::Float);
  choose(choice, out<float>(coefficients));
  return coefficients;
}

std::tuple<Tensor, Tensor> choose_backward_op(Tensor grad, Tensor logits, Tensor table, OptionalTensor frozen,
                                              OptionalTensor beta, OptionalTensor beta_factor, OptionalTensor seed) {
  const Choice choice = describe_choice(logits, table, frozen, beta, beta_factor, seed);
  Tensor grad_logits = allocate(logits, {choice.gates, logits.size(1)}, ScalarType::Float);
  Tensor grad_beta = allocate_beta_parts(logits, choice);
  choose_backward(choice, data<float>(grad, "grad", ScalarType::Float, {choice.gates, choice.terms}, choice.device),
                  {out<float>(grad_logits), out<float>(grad_beta)});
  return {grad_logits, grad_beta};
}

Tensor discrete_op(Tensor x, Tensor coefficients, Tensor route) {
  const int device = device_of(x);
  const int64_t inputs = x.size(0), gates = coefficients.size(0), batch = x.size(1);
  const Dense layer = {
      device,
      inputs,
      gates,
      batch,
      Discrete::kTerms,
      storage_of(x.scalar_type()),
      activations(x, batch),
      data<float>(coefficients, "coefficients", ScalarType::Float, {gates, Discrete::kTerms}, device),
      Route(data<int32_t>(route, "wires", ScalarType::Int, {Route::length(inputs, gates)}, device), gates)};
  Tensor y = allocate_rows(x, gates, batch, x.scalar_type());
  if (batch) dense_forward(layer, true, out<void>(y));
  return y;
}

Readers readers_of(const Tensor& planned, int64_t inputs, int64_t count, int device) {
  return Readers(data<int32_t>(planned, "wires", ScalarType::Int, {Readers::length(inputs, count)}, device), count);
}

Blend describe_blend(const Tensor& x, int64_t batch, const Tensor& weights, const Tensor& readers, double least,
                     ScalarType output) {
  const int device = device_of(x);
  const Storage storage = storage_of(x.scalar_type()), output_storage = storage_of(output);
  STD_TORCH_CHECK(output_storage != Storage::kPacked && (storage == output_storage || storage == Storage::kPacked),
                  "a blend keeps the type of its input, unless that is packed");
  return {device,
          x.size(0),
          weights.size(0),
          weights.size(-1),
          batch,
          storage,
          output_storage,
          activations(x, batch),
          data<float>(weights, "weights", ScalarType::Float, {kAny, kAny}, device),
          float(least),
          readers_of(readers, x.size(0), weights.numel(), device)};
}

Tensor blend_op(Tensor x, int64_t batch, Tensor weights, Tensor readers, double least, bool bfloat16) {
  const ScalarType type = bfloat16 ? ScalarType::BFloat16 : ScalarType::Float;
  const Blend blend = describe_blend(x, batch, weights, readers, least, type);
  Tensor y = allocate_rows(x, blend.slots, batch, type);
  if (batch) blend_forward(blend, out<void>(y));
  return y;
}

std::tuple<Tensor, Tensor> blend_backward_op(Tensor grad, Tensor x, Tensor weights, Tensor readers, double least,
                                             bool need_x, bool need_weights) {
  const ScalarType type = grad.scalar_type();
  const Blend blend = describe_blend(x, grad.size(1), weights, readers, least, type);
  Tensor grad_x = allocate_rows(x, need_x ? blend.inputs : 0, blend.batch, type);
  Tensor grad_weights = allocate(x, {need_weights ? blend.slots : 0, blend.candidates}, ScalarType::Float);
  const Gradients gradients = {rows_of(grad, "grad", type, blend.slots, blend.batch, blend.device),
                               need_x ? out<void>(grad_x) : nullptr, need_weights ? out<float>(grad_weights) : nullptr,
                               1};
  if (blend.batch)
    blend_backward(blend, gradients);
  else
    torch::stable::zero_(grad_weights);
  return {grad_x, grad_weights};
}

Lookup describe_lookup(const Tensor& x, const Tensor& entries, const OptionalTensor& readers) {
  const int device = device_of(x);
  const float* values = data<float>(entries, "entries", ScalarType::Float, {kAny, kAny}, device);
  int fan_in = 2;
  while (fan_in < kMostFanIn && 1 << fan_in < entries.size(1)) ++fan_in;
  const int64_t nodes = entries.size(0), slots = fan_in * nodes;
  STD_TORCH_CHECK(
      entries.size(1) == 1 << fan_in && (readers || x.size(0) == slots) && x.scalar_type() != ScalarType::Int,
      "the tables do not fit their input");
  return {device,
          nodes,
          x.size(1),
          fan_in,
          storage_of(x.scalar_type()),
          activations(x, x.size(1)),
          values,
          readers ? readers_of(*readers, x.size(0), slots, device).indices : nullptr};
}

Tensor lookup_op(Tensor x, Tensor entries, OptionalTensor readers) {
  const Lookup layer = describe_lookup(x, entries, readers);
  Tensor y = allocate_rows(x, layer.nodes, layer.batch, x.scalar_type());
  lookup_forward(layer, out<void>(y));
  return y;
}

std::tuple<Tensor, Tensor> lookup_backward_op(Tensor grad, Tensor x, Tensor entries, OptionalTensor readers,
                                              bool need_x, double x_factor) {
  const Lookup layer = describe_lookup(x, entries, readers);
  Tensor grad_x = allocate_rows(x, need_x ? layer.fan_in * layer.nodes : 0, layer.batch, x.scalar_type());
  Tensor grad_entries = allocate(x, {layer.nodes, entries.size(1)}, ScalarType::Float);
  lookup_backward(layer, {rows_of(grad, "grad", x.scalar_type(), layer.nodes, layer.batch, layer.device),
                          need_x ? out<void>(grad_x) : nullptr, out<float>(grad_entries), float(x_factor)});
  return {grad_x, grad_entries};
}

// `numbers` are the size, the stride and the padding, each for rows and then for columns.
Slide slide_of(int64_t extent, const int64_t* numbers) {
  const int64_t size = numbers[0], stride = numbers[2], padding = numbers[4], most = 1 << 28;
  STD_TORCH_CHECK(0 < extent && extent <= most && 0 < stride && stride <= most && 0 <= padding && padding <= most &&
                      0 < size && size <= extent + 2 * padding,
                  "the window does not fit the image");
  return {int32_t(extent), int32_t(size), int32_t(stride), int32_t(padding),
          int32_t((extent + 2 * padding - size) / stride + 1)};
}

// x is [channels, height, width, batch], and the coefficients [kernels, gates of a tree, terms].
Conv describe_conv(const Tensor& x, const Tensor& coefficients, const Tensor& readers,
                   const std::vector<int64_t>& window, const std::vector<int64_t>& pool) {
  const int device = device_of(x);
  const Storage storage = storage_of(x.scalar_type());
  const void* values = data<void>(x, "x", x.scalar_type(), {kAny, kAny, kAny, kAny}, device);
  const float* table = data<float>(coefficients, "coefficients", ScalarType::Float, {kAny, kAny, kAny}, device);
  STD_TORCH_CHECK(storage != Storage::kPacked && window.size() == 6 && pool.size() == 6, "bad type or geometry");
  const int64_t kernels = coefficients.size(0), leaves = coefficients.size(1) + 1;
  int depth = 0;
  while (depth < kMostDepth && 1 << depth < leaves) ++depth;
  STD_TORCH_CHECK(kernels > 0 && leaves == 1 << depth, "no trees have ", leaves, " leaves");
  const Slide rows = slide_of(x.size(1), &window[0]), columns = slide_of(x.size(2), &window[1]);
  const Slide pool_rows = slide_of(rows.positions, &pool[0]), pool_columns = slide_of(columns.positions, &pool[1]);
  STD_TORCH_CHECK(pool[0] * pool[1] <= 256 && pool[4] < pool[0] && pool[5] < pool[1],
                  "the pool is too large, or empty");
  return {device,    x.size(0),
          kernels,   x.size(3),
          depth,     terms_of(coefficients),
          rows,      columns,
          pool_rows, pool_columns,
          storage,   values,
          table,     readers_of(readers, x.size(0) * rows.size * columns.size, kernels * leaves, device)};
}

std::tuple<Tensor, Tensor> conv_op(Tensor x, Tensor coefficients, Tensor readers, std::vector<int64_t> window,
                                   std::vector<int64_t> pool, bool discrete) {
  const Conv layer = describe_conv(x, coefficients, readers, window, pool);
  const int64_t rows = layer.pool_rows.positions, columns = layer.pool_columns.positions;
  Tensor y = allocate(x, {layer.kernels, rows, columns, layer.batch}, x.scalar_type());
  Tensor winners = allocate(x, {layer.pools() ? layer.kernels : 0, rows, columns, layer.batch}, ScalarType::Byte);
  if (y.numel()) conv_forward(x, layer, discrete, out<void>(y), out<uint8_t>(winners));
  return {y, winners};
}

std::tuple<Tensor, Tensor> conv_backward_op(Tensor grad, Tensor x, Tensor coefficients, Tensor readers, Tensor winners,
                                            std::vector<int64_t> window, std::vector<int64_t> pool, bool need_x,
                                            double x_factor) {
  const Conv layer = describe_conv(x, coefficients, readers, window, pool);
  const int64_t rows = layer.pool_rows.positions, columns = layer.pool_columns.positions;
  Tensor grad_x = allocate(x, {need_x ? layer.channels : 0, x.size(1), x.size(2), layer.batch}, x.scalar_type());
  Tensor grad_coefficients = allocate(x, {layer.kernels, coefficients.size(1), layer.terms}, ScalarType::Float);
  const Gradients gradients = {
      data<void>(grad, "grad", x.scalar_type(), {layer.kernels, rows, columns, layer.batch}, layer.device),
      need_x ? out<void>(grad_x) : nullptr, out<float>(grad_coefficients), float(x_factor)};
  const uint8_t* won = data<uint8_t>(winners, "winners", ScalarType::Byte,
                                     {layer.pools() ? layer.kernels : 0, rows, columns, layer.batch}, layer.device);
  if (layer.batch)
    conv_backward(x, layer, won, gradients);
  else
    torch::stable::zero_(grad_coefficients);
  return {grad_x, grad_coefficients};
}

Tensor group_sum_op(Tensor x, int64_t batch, int64_t groups, double scale) {
  STD_TORCH_CHECK(groups > 0 && x.size(0) % groups == 0, "the groups must divide the width");
  const Groups shape = {device_of(x), groups, x.size(0) / groups, batch, storage_of(x.scalar_type()), float(scale)};
  const void* values = activations(x, batch);
  Tensor scores = allocate(x, {batch, groups}, ScalarType::Float);
  if (batch) group_sum(x, shape, values, out<float>(scores));
  return scores;
}

Tensor group_sum_backward_op(Tensor grad, int64_t size, double scale, bool bfloat16) {
  const ScalarType type = bfloat16 ? ScalarType::BFloat16 : ScalarType::Float;
  const float* values = data<float>(grad, "grad", ScalarType::Float, {kAny, kAny}, device_of(grad));
  STD_TORCH_CHECK(size >= 0, "a group cannot have a negative size");
  const Groups shape = {device_of(grad), grad.size(1), size, grad.size(0), storage_of(type), float(scale)};
  Tensor grad_x = allocate_rows(grad, shape.groups * size, shape.batch, type);
  if (grad_x.numel()) group_sum_backward(shape, values, out<void>(grad_x));
  return grad_x;
}

Tensor pack_op(Tensor bits) {
  const uint8_t* values = data<uint8_t>(bits, "bits", ScalarType::Bool, {kAny, kAny}, device_of(bits));
  Tensor packed = allocate(bits, {bits.size(0), row_length<Packed>(bits.size(1))}, ScalarType::Int);
  if (packed.numel()) pack(device_of(bits), values, bits.size(0), bits.size(1), out<Packed>(packed));
  return packed;
}

void adam_op(Tensors values, Tensors grads, Tensors state, Tensor rate, std::vector<double> settings) {
  STD_TORCH_CHECK(grads.size() == values.size() && state.size() == 3 * values.size(), "Adam's state does not fit");
  const Adam adam = describe_adam(rate, settings);
  std::vector<Trained> tensors;
  for (size_t i = 0; i < values.size(); ++i) {
    tensors.push_back(describe_trained(values[i], &state[3 * i], adam.device));
    tensors.back().grad = flat(grads[i], tensors.back().size, adam.device);
  }
  adam_step(adam, tensors);
}

#ifdef LGN_GPU
std::tuple<Tensor, Tensor> infer_op(Tensor rows, Tensor tests, Tensor tasks, Tensor starts, Tensor operands,
                                    Tensor bias, Tensor host_starts, int64_t columns, int64_t slots) {
  const int device = device_of(rows);
  const bool narrow = operands.scalar_type() == ScalarType::UInt16;
  Tensor votes = allocate(rows, {rows.size(0), bias.numel()}, ScalarType::Int);
  Tensor winners = allocate(rows, {rows.size(0)}, ScalarType::Int);
  const Inference job = {
      device,
      data<uint8_t>(rows, "rows", ScalarType::Byte, {kAny, columns}, device),
      rows.size(0),
      columns,
      data<Test>(tests, "tests", ScalarType::Int, {kAny, 4}, device),
      tests.size(0),
      data<Task>(tasks, "tasks", ScalarType::Int, {kAny, 4}, device),
      data<int32_t>(starts, "starts", ScalarType::Int, {host_starts.numel()}, device),
      data<int32_t>(host_starts, "host_starts", ScalarType::Int, {kAny}, -1),
      starts.numel() - 1,
      data<void>(operands, "operands", narrow ? ScalarType::UInt16 : ScalarType::Int, {kAny, 4}, device),
      narrow,
      data<int32_t>(bias, "bias", ScalarType::Int, {kAny}, device),
      bias.numel(),
      slots,
      out<int32_t>(votes),
      out<int32_t>(winners)};
  if (job.count) infer(rows, job);
  return {votes, winners};
}
#endif

}  // namespace

// One more level of macros, so that LGN_LIBRARY expands before torch pastes it.
#define LGN_DEFINE(name) STABLE_TORCH_LIBRARY(name, m)
#define LGN_IMPLEMENT(name, key) STABLE_TORCH_LIBRARY_IMPL(name, key, m)

LGN_DEFINE(LGN_LIBRARY) {
  m.def(
      "choose(Tensor logits, Tensor table, Tensor? frozen, Tensor? beta, Tensor? beta_factor, Tensor? seed)"
      " -> Tensor");
  m.def(
      "choose_backward(Tensor grad, Tensor logits, Tensor table, Tensor? frozen, Tensor? beta, Tensor? beta_factor,"
      " Tensor? seed) -> (Tensor, Tensor)");
  m.def("discrete(Tensor x, Tensor coefficients, Tensor route) -> Tensor");
  m.def("stack(Tensor x, int batch, Tensor[] choices, Tensor route, int groups, float scale) -> Tensor[]");
  m.def(
      "stack_backward(Tensor grad, Tensor x, Tensor[] saved, Tensor[] choices, Tensor route, int groups, float scale, "
      "float[] factors, bool need_x, bool bfloat16) -> Tensor[]");
  m.def(
      "stack_update(Tensor grad, Tensor x, Tensor[] saved, Tensor(a!)[] choices, Tensor route, int groups, float "
      "scale, float[] factors, bool need_x, bool bfloat16, Tensor(b!)[] state, Tensor rate, float[] settings) -> "
      "Tensor[]");
  m.def("adam(Tensor(a!)[] values, Tensor[] grads, Tensor(b!)[] state, Tensor rate, float[] settings) -> ()");
  m.def("blend(Tensor x, int batch, Tensor weights, Tensor readers, float least, bool bfloat16) -> Tensor");
  m.def(
      "blend_backward(Tensor grad, Tensor x, Tensor weights, Tensor readers, float least, bool need_x,"
      " bool need_weights) -> (Tensor, Tensor)");
  m.def(
      "conv(Tensor x, Tensor coefficients, Tensor readers, int[] window, int[] pool, bool discrete)"
      " -> (Tensor, Tensor)");
  m.def(
      "conv_backward(Tensor grad, Tensor x, Tensor coefficients, Tensor readers, Tensor winners, int[] window,"
      " int[] pool, bool need_x, float x_factor) -> (Tensor, Tensor)");
  m.def("lookup(Tensor x, Tensor entries, Tensor? readers) -> Tensor");
  m.def(
      "lookup_backward(Tensor grad, Tensor x, Tensor entries, Tensor? readers, bool need_x, float x_factor) -> "
      "(Tensor, Tensor)");
  m.def("group_sum(Tensor x, int batch, int groups, float scale) -> Tensor");
  m.def("group_sum_backward(Tensor grad, int size, float scale, bool bfloat16) -> Tensor");
  m.def("pack(Tensor bits) -> Tensor");
#ifdef LGN_GPU
  m.def(
      "infer(Tensor rows, Tensor tests, Tensor tasks, Tensor starts, Tensor operands, Tensor bias, Tensor host_starts,"
      " int columns, int slots) -> (Tensor, Tensor)");
#else
  m.def(
      "stack_step(Tensor labels, Tensor x, Tensor(a!)[] choices, Tensor route, int groups, float scale, float[] "
      "factors, bool need_x, bool bfloat16, Tensor(b!)[] state, Tensor rate, float[] settings) -> Tensor[]");
#endif
}

LGN_IMPLEMENT(LGN_LIBRARY, LGN_DISPATCH_KEY) {
  m.impl("choose", TORCH_BOX(&choose_op));
  m.impl("choose_backward", TORCH_BOX(&choose_backward_op));
  m.impl("discrete", TORCH_BOX(&discrete_op));
  m.impl("stack", TORCH_BOX(&stack_op));
  m.impl("stack_backward", TORCH_BOX(&stack_backward_op));
  m.impl("stack_update", TORCH_BOX(&stack_update_op));
  m.impl("adam", TORCH_BOX(&adam_op));
  m.impl("blend", TORCH_BOX(&blend_op));
  m.impl("blend_backward", TORCH_BOX(&blend_backward_op));
  m.impl("lookup", TORCH_BOX(&lookup_op));
  m.impl("lookup_backward", TORCH_BOX(&lookup_backward_op));
  m.impl("conv", TORCH_BOX(&conv_op));
  m.impl("conv_backward", TORCH_BOX(&conv_backward_op));
  m.impl("group_sum", TORCH_BOX(&group_sum_op));
  m.impl("group_sum_backward", TORCH_BOX(&group_sum_backward_op));
  m.impl("pack", TORCH_BOX(&pack_op));
#ifdef LGN_GPU
  m.impl("infer", TORCH_BOX(&infer_op));
#else
  m.impl("stack_step", TORCH_BOX(&stack_step_op));
#endif
}

}  // namespace lgn
