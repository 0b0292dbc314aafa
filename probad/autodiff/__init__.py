"""The derivative transforms, such as `grad` and `hessian`, and `vectorize`."""
