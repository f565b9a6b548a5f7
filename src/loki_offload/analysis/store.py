"""What one run leaves for the next: plain data by key, and the files that the run depends on."""

from __future__ import annotations

import binascii
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from loki_offload.hashing import file_fingerprint, program_places

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_PLAIN_BYTES = 32 << 20  # further entries are compressed, to a third


class Store:
    """Values are what JSON can hold, and are kept as its text. Those that a run does not use are dropped.

    A key is one line that names all that its value depends on, most simply a `hashing.fingerprint`.
    """

    def __init__(self, saved: Mapping[str, bytes] | None = None) -> None:
        self.files: dict[str, str] = {}  # inputs besides the sources, with their fingerprints
        self.absent: set[str] = set()  # files that were looked for, and would change the result by appearing
        self.programs: dict[str, list[str]] = {}  # where the PATH and links led for each name
        self.named: list[str] = []  # all that `depend_on` was given, in that order
        self.claimed: set[str] = set()  # the keys whose values this run has found to hold
        self._entries = dict(saved or {})
        self._size = sum(map(len, self._entries.values()))
        self._used: dict[str, None] = {}
        self._news: list[str] = []
        self._fingerprint = cache(file_fingerprint)

    def get(self, key: str) -> Any:
        """The value under a key, or None if there is none or one of its files has changed."""
        if key not in self._entries:
            return None
        self._used[key] = None
        value, files = json.loads(_unpacked(self._entries[key]).decode())
        if files and any(self._fingerprint(name) != known for name, known in files.items()):
            return None
        for name in files:
            self.depend_on(name)
        return value

    def put(self, key: str, value: Any, files: Iterable[str | os.PathLike[str]] = ()) -> None:
        """Keep a value for as long as some files stay as they are."""
        entry = _encode([value, {os.fspath(path): self.depend_on(path) for path in files}]).encode()
        self._size += len(entry)
        self._entries[key] = entry if self._size < _PLAIN_BYTES else _packed(entry)
        self._used[key] = None
        self._news.append(key)

    def depend_on(self, path: str | os.PathLike[str]) -> str:
        """Name a file that a pass is about to read, so that a change to it makes the next run do the work again."""
        self.named.append(name := os.fspath(path))
        if found := self._fingerprint(name):
            self.files[name] = found
        else:
            self.absent.add(name)
        return found

    def find_program(self, name: str) -> list[str]:
        """The `program_places` of one that is about to run. If they change, the work is done again."""
        self.programs[name] = found = program_places(name)
        return found

    def encoded(self) -> dict[str, bytes]:
        """The JSON text of the entries that this run used."""
        return {key: self._entries[key] for key in self._used}

    def take_news(self) -> dict[str, bytes]:
        """The entries put since the last time, for another process."""
        keys, self._news = self._news, []
        return {key: self._entries[key] for key in keys}

    def take_used(self) -> list[str]:
        """The keys asked for or put since the last time. It is for a worker, which saves no entries itself."""
        used, self._used = self._used, {}
        return list(used)

    def absorb(self, entries: Mapping[str, bytes], used: Iterable[str]) -> None:
        """Take over the entries that another process has put, and keep those that it has used."""
        self._used.update(dict.fromkeys(used))
        self._entries.update(entries)


def _packed(entry: bytes) -> bytes:
    return b"z" + binascii.b2a_base64(zlib.compress(entry, 1), newline=False)


def _unpacked(entry: bytes) -> bytes:
    return zlib.decompress(binascii.a2b_base64(entry[1:])) if entry.startswith(b"z") else entry


def joined_entries(entries: Mapping[str, bytes]) -> bytes:
    return b"".join(entry_pieces(entries))


def entry_pieces(entries: Mapping[str, bytes]) -> list[bytes]:
    """Lines of keys and values in turn, which can be taken apart without decoding the values."""
    return [piece for key, value in entries.items() for piece in (b"\n", f"{key}\n".encode(), value)][1:]


def split_entries(data: bytes) -> dict[str, bytes]:
    lines = data.split(b"\n")
    return dict(zip(map(bytes.decode, lines[::2]), lines[1::2], strict=False))
