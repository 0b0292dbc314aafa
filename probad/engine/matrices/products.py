"""The operation c = a @ b."""

from probad.engine.matrices import jets
from probad.engine.matrices.jets import Call
from probad.engine.rules.operations import MatrixOperation


def product(call: Call) -> None:
    a, b = jets.argument(call, 1), jets.argument(call, 2)
    jets.multiply(call, jets.output(call, 0), 1.0, a, b)
    jets.keep_argument(call, 0, a)
    jets.keep_argument(call, 1, b)


def product_adjoint(call: Call) -> None:
    c, a, b = jets.argument(call, 0), jets.kept(call, 0), jets.kept(call, 1)
    jets.multiply_on_right(call, jets.argument(call, 1), 1.0, c, jets.transposed(b))
    jets.multiply(call, jets.argument(call, 2), 1.0, jets.transposed(a), c)


PRODUCT = MatrixOperation(product, product_adjoint)
