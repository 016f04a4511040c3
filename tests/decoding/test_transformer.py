import json
import re
from unittest import mock

import numpy as np
import pytest

import g2tk
from g2tk.models.tensor_tree import MASK_VALUE
from g2tk.special_tokens import BOS_ID, EOS_ID
from tests.helpers import compute_match_rate, join_lines, read_file_lines, run_g2tk, run_g2tk_json, write_file_lines


@pytest.fixture(scope="module")
def sources(demo):
    return read_file_lines(demo / "test.gloss")[:60]


@pytest.fixture(scope="module")
def decode(model, sources):
    return lambda *flags, lines=sources, **options: (
        run_g2tk("decode", "-m", model, *flags, stdin=join_lines(lines), **options).lines
    )


@pytest.fixture(scope="module")
def outputs(decode):
    return decode()


def test_model_learns_the_demo_corpus_with_case_and_punctuation(outputs, demo):
    assert compute_match_rate(outputs, read_file_lines(demo / "test.text")[:60]) >= 0.75


def test_oov_name_and_number_pass_through_in_position(decode):
    (output,) = decode(lines=["YESTERDAY XERXES BOOK 4711 BUY"])
    assert re.fullmatch(r"Xerxes bought (a )?4711 books? yesterday\.", output)


def test_beam_size_1_equals_uncached_greedy_search(model, sources):
    (translator,) = g2tk.load(model, beam_size=1, repeat_penalty=0, precision="float32").members
    for line in sources[:8]:
        source = translator.vocabulary.encode_source(line)
        source_ids, token_ids = np.array([[*source.token_ids, EOS_ID]]), [BOS_ID]
        (state,) = translator.runtime.run_function("encode_source", source_ids)
        while token_ids[-1] != EOS_ID:
            causal_mask = np.triu(np.full((1, 1, len(token_ids), len(token_ids)), MASK_VALUE, np.float32), 1)
            positions = np.arange(len(token_ids))
            probs, _ = translator.runtime.run_function(
                "decode_step", np.array([token_ids]), positions[None], causal_mask, positions, source_ids, state
            )
            token_ids.append(int(probs[-1, 0].argmax()))
        assert translator.translate_lines([line]) == [translator.vocabulary.decode_target(token_ids[1:-1], source)]


def test_n_best_has_marian_format_and_agrees_with_rescore(model, decode, sources, tmp_path):
    lines = [*sources[:20], "", "BOOK"]
    entries = decode("--n-best", "-b", 5, lines=lines)
    table = [entry.split(" ||| ") for entry in entries]
    groups = [[row for row in table if row[0] == str(number)] for number in range(len(lines))]
    assert [group[0][1] for group in groups] == decode("-b", 5, lines=lines)
    assert len(groups[20]) == 1 and all(3 <= len(group) <= 5 for group in groups[:20] + groups[21:])
    for group in groups:
        assert [float(row[3]) for row in group] == sorted((float(row[3]) for row in group), reverse=True)
        assert len({row[1] for row in group}) == len(group)
    source = write_file_lines(tmp_path / "source", lines)
    scores = run_g2tk(
        "rescore", "-m", model, source, write_file_lines(tmp_path / "best", [group[0][1] for group in groups])
    ).lines
    assert list(map(float, scores[:21])) == pytest.approx(
        [float(g[0][2].removeprefix("F0= ")) for g in groups[:21]], abs=0.1
    )
    rescored_entries = run_g2tk(
        "rescore", "-m", model, "--n-best", "-t", source, write_file_lines(tmp_path / "list", entries)
    ).lines
    assert [entry.split(" Score= ")[0] for entry in rescored_entries] == [
        entry.rpartition(" ||| ")[0] for entry in entries
    ]


def test_beam_margin_scores_fewer_hypotheses_for_the_same_output(model, sources):
    def translate_and_count(**settings):
        (translator,) = g2tk.load(model, cpu_threads=1, **settings).members
        with mock.patch.object(translator.runtime, "run_function", wraps=translator.runtime.run_function) as spy:
            translations = translator.translate_lines(sources)
        return translations, sum(len(call.args[4]) for call in spy.call_args_list if call.args[0] == "decode_step")

    (pruned, pruned_count), (unpruned, unpruned_count) = translate_and_count(), translate_and_count(beam_margin=1000)
    assert compute_match_rate(pruned, unpruned) >= 0.95 and pruned_count < 0.8 * unpruned_count


def test_int8_scores_do_not_depend_on_the_batch(decode):
    unbatched, batched = (decode("--n-best", "-b", 1, "--mini-batch", size) for size in (1, 64))
    differences = [abs(float(a.split()[-1]) - float(b.split()[-1])) for a, b in zip(unbatched, batched, strict=True)]
    assert np.median(differences) < 1e-4


def test_sampling_is_seeded_and_independent_of_the_batch(decode, sources):
    flags = "--output-sampling", "--temperature", 1.2
    first = decode(*flags)
    assert first == decode(*flags) != decode(*flags, "--seed", 2)
    assert compute_match_rate(first, decode(*flags, "--mini-batch", 7, lines=sources[::-1])[::-1]) >= 0.95
    assert len(decode(*flags, "--n-best", "-b", 6, lines=sources[:5])) > 10
    assert compute_match_rate(decode("--output-sampling", "--temperature", 0.01), decode("-b", 1)) >= 0.95


def test_output_starts_with_the_forced_prefix(decode, outputs, sources, tmp_path):
    assert all(line.startswith("Why did ") for line in decode("--prefix", "Why did"))
    prefixes = ["The old", "", "Łukasz and"]
    translations = decode("--prefix-file", write_file_lines(tmp_path / "prefixes", prefixes), lines=sources[:3])
    assert (
        translations[0].startswith("The old ")
        and translations[1] == outputs[1]
        and translations[2].startswith("Łukasz and")
    )


def test_word_penalty_changes_the_output_length(decode):
    assert len("".join(decode("--word-penalty", -8))) > len("".join(decode("--word-penalty", 8)))


def test_marian_file_flags_and_stats(model, outputs, sources, tmp_path):
    source = write_file_lines(tmp_path / "source", sources)
    process = run_g2tk("decode", "-m", model, "-i", source, "-o", tmp_path / "out", "--stats")
    assert read_file_lines(tmp_path / "out") == outputs and not process.stdout
    assert json.loads(process.stderr)["lines"] == 60
    assert "also an input" in run_g2tk("decode", "-m", model, "-i", source, "-o", source, status=2).stderr
    assert read_file_lines(source) == sources


def test_python_api_matches_the_command_line(model, outputs, sources):
    translator = g2tk.load(model)
    assert translator.translate(sources) == outputs
    assert list(translator.stream(iter(sources[:5]), block=2)) == outputs[:5]
    for lines in ("one string", [None], [b"BOOK"]):
        with pytest.raises(TypeError):
            translator.translate(lines)


def test_search_settings_can_be_given_for_one_call(model, decode, outputs, sources):
    translator = g2tk.load(model)
    assert translator.translate(sources, beam_size=1, word_penalty=-8) == decode("-b", 1, "--word-penalty", -8)
    assert translator.translate(sources) == outputs and len(translator.n_best(sources[:1], beam_size=1)[0]) == 1
    with pytest.raises(g2tk.errors.UsageError, match=r"g2tk\.load"):
        translator.translate(sources, precision="float32")


def test_first_n_best_entry_is_the_1_best_output(model, sources):
    translator = g2tk.load(model, beam_margin=0.1)
    shuffled_sources = [" ".join(sorted(line.split())) for line in sources]  # Out of distribution.
    n_best_lists = translator.n_best(shuffled_sources)
    assert [ranked[0].text for ranked in n_best_lists] == translator.translate(shuffled_sources)


def test_rescoring_reads_only_field_1_as_the_text(model, tmp_path):
    extra_fields = ["", "0-0 1-1 ||| ", "WordScores= -0.5 -0.5 ||| "]
    entries = [f"0 ||| A book. ||| {fields}F0= -1.5 ||| -0.5" for fields in extra_fields]
    source, n_best_list = write_file_lines(tmp_path / "source", ["BOOK"]), write_file_lines(tmp_path / "list", entries)
    (score,) = run_g2tk("rescore", "-m", model, source, write_file_lines(tmp_path / "target", ["A book."])).lines
    rescored = [
        re.split(r" Score= (\S+)", line)
        for line in run_g2tk("rescore", "-m", model, "--n-best", source, n_best_list).lines
    ]
    assert [before + after for before, _, after in rescored] == entries
    assert [float(value) for _, value, _ in rescored] == pytest.approx([float(score)] * 3, abs=1e-3)


def test_info_reports_format_settings_and_data(model):
    info = run_g2tk_json("info", model)
    assert (info["arch"], info["format"]) == ("transformer", 2)
    assert (info["settings"]["dim-emb"], info["data"]["pairs"]) == (64, 4000)
    assert "word_penalty" in info["search"] and f"dev_bleu: {info['dev_bleu']}" in run_g2tk("info", model).lines
