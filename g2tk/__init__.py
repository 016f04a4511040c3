"""Translate between sign-language glosses and spoken-language text."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from g2tk import errors
from g2tk.version import __version__

if TYPE_CHECKING:
    from collections.abc import Sequence

    from g2tk.decoding.translator import Translator
    from g2tk.files import StrPath

__all__ = ["__version__", "errors", "load"]

# ONNX Runtime reads this when it is imported. Without it, it stores a device id and uploads usage events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def load(model: StrPath | Sequence[StrPath], **settings: object) -> Translator:
    """Load the model directory `model`, or a list of them as an ensemble.

    `settings` are the flags of `g2tk decode` with underscores, such as `beam_size=1`.

    Raises:
        errors.Error: A directory is not a valid model, or a setting is invalid.
    """
    from g2tk.decoding.translator import Translator

    return Translator.from_directories(model, **settings)
