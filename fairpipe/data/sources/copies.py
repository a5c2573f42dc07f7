"""Copies of a file that lie beside it, whose rows would count twice."""

import re
from collections.abc import Sequence

from fairpipe.base.notices import Notice, notice

_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig|save|te?mp)[\d._-]*)$", re.IGNORECASE)
_COPY = re.compile(
    r"( \(\d+\)|[ _.-]+(copy|kopie|copie|backup|bak|old)( ?\(?\d+\)?)?)(?=\.\w+$)"
    r"|(?<=/)copy of (?=[^/]*$)|\.(gz|bz2|xz|zst|zip)$",
    re.IGNORECASE,
)


def find_copies(names: Sequence[str]) -> tuple[set[str], list[Notice]]:
    """The files to skip, and what to say of them and of those that are only likely copies."""
    present, skipped, notices = set(names), set(), []
    for name in names:
        for pattern, code in ((_BACKUP, "skipped_backup"), (_COPY, "may_be_copy")):
            if (original := pattern.sub("", name)) != name and original in present:
                notices.append(notice(code, file=name, original=original))
                skipped |= {name} if pattern is _BACKUP else set()
    return skipped, notices
