"""Format counts and lists for messages."""

from collections.abc import Sequence


def format_list(names: Sequence[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in names[:20]) + (", ..." if len(names) > 20 else "")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_install_hint(extra: str) -> str:
    """The command that installs an optional extra. It names a path, because topicdice is not on PyPI."""
    return f"install topicdice[{extra}]: in the topicdice source directory, run pip install '.[{extra}]'"
