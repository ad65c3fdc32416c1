import pytest

from topicdice.report.masking import MASK, mask_labels, mask_text

IDENTIFIERS = [
    *("ana.o'neil+shop@mail.example.co.uk", "ａｎａ＠ｅｘａｍｐｌｅ．ｃｏｍ", "josé@example.es", "ana%40example.com"),
    *("ana [at] example [dot] org", "ana at example dot com", "ana @ example.com", "88991234@qq。com"),
    *("(202) 555-0143", "202.555.0143", "+1 202 555 0143", "555-0143", "1-800-555-0100", "202–555–0143"),
    *("+44 (0)20 7946 0958", "07700 900123", "07700900000", "06.39.98.12.34", "06 39 98 12 34", "030/2312 5678"),
    *("13912345678", "139 1234 5678", "139-2019-2020", "１３９１２３４５６７８", "+86 13900000000", "010-62345678"),
    *("（010）62345678", "400-820-1234", "9123 4567", "1 3 9 1 2 3 4 5 6 7 8", "٠٥٠١٢٣٤٥٦٧"),
    *("5555 5555 5555 4444", "5555-5555-5555-4444", "5555555555554444", "3782 822463 10005", "4000 2019 2020 0002"),
    *("6222 0212 3456 7890 123", "DE89 3704 0044 0532 0130 00", "gb82west12345698765432", "NL91 ABNA 0417 1643 00"),
    *("FR14 2004 1010 0505 0001 3M02 606", "078-05-1120", "078 05 1120", "11010519491231002X", "110105 19491231 002X"),
    *("110105 1949 1231 0021", "QQ 12 34 56 C", "A123456(3)", "A123456789", "S1234567D", "12345678Z", "ABCDE1234F"),
    *("123.456.789-09", "RSSMRA85T10A562S", "2345 6789 0123", "900101-1234567", "1 85 05 78 006 084 36"),
]
OTHER_NUMBERS = [
    *(
        "1999",
        "1914-1918",
        "2019–2024",
        "2019 - 2020",
        "2019/20",
        "2018 2019 2020 2021",
        "(1990-2000)",
        "2024年3月15日",
    ),
    *(
        "2024-03-15",
        "15.03.2024",
        "3/15/2024",
        "20240315",
        "2024-03-15 10:30:45",
        "2024-01-01 – 2024-03-31",
        "2024-W07",
    ),
    *("$1,299.99", "€ 1 234 567", "1.234.567,89 €", "￥12345678", "12345678元", "1,234,567,890", "1234567.89"),
    *("10000-20000", "500-1000", "25000000", "3.14159265", "12.5% 13.5% 14.5%", "1 2 3 4 5 6 7 8 9 10", "v10.2.1"),
    *("978-0-306-40615-7", "123e4567-e89b-12d3-a456-426614174000", "3 @ 4.50", "@handle", "look at example.com"),
    *("export_20240315_103045", "2024-01 – 2024-06", "2024-03-15T10:30:45", "19.99 29.99 39.99"),
]


@pytest.mark.parametrize("template", ["Use {} and wait.", "请用{}联系", "{}", "in 2021, {}."])
def test_identifiers_are_masked_completely(template):
    assert {value: mask_text(template.format(value)) for value in IDENTIFIERS} == dict.fromkeys(
        IDENTIFIERS, template.format(MASK)
    )


@pytest.mark.parametrize("template", ["It was {} then.", "大约{}左右", "{}"])
def test_years_dates_and_amounts_are_unchanged(template):
    texts = [template.format(value) for value in OTHER_NUMBERS]
    assert list(map(mask_text, texts)) == texts


def test_adjacent_year_date_and_price_are_unchanged():
    assert mask_text("since 2019 202-555-0143 2024-03-15 $40") == f"since 2019 {MASK} 2024-03-15 $40"
    assert mask_text("paid $40 5555 5555 5555 4444").endswith(MASK)


def test_a_cue_word_masks_a_short_number():
    assert mask_text("电话：6234567, total 6234567") == f"电话：{MASK}, total 6234567"


def test_an_identifier_is_masked_at_every_cut_position():
    for value in IDENTIFIERS:
        for index in range(1, len(value)):
            assert mask_text(f"see {value[:index]}", after=f"{value[index:]} now") == f"see {MASK}"
            assert mask_text(f"{value[index:]} now", before=f"see {value[:index]}") == f"{MASK} now"


def test_masked_labels_remain_unique():
    assert mask_labels(["a@example.com", "north", "b@example.com"]) == [f"{MASK} #1", "north", f"{MASK} #2"]
