"""Every model on one corpus, for docs/models.md: a table of held-out perplexity, and a figure of overfitting.

python benchmarks/model_comparison.py CORPUS --topics 100 --figure docs/overfitting.svg
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from evaluator import Evaluator
from sklearn.base import clone

import topicdice as td

PASSES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100)
COLORS = ("#d55e00", "#0072b2", "#009e73")


def print_table(evaluator: Evaluator, topic_count: int) -> None:
    models = {
        "Unigram": td.Unigram(),
        "Bayesian unigram": td.BayesianUnigram(),
        "Mixture of unigrams": td.UnigramMixture(topic_count),
        "PLSA, plain EM": td.PLSA(topic_count, inverse_temperature=1, smoothing=0),
        "PLSA, default": td.PLSA(topic_count),
        "LDA, variational": td.LDA(topic_count, method="variational"),
        "LDA, Gibbs sampling": td.LDA(topic_count, method="gibbs"),
        "LDA, CVB0 (the default)": td.LDA(topic_count),
    }
    print("| Model | Held-out perplexity |\n|---|--:|")
    for name, model in models.items():
        if hasattr(model, "random_state"):
            model.random_state = 0
        print(f"| {name} | {model.fit(evaluator.train).perplexity(evaluator.observed + evaluator.held_out):,.0f} |")


def draw_curves(evaluator: Evaluator, topic_count: int, path: Path) -> None:
    models = {
        "PLSA, plain EM": td.PLSA(topic_count, inverse_temperature=1, smoothing=0),
        "PLSA, tempered and smoothed": td.PLSA(topic_count, inverse_temperature=0.81),
        "LDA": td.LDA(topic_count),
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": 0, "axes.spines.right": 0})
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for (name, model), color, marker in zip(models.items(), COLORS, "osD", strict=True):
        fits = [clone(model).set_params(max_iter=n, tol=0, random_state=0).fit(evaluator.train) for n in PASSES]
        style = {"color": color, "marker": marker, "markersize": 3, "label": name}
        left.plot(
            PASSES, [evaluator.score_training_perplexity(fit.components_, fit.doc_topic_) for fit in fits], **style
        )
        right.plot(PASSES, [fit.perplexity(evaluator.observed + evaluator.held_out) for fit in fits], **style)
    left.set(title="Training documents", xlabel="Passes", ylabel="Perplexity (lower is better)", xscale="log")
    right.set(title="Held-out documents", xlabel="Passes", xscale="log")
    left.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--topics", type=int, default=100)
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    evaluator = Evaluator.from_file(arguments.corpus)
    print_table(evaluator, arguments.topics)
    if arguments.figure:
        draw_curves(evaluator, arguments.topics, arguments.figure)


if __name__ == "__main__":
    main()
