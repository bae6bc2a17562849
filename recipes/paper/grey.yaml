# Overlay: train on grey values, as the Łukasiewicz paper does on MNIST
data: {grey: true}
