"""Read a command's flags from a YAML file."""

from typing import Any

import click

from g2tk.cli import options
from g2tk.cli.marian import SAME_VALUE_FLAGS, UNSUPPORTED_FLAG_HINTS
from g2tk.errors import UsageError
from g2tk.io import read_raw_lines

_NULL_VALUES = ("", "~", "null", "Null", "NULL")


def _parse_yaml(path: str) -> list[tuple[str, Any]]:
    """Return the keys and values of the file `path`, repeated keys included. Every scalar is a string."""
    import yaml

    loader = yaml.BaseLoader("\n".join(read_raw_lines(path)))
    try:
        root = loader.get_single_node()
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise UsageError(f"{path}: expected lines such as `max-time: 10m`")
        return [(str(key), value) for key, value in loader.construct_pairs(root, deep=True)] if root else []
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _is_string_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _convert_item(parameter: click.Parameter, value: Any) -> str | list[str]:
    """Return `value` as the arguments of one occurrence of the flag, or raise ValueError."""
    if parameter.nargs > 1:
        arguments = value.split() if isinstance(value, str) else value
        if not _is_string_list(arguments) or len(arguments) != parameter.nargs:
            raise ValueError(f"takes {parameter.nargs} values, not {value!r}")
        return arguments
    if _is_string_list(value) and value:
        if parameter.name in ("weights", "train_weights"):
            value = ",".join(value)
        elif len(value) == 1 or (len(set(value)) == 1 and not SAME_VALUE_FLAGS.isdisjoint(parameter.opts)):
            value = value[0]  # Marian writes `devices: [0]`.
    if not isinstance(value, str):
        raise ValueError(f"takes one value, not {value!r}")
    if value in _NULL_VALUES and parameter.name != "prefix":  # NULL can be a gloss.
        raise ValueError("has no value. Give it one, or remove the line")
    if isinstance(parameter.type, click.types.BoolParamType) and parameter.type.str_to_bool(value) is None:
        raise ValueError(f"takes true or false, not {value!r}")
    return value


def _convert_value(parameter: click.Parameter, value: Any) -> Any:
    if not parameter.multiple:
        return _convert_item(parameter, value)
    is_one_item = not isinstance(value, list) or not value or (parameter.nargs > 1 and _is_string_list(value))
    return [_convert_item(parameter, item) for item in ([value] if is_one_item else value)]


def _load_config(context: click.Context, option: click.Parameter, path: str | None) -> None:
    """Make the file `path` the command's defaults. One error names all keys that are invalid."""
    if path is None:
        return
    by_flag = {flag: item for item in context.command.params if item is not option for flag in item.opts}
    defaults: dict[str, Any] = {}
    problems = []
    for key, value in _parse_yaml(path):
        flag = "--" + key.lower().replace("_", "-")
        parameter = by_flag.get(flag)
        if parameter is None:
            problems.append(
                f"`{key}` is not a setting"
                + (f" ({UNSUPPORTED_FLAG_HINTS[flag]})" if flag in UNSUPPORTED_FLAG_HINTS else "")
            )
        elif parameter.name in defaults:
            problems.append(f"`{key}` is given twice")
        else:
            try:
                defaults[str(parameter.name)] = _convert_value(parameter, value)
            except ValueError as error:
                problems.append(f"`{key}` {error}")
    if problems:
        raise UsageError(f"{path}: {'; '.join(problems)}. See `{context.command_path} --help`.")
    context.default_map = defaults


config_option = click.option(
    "-c",
    "--config",
    type=options.INPUT,
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="YAML file of these options, as in `max-time: 10m`. Flags override it.",
)
