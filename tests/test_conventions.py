"""Conventions that linters cannot check."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import topicdice as td

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "topicdice"
NONTECHNICAL_WORDS = {
    *("asked", "chances", "commonest", "holders", "intake", "keeper", "least", "own", "place", "places", "pour"),
    *("room", "shelf", "shelves", "sieve", "steer", "steering", "team", "usual", "wanted"),
}
STANDARD_TERMS = re.compile("least_squares|least_explained|in_place")
FLAG = re.compile(r"(?<![\w-])--(?!memory-limit|revision)[a-z]{2,}")  # those two belong to dask and hf


def iterate_nodes(paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield path, node


def get_defined_name(node):
    match node:
        case ast.FunctionDef(name=name) if name.startswith("test_"):  # a sentence, which may say "at least"
            return ""
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
            return name
        case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
            return name
    return ""


def test_identifiers_use_technical_terms():
    paths = [path for directory in ("src", "tests", "benchmarks") for path in (ROOT / directory).rglob("*.py")]
    violations = [
        f"{path.name}:{node.lineno} {name}"
        for path, node in iterate_nodes(paths)
        if (name := STANDARD_TERMS.sub("", get_defined_name(node)))
        and NONTECHNICAL_WORDS & {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    ]
    assert not violations, " ".join(violations)


def test_only_the_command_line_names_flags():
    paths = [path for path in SOURCE.rglob("*.py") if SOURCE / "cli" not in path.parents]
    violations = [
        f"{path.name}:{node.lineno}"
        for path, node in iterate_nodes(paths)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and FLAG.search(node.value)
    ]
    assert not violations, " ".join(violations)


@pytest.mark.parametrize("name", td.__all__)
def test_public_signatures_can_be_inspected(name):
    """An annotation that is imported only for type checking must not raise NameError."""
    public_object = getattr(td, name)
    members = [public_object, *(member for _, member in inspect.getmembers(public_object))]
    for function in filter(inspect.isfunction, members):
        assert isinstance(inspect.signature(function), inspect.Signature)
