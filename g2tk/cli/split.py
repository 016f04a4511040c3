import re
from pathlib import Path

import click

from g2tk.cli import options
from g2tk.corpus.splitting import SPLITS, SplitConfig, split_corpus

_RATIO_PATTERN = r"(\d*\.?\d+[,/:]){2}\d*\.?\d+"
_COUNTS_PATTERN = r"(\d+,){1,2}\d+"


def _parse_numbers(value: str, pattern: str, expected: str, flag: str) -> list[float]:
    compact_value = re.sub(r" *([,/:]) *", r"\1", value.strip())
    if re.fullmatch(pattern, compact_value):
        numbers = [float(number) for number in re.split("[,/:]", compact_value)]
        if any(numbers):
            return numbers
    raise click.BadParameter(f"expected {expected}, got {value!r}", param_hint=flag)


def _parse_suffixes(value: str, file_count: int) -> list[str]:
    suffixes = ["." + suffix.strip().removeprefix(".") for suffix in value.split(",")]
    are_valid = all(re.fullmatch(r"\.[\w-]+", suffix) for suffix in suffixes)
    if not are_valid or not len(set(suffixes)) == len(suffixes) == file_count:
        message = f"expected {file_count} distinct suffixes, as in text,gloss, got {value!r}"
        raise click.BadParameter(message, param_hint="--suffixes")
    return suffixes


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.INPUT)
@click.option(
    "--out", "output_directory", required=True, type=options.DIRECTORY,
    help="Output directory.",
)  # fmt: skip
@click.option("--ratio", metavar="TRAIN,DEV,TEST", show_default="80,10,10", help="Relative sizes of the splits.")
@click.option("--count", metavar="DEV,TEST", help="Line counts of dev and test. The other lines go to train.")
@click.option("--folds", type=click.IntRange(3, 20), help="Number of cross-validation folds. Each line is tested once.")
@click.option(
    "--by", multiple=True, type=click.Choice(["recording", "signer"]),
    help="Keep each recording or signer in one split, by the .origin file beside the first of FILES.",
)  # fmt: skip
@click.option("--distinct", is_flag=True, help="Keep lines that are equal in any file, ignoring case, in one split.")
@click.option("--groups", type=options.INPUT, help="A label for each line. Lines with one label stay in one split.")
@click.option("--seed", default=1, type=click.IntRange(0), help="Seed of the shuffle.")
@click.option("--suffixes", metavar="SUFFIX,...", show_default="inferred", help="Output suffix for each of FILES.")
@click.option("--overwrite", is_flag=True, help="Replace the output files even if they hold another corpus.")
def command(
    files: list[str],
    output_directory: str,
    ratio: str | None,
    count: str | None,
    folds: int | None,
    by: list[str],
    distinct: bool,
    groups: str | None,
    seed: int,
    suffixes: str | None,
    overwrite: bool,
) -> None:
    """Split line-aligned FILES at random into train, dev and test.

    Lines keep their order. Each output takes its input's suffix. If those are not distinct, .text and .gloss are
    inferred from the files' names or letter case.

    \b
    Example:
      g2tk split all.text all.gloss --ratio 70,15,15 --distinct --out data
    """
    if sum(map(bool, (ratio, count, folds))) > 1:
        raise click.UsageError("Give only one of --ratio, --count and --folds.")
    counts = None
    if count:
        counts = list(map(int, _parse_numbers(count, _COUNTS_PATTERN, "two counts, as in 500,500", "--count")))
    config = SplitConfig(
        ratio=_parse_numbers(ratio or "80,10,10", _RATIO_PATTERN, "three numbers, as in 70,15,15", "--ratio"),
        counts=counts,
        fold_count=folds,
        group_duplicates=distinct,
        labels_path=groups,
        origin_fields=by,
        seed=seed,
        suffixes=_parse_suffixes(suffixes, len(files)) if suffixes else None,
        overwrite=overwrite,
    )
    result = split_corpus(files, Path(output_directory), config)
    for path, suffix in zip(files, result.suffixes, strict=True):
        if not path.removesuffix(".gz").endswith(suffix):
            click.echo(f"Split {path} into {{{','.join(SPLITS)}}}{suffix}", err=True)
    for directory, sizes in result.sizes_by_directory.items():
        summary = ", ".join(f"{size:,} {split}" for split, size in zip(SPLITS, sizes, strict=True))
        click.echo(f"Wrote to {directory}: {summary} lines", err=True)
    if result.removed_paths:
        click.echo(f"Removed stale files of the previous split: {', '.join(map(str, result.removed_paths))}", err=True)
