"""Select the reader of an XML annotation file by its root element."""

from g2tk.corpus.importing import elan, signstream
from g2tk.corpus.importing.content import Recording
from g2tk.corpus.importing.xml import parse_xml
from g2tk.errors import Error

_READERS_BY_ROOT_TAG = {"ANNOTATION_DOCUMENT": elan.read_recording, "SIGNSTREAM-DATABASE": signstream.read_recording}


def read_recordings(data: bytes, name: str) -> list[Recording]:
    """Read an ELAN or SignStream 2 file.

    Args:
        data: The file's content.
        name: The file name, for error messages.

    Returns:
        A list of one recording.

    Raises:
        Error: The file has another format, or is malformed.
    """
    root = parse_xml(data, name)
    if root.tag not in _READERS_BY_ROOT_TAG:
        raise Error(f"{name}: neither ELAN nor SignStream 2 XML, as its root element is <{root.tag}>.")
    try:
        return [_READERS_BY_ROOT_TAG[root.tag](root)]
    except (KeyError, ValueError, RecursionError) as error:
        raise Error(f"{name}: a time or a reference is missing or invalid ({error}). Save it again.") from None
