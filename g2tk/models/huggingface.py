"""Load Hugging Face models with `trust_remote_code=False`. Only a hub name, OWNER/NAME, uses the network."""

import atexit
import gc
import json
import os
import re
from functools import cache
from typing import Any

from g2tk.errors import Error

SUPPORTED_MODEL_TYPES = ("t5", "mt5", "marian", "mbart", "bart")  # For fine-tuning.
_HUB_NAME = re.compile(r"(?P<owner>\w[\w.-]*)/\w[\w.-]*", re.ASCII)


@cache
def import_transformers() -> Any:
    """Return the `transformers` module with telemetry and logging disabled. Raise `Error` if it is not installed."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Otherwise, loading a `.bin` checkpoint starts a thread that asks a web service to convert it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        import transformers
    except ImportError:
        raise Error(
            "Hugging Face models need the `pretrained` extra. "
            "In g2tk's source directory, run: pip install '.[pretrained]'"
        ) from None
    # transformers imports triton, whose nanobind bindings report as leaked whatever `gc.freeze` keeps alive at exit.
    atexit.register(gc.unfreeze)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _is_hub_name(name: str) -> bool:
    """Return whether `name` is OWNER/NAME, where OWNER is not a local path."""
    match = _HUB_NAME.fullmatch(name)
    return match is not None and not os.path.lexists(match["owner"])


def load_pretrained(auto_class: str, name: str) -> Any:
    """Load a config, tokenizer or model.

    Args:
        auto_class: The name of an Auto class of `transformers`, such as "AutoTokenizer".
        name: A local directory or a hub name.

    Raises:
        Error: If `name` is neither, or if it cannot be loaded.
    """
    is_local = os.path.isdir(name)
    if not is_local and not _is_hub_name(name):
        raise Error(
            f"--pretrained-model {name}: no such directory. A Hugging Face hub name has the form OWNER/NAME, "
            "as in google-t5/t5-small, where OWNER is not a local path."
        )
    loader = getattr(import_transformers(), auto_class)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, local_files_only=is_local)
    except Exception as error:  # transformers raises many exception types.
        cause = " ".join(str(error).split())[:200]
        raise Error(
            f"{name}: not a g2tk model, and not a Hugging Face model that loads without running its own code ({cause})"
        ) from None


def sanitize_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of the JSON `config` that define a model's shape. Others could name code to download."""
    names = ("model_type", "feed_forward_proj", "activation_function")
    return {key: value for key, value in config.items() if isinstance(value, int | float) or key in names}


def build_backbone(config_json: str, **overrides: object) -> Any:
    """Return an encoder-decoder with random weights, from `config_json` with `overrides`.

    Raises:
        ValueError: The config's `model_type` is not supported.
    """
    config = sanitize_config(json.loads(config_json))
    if config["model_type"] not in SUPPORTED_MODEL_TYPES:
        raise ValueError(f"unsupported model_type {config['model_type']!r}")
    transformers = import_transformers()
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config | overrides))
