import pytest

from topicdice.core.errors import InputError
from topicdice.io.readers.taxonomy import build_taxonomy, format_labels, parse_categories
from topicdice.io.readers.taxonomy_files import read_taxonomy

NAMES = ["(all)", "comp", "comp/sys", "comp/sys/mac", "comp/sys/pc", "comp/misc", "rec", "rec/misc"]
PATHS = ["comp/sys/mac", "comp/sys/pc", "comp/misc", "rec/misc"]


@pytest.mark.parametrize(
    "tree",
    [
        PATHS,
        {"comp": {"sys": ["mac", "pc"], "misc": None}, "rec": {"misc": {}}},
        {"comp": [{"sys": {"pc", "mac"}}, "misc"], "rec": "misc"},
        {"comp": ["sys", "misc"], "sys": ["mac", "pc"], "rec": ["misc"]},
        {"sys": "comp", "mac": "sys", "pc": "Sys", "comp/misc": None, "rec/misc": None},
        ["comp > sys > mac", " comp / sys / pc/", "comp\\misc", "rec／misc"],
        ["comp>sys->mac", "comp::sys::pc", "comp » misc", "rec＞misc"],
        ["comp.sys.mac", "Comp.sys.pc.", "comp.misc", "rec.misc"],
    ],
)
def test_taxonomy_notations_yield_equal_trees(tree):
    assert build_taxonomy(parse_categories(tree), []).names == NAMES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "# mine\ncomp/sys/mac\r\ncomp/sys/pc\n\ncomp/misc\nrec/misc"),
        ("t.md", "```\n- comp\n  - sys\n    - mac\n    - pc\n  - misc\n- rec\n\t- misc\n```"),
        ("t.json", '{"comp": {"sys": ["mac", "pc"], "misc": []}, "rec": ["misc"]}'),
        ("t.csv", "category,parent\ncomp,\nsys,comp\nmac,sys\npc,sys\nmisc,comp\nmisc,rec\n"),
        ("t.csv", "My tree\n\nParent;Name\ncomp;sys\nsys;mac\nsys;pc\n;\ncomp;misc\nrec;misc\n"),
        ("t.csv", "Level 1,Level 2,Level 3\ncomp,sys,mac\n,,pc\n,misc,\nrec,misc,\n"),
        ("t.csv", "note,level2,level1,level3\nok,sys,comp,mac\nok,sys,comp.,pc\nok,misc,comp,\nok,misc,rec,\n"),
        ("t.csv", "note,name,parent\nok,sys,comp\nok,mac,sys\nok,pc,sys\nok,misc,comp\nok,misc,rec\n"),
        ("t.csv", "comp,,\n,sys,\n,,mac\n,,pc\n,misc,\nrec,,\n,misc,\n"),
        ("t.tsv", "comp\tsys\tmac\ncomp\tsys\tpc\ncomp\tmisc\t\nrec\tmisc\t\n"),
        ("t.csv", "Path\ncomp/sys/mac\ncomp/sys/pc\ncomp/misc\nrec/misc\n"),
    ],
)
def test_taxonomy_file_formats_yield_equal_trees(name, text, tmp_path):
    (tmp_path / name).write_text(text, "utf-8-sig")
    assert build_taxonomy(parse_categories(read_taxonomy(tmp_path / name)), []).names == NAMES


def test_builds_tree_from_labels_ignoring_case_and_spacing():
    labels = format_labels(["Rec/Golf", "rec / golf", "Rec/Golf", None, float("nan"), "N/A", "Rec", 7.0])
    taxonomy = build_taxonomy(None, labels)
    assert taxonomy.names == ["(all)", "7", "Rec", "Rec/Golf", "Rec/(other)"]
    assert taxonomy.labels == ["7", "Rec/Golf", "Rec"]
    assert taxonomy.leaves.tolist() == [1, 1, 1, -1, -1, -1, 2, 0]


@pytest.mark.parametrize(
    "labels",
    [
        ["U.S.", "U.K.", "U.S.A"],
        ["3.5", "3.0", "10.5", "10.6"],
        ["v1.2", "v1.3", "No.1", "No.2"],
        ["Node.js", "Vue.js", "Node"],
        ["St. Louis", "St. Paul"],
        [">50K", "<=50K", "age>30"],
    ],
    ids=str,
)
def test_non_path_punctuation_does_not_split_labels(labels):
    assert sorted(build_taxonomy(None, labels).names[1:]) == sorted(labels)


def test_parses_dotted_labels_as_paths():
    labels = ["comp.windows.x", "comp.sys.3b1", "alt.atheism", "U.S.", "web/node.js"]
    taxonomy = build_taxonomy(None, labels)
    leaves = [taxonomy.names[node] for node in taxonomy.shape.leaves[taxonomy.leaves]]
    assert leaves == ["comp/windows/x", "comp/sys/3b1", "alt/atheism", "U.S.", "web/node.js"]
    for tree in (PATHS, [path.replace("/", ".") for path in PATHS]):
        assert build_taxonomy(parse_categories(tree), ["comp.sys.pc", "sys.mac", "rec/misc"]).leaves.tolist() == [
            1,
            0,
            3,
        ]


def test_resolves_label_by_unique_suffix_or_raises():
    categories = parse_categories(PATHS)
    assert build_taxonomy(categories, ["PC", "sys/mac", "rec/misc"]).leaves.tolist() == [1, 0, 3]
    with pytest.raises(InputError, match="'misc' of document 2 could be comp/misc or rec/misc"):
        build_taxonomy(categories, ["pc", "misc"])
    with pytest.raises(InputError, match=r"'comp/sys/max' of document 3 is not in .* to 'comp/sys/mac'"):
        build_taxonomy(categories, ["pc", "", "comp/sys/max"])
    with pytest.raises(InputError, match="Document 2 has the labels"):
        format_labels(["pc", ["pc", "mac"]])


def build_nested_tree(depth, width):
    tree = None
    for _ in range(depth):
        tree = dict.fromkeys("abc"[:width], tree)
    return tree


CYCLIC_TREE: dict = {"comp": {}}
CYCLIC_TREE["comp"]["sys"] = CYCLIC_TREE


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (CYCLIC_TREE, "cycle, comp > sys"),
        ({"top": ["a"], "a": ["b"], "b": ["c"], "c": ["a"]}, "cycle, (a > b > c > a|b > c > a > b|c > a > b > c)"),
        ({"a": "a"}, "cycle, a > a"),
        ({"a": ["c"], "b": ["c"], "c": ["d"]}, "'c' has 2 parents"),
        (build_nested_tree(5000, 1), "over 16 levels"),
        ({str(n): [str(n + 1)] for n in range(5000)}, "over 16 levels"),
        (build_nested_tree(16, 3), "2,000 nodes"),
        ({}, "no categories"),
    ],
    ids=range(8),
)
def test_rejects_invalid_taxonomy(tree, message):
    with pytest.raises(InputError, match=message):
        parse_categories(tree)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "child,parent\na,b\nb,a\n", r"t\.csv.*cycle"),
        ("t.csv", "id,name,parent\n1,comp,\n2,sys,1\n", "two columns"),
        ("t.json", '{"a":\n[}', r"Line 2 of .*t\.json"),
        ("t.json", "[" * 10**5, "too deeply"),
        ("t.txt", "\n", "no categories"),
    ],
    ids=range(5),
)
def test_rejects_invalid_taxonomy_file(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_taxonomy(tmp_path / name)
