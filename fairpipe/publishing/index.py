"""The index pages over an output folder."""

from html import escape

from fairpipe.audit.archive import Store


def write_index(store: Store) -> None:
    store.write("index.html", f"<!doctype html><pre>{escape(str(store.audits()))}</pre>".encode())
