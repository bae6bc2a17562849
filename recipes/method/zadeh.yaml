# Overlay: the Zadeh T-norm
model: {tnorm: zadeh, sampler: softmax, init: gaussian}
