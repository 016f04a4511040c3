import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.fork_setup import set_environment
from tests.helpers import ENVIRONMENT, FAST_VALIDATION, get_train_flags, read_log_events, run_g2tk

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def start_torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address_flags = "--master-addr", "127.0.0.1", "--master-port", probe.getsockname()[1]
    command = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address_flags, "-m", "g2tk"
    return subprocess.Popen(
        list(map(str, (*command, *arguments, *FAST_VALIDATION))), env=ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo"}
    )


def load_first_moments(model):
    tensors = load_file(model / "checkpoint.safetensors")
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors) if name.startswith("exp_avg.")])


def test_two_processes_compute_the_gradient_of_one(toy, tmp_path):
    flags = "--after-batches", 1, "--precision", "float32", "--device", "cpu", *FAST_VALIDATION
    # WORLD_SIZE must be ignored without torchrun.
    run_g2tk(*get_train_flags(toy, tmp_path / "one"), *flags, setup=partial(set_environment, WORLD_SIZE="4"))
    assert start_torchrun(*get_train_flags(toy, tmp_path / "two"), *flags).wait() == 0
    expected, actual = (load_first_moments(tmp_path / name) for name in ("one", "two"))
    assert abs(expected).max() > 1e-3 and actual == pytest.approx(expected, abs=1e-6)


def test_distributed_run_saves_on_sigterm_and_resumes(toy, tmp_path):
    flags, log = [*get_train_flags(toy, tmp_path), "--valid-freq", 20, "--device", "cpu"], tmp_path / "log.jsonl"
    process = start_torchrun(*flags, "--max-time", "10m")
    while process.poll() is None and not (log.exists() and "validation" in log.read_text().partition("\n")[2]):
        time.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    process.wait()
    interruption = read_log_events(tmp_path)[-1]
    assert interruption["event"] == "interrupted"
    assert start_torchrun(*flags, "--max-time", 600, "--after-batches", interruption["update"] + 30).wait() == 0
    events = read_log_events(tmp_path)
    assert [event["update"] for event in events if event["event"] == "start"] == [0, interruption["update"]]
    assert events[-1]["event"] == "finished" and events[-1]["update"] == interruption["update"] + 30
    assert events[-1]["seconds"] > interruption["seconds"]


def test_all_processes_exit_at_the_time_limit(toy, tmp_path):
    flags = "--max-time", 4, "--after-batches", 10**7, "--early-stopping", 0, "--device", "cpu"
    assert start_torchrun(*get_train_flags(toy, tmp_path), *flags).wait() == 0
    last_event = read_log_events(tmp_path)[-1]
    assert (last_event["event"], last_event["reason"]) == ("finished", "end of schedule") and 0 < last_event[
        "update"
    ] < 10**7
