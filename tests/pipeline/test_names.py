import csv
import io

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import topicdice as td
from topicdice.cli import main
from topicdice.io.readers.seeds import read_seed_words


def read_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


@pytest.fixture
def frame(text_factory):
    return pl.DataFrame({"text": text_factory("fruit", "tools", "birds"), "stars": [1, 2, 3, 4] * 30})


@pytest.fixture
def model(frame):
    return td.TopicModel(td.LDA(3, random_state=0)).fit(frame, by="stars")


def write_names_file(model, directory, names, **dialect):
    model.write(directory)
    rows = [row | {"name": names.get(int(row["topic"]), row["name"])} for row in read_rows(directory / "topics.csv")]
    with (directory / "names.csv").open("w", encoding=dialect.pop("encoding", "utf-8"), newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows[::-1])
    return directory / "names.csv"


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";"}, {"delimiter": "\t", "encoding": "utf-16"}])
def test_edited_names_are_saved_and_displayed_with_topic_indices(model, frame, tmp_path, capsys, dialect):
    names = write_names_file(model, tmp_path, {0: "'=Fees", 2: "物流"}, **dialect)
    assert main(["topics", str(tmp_path), "--names", str(names)]) == 0
    assert "[物流]" in capsys.readouterr().out.splitlines()[3]
    renamed_model = td.load(tmp_path)
    assert renamed_model.topics_.names == ["=Fees", model.topics_.names[1], "物流"]
    assert_array_equal(renamed_model.transform(frame), model.doc_topic_)

    renamed_model.write_transform(frame, tmp_path / "new.csv")
    pairs = {(row["topic"], row["name"]) for row in read_rows(tmp_path / "new.csv")}
    assert pairs == {("0", "'=Fees"), ("1", model.topics_.names[1]), ("2", "物流")}
    assert "[物流]" in str(renamed_model.evaluate(frame))


def test_rename_accepts_workbook_and_ignores_stale_default_names(model, tmp_path):
    model.write(tmp_path, excel=True)
    workbook = openpyxl.load_workbook(tmp_path / "results.xlsx")
    workbook["Topics"]["B2"] = "Typed"
    workbook.save(tmp_path / "results.xlsx")
    assert model.rename(tmp_path / "results.xlsx").rename(tmp_path / "topics.csv").topics_.renamed_indices == [0]


def test_reads_seed_words_from_multiline_cell(tmp_path):
    (tmp_path / "seeds.csv").write_text('```csv\ntopic,words\nsport,"goal\nteam\nice\xa0rink"\nfood,rice\n```', "utf-8")
    assert read_seed_words(tmp_path / "seeds.csv") == {"sport": ["goal", "team", "ice rink"], "food": ["rice"]}


def test_rejects_seed_file_with_one_topic_per_column(tmp_path):
    (tmp_path / "seeds.csv").write_text("Space,Hockey\nnasa,puck\norbit,team\n")
    with pytest.raises(td.InputError, match="a topic in each column"):
        read_seed_words(tmp_path / "seeds.csv")


def test_topics_with_same_name_are_summed(model):
    unmerged = model.shares_by("stars")
    model.rename({0: "Things", 2: "things "})
    merged = model.shares_by("stars")
    assert merged["topics"].to_list() == ["0 + 2", "1"] * 4
    assert_allclose(merged["share"][::2], unmerged["share"][::3] + unmerged["share"][2::3])
    assert model.means_by_topic("stars")["topic"].to_list() == [0, 1]
    assert model.regress("stars").coefficients["name"].to_list()[:2] == ["Things"] * 2
    assert model.rename({0: "", 2: ""}).shares_by("stars").equals(unmerged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("topic,name\n7,x\n", "end at 2"),
        ("topic,name\n0,x\n0,y\n", "two names"),
        ("topic,name\n0,??\n", "CSV UTF-8"),
        ("topic,name\nfirst,x\n", "topic's number"),
        ("id,text\n0,x\n", "columns topic and name"),
        ("topic,name,words\n0,x,court judge law\n", "another model"),
        (f"topic,name\n0,{'x' * 201}\n", "at most 200"),
    ],
)
def test_invalid_names_file_does_not_modify_model(model, tmp_path, capsys, content, message):
    model.save(tmp_path / "m")
    initial_bytes = (tmp_path / "m").read_bytes()
    (tmp_path / "names.csv").write_text(content)
    assert main(["topics", str(tmp_path / "m"), "--names", str(tmp_path / "names.csv")]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "m").read_bytes() == initial_bytes


@pytest.mark.parametrize(
    "content",
    [
        "sport goal team\nfood rice\n",
        "sport: goal team\n\nfood: rice",
        "sport：goal、team\r\nfood：rice\r\n",
        "\ufeffMy seeds,,\nTopic,Word 1,Word 2\nsport,goal,team\n,,\nfood,rice,\n",
        'name;words\nsport;"goal, team"\nfood;rice\n',
        "sport - goal,\n   team\nfood - rice\n",
        "主题,关键词\nsport,goal team\nfood,rice\n",
        'Keywords,Theme,Remarks\n"goal, team",sport,to check\nrice,food,\n',
        "# steering\nsport\tgoal\nfood\trice\nSport\tteam\n",
    ],
)
def test_reads_seed_words_in_each_supported_syntax(tmp_path, content):
    (tmp_path / "seeds.txt").write_bytes(content.encode())
    assert read_seed_words(tmp_path / "seeds.txt") == {"sport": ["goal", "team"], "food": ["rice"]}


@pytest.mark.parametrize("model_name", ["lda", "plsa"])
def test_seed_file_sets_topic_indices_and_names(frame, tmp_path, capsys, topic_labeler, model_name):
    frame.write_csv(tmp_path / "a.csv")
    (tmp_path / "seeds.txt").write_text("Wild life: Eagle, zzyzx\nDIY: hammer\n")
    arguments = [tmp_path / "a.csv", "--out", tmp_path, "--topics", 3, "--seed-words", tmp_path / "seeds.txt"]
    assert main(["fit", *map(str, arguments), "--model", model_name]) == 0
    assert "'zzyzx'" in capsys.readouterr().err
    model = td.load(tmp_path)
    assert (topic_labeler(model), model.topics_.names[:2]) == (["birds", "tools", "fruit"], ["Wild life", "DIY"])
    with pytest.warns(UserWarning, match="zzyzx"):  # seed_words is stored as strings, so a refit resolves it again
        assert topic_labeler(model.fit(np.array(frame["text"])[::-1]))[:2] == ["birds", "tools"]
