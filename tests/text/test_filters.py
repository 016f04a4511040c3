import pytest
from hypothesis import given, strategies
from sacremoses import MosesTokenizer

from g2tk.text.lemmas import Lemmatizer
from g2tk.text.normalize import build_normalizer
from g2tk.text.tokenize import build_detokenizer, build_tokenizer
from tests.helpers import any_line, compute_match_rate, join_lines, read_file_lines, run_g2tk

GLOSSES = (
    "$GEST-OFF^ __ON__ IX-1p X-IT fs-JOHN neg-HABEN $NUM-EINER1A:2d* E+R+Z #JOB $ALPHA1:R-#* BOOK++ "
    "TISCH-$KANDIDAT-ABC01^* $ALPHA1:A-? (2h)SWIM (flat-B)OPEN/SHUT AÑO++ ÉTÉ* ДОМ+ i:(1h)SHOW++:j/k ns-#NY "
    """DCL:B"flat,_wide_shelf"+ 5"isn't_it?" (2h)alt.KNIT WARM^COLD TEN+'S WHO(wh) "shrug" part:neg haus1^ book++"""
)
numbers = strategies.from_regex(
    r"[-+−–±]?[$€]?([0-9]{0,3}[.,])?[0-9]{1,3}(([-–:/])[0-9]{2})?(%|‰|kg)?", fullmatch=True
).filter(lambda number: "$," not in number and "€," not in number)
addresses = strategies.from_regex(
    r"(https://|www\.)[A-Za-z]{2,6}\.org(/[A-Za-z0-9_~%=&-]{1,5}){0,2}(/|_\(Ab\)|\?q=1)?"
    r"|[A-Za-z]{1,5}([._+-][a-z0-9]{1,4})?@[A-Za-z]{2,5}\.de|@[a-z]{2,5}_?",
    fullmatch=True,
)
names = strategies.from_regex(r"(Mc|O'|i)?[QXZ][aeiouyä][qxzv]{2}[aiou](s|n|m|e|en|er)?(-Qiwo[sn])?", fullmatch=True)
brackets = strategies.sampled_from([("", ""), ("", "."), ("", ","), ("(", ")"), ("„", "“!")])
FILTERS = [
    ["normalize", "--lowercase", "--umlauts", "--strip-punctuation"],
    ["tokenize", "--lang", "de"],
    ["detokenize", "--lang", "de"],
    ["lemmatize", "--lang", "de"],
    ["augment", "pseudo-gloss", "--lang", "de"],
    ["bpe", "undo"],
]


@pytest.mark.parametrize("command", FILTERS, ids=lambda command: command[0])
def test_empty_lines_are_preserved(command):
    assert [bool(line) for line in run_g2tk(*command, stdin="Haus\n\nBaum\n").lines] == [True, False, True]


@pytest.mark.parametrize(
    ("flags", "line", "expected"),
    [
        ("--lowercase --umlauts", "Über die STRAßE", "ueber die strasse"),
        ("--umlauts", "Über ÜBER groß neg-SCHÖN Öl-TANK", "Ueber UEBER gross neg-SCHOEN Oel-TANK"),
        ("--strip-punctuation", "„Ja“, sagt's – 3,5 Grad.", "Ja sagt's 3,5 Grad"),
        ("--strip-punctuation", GLOSSES + " .", GLOSSES),
        (
            "--gloss dgs",
            "SCHÖN1A $NUM-EINER1A:2d NULL4 $GEST-OFF^ $PROD*",
            "SCHÖN $NUM-EINER NULL $GEST-OFF $PROD",
        ),
        (
            "--gloss dgs-lexeme",
            "SELBST1A* $GEST-OFF^ $NUM-EINER1A:2d* $$EXTRA-LING-MAN^ $ALPHA1:A-S $PROD*",
            "SELBST1 $NUM-EINER1:2d $ALPHA1:A-S $PROD",
        ),
        ("--gloss aslg --lowercase", "X-IT BE DESC-FAR BOX-X", "it be far box-x"),
        (
            "--gloss phoenix",
            "__ON__ loc-NORD cl-KOMMEN REGEN-PLUSPLUS neg-HABEN",
            "NORD KOMMEN REGEN neg-HABEN",
        ),
    ],
)
def test_normalize_applies_its_flags(flags, line, expected):
    assert run_g2tk("normalize", *flags.split(), stdin=line).lines == [expected]


@pytest.mark.parametrize("command", ["tokenize", "detokenize"])
@pytest.mark.parametrize("language", ["de", "en"])
def test_glosses_are_never_split_or_escaped(command, language):
    assert run_g2tk(command, "--lang", language, stdin=GLOSSES).lines == [GLOSSES]


def test_tokenize_is_moses_without_escapes_and_detokenize_undoes_it():
    rows = ['He said: "It\'s $5, Mr. Smith & <me>."', "Is 3.5 (or 4,000) right?"]
    tokens = run_g2tk("tokenize", "--lang", "en", stdin=join_lines(rows)).lines
    assert tokens == [MosesTokenizer("en").tokenize(row, return_str=True, escape=False) for row in rows]
    assert run_g2tk("detokenize", "--lang", "en", stdin=tokens[1]).lines == rows[1:]


@pytest.mark.parametrize(
    ("language", "rows", "expected"),
    [
        (
            "de",
            ["Die Kinder spielten im Garten.", "?! ...", "„Häuser“"],
            ["der Kind spielen in Garten.", "?! ...", "„Haus“"],
        ),
        ("en", ["The children were reading 3 books .", ". , ."], ["the child be read 3 book .", ". , ."]),
    ],
)
def test_lemmatize_keeps_punctuation(language, rows, expected):
    assert run_g2tk("lemmatize", "--lang", language, stdin=join_lines(rows)).lines == expected


def test_lemmatize_ignores_a_model_file_in_the_working_directory(tmp_path):
    (tmp_path / "morphmodel_ger.pgz").write_text("not HanTa's")
    assert run_g2tk("lemmatize", "--lang", "de", stdin="Häuser", cwd=tmp_path).lines == ["Haus"]


@pytest.fixture(scope="module")
def filters():
    return (
        build_normalizer(True, True, True, "dgs"),
        build_tokenizer("de"),
        build_detokenizer("de"),
        Lemmatizer("de"),
        Lemmatizer("en"),
    )


@given(any_line)
def test_any_line_gives_one_line_and_lemmas_keep_the_word_count(filters, line):
    assert not any("\n" in transform(line) for transform in filters)
    assert len(filters[-1](line).split()) == len(filters[-2](line).split()) == len(line.split())


def test_dgs_suffix_stripping_matches_the_published_file(mirror):
    actual = run_g2tk("normalize", "--gloss", "dgs", mirror / "dgs/dgs_glosses_dev_upper.txt").stdout.split()
    published = (mirror / "published/dgs_glosses_dev_upper_all_cleaned.txt").read_text(encoding="utf-8").split()
    assert len(actual) == 21_715
    assert [(a, b) for a, b in zip(actual, published, strict=True) if a != b] == [("NULL", "nan")]


def test_phoenix_lemmas_agree_with_the_published_file(mirror, tmp_path):
    run_g2tk("fetch", "phoenix", "--mirror", mirror, "--out", tmp_path)
    lemmas = run_g2tk("lemmatize", "--lang", "de", tmp_path / "dev.text").stdout
    actual = run_g2tk("normalize", "--lowercase", "--umlauts", stdin=lemmas).stdout.split()
    published = " ".join(read_file_lines(mirror / "published/phoenix_sentences_dev_lower_lemm_norm.txt")).split()
    assert compute_match_rate(actual, published) == pytest.approx(0.87, abs=0.01)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Nachts (-7), dann +2, −3,5 oder .25!", "Nachts -7 dann +2 −3,5 oder .25"),
        ("Um 9:45: 80%, 12 - 14, § 3.", "Um 9:45 80% 12 - 14 § 3"),
        ("Warte ...4 - dann --6", "Warte 4 dann 6"),
        ("*WICHTIG*: „$INDEX1*“, (BOOK++).", "WICHTIG $INDEX1* BOOK++"),
        ('Er sagte "hallo".', "Er sagte hallo"),
    ],
)
def test_strip_punctuation_keeps_signs_and_units(line, expected):
    assert build_normalizer(punctuation=True)(line) == expected


@given(numbers | addresses | names, brackets)
def test_strip_punctuation_keeps_numbers_addresses_and_names(word, bracket_pair):
    leading, trailing = bracket_pair
    assert build_normalizer(punctuation=True)(f"Es ist {leading}{word}{trailing}") == f"Es ist {word}"


@given(numbers | addresses | names, brackets)
def test_lemmatize_keeps_numbers_addresses_and_names(filters, word, bracket_pair):
    *_, german_lemmatizer, english_lemmatizer = filters
    word = word.join(bracket_pair)
    assert german_lemmatizer(f"Wir sehen {word} heute").split()[2] == word
    assert english_lemmatizer(f"We see {word} today").split()[2] == word


@given(numbers.filter(lambda number: not set(number) & set("‰$€")) | addresses, brackets)
def test_tokenize_round_trip_restores_numbers_and_addresses(filters, word, bracket_pair):
    _, tokenize, detokenize, *_ = filters
    line = f"Es ist {word.join(bracket_pair)} Ende"
    assert word.removesuffix("%") in tokenize(line).split()
    assert detokenize(tokenize(line)) == line


def test_detokenize_keeps_a_postfix_currency_symbol_apart():
    assert run_g2tk("detokenize", "--lang", "de", stdin="5 € pro Tag , $ 6 .").lines == ["5 € pro Tag, $6."]


@pytest.mark.parametrize(
    "line",
    [
        'Er sagte "hallo" und ("Nein") zur EU/Russland-Frage: ja?',
        "I'm in the U.S. (NASA), DON'T ask AT&T's friend(s) for US$5; and/or x_1.",
        '"Stop"',
        "WER? (ICH!) USA: 3,5 % *so*",
    ],
)
def test_text_that_resembles_glosses_is_tokenized_as_by_moses(line):
    assert build_tokenizer("en")(line) == MosesTokenizer("en").tokenize(line, return_str=True, escape=False)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        *((word, word) for word in ["Zoom", "Jolantin", "Bruchhausen", "McKenna", "NATO", "Mittagessen", "IX-1p"]),
        ("400-Meter-Läufe", "400-Meter-Lauf"),
        ("Schneeschauern", "Schneeschauer"),
        ("Schulnoten", "Schulnote"),
        ("Wetterberichte", "Wetterbericht"),
    ],
)
def test_lemmatize_gives_no_unsupported_stem(filters, word, expected):
    assert filters[-2](word) == expected
