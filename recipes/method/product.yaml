# Overlay: the product (Menger) T-norm
model: {tnorm: product, sampler: softmax, init: gaussian}
