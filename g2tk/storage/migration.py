"""Convert the files of model format 1 to format 2, in memory. No other module knows format 1's names or defaults.

Each file is converted by itself, because training on in a format 1 directory rewrites only `model.json`, the weights
and the checkpoint. ONNX graphs need no conversion: `GraphSpec` maps their initializers to the new tensor names.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from g2tk.architectures import ARCHITECTURES
from g2tk.settings import get_setting_specs
from g2tk.special_tokens import BOS_ID, EOS_ID, INSERTION_PLACEHOLDER_ID
from g2tk.storage.model_config import ParameterInfo, StateDict

# The value of each setting in a model that was saved before the setting existed.
_ABSENT_SETTINGS = {
    "softmax_samples": 0,
    "relative_rate": False,
    "local_attention": False,
    "lexical_shortcut": False,
    "letter_ngrams": False,
    "r_drop": 0.0,
}
_DATA_KEYS = {
    "training": "train_checksum",
    "validation": "dev_checksum",
    "pairs": "pair_count",
    "blank": "blank_pair_count",
    "too_long": "too_long_pair_count",
    "pieces": "vocab_size",
}
_LENGTH_KEYS = {"longest_source": "max_source_length", "usual_source": "p95_source_length", "ratio": "max_length_ratio"}
_VOCABULARY_KEYS = {"casing": "truecaser", "usual_tag": "default_tag"}
_TRUECASER_KEYS = {"usual": "default_case", "capitalises": "capitalizes_sentences"}
_TRAIN_STATE_KEYS = {
    "updates": "update_count",
    "place": "batch_index",
    "seconds": "elapsed_seconds",
    "validated_at": "last_validation_update",
    "validated_progress": "last_validation_progress",
    "validation_seconds": "last_validation_seconds",
    "stalled": "stalled_validation_count",
    "search": "search_settings",
    "finished_with": "finished_limits",
}
_LIMIT_KEYS = "max_time", "max_updates", "max_epochs", "early_stopping", "max_target_tokens"
# For each graph, its decoding function, and the index of the first output that belongs to a state.
_GRAPHS = {
    "encode": ("encode_source", 2),
    "step": ("decode_step", 1),
    "review": ("predict_deletions", None),
    "gaps": ("predict_insertions", None),
    "fill": ("predict_tokens", None),
    "point": ("predict_successors", None),
    "arrange": ("encode_reordered", 2),
    "clean": ("embed_x_0", None),
    "denoise": ("predict_tokens", None),
    "schedule": ("get_noise_schedule", None),
}
# Components of dotted tensor names, by a regular expression for the text before them.
_TENSOR_NAMES = {
    r"": {
        "copy": "copy_gate",
        "shortcut": "lexical_shortcut_scale",
        "deletion": "deletion_head",
        "before": "insertion_left_proj",
        "after": "insertion_right_proj",
        "gap_sizes": "gap_size_embedding",
        "counts": "insertion_head",
        "offsets": "placeholder_offset_embedding",
        "pointer_query": "pointer_q_proj",
        "pointer_key": "pointer_k_proj",
        "distances": "pointer_distance_bias",
        "stack": "transformer",
        "shares": "fertility_head",
        "spread": "length_log_scale",
        "time": "time_proj",
        "absorbed": "mask_embedding",
        "prediction": "x_0_proj",
        "levels": "alphas_cumprod",
        "body": "backbone",
        "output": "output_layer",
    },
    r"embedding": {"bias": "output_bias"},
    r"copy": {"query": "q_proj", "key": "k_proj", "gate": "p_gen_proj"},
    r"encoder|decoder|stack": {"norm": "final_norm"},
    r"(encoder|decoder|stack)\.layers\.\d+": {
        "own": "self_attention",
        "cross": "cross_attention",
        "norm": "ffn_norm",
        "up": "ffn_in",
        "down": "ffn_out",
    },
    r"(encoder|decoder|stack)\.layers\.\d+\.(own|cross)": {
        "query": "q_proj",
        "key": "k_proj",
        "value": "v_proj",
        "out": "out_proj",
    },
}


def _rename_keys(state: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in state.items()}


@cache
def _get_component_names(*old_components: str) -> dict[str, str]:
    """Return the new name for each old name that can follow `old_components`."""
    parent = ".".join(old_components)
    return next((names for pattern, names in _TENSOR_NAMES.items() if re.fullmatch(pattern, parent)), {})


def migrate_tensor_name(old_name: str) -> str:
    """Return the format 2 name of the format 1 tensor `old_name`."""
    components = old_name.split(".")
    return ".".join(_get_component_names(*components[:index]).get(old, old) for index, old in enumerate(components))


def _get_old_tensor_name(name: str) -> str:
    old_components: list[str] = []
    for component in name.split("."):
        old_names = {new: old for old, new in _get_component_names(*old_components).items()}
        old_components.append(old_names.get(component, component))
    return ".".join(old_components)


def migrate_config(state: dict[str, Any]) -> dict[str, Any]:
    """Convert `state`, the parsed `model.json`."""
    architecture = ARCHITECTURES[state["arch"]]
    training_settings = dict(state["settings"])
    model_settings = {
        name: training_settings.pop(name, _ABSENT_SETTINGS.get(name, spec.default))
        for name, spec in get_setting_specs(architecture.settings_class).items()
    }
    if architecture.is_huggingface and not model_settings["hub_framing"]:
        source_suffix = [EOS_ID, INSERTION_PLACEHOLDER_ID] if model_settings["source_lang"] else [EOS_ID]
        model_settings["hub_framing"] = (
            f'{{"source_prefix": [], "source_suffix": {source_suffix}, "decoder_prefix": [{BOS_ID}]}}'
        )
    graphs = {}
    for old_name, initializer_names in state["graphs"].items():
        function_name, state_output_index = _GRAPHS[old_name]
        if old_name == "encode" and architecture.is_autoregressive:
            state_output_index = 0
        graphs[function_name] = {
            "file_name": f"{old_name}.onnx",
            "initializers": {
                name: migrate_tensor_name(name.removeprefix("network.").partition(":")[0]) for name in initializer_names
            },
            "state_output_index": state_output_index,
        }
    return {
        "arch": state["arch"],
        "model_settings": model_settings,
        "training_settings": training_settings,
        "data": _rename_keys(state["data"], _DATA_KEYS),
        "lengths": _rename_keys(state["lengths"], _LENGTH_KEYS),
        "graphs": graphs,
    }


def migrate_vocabulary(state: dict[str, Any]) -> dict[str, Any]:
    """Convert `state`, the parsed `vocabulary.json`."""
    return _rename_keys(state | {"casing": _rename_keys(state["casing"], _TRUECASER_KEYS)}, _VOCABULARY_KEYS)


def migrate_weights(weights: StateDict) -> StateDict:
    """Return `weights` under their format 2 names."""
    return {migrate_tensor_name(name): array for name, array in weights.items()}


def migrate_train_state(state: dict[str, Any]) -> dict[str, Any]:
    """Convert `state`, the parsed metadata of a checkpoint."""
    limits = state["finished_with"] and dict(zip(_LIMIT_KEYS, [*state["finished_with"], None], strict=False))
    return _rename_keys(state | {"finished_with": limits}, _TRAIN_STATE_KEYS)


def migrate_optimizer_state(buffers: StateDict, parameters: Sequence[ParameterInfo]) -> StateDict:
    """Split the flat `buffers` of a checkpoint into one array for each parameter and kind of state.

    Format 1 has no index. Its buffers hold Muon's matrices grouped by shape, in the order in which the model creates
    them, which must be the order of `parameters`. Adam's matrices and then its vectors follow, sorted by their format 1
    names. `variance` and `paces` cover only Adam's parameters.
    """
    muon_groups = defaultdict(list)
    for parameter in parameters:
        if parameter.uses_muon:
            muon_groups[parameter.shape].append(parameter)
    adam_parameters = [parameter for parameter in parameters if not parameter.uses_muon]
    adam_parameters.sort(key=lambda parameter: (len(parameter.shape) < 2, _get_old_tensor_name(parameter.name)))
    all_parameters = [*(parameter for group in muon_groups.values() for parameter in group), *adam_parameters]

    state = {}
    for old_key, key, layout in (
        ("weights", "weights", all_parameters),
        ("average", "ema", all_parameters),
        ("momentum", "exp_avg", all_parameters),
        ("variance", "exp_avg_sq", adam_parameters),
    ):
        offsets = np.cumsum([math.prod(parameter.shape) for parameter in layout])
        for parameter, values in zip(layout, np.split(buffers[old_key], offsets[:-1]), strict=True):
            state[f"{key}.{parameter.name}"] = values.reshape(parameter.shape)
    lr_scales = buffers.get("paces", np.ones(len(adam_parameters), np.float32))
    for parameter, lr_scale in zip(adam_parameters, lr_scales.reshape(-1, 1), strict=True):
        state[f"lr_scale.{parameter.name}"] = lr_scale
    for old_key, key in (
        ("ngram_momentum", "factor_exp_avg.embedding.weight"),
        ("ngram_variance", "factor_exp_avg_sq.embedding.weight"),
        ("loss_scaler", "loss_scaler"),
    ):
        if old_key in buffers:
            state[key] = buffers[old_key]
    return state
