"""Take memory from the arena without a call, wherever it fits. The layout is that of arena.ll.

A function keeps the block that was newest when it began. Once that is full, the runtime takes over.
"""

import re

_FUNCTION = re.compile(r"^(define .*?\{\n(?:[^ \n]+:[^\n]*\n)?)(.*?^}$)", re.S | re.M)
_CALL = re.compile(
    r"^(  \S+ = .*call [^@\n]*)@probad_([mc]alloc)\((.*\))(?: #\d+)?(?:, !.*)?$", re.M
)

INLINE = """
declare ptr @probad_malloc(i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

define ptr @probad.malloc(ptr %block, i64 %size) alwaysinline {
  %top = load ptr, ptr %block
  %end_field = getelementptr ptr, ptr %block, i64 1
  %end = load ptr, ptr %end_field
  %padded = add i64 %size, 31
  %needed = and i64 %padded, -16
  %new_top = getelementptr i8, ptr %top, i64 %needed
  %is_small = icmp ult i64 %size, u0x100000000
  %is_within = icmp ule ptr %new_top, %end
  %fits = and i1 %is_small, %is_within
  br i1 %fits, label %take, label %ask, !prof !{!"branch_weights", i32 1000, i32 1}
take:
  store ptr %new_top, ptr %block
  store i64 %size, ptr %top
  %memory = getelementptr i8, ptr %top, i64 16
  ret ptr %memory
ask:
  %given = call ptr @probad_malloc(i64 %size)
  ret ptr %given
}

define ptr @probad.calloc(ptr %block, i64 %count, i64 %each) alwaysinline {
  %size = mul i64 %count, %each
  %memory = call ptr @probad.malloc(ptr %block, i64 %size)
  call void @llvm.memset.p0.i64(ptr %memory, i8 0, i64 %size, i1 false)
  ret ptr %memory
}
"""
_DECLARATIONS = """
declare ptr @probad_block()
declare ptr @probad.malloc(ptr, i64)
declare ptr @probad.calloc(ptr, i64, i64)
"""


def calling_inline(text: str) -> str | None:
    """The module with calls to the functions of `INLINE`, or None if it allocates nothing."""

    def rewrite(function: re.Match[str]) -> str:
        body, count = _CALL.subn(r"\1@probad.\2(ptr %probad.block, \3", function[2])
        return function[1] + "  %probad.block = call ptr @probad_block()\n" * bool(count) + body

    return _FUNCTION.sub(rewrite, text) + _DECLARATIONS if _CALL.search(text) else None
