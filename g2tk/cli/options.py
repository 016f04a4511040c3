"""Options that commands share, and options that are generated from settings classes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from g2tk.cli.paths import CheckedPath

type CommandFunction = Callable[..., Any]

INPUT = CheckedPath("input")
OUTPUT = CheckedPath("output")
DATABASE = CheckedPath("database")
DIRECTORY = CheckedPath("directory")


def _require_one_model(context: click.Context, option: click.Parameter, paths: Sequence[str]) -> str:
    if len(paths) > 1:
        raise click.BadParameter(f"expected one model directory, got {len(paths)}")
    return paths[0]


files = click.argument("files", nargs=-1, type=INPUT)
source = click.option("-s", "--src", "source", required=True, type=INPUT, help="The lines that were translated.")
output = click.option(
    "-o", "--output", default="-", type=OUTPUT, show_default="standard output", help="The output file."
)
output_pair = click.option(
    "--out", nargs=2, required=True, type=OUTPUT, metavar="SOURCE TARGET", help="The two output files."
)
moses_language = click.option("-l", "--lang", required=True, metavar="CODE", help="The language, such as de or en.")
model = click.option(
    "-m", "--model", "--models", required=True, type=DIRECTORY, metavar="DIR", multiple=True,
    callback=_require_one_model, help="The model directory.",
)  # fmt: skip
models = click.option(
    "-m", "--model", "--models", "models", required=True, type=DIRECTORY, metavar="DIR", multiple=True,
    help="The model directory. Repeat it for an ensemble.",
)  # fmt: skip


def add_format_option[F: CommandFunction](*extra_formats: str) -> Callable[[F], F]:
    """Return a decorator that adds `--format`, with the choices text, json and `extra_formats`."""
    choice = click.Choice(["text", "json", *extra_formats], case_sensitive=False)
    return click.option("--format", "output_format", type=choice, default="text", help="Output format.")


def add_setting_options[F: CommandFunction](
    *settings_classes: type, by_arch: Mapping[str, type] | None = None, without: str = ""
) -> Callable[[F], F]:
    """Return a decorator that adds an option for each setting. A setting that is not given is passed as None.

    Args:
        settings_classes: The settings that always apply.
        by_arch: The settings class of each architecture. Help texts name the architectures that a setting applies to.
        without: The name of a setting to omit.
    """
    from g2tk.settings import InputFile, get_flag, get_setting_specs

    arch_classes = by_arch or {}

    def add_options(function: F) -> F:
        for name, spec in reversed(get_setting_specs(*settings_classes, *arch_classes.values()).items()):
            if spec.hidden or name == without:
                continue
            archs = [arch for arch, settings_class in arch_classes.items() if name in get_setting_specs(settings_class)]
            scope = f"{', '.join(archs)} only; " if 0 < len(archs) < len(arch_classes) else ""
            default_text = spec.default_help if spec.default is None else spec.default
            flag = get_flag(name)
            if spec.type is bool and spec.default is not None:
                default_text = "on" if spec.default else "off"
            if spec.type is bool and spec.default is not False:
                flag += f"/--no-{flag[2:]}"
            optional_value: Any = {"flag_value": spec.flag_value} if spec.flag_value else {}
            function = click.option(
                *spec.aliases,
                flag,
                name,
                default=None,
                type=INPUT if spec.type is InputFile else None,
                is_flag=spec.type is bool,
                metavar=None if spec.type is bool else spec.get_metavar(),
                help=f"{spec.help}  [{scope}default: {default_text}]",
                **optional_value,
            )(function)
        return function

    return add_options


def print_json(value: object) -> None:
    """Write `value` to standard output as indented JSON."""
    import json

    from g2tk.io import write_lines

    write_lines([json.dumps(value, ensure_ascii=False, indent=1)])
