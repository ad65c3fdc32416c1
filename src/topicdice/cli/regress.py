"""Regress each topic's share on the documents' other columns."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... --formula TERMS --out FILE.csv [options]"
    options.add_model_file(parser)
    add = parser.add_argument
    add("--formula", required=True, metavar="TERMS", help='such as "party + smooth(year)"; it is run as Python code')
    add("--cluster-by", metavar="COLUMN", help="let errors be related among documents with the same value")
    add("--column", action="append", default=[], metavar="COLUMN:HOW", help="such as date:dmy or code:text")
    add("--trend", metavar="COLUMN", help="write the fitted share at each value of this column, not the coefficients")
    add("--out", required=True, type=Path, metavar="FILE.csv", help="gets a row for each topic and term")
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_input(parser)


def run_command(arguments: Namespace) -> None:
    from topicdice.io.writers.result_table import check_table_path, write_table

    output = {"overwrite": arguments.overwrite, "inputs": [*arguments.input, arguments.model]}
    check_table_path(arguments.out, **output)
    with display.show_progress("Reading"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        settings = {"cluster": arguments.cluster_by, "columns": arguments.column, **options.get_read_options(arguments)}
        regression = model.regress(arguments.formula, arguments.input, **settings)
        frame = regression.trend(arguments.trend) if arguments.trend else regression.coefficients
        write_table(arguments.out, frame.columns, frame.iter_rows(), **output)
    print(f"Wrote {arguments.out}", file=sys.stderr)
