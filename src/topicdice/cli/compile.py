"""Compile everything now, so that no later run waits for it; for container images."""

from argparse import ArgumentParser, Namespace

import topicdice
from topicdice.cli import display


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "NUMBA_CACHE_DIR chooses where the code is kept, and NUMBA_CPU_NAME the processor that it is for."


def run_command(arguments: Namespace) -> None:
    with display.show_progress("Compiling"):
        topicdice.compile()
