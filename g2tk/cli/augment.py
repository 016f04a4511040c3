from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import click

from g2tk.augment import synthetic
from g2tk.augment.pseudo_gloss import PseudoGlosser, PseudoGlossSettings
from g2tk.cli import options
from g2tk.decoding.settings import DecodeSettings, MbrSettings, SamplingSettings
from g2tk.io import iter_chunks, iter_parallel_chunks, run_filter
from g2tk.settings import parse_settings
from g2tk.text.lemmas import MODELS


def _add_corpus_options[F: options.CommandFunction](function: F) -> F:
    corpus = click.argument(
        "corpus", nargs=-1, type=options.INPUT, metavar="[SOURCE TARGET]", callback=_require_both_or_neither
    )
    tag = click.option("--tag", metavar="<TAG>", help="Put this before each added source.")
    return corpus(options.output_pair(tag(function)))


def _add_translation_options[F: options.CommandFunction](function: F) -> F:
    search = options.add_setting_options(DecodeSettings, MbrSettings, SamplingSettings, without="tag")
    return _add_corpus_options(options.models(search(function)))


def _require_both_or_neither(context: click.Context, argument: click.Parameter, paths: Sequence[str]) -> Sequence[str]:
    if len(paths) not in (0, 2):
        raise click.BadParameter("give the real corpus's two files, or neither")
    return paths


def _read_corpus(corpus: Sequence[str], required_arguments: str = "") -> list[synthetic.Chunk]:
    """Return the chunks of `corpus` in a list, because it can be a pipe and is used twice."""
    if required_arguments and not corpus:
        raise click.UsageError(f"Give {required_arguments}.")
    return list(iter_parallel_chunks(corpus[:1], corpus[1:])) if corpus else []


def _write_pairs(real: Iterable[synthetic.Chunk], added: Iterable[synthetic.Chunk], out: Sequence[str]) -> None:
    pair_count = synthetic.write_chunks(chain(real, added), out)
    click.echo(f"Wrote {pair_count:,} pairs to {' and '.join(out)}", err=True)


def _add_translations(
    is_back_translation: bool,
    corpus: list[str],
    out: list[str],
    tag: str | None,
    models: list[str],
    mono: str | None,
    **flags: Any,
) -> None:
    real = _read_corpus(corpus, "" if mono else "SOURCE and TARGET, or --mono")
    line_chunks = iter_chunks(mono) if mono else (chunk[1 if is_back_translation else 0] for chunk in real)
    _write_pairs(
        real,
        synthetic.tag_sources(synthetic.translate_monolingual(line_chunks, models, is_back_translation, **flags), tag),
        out,
    )


@click.group()
def command() -> None:
    """Make synthetic training data.

    The commands with --out write the real corpus, if one is given, and then the added pairs.

    \b
    Example:
      g2tk augment pseudo-gloss --lang en < wiki.text > wiki.gloss
    """


@command.command("pseudo-gloss")
@options.files
@click.option(
    "-l", "--lang", required=True, type=click.Choice(["de", "en"], case_sensitive=False), help="The language."
)
@options.add_setting_options(PseudoGlossSettings)
def pseudo_gloss(files: list[str], lang: str, **flags: Any) -> None:
    """Turn the text in FILES, or standard input, into gloss-like lines.

    Function words are removed, others are dropped at random, and the rest are lemmatized and permuted. The
    result is training material made by rule. It is not how anyone signs.

    \b
    Example:
      echo 'The children were reading old books.' | g2tk augment pseudo-gloss -l en
    """
    run_filter(PseudoGlosser(lang, parse_settings(PseudoGlossSettings, flags)), files)


@command.command()
@click.argument("tag")
@options.files
def tag(tag: str, files: list[str]) -> None:
    """Put TAG before each line of FILES, or standard input.

    A model takes a name in angle brackets at the start of its source as one token, and never outputs it.

    \b
    Example:
      g2tk augment tag '<bt>' < synthetic.text > tagged.text
    """
    run_filter(synthetic.build_tagger(tag), files)


@command.command()
@_add_corpus_options
@click.option("-l", "--lang", type=click.Choice(list(MODELS), case_sensitive=False), help="The source's language.")
@click.option("--with", "versions", multiple=True, type=options.INPUT, help="Another version of SOURCE, line for line.")
def combine(corpus: list[str], out: list[str], tag: str | None, lang: str | None, versions: list[str]) -> None:
    """Pair each target with other forms of its source.

    With --lang, those are the source with umlauts spelt out, its lemmas, and both, wherever they differ from it.

    \b
    Example:
      g2tk augment combine train.text train.gloss --lang de --out more.text more.gloss
    """
    if not lang and not versions:
        raise click.UsageError("Give --lang or --with.")
    real = _read_corpus(corpus, "SOURCE and TARGET")
    added = chain(
        synthetic.generate_source_variants(real, lang) if lang else (),
        *(synthetic.replace_sources(real, path) for path in versions),
    )
    _write_pairs(real, synthetic.tag_sources(added, tag), out)


@command.command()
@_add_translation_options
@click.option("--mono", type=options.INPUT, show_default="TARGET", help="The target-language lines to translate.")
def back(**flags: Any) -> None:
    """Add back-translations, from a model of the opposite direction.

    \b
    Example:
      g2tk augment back train.text train.gloss -m gloss-to-text --tag '<bt>' \\
          --out more.text more.gloss
    """
    _add_translations(True, **flags)


@command.command()
@_add_translation_options
@click.option("--mono", type=options.INPUT, show_default="SOURCE", help="The source-language lines to translate.")
def forward(**flags: Any) -> None:
    """Add sentences with a model's own translations of them.

    \b
    Example:
      g2tk augment forward train.text train.gloss -m text-to-gloss --mono weather.de \\
          --out more.text more.gloss
    """
    _add_translations(False, **flags)


@command.command()
@_add_corpus_options
@click.option("--mono", required=True, type=options.INPUT, help="The text to copy.")
def copy(corpus: list[str], out: list[str], tag: str | None, mono: str) -> None:
    """Add monolingual text as both source and target.

    \b
    Example:
      g2tk augment copy --mono german.text --tag '<copy>' --out copied.text copied.gloss
    """
    _write_pairs(_read_corpus(corpus), synthetic.tag_sources(([lines, lines] for lines in iter_chunks(mono)), tag), out)


@command.command()
@click.argument("corpus", nargs=2, type=options.INPUT, metavar="SOURCE TARGET")
@options.output_pair
@click.option("--tag", default="<2gloss>", metavar="<TAG>", help="The real corpus's tag.")
@click.option(
    "--other", type=(options.INPUT, options.INPUT, str), multiple=True, required=True, metavar="SOURCE TARGET <TAG>",
    help="A corpus with another target language, and its tag.",
)  # fmt: skip
def multilingual(corpus: list[str], out: list[str], tag: str, other: list[tuple[str, str, str]]) -> None:
    """Join corpora with different target languages, each source tagged with its own.

    A model trained on the result translates an untagged line as the first corpus does.

    \b
    Example:
      g2tk augment multilingual train.text train.gloss --other news.de news.en '<2en>' \\
          --out all.source all.target
    """
    corpora = [(*corpus, tag), *other]
    real, *added = (
        synthetic.tag_sources(iter_parallel_chunks([source], [target]), tag) for source, target, tag in corpora
    )
    _write_pairs(real, chain(*added), out)
