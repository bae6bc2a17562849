# Base: what all the papers' experiments share. Add a method/ overlay; the default is method/product
model: {tnorm: product, sampler: softmax, init: gaussian, lr: 0.1, schedule: cosine, freeze: 0}
baseline: {lr: 0.003}
data: {batch_size: 128}
