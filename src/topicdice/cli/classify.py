"""Learn labels from some texts, and give a label and a confidence to others."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s LABELLED [UNLABELLED] [--label COLUMN] --out FILE.csv [options]"
    add = parser.add_argument
    add(
        "labelled",
        type=Path,
        metavar="LABELLED",
        help="a table of texts with labels, or a directory of directories of texts",
    )
    unlabeled_argument = add(
        "unlabelled", type=Path, metavar="UNLABELLED", help="the texts to label (default: rows without a label)"
    )
    unlabeled_argument.required = False  # with nargs="?" it could not come after an option
    add(
        "--label",
        default="label",
        metavar="COLUMN",
        help="the column of labels (default: label); for a directory: folder",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="FILE.csv",
        help="gets id, label and confidence; an .xlsx file has your columns too",
    )
    add("--json", action="store_true", help="print the cross-validated scores as an object")
    add(
        "--seed",
        type=options.build_integer_parser(0),
        default=0,
        metavar="N",
        help="the same seed gives the same labels (default: 0)",
    )
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_read_options(parser)
    options.add_vectorizer_options(parser)


def run_command(arguments: Namespace) -> None:
    from topicdice.core.formatting import format_count
    from topicdice.io.writers.result_table import check_table_path
    from topicdice.tasks.classification import classify

    inputs = arguments.labelled, arguments.unlabelled
    check_table_path(arguments.out, overwrite=arguments.overwrite, inputs=list(filter(None, inputs)))
    settings = {"random_state": arguments.seed, "n_jobs": arguments.threads, **options.get_read_options(arguments)}
    with display.show_progress("Reading (the first run also compiles)"):
        result = classify(*inputs, arguments.label, vectorizer=options.build_model(arguments).vectorizer, **settings)
        result.write(arguments.out, overwrite=arguments.overwrite)
    display.print_result(result, as_json=arguments.json)
    sys.stdout.flush()
    print(f"Wrote {format_count(len(result.ids), 'label')} to {arguments.out}", file=sys.stderr)
