import copy
import io

import matplotlib
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import topicdice as td


@pytest.fixture(autouse=True)
def headless_backend():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_yticklabels()]


def test_plots_top_words(model):
    figure = copy.deepcopy(model).rename({2: r"$\nonsense{ costs $5"}).plot_words([2, 0], n=4)
    figure.savefig(io.BytesIO())  # raises if the name is parsed as mathtext
    assert [get_tick_labels(axis) for axis in figure.axes] == [model.top_words(4)[2], model.top_words(4)[0]]
    assert figure.axes[1].patches[0].get_width() == model.components_[0].max()


def test_plots_trends_and_groups(model, topic_indices):
    k = topic_indices["tools"]
    [axis] = model.plot_trends("year", k).axes
    assert_allclose(axis.lines[0].get_ydata(), model.shares_by("year").filter(topic=k)["share"], atol=1e-4)
    assert get_tick_labels(model.plot_trends("shop").axes[k])[0] == "north"


def test_plots_selection_scores(model, rows):
    choice = model.choose(rows, [2, 3, 5])
    axis = td.TopicModel().plot_choice(choice).axes[0]
    assert axis.lines[0].get_xydata().tolist() == [[trial.topics, trial.perplexity] for trial in choice.trials]
    assert axis.lines[1].get_xdata()[0] == choice.recommended


def test_uses_fallback_font_for_chinese(chinese_model, missing_program_handler):
    initial_fonts = list(matplotlib.rcParams["font.family"])
    try:
        figure = chinese_model.plot_words()
    except UserWarning as warning:
        missing_program_handler(str(warning))
    figure.savefig(io.BytesIO())  # a missing glyph emits a warning, which pytest raises
    assert get_tick_labels(figure.axes[0]) == chinese_model.top_words(10)[0]
    assert matplotlib.rcParams["font.family"] == initial_fonts


def test_rejects_invalid_arguments(model):
    for topics in (3, [], ["fruit"], -1):
        with pytest.raises(td.InputError, match="from 0 to 2"):
            model.plot_words(topics)
    with pytest.raises(td.InputError, match="result of choose"):
        model.plot_choice()
