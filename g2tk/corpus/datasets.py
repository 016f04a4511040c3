"""The registry of corpora that `fetch` provides, with their credits, terms and source files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from g2tk.io import read_raw_lines


@dataclass(frozen=True)
class SourceFile:
    """A row of sources.tsv."""

    path: str  # Within a mirror. Its first component is the corpus name.
    sha256: str
    url: str


@dataclass(frozen=True)
class Dataset:
    credit: str
    terms: str
    converter: str  # MODULE:FUNCTION, imported on use.

    def convert_files(self, files: Mapping[str, bytes]) -> dict[str, list[str]]:
        """Convert the source `files`, given by name, and return the lines of each output file."""
        return resolve_name(self.converter)(files)


CORPORA = {
    "phoenix": Dataset(
        "RWTH-PHOENIX-Weather 2014T (Camgoz et al. 2018)",
        "non-commercial use, under RWTH Aachen University's licence",
        "g2tk.corpus.converters:convert_phoenix",
    ),
    "dgs": Dataset(
        "Public DGS Corpus (Hanke et al. 2020; Konrad et al. 2020), as extracted by Angelova et al. 2022",
        "linguistic research only, under Hamburg University's licence. Computational research, such as training a "
        "model, needs the university's express permission, according to the README of SLTUNET (Zhang, Müller and "
        "Sennrich 2023). g2tk has none on record and cannot grant it",
        "g2tk.corpus.converters:convert_dgs",
    ),
    "aslg": Dataset(
        "ASLG-PC12 (Othman and Jemni 2012), with the dev and test sets of Yin and Read 2020",
        "none stated by its authors; the glosses were made by rule, not by signers",
        "g2tk.corpus.converters:convert_aslg",
    ),
    "ncslgr": Dataset(
        "NCSLGR (Neidle and Vogler 2012), American Sign Language Linguistic Research Project, Boston University",
        "Boston University's terms of use",
        "g2tk.corpus.converters:convert_ncslgr",
    ),
    "tatoeba": Dataset(
        "German and English sentences by the contributors of tatoeba.org, as paired by manythings.org",
        "CC BY 2.0",
        "g2tk.corpus.converters:convert_tatoeba",
    ),
    "weather": Dataset(
        "German weather sentences (Angelova et al. 2022)",
        "from a repository under GPL-3.0",
        "g2tk.corpus.converters:convert_weather",
    ),
    "wikisplit": Dataset(
        "WikiSplit (Botha et al. 2018), from the English Wikipedia",
        "CC BY-SA 4.0",
        "g2tk.corpus.converters:convert_wikisplit",
    ),
    "demo": Dataset(
        "synthetic pairs from g2tk's own model-written grammar",
        "part of g2tk; the glosses are invented and belong to no sign language",
        "g2tk.corpus.demo:generate_corpus",
    ),
}


def get_source_files(corpus_name: str) -> list[SourceFile]:
    """Return the files in sources.tsv that belong to the corpus `corpus_name`."""
    rows = (line.split("\t") for line in read_raw_lines(Path(__file__).with_name("sources.tsv")))
    return [SourceFile(*row) for row in rows if row[0].startswith(corpus_name + "/")]
