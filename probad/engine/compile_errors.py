"""Translation of each failure in the engine into a `CompileError` at a line of the user's code."""

import bisect
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from numba import NumbaError, UnsupportedBytecodeError

from probad.engine.codegen.program import Program
from probad.engine.frontend.unsupported import LIST_OF_ARRAYS, RANDOM_NUMBERS
from probad.engine.source import Line, UnsupportedError, is_user_file
from probad.engine.worker import ToolchainFailure, UnknownSymbols, time_limit, worker

_SUPPORTED = "docs/language.md lists what a log-density may use."

# A construct and a remedy for each pattern in Numba's report. The construct may quote its groups.
_KNOWN_REPORTS = {
    # Numba turns np.array([... for ...]) into a loop that sets one number at a time.
    r"setitem\(array\(undefined, 1d, C\), int64, (?:readonly )?array": LIST_OF_ARRAYS,
    r"Cannot unify (.*) and (.*) for '": (
        "a variable that is sometimes {} and sometimes {}",
        "Give it one type on every path, as with np.zeros(n) in place of 0, or use two names.",
    ),
    r"opcode \(UNPACK_EX\)": ("a starred name in an assignment", "Use indices and slices."),
}

# A construct and a remedy for each prefix of an external symbol that Numba's code calls.
_KNOWN_SYMBOLS = {
    ("numba_get_np_random", "numba_get_py_random", "numba_rnd", "numba_get_internal_random"): (
        RANDOM_NUMBERS
    ),
    ("PySys_", "PyObject_Print"): ("print()", "Call the plain Python function to see its values."),
    ("numba_dict", "numba_list", "numba_set"): (
        "a dict, a set or a typed list",
        "Use an array or a tuple.",
    ),
    ("numba_ez_", "numba_raw_", "numba_xx", "numba_xgesv"): (
        "this call to LAPACK",
        "Use cholesky, solve, inv, det or slogdet, or write it out as loops.",
    ),
    ("probad.no_gpu.",): (
        "this function for a GPU",
        'It needs a routine of the C library that a GPU lacks. Use device="cpu".',
    ),
    ("llvm.",): (
        "an LLVM intrinsic that Enzyme may not differentiate correctly",
        "Unless the function calls one itself, this is a fault in probad. Please report it.",
    ),
    ("numba_gil_", "Py", "python_object"): (
        "code that needs the Python interpreter",
        "Compute that part beforehand and pass it in as data.",
    ),
}


@contextlib.contextmanager
def for_numba_errors() -> Iterator[None]:
    """Convert Numba's errors in compiling a function to `UnsupportedError`."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
        report = re.sub(r"\x1b\[\d+m", "", str(error))
        report = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", report)
        places = re.findall(r"Raised from (.*) \((\d+)\)", report)
        places += re.findall(r'File "([^"]+)", line (\d+)', report)
        lines = [Line(_full_path(name), int(number)) for name, number in places]
        lines = [line for line in lines if is_user_file(line.filename)]
        line = lines[0] if lines else None
        for pattern, (construct, remedy) in _KNOWN_REPORTS.items():
            if found := re.search(pattern, report):
                raise UnsupportedError(construct.format(*found.groups()), remedy, line) from error
        reason = f"{_numba_reason(report)}\n{_SUPPORTED}"
        raise UnsupportedError("this line", reason, line) from error


def _full_path(name: str) -> str:
    """Make a path absolute, since Numba prints it relative to the working directory."""
    return os.path.abspath(name) if os.path.exists(name) else name


def _numba_reason(report: str) -> str:
    """Extract the first cause from Numba's report, without its candidates and its stack."""
    report = re.sub(
        r"Failed in nopython mode pipeline \(.*\)\n|- Resolution failure.*\n", "", report
    )
    first = re.split(r"\n\s*(?:There are \d+ candidate|During:|File \")", report)[0]
    reason = " ".join(first.split())
    reason = re.sub(r"Function\(<[^>]*?(\w+)(?: at 0x\w+|')?>\)", r"\1", reason)
    # Numba nests one "No implementation" error for each enclosing call. The next is the cause.
    details = re.findall(r"raised a specific error:\s+\w+:\s+(.*)", report)
    causes = [detail.strip() for detail in details if not detail.startswith("No implementation")]
    return (causes[0] if causes else reason)[:600]


def for_unknown_symbols(unknown: Sequence[str], program: Program) -> UnsupportedError:
    for symbol in unknown:
        if symbol.startswith("probad.missing."):
            _, _, name, argument = symbol.split(".")
            remedy = "It has no derivative rule of the order that is needed here."
            return UnsupportedError(f"a derivative of {name} in its argument {argument}", remedy)
    for prefixes, (construct, remedy) in _KNOWN_SYMBOLS.items():
        for symbol in unknown:
            if symbol.startswith(prefixes):
                return UnsupportedError(construct, remedy, _line_calling(symbol, program))
    return UnsupportedError(
        f"a call to the external function {unknown[0]}",
        f"There is no code behind it to differentiate. {_SUPPORTED}",
        _line_calling(unknown[0], program),
    )


def for_enzyme_failure(
    failure: ToolchainFailure, program: Program, request: tuple[Any, ...]
) -> UnsupportedError:
    """Find the call that Enzyme fails on by bisection, hiding some of the calls from it."""
    libraries = program.library.closure()
    defined = {symbol for library in libraries for symbol in library.defined}
    # Callees come first, so the innermost failing call is the one found.
    calls = {s: line for lib in libraries for s, line in lib.call_lines.items() if s in defined}
    candidates = list(calls)

    def succeeds_without(count: int) -> bool:
        try:
            worker.request("differentiate", *request, candidates[:count], seconds=time_limit() / 8)
        except (ToolchainFailure, UnknownSymbols):
            return False
        return True

    remedy = f"Enzyme's report: {_summary(failure)}\nTry writing it as plain loops. {_SUPPORTED}"
    if not candidates or not succeeds_without(len(candidates)):
        return UnsupportedError("the derivative of this function", remedy)
    count = bisect.bisect_left(range(len(candidates)), True, lo=1, key=succeeds_without)
    line = calls[candidates[count - 1]]
    return UnsupportedError("the derivative of the call on this line", remedy, line)


def for_llvm_failure(failure: ToolchainFailure) -> UnsupportedError:
    remedy = f"LLVM's report: {_summary(failure)}\nThis is a fault in probad. Please report it."
    return UnsupportedError("this function", remedy)


def _summary(failure: ToolchainFailure) -> str:
    """Summarise a report that may hold pages of IR."""
    report = str(failure).strip()
    first = report.splitlines()[0] if report.startswith("it ") else ""
    patterns = (r"Enzyme: (\w[^\n%@{]*)", r"^(cannot [^\n%@{]*)", r"(?:ERROR|Error): ([^\n%@{]*)")
    found = [text.strip() for pattern in patterns for text in re.findall(pattern, report, re.M)]
    return "; ".join(filter(None, [first, *found[:1]]))[:300] or "it found no derivative"


def _line_calling(symbol: str, program: Program) -> Line | None:
    """Find the innermost line of the user's code from which a symbol is reached."""
    reaching = {symbol}
    for library in program.library.closure():
        if library.declared & reaching:
            for called, line in library.call_lines.items():
                if called in reaching:
                    return line
            reaching |= library.defined
    return None
