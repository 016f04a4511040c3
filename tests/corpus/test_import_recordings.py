"""Importing ELAN and SignStream files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.corpus.importing import recordings, tiers
from g2tk.corpus.importing.result import ImportResult, ImportSpec
from g2tk.errors import Error
from g2tk.io import read_columns
from tests.corpus.importing_helpers import COLUMN_FLAGS, get_pairs, run_import, write_eaf
from tests.helpers import write_file_lines

TIERS = {
    "Text": [(0, 2000, "First\none."), (2000, 4000, "Second."), (5000, 6000, "Unsigned."), (6000, 7000, "")],
    "Right": [(140, 500, "A"), (600, 900, "BOTH"), (1800, 2500, "C D"), (3000, 3500, "E"), (4200, 4500, "STRAY")],
    "Left": [(100, 500, "WITH-A"), (550, 950, "BOTH"), (2600, 3200, "BEFORE-E")],
    "Eye brows": [(550, 2400, "raised")],
}
TWO_HAND_FLAGS = ("--text", "text", "--gloss", "Right", "--gloss", "Left")


def collect_recording(data, glosses=("gloss",), markers=(), text="text"):
    result = ImportResult()
    (recording,) = recordings.read_recordings(data, "file")
    tiers.collect_pairs(recording, "file", ImportSpec([text], glosses, markers), result)
    return result


@pytest.fixture(scope="module")
def collect_eaf(tmp_path_factory):
    path = tmp_path_factory.mktemp("eaf") / "a.eaf"

    def collect_tiers(tier_annotations, time_units=None, **names):
        return collect_recording(write_eaf(path, tier_annotations, time_units=time_units).read_bytes(), **names)

    return collect_tiers


def test_elan_aligns_by_time_merges_hands_and_reports_drops(tmp_path):
    path = write_eaf(tmp_path / "a.eaf", TIERS, {"Right": "ana"})
    process = run_import(path, *TWO_HAND_FLAGS)
    assert process.pairs == [("First one.", "A WITH-A BOTH"), ("Second.", "C_D BEFORE-E E")]
    assert process.origins[1] == {"recording": str(path), "signer": "ana", "at": "0:02.000-0:04.000"}
    for message in ("every sentence: 1", "0:04.200", "no glosses: 1", "blank annotations: 1", "other hand's gloss: 1"):
        assert message in process.stderr
    assert [gloss for _, gloss in run_import(path, *TWO_HAND_FLAGS, "--marker", "Eye brows").pairs] == [
        "A WITH-A [Eye_brows:raised] BOTH",
        "[Eye_brows:raised] C_D BEFORE-E E",
    ]


@pytest.mark.parametrize(
    "glosses",
    [
        [("u1", "A"), ("u1", "B"), ("u1", "C"), ("u2", "D")],
        [(0, "x", "A"), ("x", "y", "B"), ("y", 900, "C"), (900, 1200, "D")],
        [("u1", "A B C"), ("u2", "D")],
    ],
)
def test_reference_tiers_subdivisions_and_sentence_level_glosses(collect_eaf, glosses):
    units = [(0, 900, "u1"), (900, 1200, "u2")]
    result = collect_eaf({"unit": units, "text": [("u1", "one"), ("u2", "two")], "gloss": glosses})
    assert get_pairs(result) == [("one", "A B C"), ("two", "D")]


@pytest.mark.parametrize(
    "times",
    [
        [(0, 900), ("a", "b"), ("c", "d")],
        [("a", "b"), ("c", "d"), ("e", "f")],
        [(0, 900), ("a", "b"), (900.0, 2000)],  # Two slots with one time leave no gap for the unaligned sentence.
        [(0, "a"), ("b", "c"), ("d", 2000)],
        [("a", 500), (500, "b"), ("b", "c")],
    ],
)
@pytest.mark.parametrize("is_symbolic", [True, False])
def test_unaligned_sentences_keep_their_own_glosses(tmp_path, times, is_symbolic):
    sentences = [(*span, text) for span, text in zip(times, ("one", "two", "three"), strict=True)]
    glosses = []
    for start, end, text in sentences:
        if is_symbolic:
            glosses += [(text, f"{text}-1"), (text, f"{text}-2")]
        else:
            glosses += [(start, text, f"{text}-1"), (text, end, f"{text}-2")]
    process = run_import(write_eaf(tmp_path / "a.eaf", {"text": sentences, "gloss": glosses}), *COLUMN_FLAGS)
    assert process.pairs == [(text, f"{text}-1 {text}-2") for text in ("one", "two", "three")]
    assert process.origins[1]["at"].startswith("annotation ")


def test_references_align_sentences_with_identical_times(collect_eaf):
    sentences = [(0, 0, f"s{index}") for index in range(150)]
    glosses = [(text, sign) for *_, text in sentences for sign in (f"B{text}", f"A{text}")]
    result = collect_eaf({"text": sentences, "gloss": glosses})
    assert sorted(get_pairs(result)) == sorted((text, f"B{text} A{text}") for *_, text in sentences)


@pytest.mark.parametrize(
    ("time_units", "expected_gloss", "expected_end"),
    [("PAL-frames", "TREE SEE", "0:06.000"), ("NTSC-frames", "TREE SEE", "0:05.005"), (None, "SEE TREE", "0:00.150")],
)
def test_time_units_are_converted_to_milliseconds(collect_eaf, time_units, expected_gloss, expected_end):
    annotations = {"text": [(0, 150, "I see a tree")], "R": [(30, 60, "SEE")], "L": [(20, 60, "TREE")]}
    (pair,) = collect_eaf(annotations, time_units, glosses=["R", "L"]).pairs
    assert (pair.gloss, pair.origin.at) == (expected_gloss, f"0:00.000-{expected_end}")


@pytest.mark.parametrize(
    ("annotations", "time_units", "message"),
    [
        ({"text": [(0, 9, "a")]}, "seconds", 'TIME_UNITS="seconds"'),
        ({"text": [(0, float("nan"), "a")]}, None, "time 'nan'"),
        ({"text": [(0, 9, "a")], "Gloss": [], "GLOSS": []}, None, "gloss matches 2 tiers"),
        ({"text": [(start, 900, "a") for start in range(101)], "gloss": [(0, 9, "A")]}, None, "more than 100"),
    ],
)
def test_invalid_elan_content_is_named(collect_eaf, annotations, time_units, message):
    with pytest.raises(Error, match=message):
        collect_eaf(annotations, time_units)


@pytest.mark.parametrize("stray_span", [(7000, 7500), (3900, 4050)])
def test_stray_annotation_does_not_join_sentence_level_glosses(collect_eaf, stray_span):
    sentences = [(0, 1000, "Hello."), (1000, 2000, "Why?"), (2000, 4000, "The dog sleeps.")]
    glosses = [(0, 1000, "HELLO"), (1000, 2000, "WHY"), (2000, 3900, "DOG SLEEP"), (*stray_span, "UM")]
    assert collect_eaf({"text": sentences, "gloss": glosses}).pairs[2].gloss.startswith("DOG SLEEP")


def test_sentence_level_glosses_keep_spaces_beside_an_empty_tier(collect_eaf):
    annotations = {"text": [(0, 900, "The dog sleeps.")], "R": [(0, 900, "DOG SLEEP")], "L": []}
    assert collect_eaf(annotations, glosses=["R", "L"]).pairs[0].gloss == "DOG SLEEP"


def test_sign_level_glosses_are_joined_although_most_sentences_are_unglossed(collect_eaf):
    sentences = [(1000 * index, 1000 * index + 900, "text") for index in range(5)]
    result = collect_eaf({"text": sentences, "gloss": [(0, 400, "ICE CREAM"), (500, 900, "LIKE")]})
    assert result.pairs[0].gloss == "ICE_CREAM LIKE"


def test_sign_named_hold_is_kept_and_superimposed_hold_is_counted(collect_eaf):
    glosses = [(0, 320, "ROPE"), (300, 600, "HOLD"), (700, 800, "PULL"), (700, 990, "HOLD")]
    annotations = {"text": [(0, 1000, "Pull the rope.")], "gloss": glosses, "move": [(400, 500, "HOLD")]}
    result = collect_eaf(annotations, markers=["move"])
    assert result.pairs[0].gloss == "ROPE [move:HOLD] HOLD PULL"
    assert result.drop_counts == {"holds, onsets and offsets": 1}


def test_tier_missing_from_one_file_is_an_error(tmp_path):
    sentence, right_hand, left_hand = [(0, 900, "a b")], [(0, 300, "A")], [(400, 900, "B")]
    write_eaf(tmp_path / "1.eaf", {"text": sentence, "Right hand": right_hand, "Left": left_hand})
    write_eaf(tmp_path / "2.eaf", {"text": sentence, "right_hand": right_hand, "Left": left_hand})
    flags = tmp_path, "--text", "text", "--gloss", "Right hand", "--gloss", "Left"
    assert run_import(*flags).pairs == [("a b", "A B")] * 2
    write_eaf(tmp_path / "3.eaf", {"text": sentence, "RH": right_hand, "Left": left_hand})
    assert "3.eaf: no tier is called Right hand" in run_import(*flags, status=1).stderr
    process = run_import(*flags, "--allow-missing-tiers")
    assert process.pairs[2] == ("a b", "B") and "3.eaf, Right hand" in process.stderr


def test_several_signers_in_a_directory(tmp_path):
    annotations = {f"{kind}_{signer}": [(0, 900, kind + signer)] for signer in "AB" for kind in "TRL"}
    write_eaf(tmp_path / "in/a.eaf", annotations | {"R_C": [(0, 9, "X")]}, {name: name[-1] for name in annotations})
    write_eaf(tmp_path / "in/other.EAF", TIERS)
    write_file_lines(tmp_path / "in/._a.eaf", ["AppleDouble metadata"])
    expected = [("TA", "RA LA"), ("TB", "RB LB")]
    process = run_import(tmp_path / "in", "--text", "T_*", "--gloss", "R_*", "--gloss", "L_*")
    assert process.pairs == expected
    assert "other.EAF" in process.stderr and "glosses with no text tier: 1" in process.stderr
    flags = "--text T_A --text T_B --gloss R_A --gloss R_B --gloss L_A --gloss L_B"
    assert run_import(tmp_path / "in", *flags.split()).pairs == expected
    flags = "--text T_A --gloss R_A --gloss L_A --text T_B --gloss R_B --gloss L_B"
    assert run_import(write_eaf(tmp_path / "b.eaf", annotations), *flags.split()).pairs == expected


def test_missing_or_unknown_tier_name_lists_the_tiers(tmp_path):
    path = write_eaf(tmp_path / "a.eaf", TIERS)
    assert "WITH-A | BOTH" in run_import(path, status=2).stderr
    assert "called Lft" in run_import(path, "--text", "Text", "--gloss", "Right", "--gloss", "Lft", status=1).stderr


def test_signstream_finds_fields_by_name_and_counts_holds(tmp_path):
    path = write_file_lines(tmp_path / "a.xml", ["""<SIGNSTREAM-DATABASE><PARTICIPANT ID="0" NAME="Ana"/>
        <FIELD ID="7" NAME="main gloss"><VALUE ID="4" NAME="HOLD"/></FIELD><FIELD ID="8" NAME="English"/>
        <FIELD ID="9" NAME="neg"><VALUE ID="2" NAME="yes"/></FIELD>
        <UTTERANCE ID="3"><SEGMENT PARTICIPANT-ID="0"><TRACK FID="8"><A S="0" E="10">No way.</A></TRACK>
        <TRACK FID="7"><A S="50" E="60">5"no way"</A><A S="50" E="90" VID="4"/><A S="0" E="9">IX</A></TRACK>
        <TRACK FID="9"><A S="40" E="70" VID="2"/></TRACK></SEGMENT></UTTERANCE></SIGNSTREAM-DATABASE>"""])  # fmt: skip
    process = run_import(path, "--text", "English", "--gloss", "main gloss", "--marker", "neg")
    assert process.pairs == [("No way.", 'IX [neg:yes] 5"no_way"')]
    assert process.origins[0]["signer"] == "Ana" and "holds, onsets and offsets: 1" in process.stderr


def make_annotation_lists(values):
    times = st.one_of(st.integers(0, 30).map(lambda time: 50 * time), st.sampled_from("uvwxyz"))
    return st.lists(st.tuples(times, times, st.sampled_from(values)), max_size=8)


@given(make_annotation_lists(["", "one", "two"]), *[make_annotation_lists(["", "A", "B", "HOLD"])] * 2)
def test_each_elan_annotation_is_written_or_counted(collect_eaf, sentences, right_hand, left_hand):
    result = collect_eaf({"text": sentences, "R": right_hand, "L": left_hand}, glosses=["R", "L"])
    written_count = sum(1 + len(pair.gloss.split()) for pair in result.pairs)
    assert written_count + result.drop_counts.total() == len(sentences) + len(right_hand) + len(left_hand)


@given(st.lists(st.lists(st.tuples(st.sampled_from("12"), st.integers(0, 5), st.sampled_from(["", "A", "B", None])))))
def test_each_signstream_utterance_and_sign_is_written_or_counted(utterances):
    parts = ['<SIGNSTREAM-DATABASE><FIELD ID="0" NAME="text"/>']
    parts += [f'<FIELD ID="{hand}" NAME="{hand}"><VALUE ID="9" NAME="HOLD"/></FIELD>' for hand in "12"]
    for signs in utterances:
        parts.append('<UTTERANCE><SEGMENT><TRACK FID="0"><A S="0" E="1">text</A></TRACK>')
        for hand, start, value in signs:
            value_id = 'VID="9"' if value is None else ""
            parts.append(f'<TRACK FID="{hand}"><A S="{start}" E="{start + 2}" {value_id}>{value or ""}</A></TRACK>')
        parts.append("</SEGMENT></UTTERANCE>")
    result = collect_recording("".join([*parts, "</SIGNSTREAM-DATABASE>"]).encode(), glosses=["1", "2"])
    written_count = sum(1 + len(pair.gloss.split()) for pair in result.pairs)
    assert written_count + result.drop_counts.total() == sum(1 + len(signs) for signs in utterances)


def test_real_recordings_give_the_published_lines(mirror):
    gloss_flags = [f"--gloss=Lexem_Gebärde_{hand}_*" for hand in "rl"]
    process = run_import(mirror / "elan", "--text", "Deutsche_Übersetzung_*", *gloss_flags)
    published_pairs = set()
    for split in ("train", "dev", "test"):
        paths = mirror / f"dgs/german_{split}.txt", mirror / f"dgs/dgs_glosses_{split}_upper.txt"
        published_pairs.update(zip(*read_columns(*paths), strict=True))
    assert len(process.pairs) == 88 and published_pairs.issuperset(process.pairs)
