"""Score new documents against a standing interest, given as words or as examples."""

import math
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options, search
from topicdice.cli.index import add_text_input
from topicdice.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = '%(prog)s INDEX INPUT... --words "words" | --like ID | --examples FILE --out FILE.csv [options]'
    search.add_index(parser)
    parser.add_argument("--words", metavar="WORDS", help="the interest in words")
    search.add_examples(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.csv", help="gets id, score, start; or .xlsx")
    parser.add_argument("--threshold", type=float, metavar="X", help="write only the documents that score this much")
    options.add_overwrite(parser)
    options.add_threads(parser)
    add_text_input(parser)


def run_command(arguments: Namespace) -> None:
    from topicdice.core.formatting import format_count
    from topicdice.io.writers.result_table import check_table_path
    from topicdice.tasks.search.index import SearchIndex

    if not math.isfinite(arguments.threshold or 0):
        raise InputError(f"--threshold must be a number such as 0.3, not {arguments.threshold}.")
    input_paths = [path for path in (arguments.index, arguments.examples) if path]
    check_table_path(arguments.out, overwrite=arguments.overwrite, inputs=input_paths)
    with display.show_progress("Scoring"):
        index = SearchIndex.load(arguments.index)
        index.n_jobs = arguments.threads
        interest = index.interest(arguments.words, like=arguments.like, examples=arguments.examples)
        settings = {"threshold": arguments.threshold, "overwrite": arguments.overwrite}
        written_count, document_count = interest.write(
            arguments.input, arguments.out, **settings, **options.get_read_options(arguments)
        )
    print(f"Wrote {written_count:,} of {format_count(document_count, 'document')} to {arguments.out}", file=sys.stderr)
