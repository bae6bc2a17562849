// Checks the ops' tensors, and describes them to a backend.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <optional>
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

Tensor allocate_beta_parts(const Tensor& like, const Choice& choice) {
  return allocate(like, {choice.seed ? (choice.gates + 15) / 16 : 0}, ScalarType::Float);
}

float* flat(const Tensor& tensor, int64_t size, int device) {
  STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float && tensor.is_contiguous() && tensor.numel() == size &&
                      device_of(tensor) == device,
                  "a tensor of Adam's has the wrong size, type, layout or device");
  return out<float>(tensor);
}

// `state` is the mean, the square and the step.
Trained describe_trained(const Tensor& value, const Tensor* state, int device) {
  const int64_t size = value.numel();
  return {flat(value, size, device),    flat(state[0], size, device),
          flat(state[1], size, device), nullptr,
          flat(state[2], 1, device),    size};
}

// `settings` are the two betas, epsilon and the weight decay.
Adam describe_adam(const Tensor& rate, const std::vector<double>& settings) {
  const double beta1 = settings.at(0), beta2 = settings.at(1);
  return {device_of(rate),        flat(rate, 1, device_of(rate)), float(1 - beta1),      float(1 - beta2),
          float(std::log(beta1)), float(std::log(beta2)),         float(settings.at(2)), float(settings.at(3))};
}

}  // namespace
}  // namespace lgn
