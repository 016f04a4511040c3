"""Split line-aligned files into train, dev and test."""

import json
import math
import os
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random

from g2tk.corpus import split_manifest
from g2tk.corpus.roles import infer_roles
from g2tk.errors import Error, UsageError
from g2tk.io import check_output_paths, read_columns, write_columns

SPLITS = ("train", "dev", "test")
_TRAIN, _DEV, _TEST = range(3)

type KeyColumns = Sequence[Sequence[str]]  # Lines with the same non-empty key in any column form a group.
type Assignment = list[list[int]]  # The sorted line indices of train, dev and test.


@dataclass(frozen=True)
class SplitConfig:
    ratio: Sequence[float] = (80, 10, 10)
    counts: Sequence[int] | None = None  # Of dev and test, optionally after that of train. Overrides `ratio`.
    fold_count: int | None = None  # Overrides `ratio` and `counts`.
    group_duplicates: bool = False
    labels_path: str | None = None  # A file with a group label for each line.
    origin_fields: Sequence[str] = ()  # Fields of the origin file to group by.
    seed: int = 1
    suffixes: Sequence[str] | None = None  # Of each input's outputs. None infers them.
    overwrite: bool = False


@dataclass(frozen=True)
class SplitResult:
    sizes_by_directory: dict[Path, list[int]]
    suffixes: Sequence[str]
    removed_paths: list[Path]  # Stale files of an earlier split.


def compute_split_sizes(line_count: int, ratio: Sequence[float]) -> list[int]:
    """Return sizes in proportion to `ratio` that sum to `line_count`, by the largest remainder method."""
    exact_sizes = [line_count * weight / sum(ratio) for weight in ratio]
    sizes = [math.floor(size) for size in exact_sizes]
    by_remainder = sorted(range(len(ratio)), key=lambda index: (sizes[index] - exact_sizes[index], -index))
    for index in by_remainder[: line_count - sum(sizes)]:
        sizes[index] += 1
    return sizes


def _group_lines(line_count: int, key_columns: KeyColumns) -> list[list[int]]:
    """Return the line indices of each group, by union-find over the keys."""
    parents = list(range(line_count))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for keys in key_columns:
        first_indices: dict[str, int] = {}
        for index, key in enumerate(keys):
            if key:
                parents[find_root(index)] = find_root(first_indices.setdefault(key, index))
    groups = defaultdict(list)
    for index in range(line_count):
        groups[find_root(index)].append(index)
    return list(groups.values())


def assign_splits(line_count: int, sizes: Sequence[int], key_columns: KeyColumns, seed: int) -> Assignment:
    """Assign groups of lines at random. Test and dev take the groups that fit, and train takes the rest.

    Args:
        line_count: The number of lines.
        sizes: The target sizes of train, dev and test.
        key_columns: Lines that share a key stay in one split.
        seed: The seed of the shuffle.

    Returns:
        The line indices of each split.
    """
    groups = _group_lines(line_count, key_columns)
    Random(seed).shuffle(groups)
    splits: Assignment = [[], [], []]
    remaining_groups = []
    for group in groups:
        for split_index in (_TEST, _DEV):
            if len(splits[split_index]) + len(group) <= sizes[split_index]:
                splits[split_index] += group
                break
        else:
            remaining_groups.append(group)
    remaining_groups.sort(key=len, reverse=True)
    for split_index in (_TEST, _DEV):  # A split for which every group is too large gets the smallest.
        if sizes[split_index] and not splits[split_index] and remaining_groups:
            splits[split_index] += remaining_groups.pop()
    splits[_TRAIN] = list(chain.from_iterable(remaining_groups))
    return [sorted(indices) for indices in splits]


def assign_folds(line_count: int, fold_count: int, key_columns: KeyColumns, seed: int) -> list[Assignment]:
    """Assign groups of lines for cross-validation.

    Args:
        line_count: The number of lines.
        fold_count: The number of folds.
        key_columns: Lines that share a key stay in one split.
        seed: The seed of the shuffle.

    Returns:
        Each fold's assignment. A line is in the test set of one fold, and in the dev set of the fold before it.
    """
    groups = _group_lines(line_count, key_columns)
    Random(seed).shuffle(groups)
    shards: list[list[int]] = [[] for _ in range(fold_count)]
    for group in sorted(groups, key=len, reverse=True):
        min(shards, key=len).extend(group)
    folds = []
    for fold_index in range(fold_count):
        test_shard, dev_shard, *train_shards = shards[fold_index:] + shards[:fold_index]
        folds.append([sorted(chain(*train_shards)), sorted(dev_shard), sorted(test_shard)])
    return folds


def _read_origin_field(origin_lines: Sequence[str], field: str, path: str) -> list[str]:
    labels = []
    for line_number, line in enumerate(origin_lines, 1):
        try:
            label = str(json.loads(line)[field])
        except (ValueError, KeyError, TypeError):
            raise Error(
                f"{path}, line {line_number}: expected a JSON object with the key {field}, as `g2tk import` writes"
            ) from None
        if not label:
            raise Error(
                f"{path}, line {line_number}: {field} is empty. Give the tiers a participant in ELAN, "
                "or import a table with --signer."
            )
        labels.append(label)
    return labels


def _read_inputs(paths: Sequence[str], config: SplitConfig) -> tuple[list[list[str]], KeyColumns, list[str]]:
    """Return the lines of each of `paths`, the keys to group by, and the paths of all files that were read."""
    input_paths = list(paths)
    if config.labels_path:
        input_paths.append(config.labels_path)
    origin_path = os.path.splitext(paths[0].removesuffix(".gz"))[0] + ".origin"
    if config.origin_fields:
        if not os.path.exists(origin_path):
            raise Error(f"--by needs {origin_path}. `g2tk import` writes it, and `g2tk clean --also` keeps it aligned.")
        input_paths.append(origin_path)
    columns = read_columns(*input_paths)
    key_columns = [_read_origin_field(columns[-1], field, origin_path) for field in config.origin_fields]
    if config.labels_path:
        key_columns.append(columns[len(paths)])
    if config.group_duplicates:
        key_columns += [[line.casefold() for line in column] for column in columns[: len(paths)]]
    return columns[: len(paths)], key_columns, input_paths


def _select_suffixes(paths: Sequence[str], columns: Sequence[Sequence[str]]) -> list[str]:
    """Return the inputs' own suffixes if they are distinct, or else a suffix for each input's role."""
    suffixes = [Path(path.removesuffix(".gz")).suffix for path in paths]
    if all(suffixes) and len(set(suffixes)) == len(suffixes):
        return suffixes
    roles = infer_roles(paths, columns)
    if roles is None:
        raise UsageError(
            f"cannot infer which of {', '.join(paths)} holds the text and which the glosses. "
            "Give a suffix for each file's outputs, as in --suffixes text,gloss"
        )
    return [f".{role}" for role in roles]


def _build_assignments(
    line_count: int, key_columns: KeyColumns, config: SplitConfig, name: str
) -> dict[str, Assignment]:
    """Return each assignment by its subdirectory, or raise Error, naming the file `name`, if a split is left empty."""
    weights = config.ratio
    if config.fold_count:
        folds = assign_folds(line_count, config.fold_count, key_columns, config.seed)
        assignments = {f"fold{fold_number}": fold for fold_number, fold in enumerate(folds, 1)}
    elif config.counts:
        held_out_sizes = config.counts[-2:]
        if len(config.counts) == len(SPLITS) and sum(config.counts) != line_count:
            raise Error(
                f"{name} has {line_count} lines, but --count sums to {sum(config.counts)}. Give DEV,TEST alone."
            )
        weights = [1, *held_out_sizes]
        sizes = [line_count - sum(held_out_sizes), *held_out_sizes]
        assignments = {"": assign_splits(line_count, sizes, key_columns, config.seed)}
    else:
        sizes = compute_split_sizes(line_count, config.ratio)
        assignments = {"": assign_splits(line_count, sizes, key_columns, config.seed)}
    for assignment in assignments.values():
        for split, weight, indices in zip(SPLITS, weights, assignment, strict=True):
            if weight and not indices:
                groups = f", in {len(_group_lines(line_count, key_columns))} groups," if key_columns else ""
                raise Error(
                    f"{name}: its {line_count} lines{groups} leave none for {split}. Change the sizes, or add lines."
                )
    return assignments


def split_corpus(paths: Sequence[str], output_directory: Path, config: SplitConfig) -> SplitResult:
    """Write train, dev and test files for each input, and remove the stale files of the split that they replace.

    Args:
        paths: Line-aligned files.
        output_directory: Receives SPLIT.SUFFIX, or foldN/SPLIT.SUFFIX, and a manifest of those files.
        config: The sizes, grouping and seed.

    Returns:
        The splits' sizes, each input's output suffix, and the removed files.

    Raises:
        UsageError: The suffixes cannot be inferred, or an output is an input.
        Error: The inputs are misaligned or too small, or the directory holds another corpus.
    """
    columns, key_columns, input_paths = _read_inputs(paths, config)
    suffixes = config.suffixes or _select_suffixes(paths, columns)
    assignments = _build_assignments(len(columns[0]), key_columns, config, paths[0])
    assignment_checksum = zlib.crc32(json.dumps(assignments).encode())
    outputs: dict[str, list[str]] = {}
    entries: split_manifest.Manifest = {}
    for subdirectory, assignment in assignments.items():
        for split, indices in zip(SPLITS, assignment, strict=True):
            for path, suffix, column in zip(paths, suffixes, columns, strict=True):
                name = os.path.join(subdirectory, split + suffix)
                output_lines = outputs[str(output_directory / name)] = [column[index] for index in indices]
                entries[name] = split_manifest.build_entry(output_lines, assignment_checksum, path, output_directory)

    previous_entries = split_manifest.read_manifest(output_directory)
    stale_names = split_manifest.find_stale_files(previous_entries, entries)
    stale_paths = [output_directory / name for name in stale_names]
    check_output_paths([*outputs, *stale_paths], input_paths)
    if not config.overwrite:
        split_manifest.check_replaceable(output_directory, previous_entries, entries, columns)
    for name, stale_path in zip(stale_names, stale_paths, strict=True):
        del previous_entries[name]
        stale_path.unlink()
        if stale_path.parent != output_directory:
            with suppress(OSError):  # The fold's directory has other files.
                stale_path.parent.rmdir()
    # Listed first, the manifest is renamed last, so an interrupted run can be repeated.
    manifest_path = str(output_directory / split_manifest.MANIFEST_NAME)
    write_columns({manifest_path: [split_manifest.format_manifest(previous_entries | entries)], **outputs})
    sizes = {output_directory / subdirectory: list(map(len, splits)) for subdirectory, splits in assignments.items()}
    return SplitResult(sizes, suffixes, stale_paths)
