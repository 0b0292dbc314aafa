"""Remove `switch` instructions, through which Enzyme's reverse mode gives wrong gradients."""

import re

import llvmlite.binding as llvm

from . import dialects
from .enzyme import INACTIVE
from .machine import host, run_passes

HIDE = "probad.hide"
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


def declaring_hide(text: str) -> str:
    return text if f"declare i1 @{HIDE}(" in text else f"{text}\n{_DECLARATION}\n"
