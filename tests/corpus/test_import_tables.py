"""Importing CSV, TSV and JSON Lines."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.corpus.importing import columns, delimited, jsonlines
from g2tk.io import encode_lines, normalize_line
from tests.corpus.importing_helpers import COLUMN_FLAGS, collect_tables, get_pairs, run_import
from tests.helpers import any_line, write_file_lines

PAIRS = [("Null, sagte er; zwölf.", "NULL NA"), ('"Ja" | nein', '5"wow" =1+1'), ("Drei", "3"), ("Wahr", "TRUE")]


def format_csv(rows, delimiter=",", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, **options).writerows(rows)
    return stream.getvalue()


def collect_text(text, *names, **spec_fields):
    return collect_tables(delimited.read_tables(text.encode(), "table"), *names, **spec_fields)


def test_missing_or_unknown_column_name_lists_the_columns(tmp_path):
    path = write_file_lines(tmp_path / "a.csv", ["Title", "de;DGS", "ja;JA"])
    for process in (run_import(path, status=2), run_import(path, "--text", "de", "--gloss", "ASL", status=1)):
        assert [row.split() for row in process.stderr.splitlines()[1:]] == [["de", "1", "ja"], ["DGS", "1", "JA"]]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_title_bom_crlf_and_empty_rows(tmp_path, delimiter):
    data_rows = [[1, gloss, text] for text, gloss in PAIRS]
    rows = [["My corpus, 2nd draft"], [], ["ID", " Gloss", "TEXT "], *data_rows, ["", "", ""], [2]]
    (tmp_path / "a.csv").write_bytes(format_csv(rows, delimiter).encode("utf-8-sig"))
    process = run_import(tmp_path / "a.csv", *COLUMN_FLAGS)
    assert process.pairs == PAIRS
    for message in ("rows above the header: 2", "empty rows: 1", "neither text nor glosses: 1"):
        assert message in process.stderr


def test_tsv_without_quoting_or_header():
    pairs = [('"Go on', "GO"), ("he said", 'SAY "x"'), ('now"', "NOW")]
    stdin = "".join(f"{text}\t{gloss}\n" for text, gloss in pairs)
    assert run_import("-", "--type", "tsv", "--text", 1, "--gloss", 2, stdin=stdin).pairs == pairs


@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize("other_pair", [("Hi", "HI"), ('"Hi', "HI"), ('"Hi', 'HI"'), ("Hi", '"wave" HI')])
def test_quoted_gloss_is_kept_whatever_the_other_rows(delimiter, other_pair):
    pairs = [("She shrugs", '"shrug"'), other_pair]
    assert get_pairs(collect_text("\n".join(map(delimiter.join, [("text", "gloss"), *pairs])))) == pairs


def test_tsv_from_excel_is_unquoted():
    text = 'text\tgloss\n"Well, no"\tNO\n"Two\nlines"\t"5""wow"""\n'
    assert get_pairs(collect_text(text)) == [("Well, no", "NO"), ("Two lines", '5"wow"')]


def test_csv_cell_may_contain_commas_and_line_breaks():
    assert get_pairs(collect_text('text,gloss\n"Well, no,\nnot now",NO\n')) == [("Well, no, not now", "NO")]


@pytest.mark.parametrize("text", ["text,gloss\na\rb,A\n", "text,gloss\ra b,A\r"])
def test_carriage_return_ends_a_row_only_in_a_macintosh_file(text):
    assert get_pairs(collect_text(text)) == [("a b", "A")]


@given(st.lists(st.tuples(any_line, any_line), max_size=6), st.sampled_from(",;\t|"))
def test_fully_quoted_cells_round_trip(pairs, delimiter):
    rows = [["text", "gloss"], *([text, gloss] for text, gloss in pairs if text and gloss)]
    (table,) = delimited.read_tables(format_csv(rows, delimiter, quoting=csv.QUOTE_ALL).encode(), "table")
    assert [list(map(normalize_line, cells)) for _, cells in table.rows] == rows


@given(st.lists(st.tuples(*[st.text('ab" \n', min_size=1)] * 2), max_size=6), st.sampled_from(",;\t|"))
def test_minimally_quoted_cells_round_trip(pairs, delimiter):
    rows = [["text", "gloss"], *pairs]
    (table,) = delimited.read_tables(format_csv(rows, delimiter).encode(), "table")
    assert [list(map(normalize_line, cells)) for _, cells in table.rows] == [
        list(map(normalize_line, row)) for row in rows
    ]


@pytest.mark.parametrize("header", ["gloss,text", "DGS,German", "GLOSS,TEXT", "Gebärden,Satz", "0,1", "Title\nasl,en"])
def test_header_is_dropped_if_columns_are_selected_by_number(tmp_path, header):
    path = write_file_lines(tmp_path / "a.csv", [header, "RAIN,It rains", "SNOW,It snows"])
    process = run_import(path, "--text", 2, "--gloss", 1)
    assert process.pairs == [("It rains", "RAIN"), ("It snows", "SNOW")]
    assert "It rains" in process.stderr and "rows of column names: 1" in process.stderr


@pytest.mark.parametrize("first_row", ["German,GERMAN", "Hello,HELLO", "John,fs-John", "It snows.,snow", "雨,下雨"])
def test_first_pair_is_not_mistaken_for_a_header(first_row):
    text = f"{first_row}\nIt rains,RAIN\nI sleep,SLEEP\n"
    assert len(collect_text(text, "1", "2").pairs) == 3
    assert len(collect_text(text, "1", "2", has_header=True).pairs) == 2


def test_header_is_detected_by_a_numeric_column_unless_disabled():
    text = "编号,句子,手语\n1,下雨了,雨\n2,我睡了,睡\n"
    assert len(collect_text(text, "2", "3").pairs) == 2
    assert len(collect_text(text, "2", "3", has_header=False).pairs) == 3


@given(
    st.lists(st.lists(st.sampled_from(["", " ", "a", "B", "text", "gloss"]), max_size=3), max_size=10),
    st.integers(0, 2),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_each_delimited_row_is_written_or_counted(data_rows, title_count, delimiter, by_number):
    rows = [*[["Title"]] * title_count, ["text", "gloss", "note"], *data_rows]
    result = collect_text(format_csv(rows, delimiter), *(("1", "2") if by_number else ()))
    expected_count = len(rows) if by_number else len(rows) - 1
    assert len(result.pairs) + result.drop_counts.total() == expected_count


def test_json_lines_with_nested_keys_and_word_lists(tmp_path):
    objects = [json.dumps({"t": {"de": text}, "g": gloss.split()}) for text, gloss in PAIRS]
    assert (
        run_import(write_file_lines(tmp_path / "a.jsonl", ["", *objects, "{}"]), "--text", "t.de", "--gloss", "g").pairs
        == PAIRS
    )


def test_json_lines_keys_are_matched_in_each_row(tmp_path):
    rows = ['{"gloss": "A", "text": "a"}', '{"TEXT": "b", "Gloss": "B"}', '{"de": "c"}', '{"text": "d", "gloss": NaN}']
    process = run_import(write_file_lines(tmp_path / "a.jsonl", rows), *COLUMN_FLAGS)
    assert process.pairs == [("a", "A"), ("b", "B")]
    assert "neither text nor glosses: 1" in process.stderr and "no glosses: 1" in process.stderr


@given(st.lists(st.dictionaries(st.sampled_from(["text", "Text", "gloss", "id"]), st.sampled_from(["", "a", None, 1]))))
def test_each_json_line_is_written_or_counted(objects):
    result = collect_tables(jsonlines.read_tables(encode_lines(map(json.dumps, objects)), "table"))
    assert len(result.pairs) + result.drop_counts.total() == len(objects)


def test_json_lines_memory_is_linear_in_distinct_keys():
    def measure_peak_bytes(row_count):
        data = encode_lines(json.dumps({"text": "a", "gloss": "A", "m": {key: 1}}) for key in range(row_count))
        tracemalloc.start()
        try:
            tables = jsonlines.read_tables(data, "table")
            assert len(collect_tables(tables).pairs) == len(columns.get_column_values(tables[0])) - 2 == row_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(1600) < 6 * measure_peak_bytes(400)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,gloss\nyes, really,YES\n", "line 2: 3 cells"),
        ("a.csv", b'text,gloss\n"open,A\nb,B\n', "line 2: unexpected end"),
        ("a.csv", b'text,gloss\na,A\n"Stop,STOP\nIt is 5",FIVE\n', "line 3: a quotation mark joins rows 3 to 4"),
        ("a.csv", b'text; gloss\na; "A\nb; B\nc; C"\n', "line 2: a quotation mark joins rows 2 to 4"),
        ("a.csv", b"text,gloss,Text ,text\na,A,b,c\n", "2 columns are called text"),
        ("a.csv", b"text,gloss\nsch\xf6n,A\n", "line 2: not UTF-8"),
        ("a.csv", b"", "There are none"),
        ("a.jsonl", b'{"text": "a", "gloss": "A"}\n[1]\n', "line 2: not a JSON object"),
        ("a.jsonl", b'{"text": "\\ud800", "gloss": "A"}\n', "line 1: not a JSON object"),
        ("a.jsonl", b'{"text": "a", "text": "b", "gloss": "A"}\n', "row 1: 2 columns are called text"),
        ("a.jsonl", b'{"text": true, "gloss": "A"}\n', "row 1: text is not a string"),
        ("a.xlsx", b"text,gloss\n", "not a readable spreadsheet"),
        ("a.eaf", b"<ANNOTATION_DOCUMENT><TIER", "not well-formed"),
        ("a.xml", b"<html/>", "neither ELAN nor SignStream"),
    ],
)
def test_invalid_file_is_reported_and_nothing_is_written(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in run_import(tmp_path / name, *COLUMN_FLAGS, status=1).stderr
