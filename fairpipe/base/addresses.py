"""Passwords in addresses, however a driver would let them be spelt."""

import re


def _spelt(*words: str) -> str:
    """Drivers decode a parameter's name too: pass%77ord is password."""
    return "|".join(
        "".join(f"(?:{c}|%{ord(c):x}|%{ord(c.upper()):x})" for c in word) for word in words
    )


_KEYWORD = _spelt("password")
_PARAMETER = _spelt(
    *("password", "passwd", "pwd", "secret", "token", "authorization"),
    *("scram_client_key", "scram_server_key"),
)
_NAME = rf"(?:^|\s\w*)(?:{_KEYWORD})|[?&;][\w%-]*(?:{_PARAMETER})"
_SETTING = rf"(?:{_NAME})(?:\s|%20)*(?:=|%3d)"


def holds_password(address: str) -> bool:
    pattern = rf"://[^/]*:.*@|://[^/?]*%3a[^/?]*@|{_SETTING}"
    return re.search(pattern, address, re.IGNORECASE | re.DOTALL) is not None


def without_passwords(text: str) -> str:
    """For an address that is about to be shown or stored."""
    pattern = rf"(?<=://)(?:[^/\s]*:\S*|[^/?\s]*%3a[^/?\s]*)@|({_SETTING}|password=)\s*[^&\s]+"
    return re.sub(pattern, r"\1", text, flags=re.IGNORECASE)
