import pytest

from topicdice.core.errors import InputError

ENGLISH_LINES = "the parcel was late again\n" * 40


@pytest.mark.parametrize("options", [{}, {"encoding": "gbk"}, {"encoding": "cp936"}])
def test_code_page_936_includes_the_euro_sign(read_content, options):
    content = "电池很耐用，充电也快，价格20".encode("gbk") + b"\x80\n"
    assert read_content("a.txt", content, **options).texts == ["电池很耐用，充电也快，价格20€"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp950", "電池很耐用，充電也快，價格20€"),
        ("big5hkscs", "電池很耐用，充電也快，佢哋話好"),
        ("gbk", "1,北京,late\n2,上海,wet"),
        ("cp932", "配達が遅くて箱が濡れていました"),
        ("cp949", "배송이 늦고 상자가 젖었어요"),
        ("cp1251", "посылка пришла поздно"),
        ("cp1250", "świetna jakość, późna przesyłka"),
        ("cp1254", "kargo geç geldi, kutu ıslaktı ve şarj çalışmadı, değil"),
        ("cp1252", "it cost £5"),
        ("cp1252", "a naïve design"),
        ("utf-16-be", "très bon"),
    ],
)
def test_encoding_is_detected_from_one_line(read_content, encoding, text):
    assert read_content("a.md", (ENGLISH_LINES + text).encode(encoding)).texts == [ENGLISH_LINES + text]


def test_ambiguous_encoding_requires_the_option(read_content):
    content = (ENGLISH_LINES + "byłe").encode("cp1250")
    with pytest.raises(InputError, match=r"could be .* or cp1252; set encoding"):
        read_content("a.txt", content)
    assert read_content("a.txt", content, encoding="cp1250").texts[-1] == "byłe"
