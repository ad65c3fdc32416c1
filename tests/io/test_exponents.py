import pytest

from topicdice.io.readers.counts import read_counts
from topicdice.io.readers.long_tables import read_long_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4E+00", "2.500E+03", "1.5E+01"], [4, 2500, 15]),
        (["4e0", "2,500E+03", "7"], [4, 2500, 7]),
        (["2.500E+03", "1.250E+003"], [2500, 1250]),
        (["1e+05", "25e-1"], [100_000, 2.5]),
    ],
)
def test_a_count_column_may_use_exponents(cells, expected, tmp_path):
    (tmp_path / "a.csv").write_text("user;item;count\n" + "".join(f"u;i;{cell}\n" for cell in cells))
    assert read_long_table(tmp_path / "a.csv", ["user", "item"]).counts.tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        "%%MatrixMarket matrix coordinate integer general\n1 2 2\n1 1 2e+05\n1 2 1.5E+01\n",
        "%%MatrixMarket matrix array INTEGER general\n1 2\n2e+05\n1.5E+01\n",
        "1\n2\n2\n1 1 2e+05\n1 2 1.5E+01\n",
        "2 0:2e+05 1:1.5E+01\n",
    ],
)
def test_a_counts_file_may_use_exponents(content, tmp_path):
    (tmp_path / "counts.txt").write_text(content)
    assert read_counts(tmp_path / "counts.txt").matrix.toarray().tolist() == [[200_000, 15]]
