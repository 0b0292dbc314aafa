"""Remove `switch` instructions, whose adjoint Enzyme counts once for each case with that target."""

import re

import llvmlite.binding as llvm

from . import dialects
from .enzyme import INACTIVE
from .targets.machine import host, run_passes

HIDE = "probad.hide"
_AS_IT_IS = "optforfuzzing"
_DECLARATION = (
    f"declare i1 @{HIDE}(i1) nounwind willreturn nofree nosync memory(none) "
    f'{INACTIVE} "enzyme_shouldrecompute"'
)


def without_switches(text: str) -> str:
    """Turn them into branches, with the comparisons hidden so that LLVM cannot rebuild them."""
    if not re.search(r"^\s+switch ", text, flags=re.M):
        return text
    module = llvm.parse_assembly(dialects.to_llvmlite(text))
    run_passes(module, host().target_machine(), "lower_switch")
    lowered = dialects.to_enzyme(str(module))
    hidden = rf"  %\1.seen = \2\n  %\1 = call i1 @{HIDE}(i1 %\1.seen)"
    lowered = re.sub(r"^  %((?:Pivot|SwitchLeaf)\d*) = (icmp .*)$", hidden, lowered, flags=re.M)
    return declaring_hide(lowered)


def kept_from_switches(function: str) -> str:
    """LLVM optimises once more before the sweep, and could make a switch that it missed before.

    This attribute tells it to leave conditional branches as they are.
    """
    return re.sub(r" #\d+", rf" {_AS_IT_IS}\g<0>", function, count=1)


def free_to_switch(text: str) -> str:
    return text.replace(f" {_AS_IT_IS}", "")


def declaring_hide(text: str) -> str:
    return text if f"declare i1 @{HIDE}(" in text else f"{text}\n{_DECLARATION}\n"
