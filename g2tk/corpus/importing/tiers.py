"""Extract sentence pairs from the tiers of a recording.

Each annotation of a selected tier is either written or counted in the `ImportResult`.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from g2tk.corpus.importing.content import PHASE_LABELS, Anchor, Annotation, Recording, Tier
from g2tk.corpus.importing.result import ImportResult, ImportSpec, NameIndex, Origin, Pair
from g2tk.errors import Error, UsageError
from g2tk.io import normalize_line

SIMULTANEITY_THRESHOLD_MS = 80  # Two video frames. Signs that start within this interval are simultaneous.
_MIN_SENTENCE_COVERAGE = 0.8  # A gloss annotation that covers this fraction of a sentence is sentence-level.
_MAX_OVERLAP_DEPTH = 100  # Simultaneous annotations on one tier. It keeps alignment linear in the file's size.


@dataclass
class _SignerTiers:
    text: Tier
    hands: list[Tier]
    markers: list[Tier]
    missing_names: list[str]  # The --gloss and --marker tiers that the file lacks.


@dataclass
class _Segment:
    """Annotations on one timeline: a whole recording, an utterance, or the dependants of one annotation."""

    hands: list[list[Annotation]]
    sentences: list[Annotation] = field(default_factory=list)


@dataclass
class _AlignedSentence:
    sentence: Annotation
    signs: list[Annotation] = field(default_factory=list)


def _format_time(milliseconds: float) -> str:
    return f"{milliseconds // 60_000:.0f}:{milliseconds % 60_000 / 1000:06.3f}"


def _join_words(value: str) -> str:
    return value.replace(" ", "_")


class _Layer(NamedTuple):
    """Disjoint annotations, so that their starts and their ends are both sorted."""

    starts: list[float]
    ends: list[float]
    indices: list[int]


class _IntervalIndex:
    """Find overlapping annotations by binary search in each layer."""

    def __init__(self, annotations: Sequence[Annotation], file_name: str) -> None:
        """Index `annotations`, which are sorted by start. Raise Error, naming `file_name`, if too many overlap."""
        self.annotations = annotations
        self._layers: list[_Layer] = []
        for index, annotation in enumerate(annotations):
            for layer in self._layers:
                if layer.starts[-1] < annotation.start and layer.ends[-1] <= annotation.start:
                    break
            else:
                if len(self._layers) == _MAX_OVERLAP_DEPTH:
                    raise Error(
                        f"{file_name}: more than {_MAX_OVERLAP_DEPTH} annotations of one tier overlap at "
                        f"{_format_time(annotation.start)}. Correct their times."
                    )
                layer = _Layer([], [], [])
                self._layers.append(layer)
            layer.starts.append(annotation.start)
            layer.ends.append(max(annotation.start, annotation.end))
            layer.indices.append(index)

    def find_overlapping(self, query: Annotation) -> list[int]:
        """Return the sorted indices of the annotations that overlap `query`, or touch it if it has no duration."""
        matches = []
        for starts, ends, indices in self._layers:
            for index in indices[bisect_left(ends, query.start) : bisect_right(starts, query.end)]:
                overlap = self.annotations[index].compute_overlap(query)
                if overlap > 0 or (overlap == 0 and query.duration == 0):
                    matches.append(index)
        return sorted(matches)


class _TierSelector:
    """Resolve the names of an `ImportSpec` to the tiers of one recording."""

    def __init__(self, recording: Recording, file_name: str, spec: ImportSpec, result: ImportResult) -> None:
        self._tiers = recording.tiers
        self._name_index = NameIndex(tier.name for tier in recording.tiers)
        self._file_name = file_name
        self._spec = spec
        self._result = result

    def expand_wildcard(self, name: str) -> list[str]:
        """Return each substring that the `*` of `name` matches in a tier's name, or ["*"] if `name` is literal."""
        if "*" not in name or self._name_index.find_indices(name):
            return ["*"]
        pattern = re.compile(re.escape(normalize_line(name)).replace(r"\*", "(.*)", 1), re.IGNORECASE)
        matches = (pattern.fullmatch(tier.name) for tier in self._tiers)
        return [match[1] for match in matches if match]

    def find_tier(self, name: str, wildcard: str = "*") -> Tier | None:
        """Return the tier `name`, with `wildcard` in place of its `*`, or None. Raise Error if it is ambiguous."""
        indices = self._name_index.find_indices(name) or self._name_index.find_indices(name.replace("*", wildcard))
        if len(indices) > 1:
            candidates = ", ".join(self._tiers[index].name for index in indices)
            raise Error(f"{self._file_name}: {name} matches {len(indices)} tiers ({candidates}). Rename all but one.")
        if not indices:
            return None
        self._result.matched_names.add(name)
        return self._tiers[indices[0]]

    def _select_for_text(self, names: Sequence[str], text_index: int) -> Sequence[str]:
        """Return those of `names` that belong to a text tier: by participant if unambiguous, or else by order."""
        text_names = self._spec.text_names
        if len(text_names) == 1:
            return names
        tiers = {name: self.find_tier(name) for name in (*text_names, *names)}
        signers = {name: tier.signer for name, tier in tiers.items() if tier}
        text_signers = [signers[name] for name in text_names if name in signers]
        are_distinct = all(text_signers) and len(set(text_signers)) == len(text_names)
        if are_distinct and set(signers.values()) <= set(text_signers):
            # A missing tier has no participant, so every signer is checked for it.
            return [name for name in names if name not in signers or signers[name] == text_signers[text_index]]
        if len(names) % len(text_names):
            raise UsageError(
                f"{len(names)} tiers cannot be divided among {len(text_names)} --text tiers. "
                "Give each the same number of --gloss and --marker tiers, in the order of --text."
            )
        group_size = len(names) // len(text_names)
        return names[text_index * group_size : (text_index + 1) * group_size]

    def iter_signers(self) -> Iterator[_SignerTiers]:
        """Yield the tiers of each signer who has a text tier."""
        for text_index, text_name in enumerate(self._spec.text_names):
            wildcards = self.expand_wildcard(text_name)
            hand_names = self._select_for_text(self._spec.gloss_names, text_index)
            marker_names = self._select_for_text(self._spec.marker_names, text_index)
            if len(wildcards) > 1 and not all("*" in name for name in hand_names):
                raise UsageError(f"--text {text_name} matches several tiers, so each --gloss needs a * too")
            for wildcard in wildcards:
                text_tier = self.find_tier(text_name, wildcard)
                if not text_tier:
                    continue
                signer = _SignerTiers(text_tier, [], [], [])
                for names, tiers in ((hand_names, signer.hands), (marker_names, signer.markers)):
                    for name in dict.fromkeys(names):
                        if tier := self.find_tier(name, wildcard):
                            tiers.append(tier)
                        else:
                            signer.missing_names.append(name.replace("*", wildcard))
                yield signer


class _PairExtractor:
    """Align one recording's signs with its sentences, and add the pairs to an `ImportResult`."""

    def __init__(self, recording: Recording, file_name: str, result: ImportResult) -> None:
        self._utterances = recording.utterances
        self._file_name = file_name
        self._result = result

    def record_drop(self, reason: str, annotation: Annotation) -> None:
        """Count `annotation` as dropped for `reason`."""
        self._result.record_drop(reason, f"{self._file_name}, {self._format_position(annotation)}")

    def _format_position(self, annotation: Annotation, with_end: bool = False) -> str:
        if self._utterances is not None:
            return self._utterances[annotation.anchor.annotation_index].name
        if annotation.unaligned_id:
            return f"annotation {annotation.unaligned_id}"
        if with_end:
            return f"{_format_time(annotation.start)}-{_format_time(annotation.end)}"
        return _format_time(annotation.start)

    def filter_annotations(self, tier: Tier, is_marker_tier: bool = False) -> list[Annotation]:
        """Return the annotations of `tier` without blanks and phases, which are counted as dropped."""
        kept = []
        # In a file converted from SignStream, a marker's onset and offset are adjacent to it, not superimposed.
        has_phases = is_marker_tier and any(annotation.value in ("ONSET", "OFFSET") for annotation in tier.annotations)
        for annotation in tier.annotations:
            if not annotation.value:
                self.record_drop("blank annotations", annotation)
            elif annotation.is_phase or (has_phases and annotation.value in PHASE_LABELS):
                self.record_drop("holds, onsets and offsets", annotation)
            else:
                kept.append(annotation)
        return kept

    def _get_timeline_key(self, annotation: Annotation) -> Anchor | None:
        return None if self._utterances is None else annotation.anchor

    def _build_segments(self, signer: _SignerTiers) -> list[_Segment]:
        """Group annotations by anchor if all depend on one tier, as references are more reliable than times."""
        sentences = self.filter_annotations(signer.text)
        hands = [self.filter_annotations(tier) for tier in signer.hands]
        anchor_tiers = {annotation.anchor.tier_index for tier in (sentences, *hands) for annotation in tier}
        if len(anchor_tiers) > 1:
            return [_Segment(hands, sentences)]
        segments: defaultdict[Anchor, _Segment] = defaultdict(lambda: _Segment([[] for _ in hands]))
        for sentence in sentences:
            segments[sentence.anchor].sentences.append(sentence)
        for hand_index, signs in enumerate(hands):
            for sign in signs:
                segments[sign.anchor].hands[hand_index].append(sign)
        if self._utterances is None:
            return list(segments.values())
        anchors = [Anchor(0, index) for index in range(len(self._utterances))]
        for anchor in anchors:
            text = " ".join(sentence.value for sentence in segments[anchor].sentences)
            segments[anchor].sentences = [Annotation(-math.inf, math.inf, text, anchor)]
        return [segments[anchor] for anchor in anchors]

    def _merge_hands(self, hands: Sequence[list[Annotation]]) -> list[Annotation]:
        """Sort all signs by start. The earlier hand leads in a tie, and a sign on both hands is kept once."""
        merged = hands[0] if hands else []
        for hand in filter(None, hands[1:]):
            leading = _IntervalIndex(sorted(merged), self._file_name)
            keyed_signs = [(sign.start, sign) for sign in merged]
            for sign in hand:
                overlapping = [leading.annotations[index] for index in leading.find_overlapping(sign)]
                if any(other.value == sign.value for other in overlapping):
                    self.record_drop("duplicates of the other hand's gloss", sign)
                    continue
                starts = [other.start for other in overlapping if other.start - sign.start <= SIMULTANEITY_THRESHOLD_MS]
                keyed_signs.append((max([sign.start, *starts]), sign))
            keyed_signs.sort(key=lambda keyed_sign: keyed_sign[0])
            merged = [sign for _, sign in keyed_signs]
        return merged

    def _align_segment(self, segment: _Segment) -> list[_AlignedSentence]:
        """Assign each sign to the sentence that it overlaps most, or to the shortest of several that contain it."""
        aligned = [_AlignedSentence(sentence) for sentence in segment.sentences]
        sentence_index = _IntervalIndex(segment.sentences, self._file_name)
        for hand in segment.hands:
            _IntervalIndex(hand, self._file_name)  # Enforces the overlap limit.
        for sign in self._merge_hands(segment.hands):
            candidates = [aligned[index] for index in sentence_index.find_overlapping(sign)]
            if not candidates:
                self.record_drop("glosses outside every sentence", sign)
                continue
            containing = [item for item in candidates if item.sentence.compute_overlap(sign) == sign.duration]
            if containing:
                best = min(containing, key=lambda item: item.sentence.duration)
            else:
                best = max(candidates, key=lambda item: item.sentence.compute_overlap(sign))
            best.signs.append(sign)
        return aligned

    def _is_sentence_level(self, aligned: Sequence[_AlignedSentence], hand_count: int) -> bool:
        """Return whether gloss annotations hold whole sentences, in which a space separates two signs."""
        if self._utterances is not None:
            return False
        glossed = [item for item in aligned if item.signs]
        sign_count = sum(len(item.signs) for item in glossed)
        spaced_count = sum(" " in sign.value for item in glossed for sign in item.signs)
        if hand_count == 1 and 2 * spaced_count > sign_count:
            return True
        covered_sentence_count = covering_spaced_count = 0
        for item in glossed:
            min_overlap = _MIN_SENTENCE_COVERAGE * item.sentence.duration
            covering = [sign for sign in item.signs if item.sentence.compute_overlap(sign) >= min_overlap]
            if hand_count == 1 and len(item.signs) == 1:
                covering = item.signs
            covered_sentence_count += bool(covering)
            covering_spaced_count += sum(" " in sign.value for sign in covering)
        return 2 * covered_sentence_count > len(glossed) and 2 * covering_spaced_count >= spaced_count

    def _index_markers(self, tier: Tier) -> dict[Anchor | None, _IntervalIndex]:
        timelines = defaultdict(list)
        for marker in self.filter_annotations(tier, is_marker_tier=True):
            timelines[self._get_timeline_key(marker)].append(marker)
        return {key: _IntervalIndex(markers, self._file_name) for key, markers in timelines.items()}

    def _insert_markers(self, aligned: Sequence[_AlignedSentence], tiers: Sequence[Tier]) -> None:
        """Insert a token for each marker before the first sign that it overlaps in each sentence."""
        indexes = [self._index_markers(tier) for tier in tiers]
        used: set[tuple[int, Anchor | None, int]] = set()  # Tier index, timeline key and marker index.
        for item in aligned:
            key = self._get_timeline_key(item.sentence)
            tokens = []
            inserted = set()
            for sign in item.signs:
                for tier_index, timelines in enumerate(indexes):
                    for index in timelines[key].find_overlapping(sign) if key in timelines else []:
                        if (tier_index, key, index) not in inserted:
                            inserted.add((tier_index, key, index))
                            marker = timelines[key].annotations[index]
                            token = _join_words(f"[{tiers[tier_index].name}:{marker.value}]")
                            tokens.append(marker._replace(value=token))
                tokens.append(sign)
            item.signs = tokens
            used |= inserted
        for tier_index, timelines in enumerate(indexes):
            for key, timeline in timelines.items():
                for index, marker in enumerate(timeline.annotations):
                    if (tier_index, key, index) not in used:
                        self.record_drop("markers that cover no gloss", marker)

    def add_pairs(self, signer: _SignerTiers) -> None:
        """Add a pair, or a drop, for each sentence of `signer`."""
        aligned = [item for segment in self._build_segments(signer) for item in self._align_segment(segment)]
        if not self._is_sentence_level(aligned, len(signer.hands)):
            for item in aligned:
                item.signs = [
                    sign._replace(value=_join_words(sign.value)) if " " in sign.value else sign for sign in item.signs
                ]
        if signer.markers:
            self._insert_markers(aligned, signer.markers)
        signer_name = next((tier.signer for tier in (*signer.hands, signer.text) if tier.signer), "")
        for item in aligned:
            if self._utterances is not None:
                signer_name = self._utterances[item.sentence.anchor.annotation_index].signer
            origin = Origin(self._file_name, signer_name, self._format_position(item.sentence, with_end=True))
            gloss = " ".join(sign.value for sign in item.signs)
            self._result.add_pair(Pair(item.sentence.value, gloss, origin), self._file_name)


def _check_missing_tiers(signer: _SignerTiers, recording: Recording, file_name: str, spec: ImportSpec) -> None:
    """Raise Error if `signer` would yield pairs that lack the annotations of a selected tier."""
    has_sentences = any(annotation.value for annotation in signer.text.annotations)
    if signer.missing_names and signer.hands and has_sentences and not spec.allow_missing_tiers:
        tier_names = ", ".join(tier.name for tier in recording.tiers)
        raise Error(
            f"{file_name}: no tier is called {signer.missing_names[0]}. Its tiers are: {tier_names}.\n"
            "Correct the name, or give --allow-missing-tiers to import the file without that tier."
        )


def collect_pairs(recording: Recording, file_name: str, spec: ImportSpec, result: ImportResult) -> None:
    """Add the sentence pairs of a recording to `result`, and count all that is dropped.

    Args:
        recording: The tiers of one file.
        file_name: The file's name, for origins and messages.
        spec: The tiers to read. A `*` in their names matches the part that distinguishes signers.
        result: Updated in place.

    Raises:
        Error: A tier name is ambiguous, or a signer has only some of the selected tiers.
        UsageError: The gloss and marker tiers cannot be assigned to the text tiers.
    """
    selector = _TierSelector(recording, file_name, spec, result)
    extractor = _PairExtractor(recording, file_name, result)
    signers = list(selector.iter_signers())
    if not signers:
        result.record_drop("files without the text tier", file_name)
    for signer in signers:
        _check_missing_tiers(signer, recording, file_name, spec)
        for name in signer.missing_names:
            result.record_drop("missing tiers", f"{file_name}, {name}")
        extractor.add_pairs(signer)

    visited_ids = {id(tier) for signer in signers for tier in (signer.text, *signer.hands, *signer.markers)}
    for kind, names in (("glosses", spec.gloss_names), ("markers", spec.marker_names)):
        for name in names:
            for wildcard in selector.expand_wildcard(name):
                tier = selector.find_tier(name, wildcard)
                if tier and id(tier) not in visited_ids:
                    visited_ids.add(id(tier))
                    location = f"{file_name}, {tier.name}"
                    result.record_drop(f"{kind} with no text tier", location, len(extractor.filter_annotations(tier)))
