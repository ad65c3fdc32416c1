"""Give each document a 0/1 code for every topic that it mentions, and learn from your corrections."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options
from topicdice.core.formatting import format_count


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... --out FILE.csv|FILE.xlsx [options]"
    options.add_model_file(parser)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="a .csv or .xlsx file with a row per document"
    )
    options.add_corrections(parser)
    parser.add_argument(
        "--by", action="append", metavar="COLUMN", help="also count mentions in each group of this column"
    )
    options.add_overwrite(parser)
    options.add_threads(parser)
    options.add_input(parser)


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Coding"):
        model = options.load_model(arguments).set_threads(arguments.threads)
        keywords = {"corrections": arguments.corrections, "by": arguments.by, "overwrite": arguments.overwrite}
        coding = model.code_documents(arguments.input, arguments.out, **keywords, **options.get_read_options(arguments))
    print("mentions   share  code")
    for *_, name, count, share in coding.list_mentions()[: len(coding.names) + 1]:
        display.print_line(f"{count:>8,} {share:>7.1%}  {name}")
    multiple_count = (coding.matrix.sum(axis=1) > 1).sum()
    print(
        f"Coded {format_count(len(coding.ids), 'document')}: {multiple_count:,} with several codes, "
        f"{coding.reviewed.sum():,} reviewed.\n"
        f"Wrote {arguments.out}. Correct its first rows, and pass it as --corrections.",
        file=sys.stderr,
    )
