"""Reader for ELAN's annotation format, EAF."""

import math
from collections import defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element

from g2tk.corpus.importing.content import PHASE_LABELS, Anchor, Annotation, Recording, Tier
from g2tk.corpus.importing.xml import parse_time
from g2tk.io import normalize_line

_MILLISECONDS_PER_UNIT = {"milliseconds": 1.0, "pal-frames": 40.0, "pal-50-frames": 20.0, "ntsc-frames": 1001 / 30}
_MIN_DURATION_MS = 1e-3  # Keeps unaligned annotations in order where the aligned ones leave no time between them.


class _Span(NamedTuple):
    start: float
    end: float
    anchor: Anchor
    is_aligned: bool


def _read_slot_times(root: Element) -> dict[str, float | None]:
    """Return each time slot's milliseconds in document order, with None for an unaligned slot."""
    header = root.find("HEADER")
    units = "milliseconds" if header is None else header.get("TIME_UNITS") or "milliseconds"
    scale = _MILLISECONDS_PER_UNIT.get(units.lower())
    if scale is None:
        raise ValueError(f'TIME_UNITS="{units}" is not milliseconds, PAL-frames or NTSC-frames')
    times: dict[str, float | None] = {}
    for slot in root.iter("TIME_SLOT"):
        slot_id, value = slot.attrib["TIME_SLOT_ID"], slot.get("TIME_VALUE")
        time = scale * parse_time(value) if value else None
        if times.setdefault(slot_id, time) != time:
            raise ValueError(f"time slot {slot_id} has two values")
    return times


def _interpolate_by_slot_order(slot_times: dict[str, float | None]) -> dict[str, float]:
    """Return strictly increasing times for the unaligned slots, between their aligned neighbours in TIME_ORDER."""
    estimates: dict[str, float] = {}
    pending: list[str] = []
    latest_time = 0.0
    for slot_id, time in [*slot_times.items(), ("", -math.inf)]:  # The sentinel flushes trailing slots.
        if time is None:
            pending.append(slot_id)
            continue
        if time == latest_time:  # With no gap, they go just before the later slot, so that they sort before it.
            latest_time -= (len(pending) + 1) * _MIN_DURATION_MS
        step = max((time - latest_time) / (len(pending) + 1), _MIN_DURATION_MS)
        for pending_id in pending:
            latest_time += step
            estimates[pending_id] = latest_time
        pending.clear()
        latest_time = max(latest_time, time)
    return estimates


def _sort_parents_first(tiers: list[Element]) -> list[Element]:
    tier_ids = {tier.get("TIER_ID") for tier in tiers}
    children = defaultdict(list)
    ordered = []
    for tier in tiers:
        if tier.get("PARENT_REF") in tier_ids:
            children[tier.get("PARENT_REF")].append(tier)
        else:
            ordered.append(tier)
    for tier in ordered:  # Breadth-first: the loop also visits the tiers that it appends.
        ordered.extend(children.pop(tier.get("TIER_ID"), []))
    return ordered + [tier for cycle in children.values() for tier in cycle]


def _resolve_slot_times(tiers: list[Element], slot_times: dict[str, float | None]) -> dict[str, float]:
    """Return a time for each slot that is in use.

    Adjacent annotations that share unaligned slots divide the time between their known ends evenly. Any other
    unaligned slot is interpolated by its position in TIME_ORDER.
    """
    times = {slot_id: time for slot_id, time in slot_times.items() if time is not None}
    if len(times) == len(slot_times):
        return times
    estimates = _interpolate_by_slot_order(slot_times)
    for tier in _sort_parents_first(tiers):
        slot_pairs = [
            (element.attrib["TIME_SLOT_REF1"], element.attrib["TIME_SLOT_REF2"])
            for element in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION")
        ]
        next_slots = dict(slot_pairs)
        for first_slot in [slot_id for slot_id in next_slots if slot_id in times]:
            chain = [next_slots.pop(first_slot)]
            while chain[-1] not in times and chain[-1] in next_slots:
                chain.append(next_slots.pop(chain[-1]))
            if chain[-1] in times:
                step = (times[chain[-1]] - times[first_slot]) / len(chain)
                for position, slot_id in enumerate(chain[:-1], 1):
                    times[slot_id] = times[first_slot] + step * position
        for start_slot, end_slot in slot_pairs:
            if start_slot not in times:
                times[start_slot] = min(estimates[start_slot], times.get(end_slot, math.inf) - _MIN_DURATION_MS)
            if end_slot not in times:
                times[end_slot] = max(estimates[end_slot], times[start_slot] + _MIN_DURATION_MS)
    return times


def _order_subdivisions(siblings: list[Element]) -> list[Element]:
    """Order the children of one annotation by PREVIOUS_ANNOTATION, or as given if those links form no chain."""
    successors = {sibling.get("PREVIOUS_ANNOTATION") or None: sibling for sibling in siblings}
    chain: list[Element] = []
    previous_id = None
    while previous_id in successors:
        chain.append(successors.pop(previous_id))
        previous_id = chain[-1].get("ANNOTATION_ID")
    return chain if len(chain) == len(siblings) else siblings


class _SpanResolver:
    """Compute annotations' times. A reference annotation takes an equal fraction of its parent's."""

    def __init__(self, root: Element, tiers: list[Element]) -> None:
        slot_times = _read_slot_times(root)
        times = _resolve_slot_times(tiers, slot_times)
        self._spans: dict[Element, _Span] = {}
        self._ranks: dict[Element, tuple[int, int]] = {}  # The index among its siblings, and their count.
        self._elements_by_id: defaultdict[str, list[Element]] = defaultdict(list)
        parent_ids = {element.attrib["ANNOTATION_REF"] for element in root.iter("REF_ANNOTATION")}
        for tier_index, tier in enumerate(tiers):
            children = defaultdict(list)
            for index, element in enumerate(tier.iterfind("ANNOTATION/*")):
                self._elements_by_id[element.attrib["ANNOTATION_ID"]].append(element)
                if element.tag == "REF_ANNOTATION":
                    children[element.attrib["ANNOTATION_REF"]].append(element)
                    continue
                start_slot, end_slot = element.attrib["TIME_SLOT_REF1"], element.attrib["TIME_SLOT_REF2"]
                is_aligned = slot_times[start_slot] is not None and slot_times[end_slot] is not None
                start, end = times[start_slot], times[end_slot]
                if end <= start and element.attrib["ANNOTATION_ID"] in parent_ids:
                    end = start + _MIN_DURATION_MS
                self._spans[element] = _Span(start, end, Anchor(tier_index, index), is_aligned)
            for siblings in children.values():
                for rank, element in enumerate(_order_subdivisions(siblings)):
                    self._ranks[element] = rank, len(siblings)

    def get_span(self, element: Element) -> _Span:
        if element not in self._spans:
            parent_id = element.attrib["ANNOTATION_REF"]
            parents = self._elements_by_id[parent_id]
            if len(parents) != 1:
                raise ValueError(f'ANNOTATION_REF="{parent_id}" matches {len(parents)} annotations')
            parent = self.get_span(parents[0])
            rank, sibling_count = self._ranks[element]
            duration = parent.end - parent.start
            start = parent.start + duration * rank / sibling_count
            end = parent.start + duration * (rank + 1) / sibling_count
            self._spans[element] = _Span(start, end, parent.anchor, parent.is_aligned)
        return self._spans[element]


def _mark_phases(annotations: list[Annotation]) -> None:
    """Set `is_phase` in place on the holds of a file that was converted from SignStream.

    Such a hold is superimposed on the held sign. The sign HOLD overlaps its neighbours marginally, if at all.
    """
    previous: Annotation | None = None
    for index, annotation in enumerate(annotations):
        if annotation.value in PHASE_LABELS and previous and not annotation.unaligned_id:
            mostly_overlaps = 2 * annotation.compute_overlap(previous) > min(annotation.duration, previous.duration)
            if mostly_overlaps and (annotation.start == previous.start or annotation.end <= previous.end):
                annotations[index] = annotation._replace(is_phase=True)
                continue
        if annotation.value:
            previous = annotation


def read_recording(root: Element) -> Recording:
    """Read the tiers of an EAF document.

    Args:
        root: The ANNOTATION_DOCUMENT element.

    Returns:
        The recording, with all times in milliseconds.

    Raises:
        KeyError: A required attribute or a time slot is missing.
        ValueError: A time, the time unit or a reference is invalid.
        RecursionError: References form a cycle.
    """
    tier_elements = list(root.iter("TIER"))
    resolver = _SpanResolver(root, tier_elements)
    tiers = []
    for tier in tier_elements:
        annotations = []
        for element in tier.iterfind("ANNOTATION/*"):
            span = resolver.get_span(element)
            value = normalize_line(element.findtext("ANNOTATION_VALUE", ""))
            unaligned_id = "" if span.is_aligned else element.attrib["ANNOTATION_ID"]
            annotations.append(Annotation(span.start, span.end, value, span.anchor, unaligned_id=unaligned_id))
        annotations.sort(key=lambda annotation: (annotation.start, annotation.value in PHASE_LABELS, annotation.end))
        _mark_phases(annotations)
        tiers.append(
            Tier(normalize_line(tier.attrib["TIER_ID"]), annotations, normalize_line(tier.get("PARTICIPANT", "")))
        )
    return Recording(tiers)
