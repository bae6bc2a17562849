// The native ops of one device, in the namespace LGN_LIBRARY. Shapes and types are checked here; the indices in a
// route or a program were checked when it was built.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <optional>
#include <tuple>
#include <vector>

#include "backend.h"

namespace lgn {
namespace {

using OptionalTensor = std::optional<Tensor>;
constexpr int64_t kAny = -1;

// The tensor's data, once it is known to be what the kernel will take it for.
template <class T>
T* data(const Tensor& tensor, const char* name, ScalarType type, std::initializer_list<int64_t> sizes, int device) {
  bool fits = tensor.scalar_type() == type && tensor.dim() == int64_t(sizes.size()) && tensor.is_contiguous() &&
              (tensor.is_cpu() ? -1 : tensor.get_device_index()) == device;
  int64_t dim = 0;
  for (int64_t size : sizes) fits = fits && (size == kAny || tensor.size(dim) == size), ++dim;
  STD_TORCH_CHECK(fits, name, " has the wrong shape, type, layout or device");
  return static_cast<T*>(tensor.data_ptr());
}

template <class T>
T* out(const Tensor& fresh) {
  return static_cast<T*>(fresh.data_ptr());
}

int device_of(const Tensor& tensor) { return tensor.is_cpu() ? -1 : tensor.get_device_index(); }

int terms_of(const Tensor& table) {
  const int64_t terms = table.size(-1);
  STD_TORCH_CHECK(terms == Product::kTerms || terms == Kinked::kTerms, "no basis has ", terms, " terms");
  return int(terms);
}

Storage storage_of(ScalarType type) {
  if (type == ScalarType::Float) return Storage::kFloat;
  if (type == ScalarType::BFloat16) return Storage::kBFloat16;
  STD_TORCH_CHECK(type == ScalarType::Int, "activations must be float32, bfloat16 or packed into int32");
  return Storage::kPacked;
}

int64_t row_length_of(ScalarType type, int64_t batch) {
  int64_t length = 0;
  with_element(storage_of(type), [&](auto element) { length = row_length<decltype(element)>(batch); });
  return length;
}

// The data of [count, batch] activations of this type, in rows that lie `row_length` apart.
const void* rows_of(const Tensor& x, const char* name, ScalarType type, int64_t count, int64_t batch, int device) {
  const int64_t length = row_length_of(type, batch), columns = type == ScalarType::Int ? length : batch;
  STD_TORCH_CHECK(x.scalar_type() == type && device_of(x) == device && x.dim() == 2 && x.size(0) == count &&
                      x.size(1) == columns && (columns < 2 || x.stride(1) == 1) &&
                      (count < 2 || !batch || x.stride(0) == length),
                  name, " has the wrong shape, type, layout or device");
  return x.data_ptr();
}

const void* activations(const Tensor& x, int64_t batch) {
  return rows_of(x, "x", x.scalar_type(), x.size(0), batch, device_of(x));
}

// With their padding, which the caller trims off.
Tensor allocate_rows(const Tensor& like, int64_t count, int64_t batch, ScalarType type) {
  return allocate(like, {count, row_length_of(type, batch)}, type);
}

Choice describe_choice(const Tensor& logits, const Tensor& table, const OptionalTensor& frozen,
                       const OptionalTensor& beta, const OptionalTensor& beta_factor, const OptionalTensor& seed) {
  STD_TORCH_CHECK(!seed || (beta && beta_factor), "noise needs beta and its factor");
  STD_TORCH_CHECK(!seed || !frozen, "sampled gates cannot be frozen");
  const int device = device_of(logits);
  const bool has_angles = !seed && logits.size(-1) == 4;
  return {device,
          logits.size(0),
          terms_of(table),
          has_angles,
          data<float>(logits, "logits", ScalarType::Float, {kAny, has_angles ? 4 : 16}, device),
          data<float>(table, "table", ScalarType::Float, {16, kAny}, device),
          frozen ? data<int8_t>(*frozen, "frozen", ScalarType::Char, {logits.size(0)}, device) : nullptr,
          seed ? data<float>(*beta, "beta", ScalarType::Float, {}, device) : nullptr,
          seed ? data<float>(*beta_factor, "beta_factor", ScalarType::Float, {}, device) : nullptr,
          seed ? data<int64_t>(*seed, "seed", ScalarType::Long, {}, device) : nullptr};
}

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
  Tensor grad_beta = allocate(logits, {seed ? (choice.gates + 15) / 16 : 0}, ScalarType::Float);
  choose_backward(choice, data<float>(grad, "grad", ScalarType::Float, {choice.gates, choice.terms}, choice.device),
                  out<float>(grad_logits), out<float>(grad_beta));
  return {grad_logits, grad_beta};
}

Dense describe_dense(const Tensor& x, int64_t batch, const Tensor& coefficients, const Tensor& route) {
  const int device = device_of(x);
  const int64_t gates = coefficients.size(0);
  return {device,
          x.size(0),
          gates,
          batch,
          terms_of(coefficients),
          storage_of(x.scalar_type()),
          activations(x, batch),
          data<float>(coefficients, "coefficients", ScalarType::Float, {gates, kAny}, device),
          Route(data<int32_t>(route, "wires", ScalarType::Int, {Route::length(x.size(0), gates)}, device), gates)};
}

Tensor dense_op(Tensor x, int64_t batch, Tensor coefficients, Tensor route, bool discrete) {
  const Dense layer = describe_dense(x, batch, coefficients, route);
  STD_TORCH_CHECK(!discrete || layer.terms == Discrete::kTerms, "a discrete pass needs the product basis");
  Tensor y = allocate_rows(x, layer.gates, batch, x.scalar_type());
  if (batch) dense_forward(layer, discrete, out<void>(y));
  return y;
}

std::tuple<Tensor, Tensor> dense_backward_op(Tensor grad, Tensor x, Tensor coefficients, Tensor route, bool need_x,
                                             double x_factor) {
  const Dense layer = describe_dense(x, grad.size(1), coefficients, route);
  const ScalarType type = layer.storage == Storage::kPacked ? ScalarType::Float : x.scalar_type();
  Tensor grad_x = allocate_rows(x, need_x ? layer.inputs : 0, layer.batch, type);
  Tensor grad_coefficients = allocate(x, {layer.gates, layer.terms}, ScalarType::Float);
  const int64_t rows = grad.size(0);
  STD_TORCH_CHECK(rows > 0 && layer.gates % rows == 0, "the gradient's rows must divide the gates");
  const Gradients gradients = {rows_of(grad, "grad", type, rows, layer.batch, layer.device),
                               need_x ? out<void>(grad_x) : nullptr, out<float>(grad_coefficients), float(x_factor),
                               uint32_t(layer.gates / rows)};
  if (layer.batch)
    dense_backward(x, layer, gradients);
  else
    torch::stable::zero_(grad_coefficients);
  return {grad_x, grad_coefficients};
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
                                             bool need_x) {
  const ScalarType type = grad.scalar_type();
  const Blend blend = describe_blend(x, grad.size(1), weights, readers, least, type);
  Tensor grad_x = allocate_rows(x, need_x ? blend.inputs : 0, blend.batch, type);
  Tensor grad_weights = allocate(x, {blend.slots, blend.candidates}, ScalarType::Float);
  const Gradients gradients = {rows_of(grad, "grad", type, blend.slots, blend.batch, blend.device),
                               need_x ? out<void>(grad_x) : nullptr, out<float>(grad_weights), 1};
  if (blend.batch)
    blend_backward(blend, gradients);
  else
    torch::stable::zero_(grad_weights);
  return {grad_x, grad_weights};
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

#ifdef LGN_GPU
float* flat(const Tensor& tensor, int64_t size, int device) {
  STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float && tensor.is_contiguous() && tensor.numel() == size &&
                      device_of(tensor) == device,
                  "a tensor of Adam's has the wrong size, type, layout or device");
  return out<float>(tensor);
}

void adam_op(std::vector<Tensor> values, std::vector<Tensor> grads, std::vector<Tensor> means,
             std::vector<Tensor> squares, std::vector<Tensor> steps, Tensor rate, double beta1, double beta2,
             double epsilon, double weight_decay) {
  const int device = device_of(rate);
  std::vector<Trained> tensors;
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t size = values[i].numel();
    tensors.push_back({flat(values[i], size, device), flat(means.at(i), size, device),
                       flat(squares.at(i), size, device), flat(grads.at(i), size, device), flat(steps.at(i), 1, device),
                       size});
  }
  adam_step({device, flat(rate, 1, device), float(1 - beta1), float(1 - beta2), float(std::log(beta1)),
             float(std::log(beta2)), float(epsilon), float(weight_decay)},
            tensors);
}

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
  m.def("dense(Tensor x, int batch, Tensor coefficients, Tensor route, bool discrete) -> Tensor");
  m.def(
      "dense_backward(Tensor grad, Tensor x, Tensor coefficients, Tensor route, bool need_x, float x_factor)"
      " -> (Tensor, Tensor)");
  m.def("blend(Tensor x, int batch, Tensor weights, Tensor readers, float least, bool bfloat16) -> Tensor");
  m.def(
      "blend_backward(Tensor grad, Tensor x, Tensor weights, Tensor readers, float least, bool need_x)"
      " -> (Tensor, Tensor)");
  m.def(
      "conv(Tensor x, Tensor coefficients, Tensor readers, int[] window, int[] pool, bool discrete)"
      " -> (Tensor, Tensor)");
  m.def(
      "conv_backward(Tensor grad, Tensor x, Tensor coefficients, Tensor readers, Tensor winners, int[] window,"
      " int[] pool, bool need_x, float x_factor) -> (Tensor, Tensor)");
  m.def("group_sum(Tensor x, int batch, int groups, float scale) -> Tensor");
  m.def("group_sum_backward(Tensor grad, int size, float scale, bool bfloat16) -> Tensor");
  m.def("pack(Tensor bits) -> Tensor");
#ifdef LGN_GPU
  m.def(
      "adam(Tensor(a!)[] values, Tensor[] grads, Tensor(b!)[] means, Tensor(c!)[] squares, Tensor[] steps, Tensor rate,"
      " float beta1, float beta2, float epsilon, float weight_decay) -> ()");
  m.def(
      "infer(Tensor rows, Tensor tests, Tensor tasks, Tensor starts, Tensor operands, Tensor bias, Tensor host_starts,"
      " int columns, int slots) -> (Tensor, Tensor)");
#endif
}

LGN_IMPLEMENT(LGN_LIBRARY, LGN_DISPATCH_KEY) {
  m.impl("choose", TORCH_BOX(&choose_op));
  m.impl("choose_backward", TORCH_BOX(&choose_backward_op));
  m.impl("dense", TORCH_BOX(&dense_op));
  m.impl("dense_backward", TORCH_BOX(&dense_backward_op));
  m.impl("blend", TORCH_BOX(&blend_op));
  m.impl("blend_backward", TORCH_BOX(&blend_backward_op));
  m.impl("conv", TORCH_BOX(&conv_op));
  m.impl("conv_backward", TORCH_BOX(&conv_backward_op));
  m.impl("group_sum", TORCH_BOX(&group_sum_op));
  m.impl("group_sum_backward", TORCH_BOX(&group_sum_backward_op));
  m.impl("pack", TORCH_BOX(&pack_op));
#ifdef LGN_GPU
  m.impl("adam", TORCH_BOX(&adam_op));
  m.impl("infer", TORCH_BOX(&infer_op));
#endif
}

}  // namespace lgn
