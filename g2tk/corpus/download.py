"""HTTP downloads that retry on transient statuses and honour Retry-After."""

import sys

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

from g2tk.errors import Error
from g2tk.io import MAX_FILE_BYTES

DOWNLOAD_TIMEOUT_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 300
_MAX_RETRIES = 5
_BACKOFF_FACTOR_SECONDS = 0.5
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 20


class _RetryAfterTooLongError(Exception):
    """The server asks for a longer delay than MAX_RETRY_AFTER_SECONDS."""


class _ReportingRetry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            seconds = super().get_retry_after(response)
        except InvalidHeader:
            return None  # Exponential backoff applies.
        if seconds and seconds > MAX_RETRY_AFTER_SECONDS:
            raise _RetryAfterTooLongError(f"status {response.status}, Retry-After: {response.headers['Retry-After']}")
        if seconds:
            print(f"The server answered with status {response.status}. Retrying in {seconds:.0f} s.", file=sys.stderr)
        return seconds


def download_file(url: str) -> bytes:
    """Download a file into memory.

    Args:
        url: An HTTP or HTTPS address.

    Returns:
        The body, truncated soon after `MAX_FILE_BYTES`.

    Raises:
        Error: The connection failed or timed out, or an error status persisted through the retries.
    """
    retry = _ReportingRetry(
        total=_MAX_RETRIES,
        connect=0,
        read=False,
        other=0,
        status_forcelist=_TRANSIENT_STATUSES,
        backoff_factor=_BACKOFF_FACTOR_SECONDS,
        raise_on_status=False,
    )
    data = bytearray()
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            with session.get(url, stream=True, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                for chunk in response.iter_content(_CHUNK_BYTES):
                    data += chunk
                    if len(data) > MAX_FILE_BYTES:
                        break
        return bytes(data)
    except _RetryAfterTooLongError as error:
        cause, hint = str(error), "Run the command again after that delay"
    except requests.RequestException as error:
        if error.response is None:
            cause, hint = type(error).__name__, "Check the connection and run the command again"
        else:
            cause = f"status {error.response.status_code}"
            is_transient = error.response.status_code in _TRANSIENT_STATUSES
            hint = "Run the command again later" if is_transient else "Check the address"
    raise Error(f"{url}: the download failed ({cause}). {hint}, or give --mirror a directory that holds the files.")
