// AdamW, as torch computes it.
#pragma once

#include <cmath>

#include "lanes.h"

namespace lgn {

// A parameter, its gradient, and Adam's state of it. The step has been counted.
struct Trained {
  float *value, *mean, *square;
  const float *grad, *step;
  int64_t size;
};

struct Adam {
  int device;
  const float* rate;               // on the device, so that a graph follows a schedule
  float mean_share, square_share;  // 1 - beta
  float log_beta1, log_beta2, epsilon, weight_decay;
};

// One step's factors.
struct AdamUpdate {
  float mean_share, square_share, epsilon, decay, pace, scale;

  LGN_INLINE AdamUpdate(const Adam& adam, const Trained& tensor)
      : mean_share(adam.mean_share),
        square_share(adam.square_share),
        epsilon(adam.epsilon),
        decay(*adam.rate * adam.weight_decay),
        pace(*adam.rate / -expm1f(*tensor.step * adam.log_beta1)),
        scale(1 / sqrtf(-expm1f(*tensor.step * adam.log_beta2))) {}

  template <class V>
  LGN_INLINE void operator()(V grad, V& value, V& mean, V& square) const {
    mean += mean_share * (grad - mean);
    square += square_share * (grad * grad - square);
    value -= decay * value;
    value -= pace * mean / (Lanes<V>::root(square) * scale + epsilon);
  }
};

}  // namespace lgn
