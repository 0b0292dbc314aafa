"""Definitions of the calls that were opaque only for the sake of differentiation."""

import re

_BODIES = {
    "freeze": ("double", "double %x", "ret double %x"),
    "increment": ("double", "double, double", "ret double -0.0"),
    "zero": ("double", "", "ret double 0.0"),
    "hide": ("i1", "i1 %x", "ret i1 %x"),
    "gate": ("i1", "i1 %x", "ret i1 %x"),
    "value.divide": ("double", "double %x, double %y", "%r = fdiv double %x, %y\nret double %r"),
}


def definitions(text: str) -> str:
    """A module that defines every marker that the text calls."""
    bodies = dict(_BODIES)
    for test in set(re.findall(r'@"?probad\.compare\.(\w+)', text)):
        body = f"%r = fcmp {test} double %x, %y\nret i1 %r"
        bodies[f"compare.{test}"] = ("i1", "double %x, double %y", body)
    for kind in ("double", "float"):
        bodies[f"same.{kind}"] = (kind, f"{kind} %x, {kind}", f"ret {kind} %x")
        bodies[f"product.{kind}"] = (kind, f"{kind} %x, {kind} %y", _strong_zero_product(kind))
    return "\n".join(
        f"define {result} @probad.{name}({arguments}) alwaysinline {{\n{body}\n}}"
        for name, (result, arguments, body) in bodies.items()
    )


def _strong_zero_product(kind: str) -> str:
    return f"""
        %x_is_zero = fcmp oeq {kind} %x, 0.0
        %y_is_zero = fcmp oeq {kind} %y, 0.0
        %is_zero = or i1 %x_is_zero, %y_is_zero
        %product = fmul {kind} %x, %y
        %r = select i1 %is_zero, {kind} 0.0, {kind} %product
        ret {kind} %r"""
