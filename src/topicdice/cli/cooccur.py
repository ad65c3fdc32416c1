"""Find the components of a long table, such as shoppers and products, and write the model, tables and report."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from topicdice.cli import display, options
from topicdice.core.errors import InputError

_SETTINGS = ("max_iter", "tol", "smoothing", "inverse_temperature")
_DISPLAYED_ITEM_COUNT = 8  # items of each column, in the terminal


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE... --columns A B [C...] [--count COLUMN] [--topics K] --out DIR [options]"
    add = parser.add_argument
    add("input", nargs="+", type=Path, metavar="TABLE", help="a CSV, Excel, Parquet or JSON file; several are joined")
    add("--columns", required=True, nargs="+", action="extend", metavar="COLUMN", help="two or more columns of items")
    add(
        "--count", metavar="COLUMN", help="the co-occurrence count of a row (default: a column called count, or else 1)"
    )
    add(
        "--lookup",
        action="append",
        type=_parse_lookup,
        metavar="[COLUMN=]FILE",
        help="a table of ids and names, to show a column's items by name; repeatable",
    )
    add("--out", required=True, type=Path, metavar="DIR", help="the directory for the results")
    add(
        "--items",
        type=options.build_integer_parser(1),
        default=20,
        metavar="N",
        help="top items of each column (default: 20)",
    )
    options.add_overwrite(parser)
    options.add_read_options(parser, texts=False)

    group = parser.add_argument_group("model", argument_default=SUPPRESS)
    add, parse_setting = group.add_argument, options.build_number_parser("auto")
    add(
        "--topics",
        type=options.build_integer_parser(1),
        default=20,
        metavar="K",
        help="number of components (default: 20)",
    )
    add(
        "--seed",
        type=options.build_integer_parser(0),
        default=0,
        metavar="N",
        help="the same seed gives the same components",
    )
    add(
        "--max-iter",
        type=options.build_integer_parser(1),
        metavar="N",
        help="maximum passes over the table (default: 200)",
    )
    add("--tol", type=options.build_number_parser(), metavar="X", help="stop when a pass gains less; 0 runs all passes")
    add(
        "--smoothing",
        type=parse_setting,
        metavar="X",
        help="each item's pseudo-count in a component: auto, or 0 for none",
    )
    add("--inverse-temperature", type=parse_setting, metavar="X", help="tempering: auto, or 1 for none")
    options.add_threads(group)


def run_command(arguments: Namespace) -> None:
    from topicdice.io.readers.long_tables import check_column_count

    check_column_count(arguments.columns)  # before the slow imports
    from topicdice.core.formatting import format_count
    from topicdice.io.writers.outputs import reserve_directory
    from topicdice.models.tensor_plsa import TensorPLSA
    from topicdice.pipeline.table_model import OUTPUT_FILES, TableModel

    argument_values, output_directory = vars(arguments), arguments.out.expanduser()
    settings = {name: argument_values[name] for name in _SETTINGS if name in argument_values}
    estimator = TensorPLSA(
        arguments.topics, random_state=arguments.seed, n_jobs=argument_values.get("threads"), **settings
    )
    with (
        reserve_directory(output_directory, OUTPUT_FILES, overwrite=arguments.overwrite),
        display.show_progress("Reading (the first run also compiles)"),
    ):
        model = TableModel(estimator).fit(
            arguments.input,
            arguments.columns,
            arguments.count,
            lookup=arguments.lookup,
            **options.get_read_options(arguments),
        )
        model.estimator_.n_jobs = None  # the thread count is not saved with the model
        model.write(output_directory, items=arguments.items, overwrite=arguments.overwrite)
    sizes = ", ".join(f"{format_count(len(items), 'item')} in {name!r}" for name, items in model.items_.items())
    print(f"Read {sizes}; the counts add up to {model.components_.counts[0].sum():,.15g}.", file=sys.stderr)
    _print_components(model.components_.build_records(min(_DISPLAYED_ITEM_COUNT, arguments.items)))
    sys.stdout.flush()
    print(f"Wrote the model, its tables and report.html to {arguments.out}", file=sys.stderr)


def print_saved_components(components: Any, arguments: Namespace) -> None:
    """Implement `topicdice topics` for a table model."""
    if arguments.names:
        raise InputError(f"{arguments.model} holds components of a table, which take no names; leave out --names.")
    if arguments.json:
        print(json.dumps(components.build_records(arguments.words), ensure_ascii=False, indent=2))
    else:
        _print_components(components.build_records(arguments.words))


def _parse_lookup(argument: str) -> tuple[str | None, Path]:
    """Split COLUMN=FILE, unless the entire argument is the name of a file."""
    column, separator, path = argument.partition("=")
    return (column, Path(path)) if separator and not Path(argument).exists() else (None, Path(argument))


def _print_components(records: list[dict[str, Any]]) -> None:
    """A line for each column of each component."""
    from topicdice.core.components import select_notable_items

    print("component  share  top items")
    for record in records:
        prefix = f"{record['component']:>9} {record['share']:>6.1%}"
        for line_index, (column, items) in enumerate(record["items"].items()):
            names = ", ".join(item if len(item) <= 60 else item[:59] + "…" for item in select_notable_items(items))
            display.print_line(f"{'' if line_index else prefix:16}  {column}: {names}")
