import numpy as np
import pytest

import topicdice as td
from topicdice.cli.display import print_topics
from topicdice.core.flag_names import is_noise


def test_noise_flags_appear_in_every_topic_listing(tmp_path, capsys):
    rng, words = np.random.default_rng(0), [f"w{a}{b}x" for a in "bcdfghjklm" for b in "aeioubcdfg"]
    texts = [" ".join(rng.choice(words, 6)) for _ in range(150)]
    with pytest.warns(UserWarning, match="too small or too uniform for that many; try n_components 2"):
        model = td.TopicModel(td.LDA(6, random_state=0)).fit(texts)
    model.write(tmp_path / "out")
    loaded, noise_count = td.load(tmp_path / "out"), sum(map(is_noise, model.topics_.flags))
    assert noise_count >= 5 and loaded.topics_.flags == model.topics_.flags
    assert [topic["flags"] for topic in loaded.evaluate(texts[:20]).topics] == model.topics_.flags
    assert (tmp_path / "out" / "topics.csv").read_text("utf-8").count("noise:") == noise_count
    assert loaded._repr_html_().count("Probably noise") == noise_count and "Try 2." in model.report()
    assert "很可能是噪声" in model.report(language="zh")
    loaded.topics_.stability = [1.0] * 6
    print_topics(loaded.topics_)
    output = capsys.readouterr().out
    assert output.count("[noise:") == noise_count and output.count("100%") == 6 - noise_count
