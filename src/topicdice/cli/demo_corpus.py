"""A corpus that needs no download: the docstrings of installed libraries, read without running them."""

import ast
import re
import sysconfig
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from topicdice.io.writers.csv_files import escape_cell, open_csv

COLUMNS = ("id", "library", "text")
_SKIPPED_PACKAGES = {
    "test",
    "tests",
    "testing",
    "site-packages",
    "dist-packages",
    "idlelib",
    "lib2to3",
    "pydoc_data",
    "encodings",
}
_MIN_WORD_COUNT = 25
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# Examples and lists of references are not prose. Nor are headings, or the `name : type` lines of parameters.
_END_OF_PROSE = re.compile(r"^ *(?:>>>|(?:Examples?|References)\n *---)", re.MULTILINE)
_LAYOUT = re.compile(r"^.*\n *-{3,}$|^[\w*, ]+ : .*$|^ *\.\. \w+::.*$|:\w+:`[^`]*`|\\\w+", re.MULTILINE)


def write_docstrings(path: Path) -> None:
    roots = {"python": Path(sysconfig.get_path("stdlib"))}
    roots |= {
        name: Path(spec.origin).parent for name in ("numpy", "scipy") if (spec := find_spec(name)) and spec.origin
    }
    with open_csv(path, COLUMNS) as file:
        for library, root in roots.items():
            for source in _find_source_files(root):
                module = ".".join([library, *source.relative_to(root).with_suffix("").parts])
                for name, text in _extract_docstrings(_parse_module(source), module):
                    file.write(f"{escape_cell(name)},{library},{escape_cell(text)}\r\n")


def _find_source_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.suffix == ".py":
            yield path
        elif path.name not in _SKIPPED_PACKAGES and (path / "__init__.py").exists():
            yield from _find_source_files(path)


def _parse_module(source: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.read_bytes())
    except SyntaxError, ValueError, OSError:
        return ast.Module([], [])


def _extract_docstrings(
    node: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, name: str
) -> Iterator[tuple[str, str]]:
    words = _LAYOUT.sub("", _END_OF_PROSE.split(ast.get_docstring(node) or "", maxsplit=1)[0]).split()
    if len(words) >= _MIN_WORD_COUNT:
        yield name, " ".join(words)
    for child in node.body:
        if isinstance(child, _DEFINITIONS):
            yield from _extract_docstrings(child, f"{name}.{child.name}")
