from pathlib import Path

import click

from g2tk.corpus.importing.importer import FORMATS, OUTPUT_SUFFIXES, import_files
from g2tk.corpus.importing.result import ImportSpec

_MAX_PREVIEW_LENGTH = 100


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True, path_type=Path))
@click.option("--text", multiple=True, metavar="NAME", help="Text tier or column. Repeat it for each signer.")
@click.option("--gloss", multiple=True, metavar="NAME", help="Gloss tier or column. Repeat it for the other hand.")
@click.option("--marker", multiple=True, metavar="TIER", help="Non-manual tier to add as [TIER:VALUE] tokens.")
@click.option(
    "--allow-missing-tiers", is_flag=True, help="Import files that have only some of the --gloss and --marker tiers."
)
@click.option("--signer", metavar="COLUMN", help="Table column that identifies the signer.")
@click.option("--recording", metavar="COLUMN", help="Table column that identifies the recording.")
@click.option(
    "--header/--no-header", "has_header", default=None, show_default="detected",
    help="Whether a table whose columns are selected by number starts with column names.",
)  # fmt: skip
@click.option(
    "--type", "file_type", metavar="SUFFIX",
    type=click.Choice([suffix[1:] for suffix in FORMATS], case_sensitive=False),
    show_default="each file's suffix", help="Read the files as if they had this suffix.",
)  # fmt: skip
@click.option("--out", "output_prefix", metavar="PREFIX", help="Write PREFIX.text, PREFIX.gloss and PREFIX.origin.")
@click.option("--overwrite", is_flag=True, help="Replace the output files even if they hold another corpus.")
def command(
    files: list[Path],
    text: list[str],
    gloss: list[str],
    marker: list[str],
    allow_missing_tiers: bool,
    signer: str | None,
    recording: str | None,
    has_header: bool | None,
    file_type: str | None,
    output_prefix: str | None,
    overwrite: bool,
) -> None:
    """Make line-aligned files from ELAN, SignStream, CSV, TSV, xlsx or JSON Lines FILES, or directories of them.

    Without --text and --gloss, it lists the tiers or columns. Name the dominant hand first. A * in the
    tier names matches each signer in turn. Columns can also be selected by number, from 1. Each row, sentence
    and gloss is either written or counted with its reason.

    \b
    Example:
      g2tk import recordings/ --text 'Translation_*' \\
          --gloss 'Right_*' --gloss 'Left_*' --out data/all
    """
    spec = ImportSpec(text, gloss, marker, signer, recording, allow_missing_tiers, has_header)
    result = import_files(files, spec, output_prefix, f".{file_type}" if file_type else None, overwrite)
    output_paths = ", ".join(f"{output_prefix}{suffix}" for suffix in OUTPUT_SUFFIXES)
    click.echo(f"Wrote {len(result.pairs):,} pairs to {output_paths}", err=True)
    for side, line in (("text: ", result.pairs[0].text), ("gloss:", result.pairs[0].gloss)):
        preview = line if len(line) <= _MAX_PREVIEW_LENGTH else f"{line[:_MAX_PREVIEW_LENGTH]}..."
        click.echo(f"First {side} {preview}", err=True)
    for message in result.format_drops():
        click.echo(message, err=True)
