import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.evaluation.raters import (
    RaterClient,
    export_rows,
    put_value,
    run_server,
    send_request,
    sign_in,
    write_study_files,
)
from tests.helpers import ROOT, run_g2tk, write_file_lines

LINE_COUNT = 12


@pytest.fixture
def serve_arguments(tmp_path):
    """Each output ends in its expected rating. `twin` equals `good` on every second line."""
    good, poor = ([f"LINE{index} {rating}" for index in range(LINE_COUNT)] for rating in (5, 1))
    twin = [text if index % 2 else f"LINE{index} 3" for index, text in enumerate(good)]
    sources = [f"line {index}" for index in range(LINE_COUNT)]
    return write_study_files(tmp_path, sources, good=good, poor=poor, twin=twin)


def query_database(path, query):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        return connection.execute(query).fetchall()


def test_concurrent_raters_lose_no_ratings(serve_arguments, tmp_path):
    def rate_all_items(rater_index):
        rater = RaterClient(base_url, f"rater {rater_index}")
        for item_id in range(1, LINE_COUNT + 1):
            rater.rate_item(item_id, lambda text: (int(text[-1]) + rater_index) % 7)

    with run_server(serve_arguments) as base_url, ThreadPoolExecutor(20) as pool:
        list(pool.map(rate_all_items, range(20)))
    rows = export_rows(tmp_path)
    assert len(rows) == 20 * LINE_COUNT * 3
    assert all(int(row["rating"]) == (int(row["output"][-1]) + int(row["rater"].split()[1])) % 7 for row in rows)


def test_outputs_are_shuffled_anonymous_and_deduplicated(serve_arguments):
    with run_server(serve_arguments) as base_url:
        ann, bob = RaterClient(base_url, "Ann"), RaterClient(base_url, "Bob")
        item_texts = [ann.get_texts(item_id) for item_id in range(1, LINE_COUNT + 1)]
        assert [len(texts) for texts in item_texts] == [3, 2] * (LINE_COUNT // 2)
        assert {texts[0][-1] for texts in item_texts} >= {"1", "5"}
        assert item_texts != [bob.get_texts(item_id) for item_id in range(1, LINE_COUNT + 1)]
        assert ann.get_item(1)["reference"] is None
        responses = "".join(send_request(url).text for url in (base_url, ann.url, f"{ann.url}items/1"))
        assert not any(name in responses for name in ("good", "poor", "twin"))


def test_existing_name_needs_confirmation(serve_arguments):
    with run_server(serve_arguments) as base_url:
        first_url = base_url + sign_in(base_url, "Jörg").headers["Location"]
        for name in ("Jörg", " JÖRG"):
            response = sign_in(base_url, name)
            assert "Location" not in response.headers and "Is that you?" in response.text
            assert urlsplit(first_url).path not in response.text
        assert RaterClient(base_url, " jörg").url == first_url
    assert "share one link" in run_g2tk(*serve_arguments, "--rater", "Bo", "--rater", "BO", status=2).stderr


def test_cross_site_and_invalid_requests_change_nothing(serve_arguments):
    with run_server(serve_arguments) as base_url:
        rater = RaterClient(base_url, "Ann")
        url = f"{rater.url}items/1/outputs/0"
        for header in ({"Origin": "http://other.example"}, {"Sec_Fetch_Site": "same-site"}, {"Host": "other.example"}):
            assert put_value(url, 3, **header).status == sign_in(base_url, "Eve", **header).status == 403
        assert send_request(base_url, Host="other.example").status == 403
        assert send_request(url, "PUT", '{"value": 3}', Content_Type="text/plain").status == 415
        assert {put_value(url, value).status for value in (7, -1, 2.5, "3", True, None)} == {400}
        invalid_stamps = {"age": -1}, {"elapsed": float("nan")}, {"sequence_number": 10**30}, {"page_id": 1}
        assert {put_value(url, 3, stamp).status for stamp in invalid_stamps} == {400}
        assert put_value(f"{rater.url}items/1/comment", "x" * 5001).status == sign_in(base_url, " ").status == 400
        for path in ("items/1/outputs/3", "items/0/outputs/0", f"items/{10**30}/outputs/0"):
            assert put_value(rater.url + path, 3).status == 404
        assert put_value(f"{base_url}r/guess/items/1/outputs/0", 3).status == 404
        assert set(rater.get_ratings(1)) == {None} and "Eve" not in send_request(base_url).text
        headers = send_request(rater.url).headers
        assert headers["X-Frame-Options"] == "DENY" and "Access-Control-Allow-Origin" not in headers


def test_non_loopback_host_requires_rater_links(serve_arguments, tmp_path):
    assert "--rater" in run_g2tk(*serve_arguments, "--host", "0.0.0.0", status=2).stderr
    assert not (tmp_path / "ratings.db").exists()
    with run_server(serve_arguments, "--rater", "Ann") as link:
        base_url = link.partition("r/")[0]
        assert send_request(link, Host="lab.example").status == 200
        assert send_request(base_url).status == sign_in(base_url, "Ann").status == 403
        assert "another --host or --port" in run_g2tk(*serve_arguments, "--port", urlsplit(link).port, status=1).stderr
    with run_server(serve_arguments, "--rater", "ann") as restarted_link:
        assert urlsplit(restarted_link).path == urlsplit(link).path
    with run_server(serve_arguments, "--rater", "Bob") as other_link:
        assert send_request(other_link.partition("/r/")[0] + urlsplit(link).path).status == 404


def test_database_rejects_different_inputs(serve_arguments, tmp_path):
    with run_server(serve_arguments, "--sample", 5) as base_url:
        assert send_request(f"{RaterClient(base_url, 'Ann').url}items/6").status == 404
    content = (tmp_path / "ratings.db").read_bytes()
    assert "--sample" in run_g2tk(*serve_arguments, status=1).stderr
    assert "--seed" in run_g2tk(*serve_arguments, "--sample", 5, "--seed", 2, status=1).stderr
    assert "--ref" in run_g2tk(*serve_arguments, "--sample", 5, "--ref", tmp_path / "good", status=1).stderr
    assert "outputs" in run_g2tk(*serve_arguments[:-1], "--sample", 5, status=1).stderr
    (tmp_path / "good").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "good").read_bytes().replace(b"\n", b"\r\n"))
    with run_server([*serve_arguments[:-3], *reversed(serve_arguments[-3:])], "--sample", 5) as base_url:
        assert "Ann" in send_request(base_url).text
    write_file_lines(tmp_path / "src", ["other"] * LINE_COUNT)
    assert "--src" in run_g2tk(*serve_arguments, "--sample", 5, status=1).stderr
    assert (tmp_path / "ratings.db").read_bytes() == content


def test_names_follow_their_systems_in_any_order(serve_arguments, tmp_path):
    with run_server(serve_arguments, "--name", "a", "--name", "b", "--name", "c") as base_url:
        RaterClient(base_url, "Ann").rate_item(1, lambda text: int(text[-1]))
    reversed_arguments = [*serve_arguments[:-3], *reversed(serve_arguments[-3:])]
    with run_server(reversed_arguments, "--name", "a", "--name", "b", "--name", "best"):
        assert {row["system"]: row["rating"] for row in export_rows(tmp_path)} == {"best": "5", "b": "1", "a": "3"}
    assert "--name" in run_g2tk(*serve_arguments, "--name", "a", status=2).stderr


def test_other_files_are_not_modified(serve_arguments, tmp_path):
    path = write_file_lines(tmp_path / "ratings.db", ["my notes"] * 100)
    assert "database of ratings" in run_g2tk(*serve_arguments, status=1).stderr and path.read_text().startswith(
        "my notes"
    )
    path.unlink()
    assert "No such file" in run_g2tk("assess", "analyze", "--db", path, status=1).stderr
    query_database(path, "CREATE TABLE mine (x)")
    assert "not a database of ratings" in run_g2tk(*serve_arguments, status=1).stderr
    query_database(path, "PRAGMA application_id = 0x6732746b")
    query_database(path, "PRAGMA user_version = 99")
    assert "Upgrade" in run_g2tk(*serve_arguments, status=1).stderr
    assert "is also an input" in run_g2tk(*serve_arguments, "--db", tmp_path / "src", status=2).stderr
    assert "not -" in run_g2tk(*serve_arguments, "--db", "-", status=2, cwd=tmp_path).stderr


def test_systems_with_different_casing_need_lowercase(tmp_path):
    arguments = write_study_files(tmp_path, ["es regnet"], upper=["REGEN"], lower=["regen"])
    assert "--lowercase" in run_g2tk(*arguments, status=1).stderr
    with run_server(arguments, "--lowercase") as base_url:
        assert RaterClient(base_url, "Ann").get_texts(1) == ["regen"]


def test_format_1_is_migrated_by_serve_only(tmp_path):
    path = tmp_path / "ratings.db"
    shutil.copyfile(ROOT / "tests/formats/ratings-1/ratings.db", path)
    query_database(path, "INSERT INTO comments VALUES (1, 2, 'two' || char(10) || 'lines')")
    # Format 1 kept invisible characters, in the texts and in their checksum.
    query_database(path, "UPDATE items SET source = source || char(173) WHERE id = 1")
    query_database(path, "UPDATE facts SET value = 'with a soft hyphen' WHERE name = 'source'")
    content = path.read_bytes()
    rows = export_rows(tmp_path)
    sources = [row["source"] for row in rows[:12:2]]
    outputs = {name: [row["output"] for row in rows[:12] if row["system"] == name] for name in ("one", "two")}
    arguments = write_study_files(tmp_path, sources, **outputs)
    assert "outputs" in run_g2tk(*arguments[:-1], status=1).stderr
    assert path.read_bytes() == content

    [(token,)] = query_database(path, "SELECT token FROM raters WHERE id = 1")
    with run_server(arguments):
        assert query_database(path, "PRAGMA user_version") == [(2,)] and export_rows(tmp_path) == rows
    with run_server(arguments) as base_url:
        rater = RaterClient(base_url, "rule-a")
        assert token in rater.url and rater.get_item(2)["comment"] == "two\nlines"
        assert put_value(f"{rater.url}items/1/outputs/0", 6).status == 409  # Queued by a format 1 page, so undated.
        rater.rate_item(1, lambda _: 6)
        assert rater.get_ratings(1) == [6, 6]
