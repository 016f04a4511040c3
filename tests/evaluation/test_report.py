import base64
import html
import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, strategies
from playwright.sync_api import expect

from g2tk import tables
from g2tk.evaluation.names import derive_names
from g2tk.evaluation.report.error_analysis import WordErrors, compute_word_diff
from tests.evaluation.raters import PHONE, create_rated_database, open_device
from tests.helpers import SPECIAL_WORDS, read_file_lines, run_g2tk, run_g2tk_json, write_file_lines

REFERENCES = [
    "REGEN NORD KOMMEN MORGEN",
    "SONNE SUED",
    " ".join(SPECIAL_WORDS),
    *(f"TAG{i} WIND STARK" for i in range(40)),
]
BASE_OUTPUTS = ["NORD REGEN MORGEN SCHNEE", "SONNE SUED", "=1+1", *(f"TAG{i} WIND" for i in range(40))]
LONG_NAMES = [f"{prefix}-transformer-back-translation-tagged-seed-1-beam-5-checkpoint-best" for prefix in "abc"]
word_lists = strategies.lists(strategies.sampled_from("abcd"), max_size=9)


def write_report_files(directory, sources, references, **systems):
    """Return the arguments of `g2tk report`."""
    system_paths = [write_file_lines(directory / name, outputs) for name, outputs in systems.items()]
    inputs = (
        "--src",
        write_file_lines(directory / "src", sources),
        "--ref",
        write_file_lines(directory / "ref", references),
    )
    return ["report", *inputs, "--out", directory / "report.html", *system_paths]


@pytest.fixture
def report_arguments(tmp_path):
    sources = [f"satz {index}" for index in range(len(REFERENCES))]
    return write_report_files(tmp_path, sources, REFERENCES, base=BASE_OUTPUTS, new=REFERENCES)


@pytest.fixture(scope="module")
def long_names_report(tmp_path_factory):
    """60 lines. The source has `und` in every second line, and the reference has UND in every third."""
    directory = tmp_path_factory.mktemp("report")
    sources = [f"satz {index} {'oder' if index % 2 else 'und'} regen" for index in range(60)]
    references = [f"TAG{index} {'ODER' if index % 3 else 'UND'} REGEN STARK" for index in range(60)]
    outputs = [
        [line.replace("UND", "HUND") for line in references[:count]] + references[count:] for count in (6, 30, 0)
    ]
    run_g2tk(*write_report_files(directory, sources, references, **dict(zip(LONG_NAMES, outputs, strict=True))))
    return directory / "report.html"


def parse_figure_table(page, title):
    """Return the cells of the table under a chart, by row header."""
    table = page.partition(f"<figcaption>{title}</figcaption>")[2].partition("</table>")[0]
    rows = (map(html.unescape, re.findall("<t[hd][^>]*>([^<]*)", row)) for row in table.split("<tr>")[1:])
    return {header: cells for header, *cells in rows}


def parse_first_chart_texts(page):
    svg = base64.b64decode(html.unescape(re.search('svg.xml;base64,([^"]*)', page)[1]))
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_scores_and_buckets(report_arguments, tmp_path):
    train_sets = (
        write_file_lines(tmp_path / "a", ["Satz 0", "satz 1"]),
        write_file_lines(tmp_path / "b", [REFERENCES[0], "WIND WIND"]),
    )
    results = run_g2tk_json(*report_arguments, "--train-sets", *train_sets)["systems"]
    expected = run_g2tk_json("bootstrap", "--ref", tmp_path / "ref", *report_arguments[-2:])["systems"]
    assert results == [entry | {"name": name} for entry, name in zip(expected, ("base", "new"), strict=True)]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    overlap = parse_figure_table(page, "chrF by presence in training")
    assert overlap["presence in training"] == ["unseen", "source seen", "pair seen"]
    assert overlap["lines"] == ["41", "1", "1"]
    assert overlap["base"][1] == "100.00" and float(overlap["base"][2]) < 100
    f1_scores = parse_figure_table(page, "Word F1 by frequency in training")
    assert f1_scores["words"][1:] == ["4", "40"] and f1_scores["base"][1:] == [f"{600 / 7:.2f}", "100.00"]
    assert sum(map(int, parse_figure_table(page, "BLEU by length of the reference")["lines"])) == len(REFERENCES)
    assert ">STARK</button> <span>40<" in page and ">SCHNEE</button> <span>1<" in page


def test_names_are_escaped_in_tables_and_charts(report_arguments, tmp_path):
    names = ["=1+1 $A$", "_$INDEX_1 <b> {{x}} a|b"]
    process = run_g2tk(*report_arguments, "--name", names[0], "--name", names[1], "--format", "tsv")
    assert [line.split("\t")[0] for line in process.lines] == ["system", "'=1+1 $A$", names[1]]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    formatted = {name: html.unescape(text) for name, text in re.findall('id="(markdown|latex)">([^<]*)', page)}
    assert r"| \_\$INDEX\_1 \<b\> \{\{x\}\} a\|b | **100.00" in formatted["markdown"]
    assert r"\_\$INDEX\_1 \textless{}b\textgreater{} \{\{x\}\} a\textbar{}b & \textbf{100.00" in formatted["latex"]
    assert set(names) <= set(parse_first_chart_texts(page))


def test_sentence_browser_pages_sorts_and_searches(browser_page, report_arguments, tmp_path):
    run_g2tk(*report_arguments)
    page = browser_page
    page.goto((tmp_path / "report.html").as_uri())
    first = page.locator(".sentence").first
    assert page.locator("#count").inner_text() == "1 to 25 of 43" and "SCHNEE" in first.locator("ins").all_inner_texts()
    page.get_by_role("button", name="Next").press("Enter")
    assert "line 26" in first.inner_text()
    expect(page.get_by_role("region", name="Matching sentences")).to_be_focused()
    page.get_by_label("Sort by").select_option("largest difference")
    assert first.locator("dd").nth(1).inner_text() == " ".join(SPECIAL_WORDS)
    assert first.locator("del").all_inner_texts() == [word for word in SPECIAL_WORDS if word != "=1+1"]
    page.get_by_label("Search").fill("tag1")
    assert page.locator(".sentence").count() == 11
    page.get_by_label("Search").fill("=1+1 $index")
    assert first.locator("mark").first.inner_text() == "=1+1 $INDEX"
    page.get_by_role("button", name="</script>").click()
    assert page.locator(".sentence").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_word_filter_and_search_side(browser_page, long_names_report):
    page = browser_page
    page.goto(long_names_report.as_uri())
    page.get_by_role("button", name="UND", exact=True).first.click()
    assert page.locator(".sentence dt:first-child").all_inner_texts() == ["source, line 1", "source, line 4"]
    assert page.locator("mark").all_inner_texts() == ["UND", "UND"]
    page.get_by_role("button", name="HUND").last.click()
    expect(page.locator("#count")).to_have_text("1 to 10 of 10")
    page.get_by_role("button", name="Show all lines").click()
    page.get_by_label("Search").fill("UND")
    for side, line_count, highlights in (
        ("all", 40, {"und", "UND"}),
        ("source", 30, {"und"}),
        ("reference", 20, {"UND"}),
    ):
        page.get_by_label("Side").select_option(side)
        assert page.locator("#count").inner_text().endswith(f" of {line_count}")
        assert set(page.locator("mark").all_inner_texts()) == highlights


def test_back_restores_the_controls_and_the_list(browser_page, long_names_report, tmp_path):
    page = browser_page
    page.goto(long_names_report.as_uri())
    page.get_by_label("Search").fill("oder")
    page.get_by_label("Sort by").select_option("A's worst")
    page.get_by_role("button", name="Next").click()
    page.get_by_role("link", name="Words").click()
    expected = page.locator("#sentence-list").inner_text()
    page.goto(write_file_lines(tmp_path / "other.html", ["<p>other"]).as_uri())
    page.go_back()
    expect(page.locator("#count")).to_have_text("26 to 50 of 50")
    assert page.locator("#sentence-list").inner_text() == expected
    assert (page.get_by_label("Search").input_value(), page.get_by_label("Sort by").input_value()) == (
        "oder",
        "A's worst",
    )


def test_long_names_are_distinguishable_on_a_phone(browser_page, long_names_report):
    legend = "".join(parse_first_chart_texts(long_names_report.read_text(encoding="utf-8")))
    assert all(name in legend for name in LONG_NAMES)
    with open_device(browser_page, **PHONE, permissions=["clipboard-read", "clipboard-write"]) as phone:
        page = phone.new_page()
        page.goto(long_names_report.as_uri())
        for cell in page.locator("table").first.locator("tbody tr").first.locator("th, td").all():
            expect(cell).to_be_in_viewport(ratio=0.99)
        page.get_by_text("This table as Markdown").tap()
        page.get_by_role("button", name="Copy LaTeX").tap()
        page.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == page.locator("#latex").text_content()
        page.get_by_role("button", name="UND", exact=True).first.tap()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_blank_reference_lines_are_skipped(browser_page, tmp_path):
    outputs = ["A B C D", "E F G H", "I J K L"]
    arguments = write_report_files(tmp_path, ["x", "y", "z"], ["A B C D M N", "", "I J K L"], hyp=outputs)
    second_reference = write_file_lines(tmp_path / "ref2", ["", "E F G H", "I J K L"])
    [result] = run_g2tk_json(*arguments, "--ref", second_reference)["systems"]
    assert result["bleu"]["score"] == pytest.approx(84.648, abs=1e-3)  # The brevity penalty for 12 of 14 words.
    browser_page.goto((tmp_path / "report.html").as_uri())
    assert browser_page.locator(".sentence dt", has_text="reference").count() == 4
    assert browser_page.locator(".sentence :is(ins, del)").all_inner_texts() == ["M", "N"]
    assert browser_page.locator(".word-lists button").all_inner_texts() == ["M", "N"]


def test_model_directories_add_curves_and_traces(toy, toy_model, tmp_path):
    model_arguments = [value for arch in ("transformer", "levt", "diffuseq") for value in ("-m", toy_model(arch))]
    inputs = "-s", toy / "test.gloss", "-r", toy / "test.text", toy / "test.text"
    page = run_g2tk("report", "-o", "-", *model_arguments, *inputs).stdout
    last_event = [
        event for event in map(json.loads, read_file_lines(toy_model("levt") / "log.jsonl")) if "losses" in event
    ][-1]
    assert parse_figure_table(page, "Dev BLEU by minutes of training")["toy-levt"][1] == f"{last_event['dev_bleu']:.2f}"
    outputs = run_g2tk("decode", "-m", toy_model("diffuseq"), "--steps", 20, toy / "test.gloss").stdout
    bleu = run_g2tk_json("score", "-r", toy / "test.text", stdin=outputs)["bleu"]["score"]
    assert parse_figure_table(page, "BLEU by steps")["toy-diffuseq"] == ["20", f"{bleu:.2f}"]
    assert "toy-transformer" in parse_figure_table(page, "BLEU by beam size")
    assert "toy-levt" in parse_figure_table(page, "BLEU by max iterations")
    assert re.search(r"round 1 deletes: [^\n]*<del>[^<]*um", page) and "round 1 inserts: <ins>the" in page


def test_invalid_input_writes_nothing(report_arguments, tmp_path):
    lowercase_path = write_file_lines(tmp_path / "low", map(str.lower, BASE_OUTPUTS))
    assert "--lowercase" in run_g2tk(*report_arguments, lowercase_path, status=1).stderr
    assert "has 1" in run_g2tk(*report_arguments, "--src", write_file_lines(tmp_path / "short", ["a"]), status=1).stderr
    assert "--name" in run_g2tk(*report_arguments, "--name", "one", status=2).stderr
    assert "not a model" in run_g2tk(*report_arguments, "--model", tmp_path, status=1).stderr
    assert "is also an input" in run_g2tk(*report_arguments, "--out", tmp_path / "ref", status=2).stderr
    assert "standard output" in run_g2tk(*report_arguments, "--out", "-", "--format", "latex", status=2).stderr
    database_path = create_rated_database(tmp_path / "ratings.db", {"base": ["A"]}, {})
    assert "is a database" in run_g2tk(*report_arguments, "--out", database_path, status=2).stderr
    assert not (tmp_path / "report.html").exists() and read_file_lines(tmp_path / "ref") == REFERENCES


def test_scores_of_the_published_systems(mirror, tmp_path):
    run_g2tk("fetch", "phoenix", "--mirror", mirror, "--out", tmp_path)
    systems = sorted(mirror.glob("published/phoenix_test_SYSTEM_*"))
    inputs = "-s", tmp_path / "test.text", "-r", tmp_path / "test.gloss", *systems
    process = run_g2tk("report", "--lowercase", "-o", tmp_path / "report.html", *inputs)
    rows = [line.split()[1::2] for line in process.lines[1:4]]
    assert rows == [["13.13", "46.86", "73.33"], ["18.89*", "49.38*", "59.85*"], ["25.96*", "56.38*", "51.03*"]]


@given(word_lists, word_lists)
def test_word_diff_reconstructs_both_lines(output, reference):
    output_words, reference_words = iter(output), iter(reference)
    for symbol in compute_word_diff(output, reference):
        output_word = None if symbol == "-" else next(output_words)
        reference_word = None if symbol == "+" else next(reference_words)
        assert symbol != "=" or output_word == reference_word
    assert not [*output_words, *reference_words]


@given(word_lists, word_lists)
def test_word_errors_are_multiset_differences(output, reference):
    errors = WordErrors.from_lines([output], [reference])
    assert {word: len(indices) for word, indices in errors.missed.items()} == Counter(reference) - Counter(output)
    assert {word: len(indices) for word, indices in errors.added.items()} == Counter(output) - Counter(reference)


def test_derived_names_are_short_and_unique():
    assert derive_names(["w/back/test.hyp", "w/warm/seed2/test.hyp"]) == ["back", "warm/seed2"]
    assert derive_names(["/w/a.hyp", "/w/a.hyp"]) == ["a.hyp", "a.hyp (2)"]
    assert derive_names(["a", "a (2)", "a"]) == ["a", "a (2)", "a (3)"]


def test_spreadsheet_cells_are_not_formulas():
    expected = """"'=1","'+a","'-b","'@c","d;=1",-1.5\n"""
    assert tables.format_delimited([["=1", "+a", "-b", "@c", "d;=1", -1.5]], ",") == expected


def test_text_tables_align_wide_characters():
    assert tables.format_text([["系统", "1"], ["base", "22"]]) == ["系统   1", "base  22"]
