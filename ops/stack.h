// Dense layers, their choice of gates and perhaps a head, as one op each way. The backward op can take Adam's step too.
#pragma once

#include <algorithm>

#include "arguments.h"

namespace lgn {
namespace {

using Tensors = std::vector<Tensor>;

// A layer has six `choices`, as `describe_choice` takes them, with an empty tensor for none.
class Stack {
 public:
  Stack(const Tensor& x, int64_t batch, const Tensors& choices, const Tensor& route, int64_t groups, double scale) {
    STD_TORCH_CHECK(!choices.empty() && choices.size() % 6 == 0, "each layer has six tensors");
    const int device = device_of(x);
    const int32_t* const lists = data<int32_t>(route, "wires", ScalarType::Int, {kAny}, device);
    int64_t inputs = x.size(0), start = 0;
    for (const Tensor* own = choices.data(); own < choices.data() + choices.size(); own += 6) {
      const auto unless_empty = [&](int index) { return own[index].numel() ? own[index] : OptionalTensor(); };
      const Choice choice =
          describe_choice(own[0], own[1], unless_empty(2), unless_empty(3), unless_empty(4), unless_empty(5));
      STD_TORCH_CHECK(choice.device == device && choice.gates > 0, "a layer is empty, or on another device");
      const int64_t end = start + Route::length(inputs, choice.gates);
      STD_TORCH_CHECK(end <= route.numel(), "the wires do not fit the gates");
      gates.push_back(choice);
      layers.push_back({device, inputs, choice.gates, batch, choice.terms, storage_of(x.scalar_type()), nullptr,
                        nullptr, Route(lists + start, choice.gates)});
      inputs = choice.gates, start = end;
    }
    STD_TORCH_CHECK(start == route.numel(), "the wires do not fit the gates");
    STD_TORCH_CHECK(groups == 0 || (groups > 0 && inputs % groups == 0), "the groups must divide the width");
    head = {device, groups, groups ? inputs / groups : 1, batch, layers[0].storage, float(scale)};
  }

  std::vector<Choice> gates;
  std::vector<Dense> layers;  // without their input and coefficients
  Groups head;
};

// Each layer's coefficients, then its rows with their padding, or for the last under a head, the scores. Only the last
// rows are in the order of their gates.
Tensors stack_op(Tensor x, int64_t batch, Tensors choices, Tensor route, int64_t groups, double scale) {
  Stack stack(x, batch, choices, route, groups, scale);
  Tensors results;
  const void* rows = activations(x, batch);
  for (size_t i = 0; i < stack.layers.size(); ++i) {
    Dense& layer = stack.layers[i];
    results.push_back(allocate(x, {layer.gates, layer.terms}, ScalarType::Float));
    choose(stack.gates[i], out<float>(results.back()));
    layer.x = rows, layer.coefficients = out<float>(results.back());
    const bool is_summed = groups && i + 1 == stack.layers.size();
    if (is_summed) {
      results.push_back(allocate(x, {batch, groups}, ScalarType::Float));
      if (!batch || dense_scores(x, layer, stack.head, out<float>(results.back()))) break;
    }
    const Tensor y = allocate_rows(x, layer.gates, batch, x.scalar_type());
    if (batch) dense_forward(layer, false, out<void>(y));
    rows = y.data_ptr();
    is_summed ? group_sum(x, stack.head, rows, out<float>(results.back())) : results.push_back(y);
  }
  return results;
}

// The gradient of x with its padding, then those of each layer's logits and, in parts, of any beta. `saved` is what
// stack_op gave, but for the last. With a `state` for each layer, Adam updates the logits in place of their gradient.
// The gradients between packed layers are `bfloat16`, or else floats.
Tensors backward_through(const Tensor& grad, const Tensor& x, const Tensors& saved, const Tensors& choices,
                         const Tensor& route, int64_t groups, double scale, const std::vector<double>& factors,
                         bool need_x, bool bfloat16, const Tensors& state = {}, const Adam& adam = {}) {
  const int64_t batch = grad.size(groups ? 0 : 1);
  Stack stack(x, batch, choices, route, groups, scale);
  const size_t count = stack.layers.size();
  STD_TORCH_CHECK(saved.size() == 2 * count - 1 && factors.size() == count, "the lists do not fit the layers");
  const int device = device_of(x);
  const ScalarType type = x.scalar_type() != ScalarType::Int ? x.scalar_type()
                          : bfloat16                         ? ScalarType::BFloat16
                                                             : ScalarType::Float;
  Tensor rows = grad;
  if (groups) {
    rows = allocate_rows(x, groups, batch, type);
    const float* grad_scores = data<float>(grad, "grad", ScalarType::Float, {batch, groups}, device);
    if (batch)
      group_sum_backward({device, groups, 1, batch, storage_of(type), float(scale)}, grad_scores, out<void>(rows));
  } else {
    rows_of(grad, "grad", type, stack.layers.back().gates, batch, device);
  }
  Tensors results;
  for (size_t i = count; i--;) {
    Dense& layer = stack.layers[i];
    const Choice& choice = stack.gates[i];
    const int64_t length = row_length_of(x.scalar_type(), batch), width = choices[6 * i].size(1);
    layer.x =
        i ? data<void>(saved[2 * i - 1], "x", x.scalar_type(), {layer.inputs, length}, device) : activations(x, batch);
    layer.coefficients =
        data<float>(saved[2 * i], "coefficients", ScalarType::Float, {layer.gates, layer.terms}, device);
    const Tensor grad_x = allocate_rows(x, i || need_x ? layer.inputs : 0, batch, type);
    Tensor grad_coefficients = allocate(x, {layer.gates, layer.terms}, ScalarType::Float);
    const bool is_last = i + 1 == count;
    if (batch) {
      dense_backward(x, layer,
                     {rows.data_ptr(), i || need_x ? out<void>(grad_x) : nullptr, out<float>(grad_coefficients),
                      float(factors[i]), uint32_t(is_last ? stack.head.size : 1), !is_last, storage_of(type)});
    } else {
      torch::stable::zero_(grad_coefficients);
    }
    rows = grad_x;
    ChoiceGradients destination = {nullptr, nullptr, adam};
    if (choice.seed) destination.beta = out<float>(results.emplace_back(allocate_beta_parts(x, choice)));
    if (state.empty())
      destination.logits = out<float>(results.emplace_back(allocate(x, {layer.gates, width}, ScalarType::Float)));
    else
      destination.trained = describe_trained(choices[6 * i], &state[3 * i], device);
    choose_backward(choice, out<float>(grad_coefficients), destination);
  }
  results.push_back(rows);
  std::reverse(results.begin(), results.end());
  return results;
}

Tensors stack_backward_op(Tensor grad, Tensor x, Tensors saved, Tensors choices, Tensor route, int64_t groups,
                          double scale, std::vector<double> factors, bool need_x, bool bfloat16) {
  return backward_through(grad, x, saved, choices, route, groups, scale, factors, need_x, bfloat16);
}

Tensors stack_update_op(Tensor grad, Tensor x, Tensors saved, Tensors choices, Tensor route, int64_t groups,
                        double scale, std::vector<double> factors, bool need_x, bool bfloat16, Tensors state,
                        Tensor rate, std::vector<double> settings) {
  STD_TORCH_CHECK(2 * state.size() == choices.size() && device_of(rate) == device_of(x), "Adam's state does not fit");
  return backward_through(grad, x, saved, choices, route, groups, scale, factors, need_x, bfloat16, state,
                          describe_adam(rate, settings));
}

#ifndef LGN_GPU
// Replaces the scores by the gradient of their mean cross-entropy, which it returns.
float cross_entropy(float* scores, const int64_t* labels, int64_t batch, int64_t classes) {
  double total = 0;
  for (int64_t sample = 0; sample < batch; ++sample, scores += classes) {
    const float top = *std::max_element(scores, scores + classes), right = scores[labels[sample]] - top;
    float sum = 0;
    for (int64_t i = 0; i < classes; ++i) sum += scores[i] = std::exp(scores[i] - top);
    for (int64_t i = 0; i < classes; ++i) scores[i] = (scores[i] / sum - (i == labels[sample])) / batch;
    total += std::log(sum) - right;
  }
  return float(total / batch);
}

// A whole step, which it counts too. It gives what stack_update_op does and then the loss, or if a label is no class,
// does nothing.
Tensors stack_step_op(Tensor labels, Tensor x, Tensors choices, Tensor route, int64_t groups, double scale,
                      std::vector<double> factors, bool need_x, bool bfloat16, Tensors state, Tensor rate,
                      std::vector<double> settings) {
  const int64_t batch = labels.numel(), *label = data<int64_t>(labels, "labels", ScalarType::Long, {batch}, -1);
  if (!batch || std::any_of(label, label + batch, [&](int64_t one) { return one < 0 || one >= groups; })) return {};
  Tensors saved = stack_op(x, batch, choices, route, groups, scale);
  const Tensor scores = saved.back(), loss = allocate(x, {}, ScalarType::Float);
  saved.pop_back();
  *out<float>(loss) = cross_entropy(out<float>(scores), label, batch, groups);
  for (size_t i = 2; i < state.size(); i += 3) ++*flat(state[i], 1, -1);
  Tensors results = stack_update_op(scores, x, saved, choices, route, groups, scale, factors, need_x, bfloat16, state,
                                    rate, settings);
  results.push_back(loss);
  return results;
}
#endif

}  // namespace
}  // namespace lgn
