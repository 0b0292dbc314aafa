"""Read and run the README and every page under docs/, as docs/dev/writing-the-manual.md says."""

import contextlib
import importlib.util
import io
import re
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import probad as pb
from probad.backends.cuda import driver

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]

FENCE = re.compile(r"^```(?P<language>.*)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)
_MARK = re.compile(r"<!-- (\w+):? ?(.*) -->")
_NOT_RUN = {"llvm", "sh", "stan", "text", "toml"}


@dataclass
class Block:
    page: Path
    line: int
    source: str
    marks: dict[str, str] = field(default_factory=dict)
    shown: str | None = None

    def __str__(self):
        return f"{self.page.name}, line {self.line}"

    @property
    def needs(self):
        return frozenset(re.findall(r"[\w.]+", self.marks.get("needs", "")))

    def code(self):
        """Compile the block with the page's name and line numbers, which tracebacks then show."""
        return compile("\n" * self.line + self.source, str(self.page), "exec", dont_inherit=True)

    def run(self, names):
        with (
            pytest.warns(pb.ProbadWarning) if "warns" in self.marks else contextlib.nullcontext(),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            exec(self.code(), names)
        if self.shown is not None and not _matches(self.shown, output.getvalue()):
            raise AssertionError(f"{self} shows:\n{self.shown}but prints:\n{output.getvalue()}")


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text, found, previous = read(page), [], None
    if len(FENCE.findall(text)) * 2 != len(re.findall(r"^\s*(```|~~~)", text, re.MULTILINE)):
        raise ValueError(f"{page.name} has a fence that is open, indented or made of tildes")
    for fence in FENCE.finditer(text):
        above, language = text[: fence.start()].splitlines(), fence["language"]
        if language == "python":
            found.append(Block(page, len(above) + 1, fence["body"], _marks(page, above)))
        elif language not in _NOT_RUN:
            raise ValueError(f"{page.name}, line {len(above) + 1}: unknown language {language!r}")
        elif (previous, language) == ("python", "text"):
            found[-1].shown = fence["body"]
        previous = language
    return found


def run(page, having=frozenset()):
    """Run the blocks that need no more than `having`, and return the names that they define."""
    names = {"__name__": "__main__"}
    plt.switch_backend("agg")
    try:
        for block in blocks(page):
            if block.needs <= having and "skip" not in block.marks:
                block.run(names)
    finally:
        plt.close("all")
    return names


def is_present(need):
    if need == "gpu":
        return not driver.status().startswith("none")
    try:
        return importlib.util.find_spec(need) is not None
    except ModuleNotFoundError:  # the package above it
        return False


def table(page, heading):
    """Return the cells of each row in the first table below a heading."""
    section = re.split(rf"^#+ {re.escape(heading)}$", read(page), flags=re.MULTILINE)[1]
    _, _, *lines = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def _marks(page, above):
    marks = {}
    for line in reversed(above):
        if not (mark := _MARK.fullmatch(line)):
            if line:
                break
        elif mark[1] == "warns" or (mark[1] in ("needs", "skip") and mark[2]):
            marks[mark[1]] = mark[2]
        else:
            raise ValueError(f"{page.name}: {line} is not `needs: ...`, `skip: ...` or `warns`")
    return marks


def _matches(shown, printed):
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    return re.fullmatch(".*".join(pieces), " ".join(printed.split()))
