# Overlay: the Łukasiewicz T-norm
model: {tnorm: lukasiewicz, sampler: softmax, init: gaussian}
