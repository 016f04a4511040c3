"""Accept command lines that were written for Marian, and name all unsupported options in one error."""

import os

import click

_UNSUPPORTED_FLAGS_BY_HINT = {
    "a model has its own vocabulary": "-v --vocabs --sentencepiece-options --sentencepiece-alphas",
    "memory is allocated as needed": "-w --workspace --mini-batch-fit",
    "batches are always sorted": "--maxi-batch --maxi-batch-sort --shuffle --shuffle-in-ram --sqlite",
    "embeddings are always tied": "--tied-embeddings --tied-embeddings-all --tied-embeddings-src",
    "the log is MODEL/log.jsonl": "--log --valid-log --log-level --disp-freq --disp-first --quiet-translation",
    "validation scores BLEU and keeps the best weights": "--valid-metrics --valid-script-path --valid-mini-batch "
    "--valid-translation-output --valid-max-length --keep-best --overwrite",
    "the learning rate decays linearly to zero": "--lr-decay --lr-decay-inv-sqrt --lr-decay-strategy --lr-report",
    "there is only --transformer-dropout": "--transformer-dropout-attention --transformer-dropout-ffn",
    "use --word-dropout": "--dropout-src --dropout-trg",
    "use --mini-batch-words": "--mini-batch --optimizer-delay",
    "layers are always pre-norm": "--layer-normalization --transformer-preprocess --transformer-postprocess",
    "for several GPUs, use torchrun": "--sync-sgd --num-devices",
    "no line is truncated": "--max-length --max-length-crop --allow-unk",
}
UNSUPPORTED_FLAG_HINTS = {flag: hint for hint, flags in _UNSUPPORTED_FLAGS_BY_HINT.items() for flag in flags.split()}
SAME_VALUE_FLAGS = frozenset(["--dim-vocabs"])  # Marian takes a value for each side. Equal values are one value.
_SINGLE_VALUE_FLAGS = {"-d": "one GPU", "--devices": "one GPU", "--dim-vocabs": "one size for both sides"}


class MarianCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for index in reversed(range(len(args) - 2)):
            if args[index] in SAME_VALUE_FLAGS and args[index + 1] == args[index + 2]:
                del args[index + 2]
        if not ctx.resilient_parsing:
            self._check_arguments(ctx, args)
        return super().parse_args(ctx, args)

    def _check_arguments(self, context: click.Context, arguments: list[str]) -> None:
        try:
            self.make_parser(context).parse_args(list(arguments))
        except click.NoSuchOption:
            known_flags = {flag for item in self.get_params(context) for flag in (*item.opts, *item.secondary_opts)}
            candidates = dict.fromkeys(argument.partition("=")[0] for argument in arguments)
            hints = UNSUPPORTED_FLAG_HINTS
            unknown_flags = [
                flag for flag in candidates if flag not in known_flags and (flag in hints or flag.startswith("--"))
            ]
            if len(unknown_flags) < 2 and hints.keys().isdisjoint(unknown_flags):
                raise  # Probably a typo, for which click suggests the right spelling.
            description = ", ".join(f"{flag} ({hints[flag]})" if flag in hints else flag for flag in unknown_flags)
            raise click.UsageError(f"No such option. Leave out {description}.", context) from None
        for flag, first, second in zip(arguments, arguments[1:], arguments[2:], strict=False):
            if flag in _SINGLE_VALUE_FLAGS and first.isdecimal() and second.isdecimal() and not os.path.exists(second):
                raise click.UsageError(f"{flag} takes {_SINGLE_VALUE_FLAGS[flag]}, not {first} {second}.", context)
