"""Helpers for the rating site: a server process, an HTTP client and browser pages."""

import csv
import io
import json
import subprocess
import uuid
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from g2tk.evaluation.assessment.data import AssessmentData
from g2tk.evaluation.assessment.database import RatingDatabase
from g2tk.evaluation.assessment.ordering import ChangeStamp
from tests.helpers import run_g2tk, start_g2tk, write_file_lines

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


def write_study_files(directory, sources, **systems):
    """Return the arguments of `g2tk assess serve`."""
    system_paths = [write_file_lines(directory / name, outputs) for name, outputs in systems.items()]
    source_path = write_file_lines(directory / "src", sources)
    return ["assess", "serve", "--src", source_path, "--db", directory / "ratings.db", *system_paths]


@contextmanager
def run_server(arguments, *extra_arguments, port=0):
    """Yield the first URL that the server prints. The server is stopped with SIGKILL."""
    with start_g2tk(*arguments, *extra_arguments, "--port", port, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[0]
        finally:
            server.kill()


def create_rated_database(path, outputs, ratings):
    """Create a study in-process. `outputs` is by system name; `ratings` maps a rater name to {output: rating}."""
    line_count = len(next(iter(outputs.values())))
    sources = [f"line {index}" for index in range(line_count)]
    data = AssessmentData(sources, None, list(outputs), list(outputs.values()), list(range(line_count)), seed=1)
    with closing(RatingDatabase(str(path), data)) as database:
        for name, rating_by_text in ratings.items():
            rater, _ = database.get_or_create_rater(name)
            for item_id in range(1, line_count + 1):
                for index, output in enumerate(database.get_item(rater, item_id).outputs):
                    if output.text in rating_by_text:
                        database.set_rating(rater, item_id, index, rating_by_text[output.text], ChangeStamp())
    return path


def export_rows(directory, *arguments):
    process = run_g2tk("assess", "analyze", "--db", directory / "ratings.db", "--csv", "-", *arguments)
    return list(csv.DictReader(io.StringIO(process.stdout, newline="")))


def send_request(url, method="GET", body=None, **headers):
    url_parts = urlsplit(url)
    with closing(HTTPConnection("127.0.0.1", url_parts.port, timeout=60)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, url_parts.path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


def sign_in(base_url, name, resume="", **headers):
    body = urlencode({"name": name, "resume": resume})
    return send_request(base_url, "POST", body, Content_Type="application/x-www-form-urlencoded", **headers)


def put_value(url, value, stamp=None, **headers):
    body = json.dumps({"value": value, **(stamp or {})})
    return send_request(url, "PUT", body, Content_Type="application/json", **headers)


class RaterClient:
    def __init__(self, base_url, name):
        self.url = base_url + sign_in(base_url, name, resume="1").headers["Location"]

    def get_item(self, item_id):
        return json.loads(send_request(f"{self.url}items/{item_id}").text)

    def get_texts(self, item_id):
        return [output["text"] for output in self.get_item(item_id)["outputs"]]

    def get_ratings(self, item_id):
        return [output["rating"] for output in self.get_item(item_id)["outputs"]]

    def rate_item(self, item_id, get_rating):
        item = self.get_item(item_id)
        stamp = {"page_id": uuid.uuid4().hex, "server_time": item["server_time"]}
        for index, output in enumerate(item["outputs"]):
            url = f"{self.url}items/{item_id}/outputs/{index}"
            assert put_value(url, get_rating(output["text"]), stamp).status == 200


@contextmanager
def open_device(browser_page, **context_options):
    """Yield a browser context with its own storage. A script error in it fails the test."""
    errors = []
    with browser_page.context.browser.new_context(**context_options) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
    assert not errors
