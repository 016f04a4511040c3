"""The registry of metrics. A metric's module is imported when it is first used."""

from collections.abc import Sequence
from pkgutil import resolve_name

from g2tk.metrics.metric import Metric, MetricSettings

METRICS = {
    "bleu": "g2tk.metrics.sacrebleu_metrics:Bleu",
    "chrf": "g2tk.metrics.sacrebleu_metrics:Chrf",
    "ter": "g2tk.metrics.sacrebleu_metrics:Ter",
    "bleu1": "g2tk.metrics.sacrebleu_metrics:Bleu1",
    "bleu2": "g2tk.metrics.sacrebleu_metrics:Bleu2",
    "bleu3": "g2tk.metrics.sacrebleu_metrics:Bleu3",
    "rouge-l": "g2tk.metrics.word_metrics:RougeL",
    "wer": "g2tk.metrics.word_metrics:WordErrorRate",
    "acc": "g2tk.metrics.word_metrics:Accuracy",
    "acc-token": "g2tk.metrics.word_metrics:TokenAccuracy",
    "levd": "g2tk.metrics.word_metrics:EditDistance",
    "length": "g2tk.metrics.word_metrics:LengthRatio",
    "nltk-bleu": "g2tk.metrics.sacrebleu_metrics:NltkBleu",
}


def load_metric(name: str, settings: MetricSettings, references: Sequence[Sequence[str]]) -> Metric:
    """Import the metric `name` of `METRICS`, and construct it with `settings` and `references`."""
    return resolve_name(METRICS[name])(settings, references)
