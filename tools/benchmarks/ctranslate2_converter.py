"""Convert a g2tk Transformer to a CTranslate2 int8 model. This script runs in CTranslate2's virtual environment.

Its argument is a directory with `weights.npz` and `metadata.json`. The model's tokens are g2tk's token ids in decimal.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from ctranslate2.specs import TransformerSpec
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from ctranslate2.specs.common_spec import LayerNormSpec
from ctranslate2.specs.transformer_spec import FeedForwardSpec

StateDict = Mapping[str, np.ndarray]
_MAX_POSITIONS = 1024


def _set_layer_norm(spec: LayerNormSpec, weights: StateDict, prefix: str) -> None:
    spec.gamma = weights[f"{prefix}.weight"]
    spec.beta = weights[f"{prefix}.bias"]


def _set_attention(
    spec: MultiHeadAttentionSpec, weights: StateDict, prefix: str, fused_projections: list[list[str]]
) -> None:
    """Fill `spec`. Each item of `fused_projections` names the input projections that form one linear layer."""
    _set_layer_norm(spec.layer_norm, weights, f"{prefix}.norm")
    for linear, projections in zip(spec.linear, [*fused_projections, ["out_proj"]], strict=True):
        linear.weight = np.concatenate([weights[f"{prefix}.{projection}.weight"] for projection in projections])


def _set_feed_forward(spec: FeedForwardSpec, weights: StateDict, prefix: str) -> None:
    _set_layer_norm(spec.layer_norm, weights, f"{prefix}.ffn_norm")
    for linear, projection in ((spec.linear_0, "ffn_in"), (spec.linear_1, "ffn_out")):
        linear.weight = weights[f"{prefix}.{projection}.weight"]
        linear.bias = weights[f"{prefix}.{projection}.bias"]


def convert_model(directory: Path) -> None:
    """Read `weights.npz` and `metadata.json` from `directory`, and save the CTranslate2 model there."""
    metadata = json.loads((directory / "metadata.json").read_bytes())
    weights = np.load(directory / "weights.npz")
    spec = TransformerSpec.from_config((metadata["enc_depth"], metadata["dec_depth"]), metadata["transformer_heads"])

    embeddings = weights["embedding.weight"]
    spec.encoder.embeddings[0].weight = embeddings
    spec.decoder.embeddings.weight = embeddings
    spec.decoder.projection.weight = embeddings
    spec.decoder.projection.bias = weights["embedding.output_bias"]

    angles = np.arange(_MAX_POSITIONS, dtype=np.float32)[:, None] * weights["embedding.frequencies"]
    for stack_name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        _set_layer_norm(stack.layer_norm, weights, f"{stack_name}.final_norm")
        for layer_index, layer in enumerate(stack.layer):
            prefix = f"{stack_name}.layers.{layer_index}"
            _set_attention(layer.self_attention, weights, f"{prefix}.self_attention", [["q_proj", "k_proj", "v_proj"]])
            if stack_name == "decoder":
                _set_attention(
                    layer.attention, weights, f"{prefix}.cross_attention", [["q_proj"], ["k_proj", "v_proj"]]
                )
            _set_feed_forward(layer.ffn, weights, prefix)

    tokens = [str(token_id) for token_id in range(len(embeddings))]
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    config = spec.config
    config.unk_token = str(metadata["unk_id"])
    config.eos_token = str(metadata["eos_id"])
    config.bos_token = str(metadata["bos_id"])
    config.decoder_start_token = config.bos_token
    config.add_source_eos = True
    spec.validate()
    spec.optimize("int8")
    spec.save(str(directory))


if __name__ == "__main__":
    convert_model(Path(sys.argv[1]))
