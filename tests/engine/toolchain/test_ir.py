"""The typed model of IR, and the analyses on top of it."""

import pytest

from probad.engine.toolchain.cfg import ControlFlowGraph, DefUse
from probad.engine.toolchain.ir import Function, Module, UnknownTerminator
from probad.engine.toolchain.llvm_tools import link

SOURCE = """\
; a comment
@text = constant [9 x i8] c"define }\\00"

declare double @"odd, name"(ptr, double)

define internal double @f(ptr captures(none) %p, i64 %n) #0 {
entry:
  %"x'de" = load double, ptr %p, align 8, !note !0
  ; a comment inside a block
  switch i64 %n, label %outer [
    i64 0, label %"the end"
    i64 1, label %"the end"
  ], !note !0

outer:                                            ; preds = %entry, %latch
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  br label %inner

inner:
  %y = tail call double @"odd, name"(ptr nonnull getelementptr (i8, ptr @text, i64 1), double 1.0)
  %again = fcmp afn ogt double %y, %"x'de"
  br i1 %again, label %inner, label %latch

latch:
  %next = add nuw nsw i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %outer, label %raise

raise:
  unreachable

"the end":
  ret double %"x'de"
}

attributes #0 = { nounwind }
!0 = !{}
"""


@pytest.fixture
def module():
    return Module(SOURCE)


def defining(module, name):
    return DefUse(module.instructions()).definitions[name]


def single(text):
    return Function(f"define void @f() {{\n  {text}\n  ret void\n}}").instructions()[0]


def test_a_module_that_is_parsed_prints_verbatim(module):
    assert [each.operands for each in module.instructions()]
    assert str(module) == SOURCE
    assert module.declared() == ["odd, name"]
    assert [each.value for each in module.symbols["f"].parameters] == ["%p", "%n"]


@pytest.mark.parametrize(
    ("text", "flags", "first_type", "operands"),
    [
        ("%a = fmul nsz contract double %x, 2.0", ["nsz", "contract"], "double", ["%x", "2.0"]),
        ("%a = icmp samesign ult i64 %i, -1, !a !0", ["samesign", "ult"], "i64", ["%i", "-1"]),
        ("%a = load volatile ptr, ptr %p, align 8", ["volatile"], "ptr", ["%p"]),
        ("%a = getelementptr nuw { i8, ptr }, ptr %p, i64 1", ["nuw"], "{ i8, ptr }", ["%p", "1"]),
        ("%a = zext nneg i8 %b to i64", ["nneg"], "i8", ["%b"]),
        ('%a = phi double [ 1.0, %b ], [ %"c, d", %e ]', [], "double", ["1.0", '%"c, d"']),
        (
            "%a = fadd <2 x float> %v, splat (float 1.0)",
            [],
            "<2 x float>",
            ["%v", "splat (float 1.0)"],
        ),
        (
            "%a = call range(i64 1, 9) i64 @g(i64 range(i64 0, 4) %k) #1",
            ["range(i64 1, 9)"],
            "i64",
            ["%k"],
        ),
        ("call void (...) @g()", [], "void", []),
        ("unknown_opcode", [], "", []),
    ],
)
def test_operands(text, flags, first_type, operands):
    instruction = single(text)
    assert (instruction.flags, instruction.type) == (flags, first_type)
    assert [operand.value for operand in instruction.operands] == operands


def test_calls_are_found_by_name_or_prefix(module):
    assert [call.result for call in module.calls("odd, name")] == ["%y"]
    assert module.calls("odd") == []
    assert single("call void @llvm.memset.p0(ptr %p)").callee == "llvm.memset.p0"
    assert single("call void %pointer(ptr @g)").callee == ""


def test_an_unknown_terminator_raises_once_the_body_is_needed():
    module = Module("define void @f(ptr %p) {\nentry:\n  indirectbr ptr %p, [label %entry]\n}")
    assert module.calls("malloc") == []
    with pytest.raises(UnknownTerminator, match="indirectbr"):
        module.instructions()


def test_edits_give_valid_ir(module):
    increment = defining(module, "%next")
    name = next(module.symbols["f"].fresh_names("step"))
    increment.insert_before(f"{name} = mul i64 %n, 2")
    increment.replace(f"%next = add i64 %i, {name}")
    increment.attach("note", "!0")
    module.rename("odd, name", "plain")
    module.declare("declare double @plain(ptr, double)", "declare void @new()")
    link([module]).verify()
    assert "  %step.0 = mul i64 %n, 2\n  %next = add i64 %i, %step.0, !note !0\n" in str(module)
    assert module.declared() == ["plain", "new"]
    assert next(module.symbols["f"].fresh_names("step")) == "%step_.0"


def test_control_flow(module):
    cfg = ControlFlowGraph(module.symbols["f"])
    assert cfg.successors["%entry"] == ["%outer", '%"the end"', '%"the end"']
    assert cfg.predecessors["%outer"] == ["%entry", "%latch"]
    assert cfg.loops == {"%outer": ["%outer", "%inner", "%latch"], "%inner": ["%inner"]}
    assert (cfg.dominators["%latch"], cfg.dominators['%"the end"']) == ("%inner", "%entry")
    assert cfg.returning() == {"%entry", '%"the end"'}
    assert [cfg.blocks[label].condition for label in ("%entry", "%inner")] == ["", "%again"]


def test_def_use_chains(module):
    chains = DefUse(module.instructions())
    assert [user.result for user in chains.users["%next"]] == ["%i", "%more"]
    assert chains.dependents(["%i"]) == {"%i", "%next", "%more"}
    assert chains.dependents(["%i"], lambda user: user.opcode != "icmp") == {"%i", "%next"}
