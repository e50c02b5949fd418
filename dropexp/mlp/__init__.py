"""The built-in backend: a NumPy multilayer perceptron with its regularizers."""
