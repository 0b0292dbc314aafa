"""Hide from Enzyme the comparison of a counter with a limit that ends a loop.

It rewrites `i < n` as `i != n`. A loop then runs on if its limit falls past the counter, or was
behind it from the start. LLVM has by now done the same wherever that is sound.
"""

import re

from .flow import FUNCTION, NAME, Flow
from .switches import HIDE, declaring_hide

_ORDERED = re.compile(
    rf"^  ({NAME}) = (icmp (?:samesign )?[su][lg][te] i\d+ ({NAME}), ({NAME}).*)$", re.M
)
_BRANCH = re.compile(rf"  br i1 ({NAME}),")
_PHI = re.compile(rf"  ({NAME}) = phi i\d+ ")
_STEPPED = re.compile(rf"^  ({NAME}) = add (?:\w+ )*i\d+ ({NAME}), -?\d+", re.M)


def with_limits_hidden(text: str) -> str:
    hidden = FUNCTION.sub(lambda function: _hidden(function[0]), text)
    return text if hidden == text else declaring_hide(hidden)


def _hidden(function: str) -> str:
    flow, counters = Flow(function), dict[str, set[str]]()
    returning, stepped = flow.returning(), _STEPPED.findall(function)
    for header, latches in flow.latches.items():
        body = flow.between(header, latches)
        phis = {phi[1] for line in flow.blocks[header] if (phi := _PHI.match(line))}
        own = phis | {name for name, base in stepped if base in phis}
        for label in body:
            branch = _BRANCH.match(flow.blocks[label][-1])
            if branch and returning.intersection(flow.successors[label]).difference(body):
                counters.setdefault(branch[1], set()).update(own)

    def hide(test: re.Match[str]) -> str:
        if counters.get(test[1], set()).isdisjoint((test[3], test[4])):
            return test[0]
        seen = f"%limit.{test.start()}"
        return f"  {seen} = {test[2]}\n  {test[1]} = call i1 @{HIDE}(i1 {seen})"

    return _ORDERED.sub(hide, function)
