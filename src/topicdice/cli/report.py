"""Write one offline page that explains some documents by a saved model's topics."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, options
from topicdice.report import LANGUAGES


def add_page_options(parser: ArgumentParser, *extra_flags: str) -> None:
    group = parser.add_argument_group("report")
    group.add_argument(
        "--no-excerpts", dest="excerpts", action="store_false", default=None, help="leave the documents' texts out"
    )
    group.add_argument(
        "--report-language",
        *extra_flags,
        type=str.lower,
        choices=LANGUAGES,
        help="of the page's own words (default: zh for Chinese texts, otherwise en)",
    )


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL INPUT... --out FILE.html [--by COLUMN]... [options]"
    options.add_model_file(parser)
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="FILE.html", help="the page")
    add("--by", action="append", metavar="COLUMN", help="show topic shares by this column, such as stars or date:month")
    add("--weight", choices=("documents", "tokens"), default="documents", help="what counts equally in those means")
    options.add_corrections(parser)
    options.add_overwrite(parser)
    options.add_threads(parser)
    add_page_options(parser, "--language")
    options.add_input(parser)


def run_command(arguments: Namespace) -> None:
    from topicdice.io.writers import outputs

    inputs = [*arguments.input, arguments.model]
    outputs.check_files([arguments.out.expanduser()], overwrite=arguments.overwrite, inputs=inputs)
    with display.show_progress("Reading"):
        options.load_model(arguments).set_threads(arguments.threads).report(
            arguments.out,
            arguments.input,
            by=arguments.by,
            weight=arguments.weight,
            excerpts=arguments.excerpts is None,
            language=arguments.report_language,
            corrections=arguments.corrections,
            overwrite=arguments.overwrite,
            **options.get_read_options(arguments),
        )
    print(f"Wrote {arguments.out}", file=sys.stderr)
