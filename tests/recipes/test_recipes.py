import os
import shlex
import shutil
import subprocess

import pytest

from g2tk.cli.train import command as train_command
from tests.helpers import ENVIRONMENT, ROOT, read_file_lines, write_file_lines

WORK_NAME = "work directory"
# Training takes seconds even for one update. Tests of the recipes' own logic log `train`, and copy a trained model.
TRAIN_MOCK = """#!/usr/bin/env bash
[[ $1 == train ]] || exec {g2tk} "$@"
echo "$(printf '%q ' "${{@:2}}")" >> {log}
[[ -z ${{KILL_TRAINING:-}} ]] || {{ touch "$3/checkpoint.safetensors"; kill -KILL $$; }}
cp {model}/* "$3"
"""


@pytest.fixture
def work(tmp_path):
    return tmp_path / WORK_NAME


@pytest.fixture
def run_recipe(tmp_path, work, g2tk_executable):
    def run_script(script, *methods, status=0, **variables):
        path = os.pathsep.join([str(tmp_path / "bin"), str(g2tk_executable.parent), os.environ["PATH"]])
        environment = ENVIRONMENT | {"PATH": path, "WORK": str(work), "MAX_TIME": "1s"} | variables
        process = subprocess.run(
            ["bash", ROOT / "recipes" / script, *methods], env=environment, capture_output=True, text=True, cwd=tmp_path
        )
        assert process.returncode == status, process.stderr
        return process

    return run_script


@pytest.fixture
def get_train_calls(tmp_path, model, g2tk_executable):
    """Mock `g2tk train`. The returned function lists the calls so far, as parsed by the real command."""
    log = write_file_lines(tmp_path / "train.log", [])
    (tmp_path / "bin").mkdir()
    paths = {"g2tk": g2tk_executable, "log": log, "model": model}
    executable = tmp_path / "bin/g2tk"
    executable.write_text(TRAIN_MOCK.format(**{name: shlex.quote(str(path)) for name, path in paths.items()}))
    executable.chmod(0o755)
    return lambda: [train_command.make_context("train", shlex.split(line)).params for line in read_file_lines(log)]


@pytest.fixture
def small_corpora(work, demo):
    """Twenty lines of the demo corpus as every corpus that a recipe fetches. Auxiliary text has a test sentence."""
    for corpus in ("demo", "phoenix", "dgs", "ncslgr", "aslg", "tatoeba", "weather", "wikisplit"):
        directory = work / "data" / corpus
        directory.mkdir(parents=True)
        for split in ("train", "dev", "test"):
            for side in ("text", "gloss"):
                write_file_lines(directory / f"{split}.{side}", read_file_lines(demo / f"{split}.{side}")[:20])
        for name in ("train.de", "train.en", "paraphrases.source", "paraphrases.target"):
            write_file_lines(
                directory / name, read_file_lines(demo / "train.text")[:20] + read_file_lines(demo / "test.text")[:1]
            )
        write_file_lines(directory / "train.row", range(21))
        (directory / ".fetched").touch()


def remove_stage_records(work):
    """Turn `work` into a directory as written by recipes that kept no records."""
    for record in list(work.rglob("*.stage")):
        record.unlink()


def remove_last_pair(directory, split):
    for side in ("text", "gloss"):
        write_file_lines(directory / f"{split}.{side}", read_file_lines(directory / f"{split}.{side}")[:-1])


@pytest.mark.parametrize("script", ["phoenix.sh", "dgs.sh", "ncslgr.sh", "aslg.sh"])
def test_arguments_are_validated_before_any_output(run_recipe, tmp_path, script):
    assert "baseline" in run_recipe(script).stdout.split()
    assert "no method 'nonsense'" in run_recipe(script, "baseline", "nonsense", status=2).stderr
    run_recipe(script, "baseline", status=2, DIRECTION="sideways")
    assert not list(tmp_path.iterdir())


def test_demo_resumes_and_verifies_a_model_without_a_record(run_recipe, work):
    first = run_recipe("demo.sh")
    output_directory = work / "demo/baseline"
    weights = (output_directory / "model/weights.safetensors").read_bytes()
    assert (
        "BLEU" in first.stdout
        and "synthetic" in first.stdout
        and len(read_file_lines(output_directory / "test.hyp")) == 200
    )

    (output_directory / "test.hyp").rename(output_directory / "test.hyp.partial")
    second = run_recipe("demo.sh")
    assert "Training" not in second.stderr and second.stdout == first.stdout

    remove_stage_records(work)
    assert run_recipe("demo.sh").stdout == first.stdout

    remove_stage_records(work)
    remove_last_pair(work / "data/demo", "train")
    rejected = run_recipe("demo.sh", status=1)
    assert "training data" in rejected.stderr and "BLEU" not in rejected.stdout
    assert (output_directory / "model/weights.safetensors").read_bytes() == weights


def test_failed_stage_is_not_recorded_as_finished(run_recipe, tmp_path):
    for _ in range(2):
        process = run_recipe("phoenix.sh", "baseline", status=1, G2TK_MIRROR=str(tmp_path))
        assert "missing from the mirror" in process.stderr


@pytest.mark.usefixtures("small_corpora")
def test_changed_data_redoes_only_the_stages_that_read_it(run_recipe, get_train_calls, work, tmp_path):
    output_directory = work / "aslg/baseline"
    run_recipe("aslg.sh", "baseline")

    remove_last_pair(work / "data/aslg", "test")
    run_recipe("aslg.sh", "baseline")
    assert len(read_file_lines(output_directory / "test.hyp")) == 19 and len(get_train_calls()) == 1

    moved_work = shutil.copytree(work, tmp_path / "moved", copy_function=shutil.copy)
    run_recipe("aslg.sh", "baseline", WORK=str(moved_work))
    assert len(get_train_calls()) == 1

    remove_last_pair(work / "data/aslg", "train")
    run_recipe("aslg.sh", "baseline")
    assert len(get_train_calls()) == 2 and len(list(output_directory.glob("model.stale-*/weights.safetensors"))) == 1


@pytest.mark.usefixtures("small_corpora")
def test_changed_pretrained_model_archives_and_restores_the_model(run_recipe, get_train_calls, work, tmp_path):
    (tmp_path / "local").mkdir()
    write_file_lines(tmp_path / "local/config.json", ["1"])
    run_recipe("aslg.sh", "mt5", PRETRAINED="local")
    first_model = write_file_lines(work / "aslg/mt5/model/note", ["first"])

    write_file_lines(tmp_path / "local/config.json", ["2"])
    run_recipe("aslg.sh", "mt5", status=1, PRETRAINED="local", KILL_TRAINING="1")
    run_recipe("aslg.sh", "mt5", status=1, PRETRAINED="owner/name", KILL_TRAINING="1")
    assert not first_model.exists() and not (work / "aslg/mt5/test.score").exists()

    write_file_lines(tmp_path / "local/config.json", ["1"])
    assert "BLEU" in run_recipe("aslg.sh", "mt5", PRETRAINED="local").stdout
    assert first_model.exists() and len(get_train_calls()) == 3


@pytest.mark.usefixtures("small_corpora")
def test_killed_training_and_larger_max_time_resume_in_place(run_recipe, get_train_calls, work):
    run_recipe("aslg.sh", "baseline", status=1, KILL_TRAINING="1")
    run_recipe("aslg.sh", "baseline")
    run_recipe("aslg.sh", "baseline", MAX_TIME="2s")
    assert [call["max_time"] for call in get_train_calls()] == ["1s", "1s", "2s"]
    assert not list(work.rglob("*.stale-*"))


@pytest.mark.usefixtures("small_corpora")
def test_auxiliary_text_excludes_test_sentences_and_follows_its_variable(run_recipe, get_train_calls, work, tmp_path):
    process = run_recipe("dgs.sh", "semi-tag", SEEDS="2")
    assert "semi-tag, 2 seeds: BLEU mean" in process.stdout and (work / "dgs/semi-tag/seed2/test.hyp").exists()
    assert "Hamburg University" in process.stderr
    copied_lines = read_file_lines(work / "dgs/semi-tag/copied.tgt")
    assert len(copied_lines) == 20 and not set(copied_lines) & set(read_file_lines(work / "dgs/data/test.text"))

    os.utime(write_file_lines(tmp_path / "mono.txt", ["Ein anderer Satz."]), (0, 0))
    run_recipe("dgs.sh", "semi-tag", MONO_TEXT="mono.txt")
    assert read_file_lines(work / "dgs/semi-tag/copied.tgt") == ["Ein anderer Satz."]
    assert [call["seed"] for call in get_train_calls()] == ["1", "2", "1"]


@pytest.mark.usefixtures("small_corpora", "get_train_calls")
def test_paper_split_follows_its_data(run_recipe, work):
    run_recipe("aslg.sh", "baseline", SPLIT="paper")
    remove_last_pair(work / "data/aslg", "train")
    process = run_recipe("aslg.sh", "baseline", SPLIT="paper")
    name, *columns = process.stdout.splitlines()[-1].split()
    assert name == "baseline" and len(columns) == 10
    assert (
        sum(len(read_file_lines(work / f"aslg-paper/data/real/{split}.text")) for split in ("train", "dev", "test"))
        == 59
    )


@pytest.mark.usefixtures("small_corpora")
def test_all_prints_a_table_and_continues_after_a_failed_method(run_recipe, work):
    process = run_recipe("ncslgr.sh", "fine-tune", "all", status=1, PRETRAINED="no/such-model")
    assert process.stderr.endswith("Failed: fine-tune\n")
    table = (work / "ncslgr/table.txt").read_text()
    assert process.stdout.endswith(table)
    assert all(f"{method}/test.hyp" in table for method in ("back", "warm", "multi"))
    assert len(read_file_lines(work / "ncslgr/back/train.src")) == 40


@pytest.mark.usefixtures("small_corpora")
def test_best_trains_three_members_and_decodes_with_them(run_recipe, work, tiny_hub_model):
    write_file_lines(work / "data/aslg/test.gloss", ["BOOK"])
    write_file_lines(work / "data/aslg/test.text", ["A book."])
    run_recipe("aslg.sh", "best", PRETRAINED=str(tiny_hub_model("t5")))
    output_directory = work / "aslg/best"
    assert len(list(output_directory.glob("*/weights.safetensors"))) == 3
    assert len(read_file_lines(output_directory / "test.hyp")) == 1


@pytest.fixture
def large_corpus(work, small_corpora):
    for side, word in (("gloss", "BOOK"), ("text", "book")):
        write_file_lines(work / f"data/aslg/train.{side}", [f"{word} " * 10] * 20_000)
        write_file_lines(work / f"data/aslg/test.{side}", [word])


@pytest.mark.usefixtures("large_corpus")
def test_best_on_a_large_corpus_ensembles_two_models_in_the_other_direction(run_recipe, work, tiny_hub_model):
    run_recipe("aslg.sh", "best", DIRECTION="t2g", PRETRAINED=str(tiny_hub_model("t5")))
    output_directory = work / "aslg-t2g/best"
    first, second = output_directory.glob("*/subwords.model")
    assert first.read_bytes() == second.read_bytes() and len(read_file_lines(output_directory / "test.hyp")) == 1
    assert read_file_lines(output_directory / "test.ref") == ["BOOK"]


@pytest.mark.usefixtures("large_corpus")
def test_best_on_a_large_corpus_generates_text_without_dropout(run_recipe, get_train_calls):
    run_recipe("aslg.sh", "best")
    assert {call["transformer_dropout"] for call in get_train_calls()} == {None, "0"}
