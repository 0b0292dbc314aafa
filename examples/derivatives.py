"""The gradient and Hessian of a function of scalars, at every entry of an array."""

import math

import numpy as np

import probad as pb


@pb.vectorize
def f(x, a, b):
    return math.exp(-a * x**2) * math.erf(b * x)


x = np.linspace(0, 1, 5)
gradient = f.gradient(a=True, b=True)(x, 1, 2)
hessian = f.hessian(a=True, b=True)(x, 1, 2)

print(f"Values, shape {x.shape}:\n{f(x, 1, 2)}\n")
print(f"Gradient in a and b, shape {gradient.shape}:\n{gradient}\n")
print(f"Hessian, shape {hessian.shape}, at x = 1:\n{hessian[-1]}")
