import subprocess

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import g2tk
from g2tk.architectures import ARCHITECTURES
from tests.helpers import any_line, compute_match_rate, join_lines, read_file_lines, run_g2tk, start_g2tk


@pytest.fixture(scope="module", params=ARCHITECTURES)
def arch(request):
    return request.param


@pytest.fixture(scope="module")
def is_unconditional(arch):
    return ARCHITECTURES[arch].is_unconditional


@pytest.fixture(scope="module")
def decode(arch, toy_model):
    return lambda lines, *flags, **options: run_g2tk(
        "decode", "-m", toy_model(arch), *flags, stdin=join_lines(lines), **options
    )


@pytest.fixture(scope="module")
def translator(arch, toy_model):
    return g2tk.load(toy_model(arch))


@pytest.fixture(scope="module")
def sources(toy):
    return read_file_lines(toy / "test.gloss")


@pytest.fixture(scope="module")
def outputs(decode, sources):
    return decode(sources).lines


def test_only_conditional_models_learn_to_delete_insert_and_reorder(is_unconditional, toy, outputs):
    accuracy = compute_match_rate(outputs, read_file_lines(toy / "test.text"))
    assert accuracy < 0.1 if is_unconditional else accuracy >= 0.9


def test_int8_imports_no_torch_and_agrees_with_float32(arch, is_unconditional, decode, sources, outputs):
    if ARCHITECTURES[arch].is_huggingface:
        assert "does not apply" in decode([], "--precision", "int8", status=2).stderr
        return
    assert " torch\n" not in decode(sources, "--device", "cpu", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    float32_outputs = decode(sources, "--precision", "float32").lines
    assert compute_match_rate(float32_outputs, outputs) >= (0.4 if is_unconditional else 0.95)


@pytest.mark.parametrize("mbr", [1, 4])
def test_output_does_not_depend_on_the_batch_size(is_unconditional, translator, sources, mbr):
    lines = sources if mbr == 1 else sources[:15]
    unbatched, batched = (translator.translate(lines, mini_batch=size, mbr=mbr) for size in (1, 64))
    assert compute_match_rate(unbatched, batched) >= (0.8 if is_unconditional else 0.98)


def test_mbr_keeps_the_accuracy(decode, sources, outputs, toy):
    references, mbr_outputs = read_file_lines(toy / "test.text"), decode(sources, "--mbr", 6).lines
    assert compute_match_rate(mbr_outputs, references) >= compute_match_rate(outputs, references) - 0.06


def test_source_case_bom_and_line_endings_are_ignored(decode, sources, outputs):
    assert decode(["\ufeff" + sources[0], *(line.lower() + " \r" for line in sources[1:])]).lines == outputs


def test_empty_one_word_and_overlong_lines_are_translated(is_unconditional, decode, translator, sources):
    lines = decode([sources[0], "", " ".join(sources * 4), "CAT", "CAT </s> <pad> <unk> XAVER"]).lines
    assert len(lines) == 5 and lines[1] == "" and lines[3]
    assert len(lines[2].split()) > len(" ".join(sources * 2).split())
    assert lines[0] == translator.translate(sources[:1])[0]
    oov_words = {"</s>", "<pad>", "<unk>", "xaver"}
    assert oov_words & set(lines[4].split()) == (set() if is_unconditional else oov_words)


def test_oov_words_pass_through_only_conditional_models(is_unconditional, translator):
    (line,) = translator.translate(["XAVER 4711 SEES 東京"])
    assert line and "unk" not in line and "⁇" not in line
    oov_words = {"xaver", "4711", "東京"}
    assert oov_words & set(line.split()) == (set() if is_unconditional else oov_words)


def test_each_line_is_translated_while_the_pipe_stays_open(arch, toy_model, sources, translator):
    expected_lines = translator.translate(sources[:2], mini_batch=1)
    with start_g2tk(
        "decode", "-m", toy_model(arch), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for source, expected in zip(sources, expected_lines, strict=False):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == expected + "\n"


def test_flag_of_another_architecture_is_a_usage_error(arch, decode):
    flags = {"transformer": ["--steps=2", "--trace=/dev/null"], "levt": ["--beam-size=2", "--prefix=the"]}
    flags["pretrained"] = flags["transformer"]
    for flag in flags.get(arch.removeprefix("pointer-"), ["--max-iterations=2", "--keep=/dev/null"]):
        assert f"{flag.partition('=')[0]} does not apply" in decode([], flag, status=2).stderr


@settings(max_examples=25)
@given(st.lists(any_line, max_size=4))
def test_each_source_line_gives_one_output_line(translator, lines):
    translations = translator.translate(lines)
    assert list(map(bool, translations)) == list(map(bool, lines)) and "\n" not in "".join(translations)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_agrees_with_cpu(decode, sources):
    cpu, gpu = (decode(sources, "--device", device, "--precision", "float32").lines for device in ("cpu", "cuda"))
    assert compute_match_rate(cpu, gpu) >= 0.9


@pytest.mark.parametrize("mbr", [1, 3])
def test_output_has_only_inventory_words_in_their_listed_spelling(
    is_unconditional, decode, translator, sources, outputs, tmp_path, mbr
):
    inventory = {word.upper() for line in outputs for word in line.split()} - {"CAT", "NEAR"} | {"WOLF"}
    (tmp_path / "words").write_text(join_lines(inventory))
    lines = decode([*sources, "XERXES DOG SEES"], "--inventory", tmp_path / "words", "--mbr", mbr).lines
    assert set(" ".join(lines).split()) <= inventory
    if is_unconditional:  # MBR can select any sample, so each line is one of the candidates without unlisted words.
        matches = [
            line.split() in [[word for word in item.text.upper().split() if word in inventory] for item in candidates]
            for line, candidates in zip(lines, translator.n_best(sources, mbr=mbr), strict=False)
        ]
    else:
        pairs = zip(lines, map(str.upper, outputs), strict=False)
        matches = [line == expected for line, expected in pairs if set(expected.split()) <= inventory]
    assert sum(matches) / len(matches) >= 0.9
