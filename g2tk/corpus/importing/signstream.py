"""Reader for SignStream 2's XML export, in which each field is a tier and each utterance has its own timeline."""

from xml.etree.ElementTree import Element

from g2tk.corpus.importing.content import PHASE_LABELS, Anchor, Annotation, Recording, Tier, Utterance
from g2tk.corpus.importing.xml import parse_time
from g2tk.io import normalize_line


def read_recording(root: Element) -> Recording:
    """Read the fields of a SignStream database as tiers.

    Args:
        root: The SIGNSTREAM-DATABASE element.

    Returns:
        The recording, with an utterance for each participant's segment.

    Raises:
        KeyError: A required attribute or a field is missing.
        ValueError: A time is invalid.
    """
    signers = {
        participant.get("ID"): participant.get("NAME") or participant.get("LABEL", "")
        for participant in root.iter("PARTICIPANT")
    }
    tiers_by_name: dict[str, Tier] = {}
    tiers_by_field_id: dict[str, Tier] = {}
    value_names: dict[tuple[str, str | None], str] = {}  # By field ID and value ID.
    for field in root.iter("FIELD"):
        field_id, name = field.attrib["ID"], normalize_line(field.attrib["NAME"])
        tiers_by_field_id[field_id] = tiers_by_name.setdefault(name, Tier(name, []))
        for value in field.iter("VALUE"):
            value_names[field_id, value.get("ID")] = normalize_line(value.get("NAME", ""))

    utterances: list[Utterance] = []
    for utterance in root.iter("UTTERANCE"):
        for segment in utterance.findall(".//SEGMENT") or [utterance]:
            anchor = Anchor(0, len(utterances))
            name = f"utterance {utterance.get('ID', len(utterances) + 1)}"
            utterances.append(Utterance(name, signers.get(segment.get("PARTICIPANT-ID"), "")))
            for track in segment.iter("TRACK"):
                field_id = track.attrib["FID"]
                for element in track.iter("A"):
                    free_text = normalize_line(element.text or "")
                    label = free_text or value_names.get((field_id, element.get("VID")), "")
                    is_phase = not free_text and label in PHASE_LABELS
                    start, end = 0.0, 0.0
                    if label and not is_phase:
                        start, end = parse_time(element.attrib["S"]), parse_time(element.attrib["E"])
                    tiers_by_field_id[field_id].annotations.append(Annotation(start, end, label, anchor, is_phase))
    for tier in tiers_by_name.values():
        tier.annotations.sort(key=lambda annotation: annotation.start)
    return Recording(list(tiers_by_name.values()), utterances)
