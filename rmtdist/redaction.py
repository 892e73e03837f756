"""Taking passwords and signed queries out of the URLs in a text, before it is shown or stored."""

import hashlib
import re
from collections.abc import Callable

_AFTER_SCHEME = re.compile(r"(?<=://)(?:[^\s\"'<>]|'(?=\w))+")
# A secret key may hold slashes. Digits and then a slash are a port.
_LOGIN = re.compile(r"\A[^/:?]*:(?!\d+/)(?:[^?]*|[^/]*)@")
_QUERY = re.compile(r"\?(.*?)(?=[.,:;)\]]*\Z)")
_SIGNING = re.compile(
    r"(?i)x-amz-|x-goog-|sig|token|secret|passw|credential|accessk|api.?key|expires"
)


def without_secrets(text: str) -> str:
    """``text`` with no login and no query in any URL. Any query may be a secret."""
    return _rewritten(text, lambda query: "")


def identifying(text: str) -> str:
    """The same, with a digest of each query's unsigned part, so that ``?id=1`` is not ``?id=2``."""

    def digest(query: re.Match[str]) -> str:
        kept = "&".join(p for p in query[1].split("&") if not _SIGNING.search(p.partition("=")[0]))
        return kept and f"#{hashlib.sha256(kept.encode()).hexdigest()[:16]}"

    return _rewritten(text, digest)


def _rewritten(text: str, query: Callable[[re.Match[str]], str]) -> str:
    if "://" not in text:
        return text
    return _AFTER_SCHEME.sub(lambda url: _QUERY.sub(query, _LOGIN.sub("", url[0]), count=1), text)
