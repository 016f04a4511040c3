"""Three ways to run the command line, which differ in start-up time and in isolation from the test process."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from unittest import mock

COMMAND = [sys.executable, "-m", "g2tk"]
# OpenMP threads that spin would starve the other test workers.
os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "G2TK_MIRROR"}
_STREAM_NAMES = ("stdin", "stdout", "stderr")
FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(["tests.preload"])


def run_in_subprocess(arguments, stdin, env=None, **options):
    """Run `python -m g2tk` in a new interpreter. `options` go to `subprocess.run`."""
    return subprocess.run(
        [*COMMAND, *arguments], input=stdin, capture_output=True, env=ENVIRONMENT | (env or {}), **options
    )


def run_in_process(arguments, stdin, cwd=None, timeout=None):
    """Run the entry point in the test process."""
    return _run_with_files(_call_entry_point, arguments, stdin, cwd, timeout)


def run_in_fork(arguments, stdin, cwd=None, timeout=None, setup=None):
    """Run the entry point in a fork of a server that has imported the large libraries, but not g2tk's commands.

    `setup` is a picklable function that the fork calls first, such as one of `tests.fork_setup`.
    """
    return _run_with_files(partial(_fork_entry_point, setup=setup), arguments, stdin, cwd, timeout)


def _run_with_files(run, arguments, stdin, cwd, timeout):
    with tempfile.TemporaryDirectory() as stream_directory:
        paths = [Path(stream_directory, name) for name in _STREAM_NAMES]
        for path, content in zip(paths, (stdin, b"", b""), strict=True):
            path.write_bytes(content)
        exit_code = run(arguments, paths, cwd or os.getcwd(), timeout)
        return subprocess.CompletedProcess(arguments, exit_code, paths[1].read_bytes(), paths[2].read_bytes())


def call_main():
    """Call the entry point with the current `sys.argv` and streams, and return its exit code."""
    from g2tk.cli.main import main

    try:
        main()
    except SystemExit as exit_request:
        return exit_request.code
    except Exception:
        traceback.print_exc()
        return 1


def _call_entry_point(arguments, stream_paths, cwd, timeout, setup=None):
    with ExitStack() as stack:
        for descriptor, (name, path) in enumerate(zip(_STREAM_NAMES, stream_paths, strict=True)):
            saved_descriptor = os.dup(descriptor)
            stack.callback(os.close, saved_descriptor)
            stack.callback(os.dup2, saved_descriptor, descriptor)
            mode = "a" if descriptor else "r"
            with open(path, mode) as file:
                os.dup2(file.fileno(), descriptor)
            stream = stack.enter_context(open(descriptor, mode, buffering=1, encoding="utf-8", closefd=False))
            stack.enter_context(mock.patch.object(sys, name, stream))
        stack.enter_context(mock.patch.object(sys, "argv", ["g2tk", *arguments]))
        stack.enter_context(mock.patch.dict(os.environ, ENVIRONMENT, clear=True))
        stack.enter_context(chdir(cwd))
        if setup:
            setup()
        return call_main()


def _exit_with_entry_point(*arguments):
    sys.exit(_call_entry_point(*arguments))


def _fork_entry_point(arguments, stream_paths, cwd, timeout, setup):
    process = FORK_CONTEXT.Process(target=_exit_with_entry_point, args=(arguments, stream_paths, cwd, timeout, setup))
    process.start()
    try:
        process.join(timeout)
        if process.exitcode is None:
            raise subprocess.TimeoutExpired(arguments, timeout)
        return process.exitcode
    finally:
        process.kill()
