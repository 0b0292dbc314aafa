"""Conversion of Numba's IR to and from static single assignment, in linear time.

Numba's own passes give the same IR, but scan the function once for each variable, and the block
once for each use.
"""

import copy
from collections import defaultdict
from typing import Any

from numba.core import analysis, ir, ir_utils

from probad.engine.toolchain.cfg import reachable


def construct(function: ir.FunctionIR) -> None:
    """Give each assignment its own variable, with phis where different ones reach a use."""
    _Renamer(function.blocks).run()


def _read_names(statement: ir.Stmt) -> list[str]:
    node = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(node, ir.Var):
        return [node.name]
    return [each.name for each in node.list_vars()] if isinstance(node, ir.Inst) else []


class _Renamer:
    def __init__(self, blocks: dict[int, ir.Block]) -> None:
        self._blocks, self._scope = blocks, next(iter(blocks.values())).scope
        self._graph = analysis.compute_cfg_from_blocks(blocks)
        self._dominators = self._graph.immediate_dominators()
        self._reads = {label: list(map(_read_names, each.body)) for label, each in blocks.items()}
        self._assigning: defaultdict[str, list[int]] = defaultdict(list)  # labels, by name
        for label, block in blocks.items():
            for statement in block.find_insts(ir.Assign):
                self._assigning[statement.target.name].append(label)
        self._at_start: dict[tuple[str, int], Any] = {}
        self._at_end: dict[tuple[str, int], ir.Var] = {}
        self._merges: dict[str, set[int]] = {}  # the blocks where a name may need a phi
        self._phis: list[tuple[str, int, ir.Assign]] = []

    def run(self) -> None:
        frontier = self._graph.dominance_frontier()
        for name in self._violators():
            first = {each for label in self._assigning[name] for each in frontier[label]}
            self._merges[name] = reachable(first, frontier.__getitem__)
        renamed = self._rename_targets()
        for label, block in self._blocks.items():
            self._rename_reads(label, block, renamed)
        for name, label, phi in self._phis:  # this may add more
            for source, _ in self._graph.predecessors(label):
                value = self._at_end.get((name, source)) or self._reaching(name, source)
                phi.value.incoming_values.append(value)
                phi.value.incoming_blocks.append(source)
        for _, label, phi in self._phis:
            self._blocks[label].prepend(phi)

    def _violators(self) -> set[str]:
        """Find the names with several assignments, or one that does not dominate every use."""
        found = {name for name, labels in self._assigning.items() if len(labels) > 1}
        spans = self._dominated_spans()
        for label, reads in self._reads.items():
            for name in {name for names in reads for name in names} - found:
                labels = self._assigning.get(name)
                if labels and spans[label].start not in spans[labels[0]]:
                    found.add(name)
        return found

    def _dominated_spans(self) -> dict[int, range]:
        """Number the dominator tree in preorder, and return the numbers in each block's subtree."""
        tree, spans, count = self._graph.dominator_tree(), dict[int, range](), 0
        pending = [self._graph.entry_point()]
        while pending:
            label = pending.pop()
            if label in spans:
                spans[label] = range(spans[label].start, count)
            else:
                spans[label], count = range(count, count), count + 1
                pending += [label, *tree[label]]
        return spans

    def _rename_targets(self) -> dict[int, str]:
        """Rename all assignments but each name's first. Return the old names by statement's id."""
        renamed, seen = {}, set()
        for label, block in self._blocks.items():
            for index, old in enumerate(block.body):
                if isinstance(old, ir.Assign) and (name := old.target.name) in self._merges:
                    target = self._scope.redefine(name, old.loc) if name in seen else old.target
                    block.body[index] = new = ir.Assign(old.value, target, old.loc)
                    renamed[id(new)], self._at_end[name, label] = name, target
                    seen.add(name)
        return renamed

    def _rename_reads(self, label: int, block: ir.Block, renamed: dict[int, str]) -> None:
        local: dict[str, ir.Var] = {}
        for index, statement in enumerate(block.body):
            changes = {}
            for name in self._reads[label][index]:
                if name in self._merges:
                    value = local.get(name) or self._reaching(name, label)
                    if value is not ir.UNDEFINED and value.name != name:
                        changes[name] = value
            if changes:
                block.body[index] = _with_variables(statement, changes)
            if id(statement) in renamed:
                local[renamed.pop(id(statement))] = statement.target

    def _reaching(self, name: str, label: int) -> Any:
        """Return the variable that holds a name at the start of a block, or `ir.UNDEFINED`."""
        passed = []
        while not (value := self._at_start.get((name, label))):
            passed.append(label)
            if label in self._merges[name]:
                loc = self._blocks[label].loc
                value = self._scope.redefine(name, loc)
                self._phis.append((name, label, ir.Assign(ir.Expr.phi(loc), value, loc)))
                break
            below, label = label, self._dominators[label]
            if value := ir.UNDEFINED if label == below else self._at_end.get((name, label)):
                break
        self._at_start.update({(name, each): value for each in passed})
        return value


def _with_variables(statement: ir.Stmt, changes: dict[str, ir.Var]) -> ir.Stmt:
    def changed(variable: ir.Var, _: None) -> ir.Var:
        new = changes.get(variable.name)
        return ir.Var(new.scope, new.name, new.loc) if new else variable

    if isinstance(statement, ir.Assign):
        value = ir_utils.visit_vars_inner(statement.value, changed, None)
        return ir.Assign(value, statement.target, statement.loc)
    statement = copy.copy(statement)
    ir_utils.visit_vars_stmt(statement, changed, None)
    return statement


def destruct(function: ir.FunctionIR) -> None:
    """Replace each phi by a copy in each predecessor, just after the assignment that it copies."""
    copies: defaultdict[int, list[ir.Assign]] = defaultdict(list)
    for block in function.blocks.values():
        for statement in filter(_is_phi, block.body):
            phi = statement.value
            for source, value in zip(phi.incoming_blocks, phi.incoming_values, strict=True):
                value = ir.Expr.null(function.loc) if value is ir.UNDEFINED else value
                copies[source].append(ir.Assign(value, statement.target, value.loc))
    for label, block in function.blocks.items():
        body = [each for each in block.body if not _is_phi(each)]
        if copies[label]:
            last = {x.target.name: k for k, x in enumerate(body) if isinstance(x, ir.Assign)}
            after: defaultdict[int, list[ir.Stmt]] = defaultdict(list)
            for each in copies[label]:
                name = each.value.name if isinstance(each.value, ir.Var) else ""
                after[last.get(name, -1)].append(each)
            body = after[-1] + [x for k, each in enumerate(body) for x in (each, *after[k])]
        block.body = body


def _is_phi(statement: ir.Stmt) -> bool:
    value = statement.value if isinstance(statement, ir.Assign) else None
    return isinstance(value, ir.Expr) and value.op == "phi"
