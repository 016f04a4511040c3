"""Write small ELAN files, and run imports through the command line or in-process."""

import json
import tempfile
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from g2tk.corpus.importing import columns
from g2tk.corpus.importing.result import ImportResult, ImportSpec
from tests.helpers import read_file_lines, run_g2tk

COLUMN_FLAGS = ("--text", "text", "--gloss", "gloss")


def write_eaf(path, tiers, participants=None, time_units=None):
    """Write `tiers` to `path`, in reverse order within each tier.

    An annotation is (start, end, value), or (parent's value, value) if it refers to another. A string in place of a
    time names an unaligned slot.
    """
    root = Element("ANNOTATION_DOCUMENT")
    SubElement(root, "HEADER", {"TIME_UNITS": time_units} if time_units else {})
    time_order = SubElement(root, "TIME_ORDER")
    ids_by_value, slot_ids = {}, set()
    for name, annotations in tiers.items():
        tier = SubElement(root, "TIER", TIER_ID=name, PARTICIPANT=(participants or {}).get(name, ""))
        previous_ids = {}
        for *position, value in annotations:
            annotation_id = f"a{len(root)}_{len(tier)}"
            attributes = {"ANNOTATION_ID": annotation_id}
            if len(position) == 1:
                tag, attributes["ANNOTATION_REF"] = "REF_ANNOTATION", ids_by_value[position[0]]
                if position[0] in previous_ids:
                    attributes["PREVIOUS_ANNOTATION"] = previous_ids[position[0]]
                previous_ids[position[0]] = annotation_id
            else:
                tag = "ALIGNABLE_ANNOTATION"
                for slot_number, time in enumerate(position, 1):
                    slot_id = attributes[f"TIME_SLOT_REF{slot_number}"] = f"ts{time}"
                    if slot_id not in slot_ids:
                        slot_ids.add(slot_id)
                        time_value = {} if isinstance(time, str) else {"TIME_VALUE": str(time)}
                        SubElement(time_order, "TIME_SLOT", time_value, TIME_SLOT_ID=slot_id)
            ids_by_value[value] = annotation_id
            tier.insert(0, Element("ANNOTATION"))
            SubElement(SubElement(tier[0], tag, attributes), "ANNOTATION_VALUE").text = value
    path.parent.mkdir(exist_ok=True)
    ElementTree(root).write(path, "utf-8", True)
    return path


def run_import(*arguments, **options):
    """Run `g2tk import`, and return the process with its `pairs` and `origins`. A failure must write nothing."""
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory, "out")
        process = run_g2tk("import", *arguments, "--out", output_directory / "all", **options)
        if process.returncode:
            assert not output_directory.exists()
            return process
        texts, glosses, origins = (
            read_file_lines(output_directory / f"all.{side}") for side in ("text", "gloss", "origin")
        )
    process.pairs = list(zip(texts, glosses, strict=True))
    process.origins = list(map(json.loads, origins))
    return process


def collect_tables(tables, text="text", gloss="gloss", **spec_fields):
    """Return the `ImportResult` of `tables`."""
    result = ImportResult()
    for table in tables:
        columns.collect_pairs(table, "table", ImportSpec([text], [gloss], **spec_fields), result)
    return result


def get_pairs(result):
    return [(pair.text, pair.gloss) for pair in result.pairs]
