"""Merge, split, drop or rename topics, or remove words, and write the edited model and its tables."""

import json
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from topicdice.cli import display, options
from topicdice.core.errors import InputError

_OPERATIONS = "merge", "split", "drop", "remove_words", "rename"  # destinations, and keywords of `TopicModel.edit`
_TOPIC = r"\s*(-?\d{1,9})\s*"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... (--out DIR EDIT... | --suggest) [options]"
    options.add_model_file(parser)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="the directory for the edited model and its tables")
    options.add_overwrite(parser)
    add("--suggest", action="store_true", help="print suggested edits with their evidence, and write nothing")
    add("--json", action="store_true", help="print the suggestions as JSON")
    options.add_threads(parser)
    group = parser.add_argument_group("edits", "Each may be repeated. All topic numbers are those of MODEL.")

    def add_operation(flag: str, destination: str, parse: Any, placeholder: str, text: str, action: str) -> None:
        group.add_argument(flag, dest=destination, type=parse, metavar=placeholder, help=text, action=action)

    add_operation("--merge", "merge", _parse_topics, "2,5", "join these topics under their lowest number", "append")
    add_operation("--split-topic", "split", _parse_split, "3", "split it in two, or with 3:4 in four", "append")
    add_operation("--drop", "drop", _parse_topics, "7", "give its documents to their next topics", "append")
    add_operation("--remove-word", "remove_words", str, "WORD", "leave it out of all topics and documents", "append")
    add_operation("--rename", "rename", _parse_name, "4=NAME", "name a topic", "append")
    options.add_input(parser)


def _parse_topics(text: str) -> list[int]:
    items = re.split(r"[\s,;+，、]+", text.strip(" ,"))
    if not all(re.fullmatch(_TOPIC, item) for item in items):
        raise ArgumentTypeError(f"expected topic numbers such as 2,5, not {text!r}")
    return list(map(int, items))


def _parse_split(text: str) -> tuple[int, int | None]:
    if not (match := re.fullmatch(rf"{_TOPIC}(?:[:：]{_TOPIC})?", text)):
        raise ArgumentTypeError(f"expected one topic number such as 3, or 3:4 for four parts, not {text!r}")
    return int(match[1]), int(match[2]) if match[2] else None


def _parse_name(text: str) -> tuple[int, str]:
    if not (match := re.fullmatch(rf"{_TOPIC}[=＝](.*)", text, re.DOTALL)):
        raise ArgumentTypeError(f"expected a topic number and a name such as 4=Delivery, not {text!r}")
    return int(match[1]), match[2]


def run_command(arguments: Namespace) -> None:
    operations = {name: getattr(arguments, name) or [] for name in _OPERATIONS}
    if arguments.suggest:
        if arguments.out or any(operations.values()):
            raise InputError("--suggest only prints; run it without --out and the edits, and then make them.")
        return _print_suggestions(arguments)
    if arguments.json:
        raise InputError("--json applies to --suggest; an edit writes its topics to topics.csv and changes.csv.")
    if not arguments.out:
        raise InputError("the following arguments are required: --out, or --suggest; see topicdice edit --help.")
    dropped_topics = [topic for topics in operations["drop"] for topic in topics]
    _write_edited_model(arguments, operations | {"drop": dropped_topics})


def _write_edited_model(arguments: Namespace, operations: dict[str, Any]) -> None:
    from topicdice.io.writers import outputs

    with (
        outputs.reserve_directory(arguments.out, [*outputs.FIT_FILES, outputs.CHANGES], overwrite=arguments.overwrite),
        display.show_progress("Editing"),
    ):
        model = options.load_model(arguments).set_threads(arguments.threads)
        edited = model.edit(**operations, data=arguments.input, **options.get_read_options(arguments))
        output = {name: value for name, value in edited.fit_options_.items() if name != "by"}
        edited.set_threads(None).write(arguments.out, overwrite=arguments.overwrite, **output)
    display.print_topics(edited.topics_)
    print()
    display.print_result(edited.changes_, as_json=False)
    sys.stdout.flush()
    print(f"Wrote the edited model to {arguments.out}; open {arguments.out / outputs.REPORT}", file=sys.stderr)


def _print_suggestions(arguments: Namespace) -> None:
    with display.show_progress("Examining the topics"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        suggestions = model.suggest_edits(arguments.input, **options.get_read_options(arguments))
    edit_options = list(map(_format_option, suggestions))
    if arguments.json:
        records = [
            record | {"option": option} for record, option in zip(suggestions.to_json(), edit_options, strict=True)
        ]
        return print(json.dumps(records, ensure_ascii=False, indent=2))
    for suggestion, option in zip(suggestions, edit_options, strict=True):
        display.print_line(option)
        display.print_line(f"    {suggestion.reason}")
    if len(suggestions) != 1:
        display.print_line(f"All together: {' '.join(edit_options)}" if suggestions else str(suggestions))


def _format_option(suggestion: Any) -> str:
    """Return the option that makes the suggested edit, quoted for a POSIX shell."""
    if (word := suggestion.word) is not None:
        return f"--remove-word {word}" if word.replace("_", "").isalnum() else f"--remove-word={shlex.quote(word)}"
    return f"{'--merge' if suggestion.action == 'merge' else '--split-topic'} {','.join(map(str, suggestion.topics))}"
