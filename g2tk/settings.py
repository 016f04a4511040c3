"""Declare and validate settings.

A setting is a dataclass field made by `define_setting`. Its flag, its key in config files and in a saved model, its
keyword in `g2tk.load` and its man page entry all derive from that declaration.
"""

import builtins
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from g2tk.errors import UsageError

type SettingValue = bool | int | float | str | None
type Overrides = Mapping[str, SettingValue]  # Validated values for some settings, by name.


@dataclass(frozen=True)
class SettingSpec:
    """The declaration of one setting."""

    default: SettingValue
    help: str
    type: builtins.type
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    immutable: bool = False  # A resumed run cannot change it.
    metavar: str = ""  # The value's name in help, if the type does not say enough.
    default_help: str = "from the corpus"  # What a default of None means, for help.
    flag_value: str | None = None  # The value of the flag without an argument, as Marian allows.
    zero_is_default: bool = False  # As in Marian, the value 0 is the same as not giving the setting.
    hidden: bool = False  # It is saved with a model, but has no flag.

    def get_metavar(self) -> str:
        """Return the name of the value in help texts."""
        if self.choices:
            return f"[{'|'.join(self.choices)}]"
        return self.metavar or {float: "X", Duration: "TIME", str: "TEXT", Weights: "X,X"}.get(self.type, "N")

    def validate_value(self, name: str, value: object) -> SettingValue:
        """Return `value` as this setting's type, or raise `UsageError` with the setting's `name`."""
        try:
            return self._convert_value(value)
        except (TypeError, ValueError, OverflowError):
            raise UsageError(f"{get_flag(name)} takes {self._describe_values()}, not {value!r}") from None

    def _convert_value(self, value: object) -> SettingValue:
        if isinstance(value, bool) != (self.type is bool):
            raise TypeError
        if isinstance(value, list | tuple) and self.type is Weights:
            value = ",".join(map(str, value))
        converted = self.type(value if self.type is bool else str(value))
        if self.zero_is_default and converted == 0:
            return None
        if self.choices:
            converted = converted.lower()
            if converted not in self.choices:
                raise ValueError
        if isinstance(converted, float) and not math.isfinite(converted):
            raise ValueError
        if self.minimum is not None and converted < self.minimum:
            raise ValueError
        if self.maximum is not None and converted > self.maximum:
            raise ValueError
        return converted

    def _describe_values(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        bounds = "" if self.minimum is None else f" from {self.minimum}"
        bounds += "" if self.maximum is None else f" up to {self.maximum}"
        type_names = {bool: "true or false", int: "an integer", float: "a number", str: "text"}
        return (type_names.get(self.type) or str(self.type.__doc__)) + bounds


# The docstring of each value type completes the message "--flag takes ...".


class Duration(float):
    """a duration such as 90s, 10m or 1h30m"""

    def __new__(cls, text: str) -> "Duration":
        number = r"(\d+(?:\.\d+)?)"
        match = re.fullmatch(f"(?:{number}d)?(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?", str(text).lower())
        counts_and_units = zip(match.groups() if match else [], (86400, 3600, 60, 1), strict=False)
        seconds = sum(float(count or 0) * unit for count, unit in counts_and_units)
        if seconds <= 0:
            raise ValueError(text)
        return super().__new__(cls, seconds)


def _parse_count(text: str) -> int:
    """Parse an integer, or a number with one of Marian's multipliers, such as 1.5k."""
    exponent = 3 * ("KMG".find(text[-1:].upper()) + 1)
    return round(float(text[:-1]) * 10**exponent) if exponent else int(text)


class UpdateCount(int):
    """a number of updates such as 500 or 500u"""

    def __new__(cls, text: str) -> "UpdateCount":
        return super().__new__(cls, _parse_count(str(text).removesuffix("u")))


class TrainingLength(str):
    """a number of updates, epochs or target tokens, such as 500u, 10e or 2Mt"""

    def __new__(cls, text: str) -> "TrainingLength":
        length = super().__new__(cls, text)
        if min(length.parse_limits().values(), default=1) < 0:
            raise ValueError(text)
        return length

    def parse_limits(self) -> dict[str, int]:
        """Return the non-zero limits by unit: `u`, `e` or `t`. Several limits are separated by commas."""
        limits: dict[str, int] = {}
        for item in self.replace(" ", "").split(","):
            number, unit = (item[:-1], item[-1]) if item.endswith(("u", "e", "t")) else (item, "u")
            if count := _parse_count(number):
                limits[unit] = min(count, limits.get(unit, count))
        return limits


class UserPath(str):
    """a path"""

    def __new__(cls, text: str) -> "UserPath":
        return super().__new__(cls, os.path.expanduser(text))


class InputFile(UserPath):
    """the path of a file"""


class Weights(str):
    """positive numbers within a factor of 1000, such as 2,1"""

    def __new__(cls, text: str) -> "Weights":
        numbers = [float(number) for number in re.split(r"[,:\s]+", text.strip())]
        if not all(0 < number <= 1000 * min(numbers) < math.inf for number in numbers):
            raise ValueError(text)
        return super().__new__(cls, ",".join(f"{number:g}" for number in numbers))


def parse_weights(weights: str | None, count: int, flag: str, counted_flag: str) -> list[float]:
    """Return one weight for each of the `count` occurrences of `counted_flag`. Without `weights`, they are equal.

    Raises:
        UsageError: `weights`, the value of `flag`, does not have `count` numbers.
    """
    numbers = [float(number) for number in weights.split(",")] if weights else [1.0] * count
    if len(numbers) != count:
        raise UsageError(f"{flag} has {len(numbers)} numbers for {count} {counted_flag}")
    return numbers


def define_setting(default: SettingValue, help: str, value_type: type | None = None, **details: Any) -> Any:
    """Return a dataclass field for a setting. `value_type` is needed if `default` is None.

    `details` are further fields of `SettingSpec`.
    """
    spec = SettingSpec(default, help, value_type or type(default), **details)
    return field(default=default, metadata={"spec": spec})


def get_flag(name: str) -> str:
    """Return the command-line flag of the setting `name`."""
    return "--" + name.replace("_", "-")


def get_setting_specs(*settings_classes: type) -> dict[str, SettingSpec]:
    """Return the settings of `settings_classes` by name. Of two with one name, the first is returned."""
    specs: dict[str, SettingSpec] = {}
    for settings_class in settings_classes:
        for item in fields(settings_class):
            specs.setdefault(item.name, item.metadata["spec"])
    return specs


def validate_overrides(values: Mapping[str, object], settings_classes: Iterable[type], owner: str) -> Overrides:
    """Return `values` converted to their settings' types, without those that are None.

    Raises:
        UsageError: A value is invalid, or none of `settings_classes` declares it. The message names `owner`.
    """
    specs = get_setting_specs(*settings_classes)
    overrides = {}
    for name, value in values.items():
        if value is None:
            continue
        if name not in specs:
            raise UsageError(f"{get_flag(name)} does not apply to {owner}")
        overrides[name] = specs[name].validate_value(name, value)
    return {name: value for name, value in overrides.items() if value is not None}


def _select_declared(settings_class: type, overrides: Overrides) -> Overrides:
    return {name: overrides[name] for name in get_setting_specs(settings_class) if name in overrides}


def build_settings[T](settings_class: type[T], overrides: Overrides) -> T:
    """Return an instance of `settings_class` with those of `overrides` that it declares."""
    return settings_class(**_select_declared(settings_class, overrides))


def apply_overrides[T](settings: T, overrides: Overrides) -> T:
    """Return a copy of the dataclass `settings` with those of `overrides` that it declares."""
    return replace(settings, **_select_declared(type(settings), overrides))  # type: ignore[type-var]


def parse_settings[T](settings_class: type[T], values: Mapping[str, object]) -> T:
    """Return an instance of `settings_class` with those of the unvalidated `values` that it declares."""
    declared_values = {name: values.get(name) for name in get_setting_specs(settings_class)}
    return build_settings(settings_class, validate_overrides(declared_values, [settings_class], ""))
