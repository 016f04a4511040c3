"""Retries and resumption of `fetch`, against a loopback server."""

import hashlib
import http.server
import threading
import time
from collections import defaultdict

import pytest

from g2tk.corpus import fetch
from g2tk.corpus.datasets import SourceFile
from g2tk.errors import Error

CONTENTS = {
    f"/dgs/{pattern.format(split)}": f"{pattern} {split}\n".encode()
    for split in ("train", "dev", "test")
    for pattern in ("german_{}.txt", "dgs_glosses_{}_upper.txt")
}
FIRST_PATH, *_, LAST_PATH = CONTENTS


class RequestHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        failures = self.server.failures[self.path]
        status, retry_after = failures.pop(0) if failures else (200, None)
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(CONTENTS[self.path])

    def log_message(self, *arguments):
        """Suppress the access log."""


@pytest.fixture
def server(monkeypatch):
    """The publisher of a stand-in corpus. `failures` lists a path's first responses, and `delays` records sleeps."""
    with http.server.HTTPServer(("127.0.0.1", 0), RequestHandler) as http_server:
        http_server.requested_paths, http_server.failures, http_server.delays = [], defaultdict(list), []
        sources = [
            SourceFile(path[1:], hashlib.sha256(data).hexdigest(), f"http://127.0.0.1:{http_server.server_port}{path}")
            for path, data in CONTENTS.items()
        ]
        monkeypatch.setattr(fetch, "get_source_files", lambda _: sources)
        monkeypatch.setattr(time, "sleep", http_server.delays.append)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


def test_retry_after_is_honoured(server, tmp_path):
    server.failures[LAST_PATH] = [(429, "7"), (503, "2")]
    assert len(fetch.fetch_corpus("dgs", tmp_path)) == 6
    assert server.delays == [7, 2] and not (tmp_path / fetch.DOWNLOAD_DIRECTORY_NAME).exists()


@pytest.mark.parametrize("retry_after", [None, "soon"])
def test_backoff_applies_without_a_valid_retry_after(server, tmp_path, retry_after):
    server.failures[LAST_PATH] = [(429, retry_after)] * 3
    assert len(fetch.fetch_corpus("dgs", tmp_path)) == 6
    assert server.delays == [1, 2]


@pytest.mark.parametrize(
    ("failures", "message"),
    [([(429, "1")] * 6, "status 429.*again later"), ([(429, "3600")], "Retry-After: 3600"), ([(404, None)], "404")],
)
def test_rerun_downloads_only_missing_and_corrupt_files(server, tmp_path, failures, message):
    server.failures[LAST_PATH] = list(failures)
    with pytest.raises(Error, match=message):
        fetch.fetch_corpus("dgs", tmp_path)
    (download_directory,) = tmp_path.iterdir()
    (download_directory / hashlib.sha256(CONTENTS[FIRST_PATH]).hexdigest()).write_bytes(b"corrupt")
    server.requested_paths.clear()
    line_counts = fetch.fetch_corpus("dgs", tmp_path)
    assert server.requested_paths == [FIRST_PATH, LAST_PATH]
    assert {path.name for path in tmp_path.iterdir()} == line_counts.keys()
