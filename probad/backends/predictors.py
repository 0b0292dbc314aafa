"""Find the arguments that a row function uses only in products such as `X @ beta`."""

import dis
import functools
import re
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from probad.backends.arguments import (
    MAX_UNROLLED,
    UNIT,
    Argument,
    Arguments,
    ArgumentType,
    Column,
    Predictor,
    Variable,
)
from probad.backends.design import DenseBlock
from probad.engine.fingerprint import has_overload

# Patterns over the output of `_tokens`. Each is a way to write a dot product.
_CALLEE, _FIRST, _SECOND = r"global:(?P<callee>\w+(?: \.\w+)?)", r"(?P<a>\w+)", r"(?P<b>\w+)"
_FORMS = [
    (rf"local:{_FIRST} local:{_SECOND} @ ", ()),
    (rf"local:{_FIRST} \.dot local:{_SECOND} call:1 ", ()),
    (rf"local:{_FIRST} local:{_SECOND} \* \.sum call:0 ", ()),
    (rf"{_CALLEE} local:{_FIRST} local:{_SECOND} call:2 ", (np.dot, np.matmul, np.inner)),
    (rf"{_CALLEE} local:{_FIRST} local:{_SECOND} \* call:1 ", (np.sum,)),
]
_WITHOUT_EFFECT = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP")

Product = tuple[str, str, list[str], tuple[Any, ...]]  # two names, a callee, and what it may be


def as_predictors(function: Any, arguments: Arguments) -> dict[int, Argument]:
    """Return by position the arguments that make each product a `Predictor`, or else none."""
    matrices = find_predictors(function, arguments)
    if sum(isinstance(each, Variable) for each in arguments) > MAX_UNROLLED:
        return {}
    changes: dict[int, Argument] = dict.fromkeys(matrices.values(), UNIT)
    for vector, position in matrices.items():
        matrix: Any = arguments[position]
        changes[vector] = Predictor([DenseBlock(matrix.values)], as_vector=True)
    return changes


def find_predictors(function: Any, arguments: Arguments) -> dict[int, int]:
    """Map the position of each vector parameter to its matrix's. Empty unless all have one.

    Neither is used outside their product, so the function's value is unchanged if it is passed
    the vectors [1] and [product] in their place.
    """
    source = getattr(function, "py_func", function)
    if not isinstance(source, FunctionType) or source.__code__.co_argcount != len(arguments):
        return {}
    code = source.__code__
    positions = {name: k for k, name in enumerate(code.co_varnames[: code.co_argcount])}
    products, mentions = _products(code)
    variables = {k: each for k, each in enumerate(arguments) if isinstance(each, Variable)}
    matrices: dict[int, int] = {}
    counts = dict.fromkeys(positions, 0)
    for *names, callee, allowed in products:
        if all(name in positions for name in names) and _is_among(source, callee, allowed):
            matrix, vector = sorted(map(positions.__getitem__, names), key=variables.__contains__)
            if _are_conformable(arguments[matrix], arguments[vector]):
                if matrices.setdefault(vector, matrix) != matrix:
                    return {}
                counts.update({name: counts[name] + 1 for name in names})
    vectors = {k for k, each in variables.items() if each.shape}
    only_in_products = all(count in (0, mentions[name]) for name, count in counts.items())
    runs_source = source is not function or not has_overload(source)
    return matrices if only_in_products and vectors == matrices.keys() and runs_source else {}


def product_operands(function: Any) -> list[tuple[str, str]]:
    """Return the two names in each dot product of a function's own code."""
    source = getattr(function, "py_func", function)
    products = _products(source.__code__)[0] if isinstance(source, FunctionType) else []
    return [(a, b) for a, b, callee, allowed in products if _is_among(source, callee, allowed)]


def design_matrices(function: Any, arguments: Sequence[ArgumentType]) -> set[int]:
    """Find the arguments that are used only in products with variables.

    Those products are in float64 whatever the other type, so it needs no wider copy of each row.
    """
    source = getattr(function, "py_func", function)
    if not isinstance(source, FunctionType) or source.__code__.co_argcount != len(arguments):
        return set()
    if source is function and has_overload(source):
        return set()
    names = source.__code__.co_varnames[: len(arguments)]
    variables = {name for name, each in zip(names, arguments, strict=True) if each.is_variable}
    products, mentions = _products(source.__code__)
    factors = [
        name
        for first, second, callee, allowed in products
        for name, other in ((first, second), (second, first))
        if other in variables and _is_among(source, callee, allowed)
    ]
    return {at for at, name in enumerate(names) if factors.count(name) == mentions[name] > 0}


def _are_conformable(matrix: Argument, vector: Argument) -> bool:
    if type(matrix) is not Column or type(vector) is not Variable or len(vector.shape) != 1:
        return False
    return matrix.values.shape[1:] == vector.shape and matrix.values.dtype.kind != "c"


def _is_among(function: FunctionType, path: list[str], allowed: tuple[Any, ...]) -> bool:
    if not path:
        return True
    callee = functools.reduce(
        lambda owner, name: getattr(owner, name, None), path[1:], function.__globals__.get(path[0])
    )
    return any(callee is each for each in allowed)


@functools.lru_cache(maxsize=256)
def _products(code: CodeType) -> tuple[list[Product], dict[str, int]]:
    """Return the candidate products, and how often the code mentions each name."""
    text = " ".join(_tokens(code)) + " "
    products = [
        (found["a"], found["b"], found["callee"].split(" .") if allowed else [], allowed)
        for pattern, allowed in _FORMS
        for found in re.finditer(pattern, text)
    ]
    names = code.co_varnames
    return products, {
        name: text.count(f"local:{name} ") + text.count(f"={name} ") for name in names
    }


def _tokens(code: CodeType) -> Iterator[str]:
    """Yield the bytecode in a form that is the same for every version of Python."""
    for step in dis.get_instructions(code):
        if step.is_jump_target:
            yield "|"
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            kinds = re.findall(r"LOAD_FAST(?!_AND)|STORE_FAST", step.opname) or [step.opname]
            for kind, name in zip(kinds, names, strict=True):
                yield f"local:{name}" if kind == "LOAD_FAST" else f"={name}"
        elif step.opname == "LOAD_GLOBAL":
            yield f"global:{step.argval}"
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield f".{step.argval}"
        elif step.opname == "CALL":
            yield f"call:{step.arg}"
        elif step.opname not in _WITHOUT_EFFECT:
            yield step.argrepr if step.opname == "BINARY_OP" else step.opname
