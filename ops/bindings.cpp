// The native ops of one device, in the namespace LGN_LIBRARY. Shapes and types are checked here; the indices in a
// route or a program were checked when it was built.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <optional>
#include <tuple>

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

const void* activations(const Tensor& x, int64_t batch) {
  const int64_t length = storage_of(x.scalar_type()) == Storage::kPacked ? row_length<Packed>(batch) : batch;
  return data<void>(x, "x", x.scalar_type(), {kAny, length}, device_of(x));
}

Choice describe_choice(const Tensor& logits, const Tensor& table, const OptionalTensor& beta,
                       const OptionalTensor& beta_factor, const OptionalTensor& seed) {
  STD_TORCH_CHECK(!seed || (beta && beta_factor), "noise needs beta and its factor");
  const int device = device_of(logits);
  return {device,
          logits.size(0),
          terms_of(table),
          data<float>(logits, "logits", ScalarType::Float, {kAny, 16}, device),
          data<float>(table, "table", ScalarType::Float, {16, kAny}, device),
          seed ? data<float>(*beta, "beta", ScalarType::Float, {}, device) : nullptr,
          seed ? data<float>(*beta_factor, "beta_factor", ScalarType::Float, {}, device) : nullptr,
          seed ? data<int64_t>(*seed, "seed", ScalarType::Long, {}, device) : nullptr};
}

Tensor choose_op(Tensor logits, Tensor table, OptionalTensor beta, OptionalTensor beta_factor, OptionalTensor seed) {
  const Choice choice = describe_choice(logits, table, beta, beta_factor, seed);
  Tensor coefficients = allocate(logits, {choice.gates, choice.terms}, ScalarType::Float);
  choose(choice, out<float>(coefficients));
  return coefficients;
}

std::tuple<Tensor, Tensor> choose_backward_op(Tensor grad, Tensor logits, Tensor table, OptionalTensor beta,
                                              OptionalTensor beta_factor, OptionalTensor seed) {
  const Choice choice = describe_choice(logits, table, beta, beta_factor, seed);
  Tensor grad_logits = allocate(logits, {choice.gates, 16}, ScalarType::Float);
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
  Tensor y = allocate(x, {layer.gates, x.size(1)}, x.scalar_type());
  if (batch) dense_forward(layer, discrete, out<void>(y));
  return y;
}

std::tuple<Tensor, Tensor> dense_backward_op(Tensor grad, Tensor x, Tensor coefficients, Tensor route, bool need_x,
                                             double x_factor) {
  const Dense layer = describe_dense(x, grad.size(1), coefficients, route);
  const ScalarType type = layer.storage == Storage::kPacked ? ScalarType::Float : x.scalar_type();
  Tensor grad_x = allocate(x, {need_x ? layer.inputs : 0, layer.batch}, type);
  Tensor grad_coefficients = allocate(x, {layer.gates, layer.terms}, ScalarType::Float);
  const DenseGradients gradients = {data<void>(grad, "grad", type, {layer.gates, layer.batch}, layer.device),
                                    need_x ? out<void>(grad_x) : nullptr, out<float>(grad_coefficients),
                                    float(x_factor)};
  if (layer.batch)
    dense_backward(x, layer, gradients);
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
  Tensor grad_x = allocate(grad, {shape.groups * size, shape.batch}, type);
  if (grad_x.numel()) group_sum_backward(shape, values, out<void>(grad_x));
  return grad_x;
}

Tensor pack_op(Tensor bits) {
  const uint8_t* values = data<uint8_t>(bits, "bits", ScalarType::Bool, {kAny, kAny}, device_of(bits));
  Tensor packed = allocate(bits, {bits.size(0), row_length<Packed>(bits.size(1))}, ScalarType::Int);
  if (packed.numel()) pack(device_of(bits), values, bits.size(0), bits.size(1), out<Packed>(packed));
  return packed;
}

std::tuple<Tensor, Tensor> infer_op(Tensor rows, Tensor cuts, Tensor runs, Tensor operands, Tensor bias,
                                    int64_t slots) {
  const int device = device_of(rows);
  const bool narrow = operands.scalar_type() == ScalarType::UInt16;
  STD_TORCH_CHECK(rows.size(1) * cuts.numel() <= slots, "the rows are wider than the circuit");
  Tensor votes = allocate(rows, {rows.size(0), bias.numel()}, ScalarType::Int);
  Tensor winners = allocate(rows, {rows.size(0)}, ScalarType::Int);
  const Inference job = {
      data<uint8_t>(rows, "rows", ScalarType::Byte, {kAny, kAny}, device),
      rows.size(0),
      rows.size(1),
      data<uint8_t>(cuts, "cuts", ScalarType::Byte, {kAny}, device),
      cuts.numel(),
      data<uint32_t>(runs, "runs", ScalarType::Int, {kAny, 2}, -1),
      runs.size(0),
      data<void>(operands, "operands", narrow ? ScalarType::UInt16 : ScalarType::Int, {kAny}, device),
      narrow,
      data<uint32_t>(bias, "bias", ScalarType::Int, {kAny}, device),
      bias.numel(),
      slots,
      out<uint32_t>(votes),
      out<uint32_t>(winners)};
  if (job.count) infer(rows, job);
  return {votes, winners};
}

}  // namespace

// One more level of macros, so that LGN_LIBRARY expands before torch pastes it.
#define LGN_DEFINE(name) STABLE_TORCH_LIBRARY(name, m)
#define LGN_IMPLEMENT(name, key) STABLE_TORCH_LIBRARY_IMPL(name, key, m)

LGN_DEFINE(LGN_LIBRARY) {
  m.def("choose(Tensor logits, Tensor table, Tensor? beta, Tensor? beta_factor, Tensor? seed) -> Tensor");
  m.def(
      "choose_backward(Tensor grad, Tensor logits, Tensor table, Tensor? beta, Tensor? beta_factor, Tensor? seed)"
      " -> (Tensor, Tensor)");
  m.def("dense(Tensor x, int batch, Tensor coefficients, Tensor route, bool discrete) -> Tensor");
  m.def(
      "dense_backward(Tensor grad, Tensor x, Tensor coefficients, Tensor route, bool need_x, float x_factor)"
      " -> (Tensor, Tensor)");
  m.def("group_sum(Tensor x, int batch, int groups, float scale) -> Tensor");
  m.def("group_sum_backward(Tensor grad, int size, float scale, bool bfloat16) -> Tensor");
  m.def("pack(Tensor bits) -> Tensor");
  m.def("infer(Tensor rows, Tensor cuts, Tensor runs, Tensor operands, Tensor bias, int slots) -> (Tensor, Tensor)");
}

LGN_IMPLEMENT(LGN_LIBRARY, LGN_DISPATCH_KEY) {
  m.impl("choose", TORCH_BOX(&choose_op));
  m.impl("choose_backward", TORCH_BOX(&choose_backward_op));
  m.impl("dense", TORCH_BOX(&dense_op));
  m.impl("dense_backward", TORCH_BOX(&dense_backward_op));
  m.impl("group_sum", TORCH_BOX(&group_sum_op));
  m.impl("group_sum_backward", TORCH_BOX(&group_sum_backward_op));
  m.impl("pack", TORCH_BOX(&pack_op));
  m.impl("infer", TORCH_BOX(&infer_op));
}

}  // namespace lgn
