import click

from g2tk import tables
from g2tk.cli import options
from g2tk.corpus.statistics import OVERLAP_THRESHOLDS, compute_statistics
from g2tk.io import read_lines, write_lines

_LABELS = {
    "type_token_ratio": "type-token ratio",
    "vocabulary_overlap": "types seen in training, %",
    **{f"nearest_{threshold}": f"{threshold}% of words in one training line, %" for threshold in OVERLAP_THRESHOLDS},
    "in_training": "the same line in training, %",
}


@click.command()
@click.argument("train", type=options.INPUT)
@click.argument("others", nargs=-1, type=options.INPUT, metavar="[DEV TEST]")
@click.option("--lowercase", is_flag=True, help="Ignore letter case.")
@options.add_format_option()
def command(train: str, others: list[str], lowercase: bool, output_format: str) -> None:
    """Count the sentences and words of one side of a corpus, and how much of DEV and TEST is in TRAIN.

    Words are delimited by whitespace.

    \b
    Example:
      g2tk stats train.gloss dev.gloss test.gloss
    """
    paths = [train, *others]
    splits = [[line.lower() if lowercase else line for line in read_lines(path)] for path in paths]
    results = compute_statistics(splits)
    if output_format == "json":
        options.print_json({"parts": [{"name": path, **result} for path, result in zip(paths, results, strict=True)]})
        return
    rows = [["", *paths]]
    for key in results[-1]:
        cells = [f"{result[key]:,}" if key in result else "-" for result in results]
        rows.append([_LABELS.get(key, key.replace("_", " ")), *cells])
    write_lines(tables.format_text(rows))
