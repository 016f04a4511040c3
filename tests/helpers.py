import json
import random
import subprocess
from pathlib import Path

from hypothesis import strategies

from g2tk.io import normalize_line
from tests.cli_runner import COMMAND, ENVIRONMENT, run_in_fork, run_in_process, run_in_subprocess

ROOT = Path(__file__).resolve().parent.parent
SPECIAL_WORDS = ["<b>", "</script>", "=1+1", "$INDEX_1", "{{x}}", "$A$", "__ON__", "<!--", "a|b&c%"]
FAST_VALIDATION = "--valid-lines", 2  # An untrained model decodes to the maximum length.
any_line = strategies.text(max_size=40).map(normalize_line)


def run_g2tk(*arguments, stdin="", status=0, env=None, **options):
    """Run the command line. It must exit with `status`, and never with a traceback.

    An expected error runs in this process, and any other command in a fork. Give `env`, even an empty one, or another
    option of `subprocess.run`, for a new interpreter. Give `setup`, a function of `tests.fork_setup`, to patch a fork.
    """
    arguments, data = list(map(str, arguments)), stdin.encode() if isinstance(stdin, str) else stdin
    if env is not None or options.keys() - {"cwd", "timeout", "setup"}:
        process = run_in_subprocess(arguments, data, env, **options)
    else:
        process = (run_in_process if status and "setup" not in options else run_in_fork)(arguments, data, **options)
    process.stdout, process.stderr = process.stdout.decode(), process.stderr.decode()
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == status, process.stderr
    process.lines = process.stdout.split("\n")[:-1]
    return process


def run_g2tk_json(*arguments, **options):
    return json.loads(run_g2tk(*arguments, "--format", "json", **options).stdout)


def start_g2tk(*arguments, **options):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=ENVIRONMENT, **options)


def join_lines(rows):
    return "".join(f"{row}\n" for row in rows)


def write_file_lines(path, rows):
    path.write_bytes(join_lines(rows).encode())
    return path


def read_file_lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def read_log_events(model):
    return [json.loads(line) for line in read_file_lines(model / "log.jsonl")]


def compute_match_rate(first, second):
    return sum(a == b for a, b in zip(first, second, strict=True)) / len(first)


def get_train_flags(data, out, width=16, source="gloss", target="text"):
    """Return the arguments of `train`. With `width=None`, a pretrained model determines the layer sizes."""
    shape = ("--dim-emb", width, "--transformer-dim-ffn", 2 * width, "--word-dropout", 0) if width else ()
    return [
        *("train", "-t", data / f"train.{source}", data / f"train.{target}", "-m", out, *shape),
        *("--valid-sets", data / f"dev.{source}", data / f"dev.{target}", "--cpu-threads", 1),
        *("--mini-batch-words", 600, "--valid-lines", 40, "--dropout", 0, "--no-both-directions"),
        *("--early-stopping", 0, "--lr-warmup", 30, "--learn-rate", 0.008, "--weight-decay", 0.05),
    ]


def write_toy_corpus(out):
    """Write a task that needs deletion (UM), insertion (the, near) and reordering (the verb moves forward)."""
    rng, pairs = random.Random(1), {}
    nouns = ["cat", "dog", "bird", "horse", "fish", "mouse", "goat", "sheep", "duck", "frog", "bear", "wolf"]
    verbs = ["sees", "hears", "likes", "finds", "follows", "helps"]
    while len(pairs) < 2100:
        subject, direct_object, location = rng.sample(nouns, 3)
        verb, has_location = rng.choice(verbs), rng.random() < 0.7
        signs = [subject, direct_object, verb, *[location] * has_location]
        if rng.random() < 0.5:
            signs.insert(rng.randrange(len(signs)), "um")
        pairs[" ".join(signs).upper()] = f"the {subject} {verb} {direct_object}" + f" near {location}" * has_location
    rows = list(pairs.items())
    rng.shuffle(rows)
    out.mkdir()
    for split, split_rows in (("train", rows[100:]), ("dev", rows[:50]), ("test", rows[50:100])):
        write_file_lines(out / f"{split}.gloss", [gloss for gloss, _ in split_rows])
        write_file_lines(out / f"{split}.text", [text for _, text in split_rows])
