import openpyxl
import pytest

from g2tk.corpus.lexicon import read_glosses
from g2tk.errors import Error

GLOSSES = ["RAIN", "IX-1p", "SCHÖN1A"]
CONTROLLED_VOCABULARY = "<CV_RESOURCE><CONTROLLED_VOCABULARY>{}</CONTROLLED_VOCABULARY></CV_RESOURCE>".format(
    "".join(f'<CV_ENTRY_ML><CVE_VALUE DESCRIPTION="a b">{gloss}</CVE_VALUE></CV_ENTRY_ML>' for gloss in GLOSSES)
)


@pytest.mark.parametrize("suffix", ["", ".txt"])
@pytest.mark.parametrize(
    "content",
    [
        "RAIN\nIX-1p\n\nSCHÖN1A\n",
        "\ufeffRAIN\rIX-1p\rSCHÖN1A",
        "RAIN IX-1p\r\nSCHÖN1A RAIN\r\n",
        "RAIN, IX-1p, SCHÖN1A\n",
        "RAIN;IX-1p;\nSCHÖN1A\n",
        "RAIN,12\nIX-1p,3\nSCHÖN1A,1\n",
        "My list\nRAIN,1.2E+01\nIX-1p,3\nSCHÖN1A,1\n",
        "word,count\nRAIN,12\nIX-1p,3\nSCHÖN1A,1\n",
        "12\tRAIN\n3\tIX-1p\n1\tSCHÖN1A\n",
        "     12 RAIN\n      3 IX-1p\n      1 SCHÖN1A\n",
        'ID,Lemma ID Gloss,Annotation ID Gloss,Keywords\n1,R,RAIN,"rain, wet"\n2,I,IX-1p,I\n3,S,SCHÖN1A,nice\n',
        "My lexicon;\n\nKeywords;GLOSS\nto rain;RAIN\nI;IX-1p\nnice;SCHÖN1A\n",
        CONTROLLED_VOCABULARY,
    ],
)
def test_read_glosses_accepts_each_file_layout(content, suffix, tmp_path):
    path = tmp_path / f"lexicon{suffix}"
    path.write_bytes(content.encode())
    assert read_glosses(str(path)) == GLOSSES


def test_read_glosses_accepts_a_workbook_and_a_single_column_table(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("Keywords", "Gloss"), *(("a b", gloss) for gloss in GLOSSES)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "lexicon.xlsx")
    (tmp_path / "lexicon.csv").write_text("\n".join(["gloss", *GLOSSES]))
    assert read_glosses(str(tmp_path / "lexicon.xlsx")) == read_glosses(str(tmp_path / "lexicon.csv")) == GLOSSES


def test_running_text_is_not_parsed_as_a_table(tmp_path):
    (tmp_path / "train.text").write_text("Yes, it rains, I think.\nIt rains , too .\nIt snows.\n")
    assert read_glosses(str(tmp_path / "train.text"))[:4] == ["Yes,", "it", "rains,", "I"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "lists no glosses"),
        ("RAIN,rain\nSNOW,snow\n", "no column named `gloss`"),
        ("ID,Keywords\n1,rain\n2,snow\n", "no column named `gloss`"),
        ("Gloss A,Gloss B\nRAIN,SNOW\n", "several columns"),
        ('["RAIN", "SNOW"]', "JSON"),
        ('<?xml version="1.0"?><html/>', "lists no glosses"),
    ],
)
def test_an_ambiguous_file_is_an_error(content, message, tmp_path):
    (tmp_path / "lexicon").write_text(content)
    with pytest.raises(Error, match=message):
        read_glosses(str(tmp_path / "lexicon"))
