import json

from tests.helpers import get_train_flags, read_file_lines, run_g2tk


def test_steps_flag_sets_the_number_of_denoising_steps(toy_model, toy):
    process = run_g2tk("decode", "-m", toy_model("diffuseq"), toy / "test.gloss", "--steps", 3, "--stats")
    assert json.loads(process.stderr)["mean_rounds"] == 3


def test_mse_loss_decreases_and_ddpm_runs_2000_steps(toy, tmp_path):
    model_flags = "--arch", "diffuseq", "--diffusion-loss", "mse", "--no-absorbing"
    run_g2tk(*get_train_flags(toy, tmp_path), *model_flags, "--after-batches", 40, "--valid-freq", 20)
    events = list(map(json.loads, read_file_lines(tmp_path / "log.jsonl")))
    assert events[2]["losses"]["mse"] < events[1]["losses"]["mse"]
    flags = "--steps", 2000, "--sampler", "ddpm", "--stats"
    process = run_g2tk("decode", "-m", tmp_path, *flags, stdin="CAT DOG SEES\n")
    assert process.lines[0] and json.loads(process.stderr)["mean_rounds"] == 2000


def test_train_warns_that_diffusion_is_unconditional(toy, tmp_path):
    process = run_g2tk(*get_train_flags(toy, tmp_path), "--arch", "diffusion", "--after-batches", 1)
    assert "unconditional control" in process.stderr
