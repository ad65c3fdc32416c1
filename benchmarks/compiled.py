"""The two hottest kernels against their bounds, and their code for other processors.

python benchmarks/compiled.py CORPUS --ghz 4.16
"""

import argparse
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from evaluator import Evaluator
from llvmlite import binding
from measure import measure_call
from numba import njit

from topicdice.backends.cpu.kernels import compiler, cvb0, factors
from topicdice.backends.cpu.kernels.lanes import load_lanes, prefetch_for_read, prefetch_for_write, store_lanes
from topicdice.backends.cpu.kernels.loops import claim_next_tile, iterate_vectors
from topicdice.backends.cpu.tiling import run_tiles
from topicdice.backends.registry import get_host_backend
from topicdice.core.arrays import LANE_COUNT, PREFETCH_DISTANCE, get_padded_width
from topicdice.inference.cvb0 import CVB0
from topicdice.inference.factors import Factor
from topicdice.inference.initialization import initialize_topics
from topicdice.inference.priors import Priors
from topicdice.runtime.blocks import BlockMatrix
from topicdice.runtime.thread_pool import ThreadPool

# Cycles of arithmetic for sixteen topics, on a core that does four 512-bit operations a cycle, two of them multiplying.
ARITHMETIC = {"update_cells": 24 / 4, "add_gradients": 4 / 2}
X86 = "x86_64-unknown-linux-gnu", r"\bv?(?:f\w+|add|sub|mul|div|max)ps\b", r"\bv?(?:f\w+|add|sub|mul|div|max)ss\b"
ARM = "aarch64-unknown-linux-gnu", r"\bf(?:ml[as]|add|sub|mul|div)\s+v\d+\.4s", r"\bf(?:madd|add|sub|mul|div)\s+s\d"
PROCESSORS = {"x86-64-v4": X86, "x86-64-v3": X86, "x86-64-v2": X86, "neoverse-n1": ARM}


@njit(nogil=True, _nrt=False)
def move_rows(
    tiles: Any, cells: Any, responsibilities: Any, docs: Any, words: Any, doc_out: Any, word_out: Any
) -> None:
    """Read and write what a kernel does, in its order, and compute nothing."""
    tile = claim_next_tile(tiles, np.intp(-1))
    while tile >= 0:
        for t in range(np.uintp(tiles.spans[tile, 0]), np.uintp(tiles.spans[tile, 1])):
            d, w, next_w = cells.docs[t], cells.words[t], cells.words[t + np.uintp(PREFETCH_DISTANCE)]
            for lane_offset in iterate_vectors(docs.shape[1]):
                prefetch_for_read(words, next_w, lane_offset)
                prefetch_for_write(word_out, next_w, lane_offset)
                store_lanes(doc_out, d, lane_offset, load_lanes(docs, d, lane_offset) + 0)
                store_lanes(word_out, w, lane_offset, load_lanes(words, w, lane_offset) + 0)
            for lane_offset in iterate_vectors(responsibilities.shape[1]):
                prefetch_for_read(responsibilities, t + np.uintp(2 * PREFETCH_DISTANCE), lane_offset)
                store_lanes(responsibilities, t, lane_offset, load_lanes(responsibilities, t, lane_offset) + 0)
        tile = claim_next_tile(tiles, tile)


def print_cycles(X: Any, topic_count: int, ghz: float, thread_pool: ThreadPool) -> None:
    backend = get_host_backend()
    corpus = BlockMatrix(X, topic_count, thread_pool, backend, backend.get_cvb0_cell_bytes(X.nnz, topic_count))
    initial_topics = initialize_topics(X, topic_count, np.random.default_rng(0), thread_pool, backend)
    engine = CVB0(corpus, initial_topics, Priors.from_parameters(topic_count, 0.1, 0.01, "cvb0"), 0)
    engine.run_pass(0, 9)
    words = Factor(engine.word_topic, topic_count, backend, thread_pool)
    blocks = corpus.map_blocks(lambda block, _: (block, Factor(block.state.counts, topic_count, backend, thread_pool)))

    def copy_rows(gradients: bool) -> None:
        for block, docs in blocks:
            tables = docs.counts, words.counts
            responsibilities = np.empty((0, 0), np.uint16) if gradients else block.state.responsibilities
            outputs = (docs.gradient, words.gradient) if gradients else tables
            run_tiles(
                block.layout.diagonals, thread_pool, move_rows, block.layout.cells, responsibilities, *tables, *outputs
            )

    def add_gradients() -> None:
        for block, docs in blocks:
            backend.accumulate_gradients(block, thread_pool, docs, words, np.ones(topic_count))

    passes = {
        "update_cells": (partial(engine.run_pass, 1, 9), partial(copy_rows, False)),
        "add_gradients": (add_gradients, partial(copy_rows, True)),
    }
    for name, jobs in passes.items():
        cycles, traffic = (measure_call(job, 5).seconds * ghz * 1e9 / X.nnz for job in jobs)
        arithmetic = ARITHMETIC[name] * get_padded_width(topic_count) / LANE_COUNT
        ratio = cycles / max(arithmetic, traffic)
        print(f"| `{name}` | {topic_count} | {cycles:.0f} | {arithmetic:.0f} | {traffic:.0f} | {ratio:.1f} |")


def print_instructions(kernel: Any) -> None:
    uncached = njit(**compiler._OPTIONS)(kernel.py_func)  # cached code cannot be inspected
    uncached.compile(kernel.signatures[0])
    counts = []
    for processor, (triple, packed, single) in PROCESSORS.items():
        machine = binding.Target.from_triple(triple).create_target_machine(processor, codemodel="small")
        module = binding.parse_assembly(uncached.inspect_llvm(kernel.signatures[0]))
        module.triple, module.data_layout = triple, str(machine.target_data)
        code = machine.emit_assembly(module)
        counts.append(f"{len(re.findall(packed, code))}, {len(re.findall(single, code))}")
    print(f"| `{kernel.__name__}` | {' | '.join(counts)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--ghz", type=float, required=True, help="the clock rate under load")
    arguments = parser.parse_args()
    X = Evaluator.from_file(arguments.corpus).train
    print("| Kernel | K | Cycles | Arithmetic | Traffic | Over the larger bound |\n|---|--:|--:|--:|--:|--:|")
    with ThreadPool(1) as thread_pool:
        for topic_count in (20, 100, 200):
            print_cycles(X, topic_count, arguments.ghz, thread_pool)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    print(f"\n| Vector and scalar float instructions | {' | '.join(PROCESSORS)} |\n|---|{'--:|' * len(PROCESSORS)}")
    for kernel in (cvb0.update_cells, factors.add_gradients):
        print_instructions(kernel)


if __name__ == "__main__":
    main()
