"""XML parsing with limits on size and depth, and with entity declarations rejected."""

import math
from collections.abc import Callable
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from g2tk.errors import Error

_MAX_TAGS = 3_000_000  # Opening and closing. An hour of dense annotation has a few percent of that.
_MAX_DEPTH = 100


def scan_xml(
    data: bytes,
    name: str,
    on_start: Callable[[str, dict[str, str]], object],
    on_end: Callable[[str], object] | None = None,
    on_text: Callable[[str], object] | None = None,
) -> None:
    """Stream an XML document through callbacks, without building a tree.

    Args:
        data: The document.
        name: The file name, for error messages.
        on_start: Called with each opening tag, including its prefix, and its attributes.
        on_end: Called with each closing tag.
        on_text: Called with character data.

    Raises:
        Error: The document is malformed, is nested too deeply or declares entities.
    """
    depth = 0

    def handle_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > _MAX_DEPTH:
            raise Error(f"{name}: nested deeper than the limit of {_MAX_DEPTH} XML elements. Export it again.")
        on_start(tag, attributes)

    def handle_end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        if on_end:
            on_end(tag)

    def reject_entity(entity_name: str, *_details: object) -> None:
        raise Error(f"{name}: custom XML entities, such as &{entity_name};, are not supported. Export it again.")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.specified_attributes = True
    parser.StartElementHandler = handle_start
    parser.EndElementHandler = handle_end
    parser.CharacterDataHandler = on_text
    parser.EntityDeclHandler = reject_entity
    parser.SkippedEntityHandler = reject_entity  # By default, expat drops the entity's text silently.
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Error(f"{name}: not well-formed XML ({error}). Save or export it again.") from None


def parse_xml(data: bytes, name: str) -> Element:
    """Parse an XML document into a tree.

    Args:
        data: The document.
        name: The file name, for error messages.

    Returns:
        The root element. Namespaces are not resolved, so tags keep their prefixes.

    Raises:
        Error: The document is malformed, exceeds a limit or declares entities.
    """
    if max(data.count(b"<"), data.count(b"=")) > _MAX_TAGS:
        raise Error(f"{name}: over the limit of {_MAX_TAGS:,} XML tags or attributes. Divide it into several files.")
    builder = TreeBuilder()
    scan_xml(data, name, builder.start, builder.end, builder.data)
    return builder.close()


def parse_time(value: str) -> float:
    """Convert the attribute `value` to a time, or raise ValueError if it is not a finite number."""
    time = float(value)
    if not math.isfinite(time):
        raise ValueError(f"time {value!r}")
    return time
