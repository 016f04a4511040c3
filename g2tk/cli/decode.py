import json
from typing import Any

import click

from g2tk.architectures import ARCHITECTURES
from g2tk.cli import options
from g2tk.cli.config import config_option
from g2tk.cli.marian import MarianCommand
from g2tk.decoding.settings import SEARCH_SETTINGS_CLASSES, DecodeSettings, MbrSettings


@click.command(cls=MarianCommand)
@options.files
@options.models
@click.option("-i", "--input", "inputs", multiple=True, type=options.INPUT, help="A file to translate.")
@options.output
@click.option("--n-best", is_flag=True, help="Write each line's hypotheses in Marian's format.")
@click.option(
    "--prefix", metavar="TEXT", help="Start every translation with these words.  [autoregressive models only]"
)
@click.option(
    "--prefix-file", "--force-decode", type=options.INPUT,
    help="The first words of each translation, line by line.  [autoregressive models only]",
)  # fmt: skip
@click.option("--draft", type=options.INPUT, help="Repair these translations, line by line.  [edit models only]")
@click.option("--keep", type=options.INPUT, help="Words that each output must have, line by line.  [edit models only]")
@click.option(
    "--trace", type=options.OUTPUT, help="Write each iteration's deletions and insertions.  [edit models only]"
)
@click.option(
    "--stats",
    is_flag=True,
    help="End with the time and the mean iterations and edits, as JSON on standard error.",
)
@config_option
@options.add_setting_options(
    DecodeSettings,
    MbrSettings,
    by_arch={name: SEARCH_SETTINGS_CLASSES[item.decoding_kind] for name, item in ARCHITECTURES.items()},
)
def command(
    files: tuple[str, ...],
    inputs: tuple[str, ...],
    models: tuple[str, ...],
    output: str,
    n_best: bool,
    prefix: str | None,
    trace: str | None,
    stats: bool,
    **flags: Any,
) -> None:
    """Translate FILES, or standard input, with a trained model.

    It takes raw lines and writes one detokenized line for each. A file of any size is streamed in
    batches, and a single line is answered at once.

    \b
    Example:
      g2tk decode -m model < test.text > test.hyp
    """
    from g2tk.decoding.streams import decode_files
    from g2tk.decoding.translator import Translator
    from g2tk.io import STANDARD_STREAM

    optional_paths = {"prefix": flags.pop("prefix_file"), "draft": flags.pop("draft"), "keep": flags.pop("keep")}
    constraint_paths = {name: path for name, path in optional_paths.items() if path}
    if prefix is not None and "prefix" in constraint_paths:
        raise click.UsageError("Give --prefix or --prefix-file, not both.")
    paths = [STANDARD_STREAM if path == "stdin" else path for path in inputs + files] or [STANDARD_STREAM]
    output = STANDARD_STREAM if output == "stdout" else output
    translator = Translator.from_directories(models, **flags)
    statistics = decode_files(translator, paths, output, constraint_paths, prefix, n_best, trace)
    if message := translator.describe_dropped_words():
        click.echo(message, err=True)
    if stats:
        click.echo(json.dumps(statistics.to_json()), err=True)
