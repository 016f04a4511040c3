"""Convert each public corpus from its source files to aligned lines, without normalising them.

Each converter takes the files' content by name, and returns the lines of each output file by name.
"""

import io
import re
import tarfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations

from g2tk.corpus.importing import recordings, tiers
from g2tk.corpus.importing.result import ImportResult, ImportSpec
from g2tk.corpus.splitting import SPLITS, assign_splits, compute_split_sizes
from g2tk.io import decode_lines, normalize_line

type FileContents = Mapping[str, bytes]
type OutputLines = dict[str, list[str]]


def _read_lines(files: FileContents, name: str) -> list[str]:
    return decode_lines(files[name], name)


def _read_archive_member(archive: bytes, suffix: str) -> list[str]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        name = next(name for name in tar.getnames() if name.endswith(suffix))
        member = tar.extractfile(name)
        assert member
        return decode_lines(member.read(), name)


def convert_phoenix(files: FileContents) -> OutputLines:
    """Return the `translation` and `orth` columns of the tables in `files`."""
    outputs = {}
    for split in SPLITS:
        header, *rows = (line.split("|") for line in _read_lines(files, f"PHOENIX-2014-T.{split}.corpus.csv"))
        for side, column in (("text", "translation"), ("gloss", "orth")):
            outputs[f"{split}.{side}"] = [row[header.index(column)] for row in rows]
    return outputs


def convert_dgs(files: FileContents) -> OutputLines:
    """Return the lines of `files`, which are already aligned."""
    outputs = {}
    for split in SPLITS:
        outputs[f"{split}.text"] = _read_lines(files, f"german_{split}.txt")
        outputs[f"{split}.gloss"] = _read_lines(files, f"dgs_glosses_{split}_upper.txt")
    return outputs


def convert_aslg(files: FileContents) -> OutputLines:
    """Return the splits of `files`. Train is all archived pairs, less one occurrence of each dev and test pair."""
    outputs = {}
    held_out_counts: Counter[tuple[str, ...]] = Counter()
    for split in ("dev", "test"):
        texts = outputs[f"{split}.text"] = _read_lines(files, f"aslg.{split}.en")
        glosses = outputs[f"{split}.gloss"] = _read_lines(files, f"aslg.{split}.gloss.asl")
        held_out_counts.update(tuple(map(normalize_line, pair)) for pair in zip(texts, glosses, strict=True))
    outputs["train.text"], outputs["train.gloss"] = [], []
    for archive in (files["train.tgz"], files["test.tgz"]):
        texts, glosses = _read_archive_member(archive, ".en"), _read_archive_member(archive, ".asl")
        for text, gloss in zip(texts, glosses, strict=True):
            pair = normalize_line(text), normalize_line(gloss)
            if held_out_counts[pair]:
                held_out_counts[pair] -= 1
            else:
                outputs["train.text"].append(text)
                outputs["train.gloss"].append(gloss)
    return outputs


def convert_ncslgr(files: FileContents) -> OutputLines:
    """Return an 80/10/10 split of the SignStream `files`, grouped by English sentence. It must never change."""
    spec, result = ImportSpec(["English translation"], ["main gloss"]), ImportResult()
    for name in sorted(files):
        for recording in recordings.read_recordings(files[name], name):
            tiers.collect_pairs(recording, name, spec, result)
    pairs = result.pairs
    group_keys = [re.sub(r"\W", "", pair.text.casefold()) or pair.text for pair in pairs]
    sizes = compute_split_sizes(len(pairs), (80, 10, 10))
    outputs = {}
    for split, indices in zip(SPLITS, assign_splits(len(pairs), sizes, [group_keys], seed=1), strict=True):
        outputs[f"{split}.text"] = [pairs[index].text for index in indices]
        outputs[f"{split}.gloss"] = [pairs[index].gloss for index in indices]
    return outputs


def convert_tatoeba(files: FileContents) -> OutputLines:
    """Return the pairs in `files`, and as paraphrases the German sentences that share an English one."""
    with zipfile.ZipFile(io.BytesIO(files["deu-eng.zip"])) as archive:
        rows = [line.split("\t") for line in decode_lines(archive.read("deu.txt"), "deu.txt")]
    german_by_english = defaultdict[str, dict[str, None]](dict)
    for english, german in rows:
        german_by_english[english][german] = None
    paraphrases = dict.fromkeys(pair for group in german_by_english.values() for pair in combinations(group, 2))
    return {
        "train.en": [english for english, _ in rows],
        "train.de": [german for _, german in rows],
        "paraphrases.source": [source for source, _ in paraphrases],
        "paraphrases.target": [target for _, target in paraphrases],
    }


def convert_weather(files: FileContents) -> OutputLines:
    """Return the German sentences in `files`."""
    return {"train.de": _read_lines(files, "preprocessed_data.txt")}


def convert_wikisplit(files: FileContents) -> OutputLines:
    """Return each sentence in `files`, then its halves. They share words, so `train.row` labels them as a group."""
    rows = [line for split in ("tune", "validation", "test") for line in _read_lines(files, f"{split}.tsv")]
    sentence_groups = [row.replace(" <::::> ", "\t").split("\t") for row in rows]
    return {
        "train.en": [sentence for group in sentence_groups for sentence in group],
        "train.row": [str(row_number) for row_number, group in enumerate(sentence_groups, 1) for _ in group],
    }
