"""The fork server of `cli_runner` imports this once, so that no command has to import these modules again."""

import gc
import importlib

for name in (
    "g2tk",  # It must precede onnxruntime, to disable its telemetry.
    "click",
    "flask",
    "matplotlib.figure",
    "onnx",
    "onnxruntime",
    "pytest",
    "sacrebleu",
    "sacremoses",
    "scipy.optimize",
    "sentencepiece",
    "torch.onnx",
    "yaml",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.marian.modeling_marian",
    "g2tk.decoding.translator",
    "g2tk.training.setup",
    "g2tk.training.train",
    "g2tk.training.trainer",
):
    importlib.import_module(name)
gc.freeze()
