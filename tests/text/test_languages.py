import json
import unicodedata
from itertools import product

import pytest

from topicdice import LDA, InputError, TopicModel, Vectorizer

ENGLISH = [
    f"The {noun} was in the {location} and then we saw that it would {verb}"
    for noun, location, verb in product(["plant", "hat", "fox"], ["war", "garden", "shed"], ["die", "grow", "fade"])
]
GERMAN = [
    f"Die {noun} war nicht in dem {location} und ich hat{suffix} sie auch noch"
    for noun, location, suffix in product(["Lampe", "Pflanze"], ["Keller", "Zimmer"], ["", "te"])
]


def list_words(vectorizer, text):
    return sorted(vectorizer.get_feature_names_out()[vectorizer.transform([text]).indices])


def test_each_document_loses_the_stop_words_of_its_own_language():
    vectorizer = Vectorizer()
    counts = vectorizer.fit_transform(ENGLISH + GERMAN)
    restored = Vectorizer.from_json(json.loads(json.dumps(vectorizer.to_json())))
    assert restored.languages_ == ("en", "de")
    assert (restored.transform(ENGLISH + GERMAN) != counts).nnz == 0
    assert list_words(restored, GERMAN[0]) == ["keller", "lampe"]
    assert list_words(restored, "The hat would die in the war") == ["die", "hat", "war"]


def test_main_language_is_the_prior_for_a_short_document():
    assert list_words(Vectorizer().fit(ENGLISH + GERMAN), "plant die") == ["die", "plant"]
    german_corpus = [f"{text} {row}" for row in range(9) for text in GERMAN] + ENGLISH
    assert list_words(Vectorizer().fit(german_corpus), "die Lampe") == ["lampe"]


def test_portuguese_no_is_not_a_negator():
    portuguese = [f"Eu não sei se ela está no {noun} com os meus" for noun in ("carro", "quarto", "jardim")] * 2
    vectorizer = Vectorizer().fit([*ENGLISH, *portuguese, "There is no shed", "We have no shed"])
    assert [word for word in vectorizer.vocabulary_ if "_" in word] == ["no_shed"]


@pytest.mark.parametrize(
    ("language", "spellings"),
    [
        ("ar", ["مكتبة", "مَكْتَبَة", "مكتـــبه", "المكتبة", "والمكتبة"]),
        ("ar", ["أسنان", "اسنان"]),
        ("fa", ["کتابی", "كتابي"]),
        ("he", ["שלחן", "שֻׁלְחָן"]),
        ("hi", ["बाज़ार", "बा\u095bार", "बाजार"]),
        ("hi", ["हिंदी", "हिन्दी"]),
        ("hi", ["गाँव", "गांव"]),
        ("ml", ["മീൻ", "മീന്\u200d"]),
        ("tr", ["ışık", "IŞIK", "Işık"]),
        ("tr", ["istanbul", "İSTANBUL", "İstanbul'da", "İstanbul".lower()]),
        ("tr", ["kırmızı", "KIRMIZI"]),
        ("vi", ["thủy", "thuỷ", unicodedata.normalize("NFD", "THUỶ")]),
        ("de", ["fußball", "FUSSBALL"]),
    ],
)
def test_spellings_are_one_word(language, spellings):
    assert Vectorizer(language=language).fit_transform(spellings).toarray().tolist() == [[1]] * len(spellings)


def test_turkish_dotless_i_distinguishes_words_but_not_in_english():
    assert set(Vectorizer(language="tr").fit(["SINIR ağır", "SİNİR"]).vocabulary_) == {"sınır", "sinir", "ağır"}
    assert "iran" in Vectorizer().fit(["Erdoğan spoke of Iran"]).vocabulary_


def test_vietnamese_syllables_are_joined():
    texts = [
        "Thư viện này rất yên tĩnh và có nhiều sách",
        "Tôi đã đến thư viện nhưng không tìm được máy tính",
        "Máy tính của họ thì vẫn còn trong phòng",
    ]
    vectorizer = Vectorizer().fit(texts)
    assert vectorizer.language_ == "vi"
    assert {"thư_viện", "máy_tính"} <= set(vectorizer.vocabulary_)
    assert not {"và", "của", "không", "viện"} & set(vectorizer.vocabulary_)


SEGMENTED_TEXTS = [
    ("unidic", "ja", "図書館で古い地図を読みました。地図は古かったです。", {"図書館", "古い", "地図", "読む"}),
    ("kiwi", "ko", "도서관이 넓어서 도서관에서 책을 읽었어요", {"도서관", "넓다", "책", "읽다"}),
    ("icu", "th", "ฉันชอบกาแฟและน้ำตาลมากครับ", {"ชอบ", "กาแฟ", "น้ำตาล"}),
]


@pytest.mark.parametrize(("name", "language", "text", "expected"), SEGMENTED_TEXTS)
@pytest.mark.segmenters
def test_segments_alone_and_in_a_mixed_corpus(require_segmenter, name, language, text, expected):
    require_segmenter(name)
    vectorizer = Vectorizer().fit([text])
    assert (vectorizer.language_, set(vectorizer.vocabulary_)) == (language, expected)
    vectorizer = Vectorizer().fit([*ENGLISH, f"{text} 1", f"{text} 2"])
    assert (vectorizer.languages_, set(list_words(vectorizer, text))) == (("en", language), expected)


@pytest.mark.parametrize(("name", "language", "text", "expected"), SEGMENTED_TEXTS)
def test_missing_extra_gets_the_install_command(without_segmenters, name, language, text, expected):
    for options in ({}, {"language": language}):
        with pytest.raises(InputError, match=rf"pip install '\.\[{language}\]'"):
            Vectorizer(**options).fit([*ENGLISH, *(f"{text} {row}" for row in range(9))])
    assert Vectorizer().fit([*ENGLISH, text[:6]]).languages_ == ("en",)


def test_saved_model_requires_its_segmenter_only_for_that_script(without_segmenters):
    stored = Vectorizer().fit(ENGLISH).to_json()
    stored["rules"]["segmenters"] = [["kiwi", "[가-힣]+"]]
    vectorizer = Vectorizer.from_json(stored)
    assert list_words(vectorizer, "fox") == ["fox"]
    with pytest.raises(InputError, match=r"topicdice\[ko\]"):
        vectorizer.transform(["도서관"])


def test_tibetan_requires_token_lists():
    with pytest.raises(InputError, match=r"Tibetan.*token lists"):
        Vectorizer().fit(["དཔེ་མཛོད་ཁང་ཆེན་པོ"])


def test_summary_names_only_detected_languages():
    assert "; languages en, de." in str(TopicModel(LDA(2, random_state=0)).fit(ENGLISH + GERMAN).summary_)
    welsh = ["Mae'r llyfrgell ynghau heddiw oherwydd yr eira", "Roedd ffenestri'r llyfrgell wedi torri ddoe"]
    model = TopicModel(LDA(2, random_state=0)).fit(welsh)
    assert model.vectorizer_.language_ == "und" and "; language not detected." in str(model.summary_)
