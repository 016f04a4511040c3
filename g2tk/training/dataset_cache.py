"""Cache a large encoded corpus, so that a resumed run need not encode it again.

The token ids give back the corpus's text, so they are stored only in a directory that the user named.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from g2tk.files import atomic_write
from g2tk.training.dataset import DiskArray, EncodedDataset

_CACHE_PATTERN = "encoded-" + "[0-9a-f]" * 64 + ".npz"
_MAX_CACHED_CORPORA = 3


def _move_ids_to_disk(corpus: EncodedDataset, directory: Path) -> EncodedDataset:
    with suppress(OSError):
        return replace(corpus, token_ids=DiskArray(corpus.token_ids[:], directory))
    return corpus


def remove_cached_corpora(directory: Path, keep_count: int = 0) -> None:
    """Remove the encoded corpora in `directory`, except for the `keep_count` that were used last."""
    for path in sorted(directory.glob(_CACHE_PATTERN), key=os.path.getmtime, reverse=True)[keep_count:]:
        path.unlink(missing_ok=True)


def load_or_encode_corpus(
    directory: Path, cache_key: object, encode: Callable[[], EncodedDataset], log_info: Callable[[str], None]
) -> EncodedDataset:
    """Return the corpus that is cached in `directory`, or else call `encode` and cache its result.

    The `repr` of `cache_key` must hold all that the result depends on. A corrupt or unwritable cache is ignored.
    """
    path = directory / f"encoded-{hashlib.sha256(repr(cache_key).encode()).hexdigest()}.npz"
    corpus = None
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as arrays:
        corpus = EncodedDataset(
            arrays["token_ids"], arrays["lengths"], int(arrays["too_long_count"]), arrays["pair_counts"].tolist()
        )
        log_info(f"Reusing the encoded corpus in {directory}.")
        path.touch()
    if corpus is None:
        corpus = encode()
        with suppress(OSError):
            directory.mkdir(0o700, parents=True, exist_ok=True)
            remove_cached_corpora(directory, _MAX_CACHED_CORPORA - 1)
            with atomic_write(path) as stream:
                os.fchmod(stream.fileno(), 0o600)
                np.savez(stream, allow_pickle=False, **vars(corpus))
    return _move_ids_to_disk(corpus, directory)
