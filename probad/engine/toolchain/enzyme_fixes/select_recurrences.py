"""A pass that hides from Enzyme the loop-carried variables that are updated by a `select`."""

from ..ir import FLOATS, Module

# Enzyme knows that fmod(x, c) has derivative 1. `markers` later defines these to return x.
_DECLARATIONS = [
    f"declare {kind} @probad.same.{kind}({kind}, {kind}) nounwind willreturn nofree nosync "
    'memory(none) "enzyme_math"="fmod" "enzyme_shouldrecompute"'
    for kind in FLOATS
]


def hide_select_recurrences(module: Module) -> None:
    """Put an opaque identity after each select between a phi's previous value and a new one.

    Enzyme takes that form for a running maximum, and sends the whole adjoint to the last iteration
    that chose a new value. That is wrong if the variable is also used inside the loop.
    """
    for function in module.functions:
        incoming = {phi.result: phi.uses for phi in function.instructions("phi")}
        names = function.fresh_names("selected")
        for select in function.instructions("select"):
            is_recurrence = any(select.result in incoming.get(value, ()) for value in select.uses)
            if is_recurrence and (kind := select.operands[1].type) in FLOATS:
                result, select.result = select.result, next(names)
                arguments = f"{kind} {select.result}, {kind} 1.0"
                select.insert_after(f"{result} = call {kind} @probad.same.{kind}({arguments})")
                module.declare(*_DECLARATIONS)
