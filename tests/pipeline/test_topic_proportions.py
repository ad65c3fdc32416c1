import numpy as np
import openpyxl
import pytest

import topicdice as td

THEMES = ["kettle lid boil spout handle steam", "courier parcel van depot doorstep tracking"]


def read_topic_proportions(path):
    return [row[2] for row in openpyxl.load_workbook(path)["Topics"].iter_rows(min_row=2, values_only=True)]


@pytest.mark.parametrize("estimator_class", [td.LDA, td.GraphMixture])
def test_workbooks_and_evaluation_report_the_mean_over_documents(estimator_class, tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(THEMES[row % 2].split(), 12)) for row in range(40)] + ["overpriced"] * 60
    model = td.TopicModel(estimator_class(3, random_state=0)).fit(texts)
    expected = pytest.approx(model.topics_.shares.tolist(), abs=1e-4)
    assert model.topics_.shares.max() == pytest.approx(0.6, abs=0.03)
    assert [topic["share"] for topic in model.evaluate(texts).topics] == expected
    model.write(tmp_path, excel=True)
    assert read_topic_proportions(tmp_path / "results.xlsx") == expected
    model.write_transform(texts, tmp_path / "transformed.xlsx")
    assert read_topic_proportions(tmp_path / "transformed.xlsx") == expected
