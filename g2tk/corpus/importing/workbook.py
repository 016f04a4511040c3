"""Reader for spreadsheets. The content selects the format: xlsx, ods or xls."""

import io
import zipfile
import zlib

from g2tk.corpus.importing import ods, xls, xlsx
from g2tk.corpus.importing.content import Table
from g2tk.corpus.importing.sheet import Sheet, build_table
from g2tk.errors import Error
from g2tk.io import MAX_FILE_BYTES


def _read_sheets(data: bytes, name: str) -> list[Sheet]:
    if not data.startswith(b"PK"):
        return xls.read_sheets(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
        raise Error(
            f"{name}: unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MiB. Divide it into several files."
        )
    if "content.xml" in archive.namelist():
        return ods.read_sheets(archive.read("content.xml"), name)
    return xlsx.read_sheets(data, archive, name)


def read_tables(data: bytes, name: str) -> list[Table]:
    """Read a workbook's cells as they are displayed.

    Args:
        data: The file's content.
        name: The file name, for error messages.

    Returns:
        A table for each worksheet. Hidden sheets and hidden rows are absent from `Table.rows`.

    Raises:
        Error: The file is corrupt or encrypted, or exceeds a size limit.
    """
    try:
        sheets = _read_sheets(data, name)
    except (ValueError, LookupError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Error(f"{name}: not a readable spreadsheet ({error}). Save it again, with no password.") from None
    return [build_table(sheet, name) for sheet in sheets]
