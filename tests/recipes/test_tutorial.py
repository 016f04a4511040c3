import os
import re
import subprocess

from tests.corpus.importing_helpers import write_eaf
from tests.helpers import ENVIRONMENT, ROOT, read_file_lines


def test_tutorial_runs_from_elan_files_to_a_score(toy, tmp_path, g2tk_executable):
    pairs = list(zip(read_file_lines(toy / "train.text"), read_file_lines(toy / "train.gloss"), strict=True))
    for number in range(20):
        tiers = {"Translation": [], "Right hand": [], "Left hand": []}
        for i, (text, gloss) in enumerate(pairs[30 * number :][:30]):
            tiers["Translation"].append((i * 5000, i * 5000 + 4000, text))
            for j, sign in enumerate(gloss.split()):
                start = i * 5000 + j * 500
                tiers["Left hand" if j == 1 else "Right hand"].append((start, start + 400, sign))
        write_eaf(tmp_path / f"recordings/{number:02}.eaf", tiers)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = script.replace(
        "--max-time 10m", "--after-batches 20 --dim-emb 32 --valid-freq 20 --valid-lines 2 --cpu-threads 1"
    )
    env = ENVIRONMENT | {"PATH": f"{g2tk_executable.parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    texts, glosses = (read_file_lines(tmp_path / f"data/all.{side}") for side in ("text", "gloss"))
    assert list(zip(texts, glosses, strict=True)) == pairs[:600]
    assert [line.split()[0] for line in process.stdout.splitlines()[-3:]] == ["BLEU", "chrF", "WER"]
