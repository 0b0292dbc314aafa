"""Passes that keep `switch` instructions away from Enzyme.

It counts the adjoint of a switch's target once for each case that has that target.
"""

import string

from .. import markers
from ..enzyme import differentiated
from ..ir import Module
from ..llvm_tools import run_on_enzyme_ir

_KEEP_BRANCHES = "optforfuzzing"  # SimplifyCFG leaves such a function's conditional branches alone
_LOWERED_TESTS = ("%Pivot", "%SwitchLeaf")  # the names that LLVM's lowering gives, less a number


def lower_switches(module: Module) -> None:
    """Turn switches into branches, with opaque conditions so that LLVM cannot rebuild them."""
    if not module.instructions("switch"):
        return
    run_on_enzyme_ir(module, "lower_switch")
    for comparison in module.instructions("icmp"):
        if comparison.result.rstrip(string.digits) in _LOWERED_TESTS:
            markers.hide_condition(comparison, f"{comparison.result}.visible")
    module.declare(markers.HIDE)


def forbid_new_switches(module: Module) -> None:
    """Stop LLVM from forming a switch in its last optimisation before reverse mode."""
    for function in differentiated(module, "reverse"):
        function.add_attribute(_KEEP_BRANCHES)


def allow_new_switches(module: Module) -> None:
    """Undo `forbid_new_switches`, which would block the optimisation of the derivative."""
    module.replace_attribute(_KEEP_BRANCHES, "")
