"""Try it on text that is already installed: the documentation in Python, NumPy and SciPy."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from topicdice.cli import display, fit, options
from topicdice.cli.labels import get_parameter_labels

CORPUS_FILE = "docstrings.csv"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("topicdice-demo"), metavar="DIR", help="(default: %(default)s)"
    )
    options.add_overwrite(parser)


def run_command(arguments: Namespace) -> None:
    from topicdice.cli import demo_corpus
    from topicdice.io.writers import outputs
    from topicdice.io.writers.manifest import DEMO_GROUP

    directory = arguments.out.expanduser()
    data = directory / CORPUS_FILE
    # The output of a previous demo is replaced without --overwrite; other results are not.
    overwrite = arguments.overwrite or (data.exists() and CORPUS_FILE in outputs.load_manifest(directory))
    parser = ArgumentParser()
    fit.add_arguments(parser)
    parser.set_defaults(parameter_labels=get_parameter_labels(parser))
    flags = [f"--out={arguments.out}", *["--overwrite"] * overwrite, "--by=library"]
    with outputs.reserve_directory(directory, [CORPUS_FILE, *outputs.FIT_FILES], overwrite=overwrite):
        with display.show_progress("Gathering docstrings"):
            writers = {CORPUS_FILE: demo_corpus.write_docstrings}
            outputs.write_directory(directory, writers, overwrite=overwrite, group=DEMO_GROUP)
        print(f"Running: topicdice fit {data} --out {arguments.out} --by library", file=sys.stderr)
        fit.run_command(parser.parse_args([*flags, "--", str(data)]))
