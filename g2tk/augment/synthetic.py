"""Synthetic pairs by the methods of Zhu et al. 2023. Corpora are streamed as chunks of pairs."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from g2tk.errors import Error, UsageError
from g2tk.io import get_display_name, open_parallel_writer, read_lines
from g2tk.text.corpus_statistics import TAG_PATTERN

type Chunk = Sequence[Sequence[str]]  # Source lines, and their target lines.


def build_tagger(tag: str | None) -> Callable[[str], str]:
    """Return a function that prepends `tag` to a non-empty line. Raise `UsageError` if `tag` is malformed."""
    if tag is not None and not TAG_PATTERN.fullmatch(tag):
        raise UsageError(f"a tag is a short name in angle brackets, such as '<bt>', and not {tag!r}")
    return lambda line: f"{tag} {line}" if tag and line else line


def tag_sources(chunks: Iterable[Chunk], tag: str | None) -> Iterator[Chunk]:
    """Return `chunks` with `tag`, if there is one, before each source line."""
    add_tag = build_tagger(tag)
    return ([list(map(add_tag, sources)), targets] for sources, targets in chunks)


def replace_sources(chunks: Iterable[Chunk], path: str) -> Iterator[Chunk]:
    """Yield the targets of `chunks` with the lines of `path` as their sources. Raise `Error` if the counts differ."""
    sources = list(read_lines(path))
    targets = [target for _, chunk_targets in chunks for target in chunk_targets]
    if len(sources) != len(targets):
        raise Error(
            f"{get_display_name(path)} has {len(sources)} lines but the corpus has {len(targets)}. They must match."
        )
    yield [sources, targets]


def generate_source_variants(chunks: Iterable[Chunk], language: str) -> Iterator[Chunk]:
    """Yield the pairs of `chunks` whose source in `language` changes when normalized, lemmatized, or both."""
    from g2tk.text.lemmas import Lemmatizer
    from g2tk.text.normalize import build_normalizer

    lemmatize, normalize = Lemmatizer(language), build_normalizer(umlauts=True)
    for chunk in chunks:
        pairs = []
        for source, target in zip(*chunk, strict=True):
            lemmas = lemmatize(source)
            variants = {variant.lower(): variant for variant in (normalize(lemmas), lemmas, normalize(source))}
            pairs += [(variant, target) for lowercased, variant in variants.items() if lowercased != source.lower()]
        yield [[source for source, _ in pairs], [target for _, target in pairs]]


def translate_monolingual(
    line_chunks: Iterable[Sequence[str]], model_paths: Sequence[str], is_back_translation: bool, **settings: object
) -> Iterator[Chunk]:
    """Pair each non-empty line of `line_chunks` with its translation by `model_paths` under the decoding `settings`.

    The translation is the source if `is_back_translation`, and otherwise the target.
    """
    from g2tk.decoding.translator import Translator

    translator = Translator.from_directories(model_paths, **settings)
    for line_chunk in line_chunks:
        lines = [line for line in line_chunk if line]
        translations = translator.translate(lines)
        yield [translations, lines] if is_back_translation else [lines, translations]
    if message := translator.describe_dropped_words():
        print(message, file=sys.stderr)


def write_chunks(chunks: Iterable[Chunk], output_paths: Sequence[str]) -> int:
    """Write `chunks` to the source and target files `output_paths`, and return the number of pairs."""
    pair_count = 0
    with open_parallel_writer(output_paths) as write_chunk:
        for chunk in chunks:
            write_chunk(chunk)
            pair_count += len(chunk[0])
    return pair_count
