import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.augment.pseudo_gloss import PseudoGlosser, PseudoGlossSettings
from tests.helpers import join_lines, run_g2tk
from tests.text.test_filters import addresses, brackets, numbers

COMMAND = "augment", "pseudo-gloss"


@pytest.mark.parametrize(
    ("flags", "line", "expected"),
    [
        ("-l en --order keep", "The children were not reading 3 old books.", "CHILD NOT READ 3 OLD BOOK"),
        ("-l en --order keep --keep-pos noun --case keep", "The children visited Paris.", "child Paris"),
        ("-l en", "Of the.", None),
        (
            "-l de --order rules",
            "Die Kinder lesen morgen in Berlin nicht den Wetterbericht.",
            "MORGEN BERLIN KIND WETTER LESEN NICHT",
        ),
    ],
)
def test_options_select_and_order_words(flags, line, expected):
    (output,) = run_g2tk(*COMMAND, *flags.split(), "--drop", 0, stdin=line).lines
    assert output == expected if expected else sorted(output.split()) == ["OF", "THE"]


def test_output_is_seeded_and_drops_a_fifth_of_the_words(demo):
    def run_command(*flags):
        return run_g2tk(*COMMAND, "--lang", "en", *flags, demo / "dev.text").stdout

    first = run_command()
    assert first == run_command("--seed", 1) != run_command("--seed", 2)
    assert len(first.split()) / len(run_command("--drop", 0).split()) == pytest.approx(0.8, abs=0.04)


@given(st.integers(1, 40), st.integers(0, 6), st.integers(0, 1000))
def test_no_word_moves_further_than_the_bound(length, bound, seed):
    settings = PseudoGlossSettings(keep_pos="all", drop=0, lemmas=False, max_distance=bound, seed=seed)
    positions = list(map(int, PseudoGlosser("en", settings)(" ".join(map(str, range(length)))).split()))
    assert sorted(positions) == list(range(length))
    assert max(abs(new - old) for new, old in enumerate(positions)) <= bound


def test_german_rules_are_rejected_for_english():
    assert "--lang de" in run_g2tk(*COMMAND, "--lang", "en", "--order", "rules", status=2).stderr


@pytest.mark.parametrize(
    ("language", "flags", "expected_by_line"),
    [
        (
            "en",
            [],
            {
                "She has no bicycle.": "NO",
                "Nobody came without a coat, and I cannot say why.": "NOBODY WITHOUT CANNOT WHY",
                "Whose dog isn’t here? What's wrong? Neither.": "WHOSE ISN’T WHAT NEITHER",
            },
        ),
        (
            "de",
            ["--keep-pos", "noun"],
            {
                "Woher kommt er, und warum sagt er nichts?": "WOHER WARUM NICHTS",
                "Wer hat keine Zeit? Niemand, nie.": "WER KEIN NIEMAND NIE",
            },
        ),
        ("en", ["--keep-pos", "all", "--no-lemmas"], {"how is it not so": "HOW NOT"}),
    ],
)
def test_negation_and_question_words_are_never_dropped(language, flags, expected_by_line):
    process = run_g2tk(
        *COMMAND, "-l", language, "--drop", 1, "--order", "keep", *flags, stdin=join_lines(expected_by_line)
    )
    assert process.lines == list(expected_by_line.values())


@pytest.fixture(scope="module", params=["de", "en"])
def glosser(request):
    return PseudoGlosser(request.param, PseudoGlossSettings(drop=0))


@given(numbers, addresses, brackets)
def test_numbers_and_addresses_keep_every_character(glosser, number, address, bracket_pair):
    output = glosser(f"Berlin {number.join(bracket_pair)} in {address.join(bracket_pair)}").split()
    assert number.upper() in output and address in output
