"""Node ids: numbered as they stream past, then sorted, so that the order of lines is not felt."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rmtdist.data.graphs.workspace import Workspace
from rmtdist.tiles.edges import move_slots, number_strings, text_signatures

SHEET_ERROR = r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|SPILL|VALUE)!)"
_FULLEST = 0.7
_PLAIN = r"^(0|-?[1-9]\d*)$"
_AS_FLOAT = r"^-?\d+(\.\d*([eE][-+]?\d+)?|[eE]\+\d+)$"  # how NumPy and pandas may save an id


class IdNumbers:
    """A compact hash table of ids. Arrow's own cannot be kept from one block to the next."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._count = 0
        self._slots = np.zeros((1, 2), np.int64)
        self._offsets = np.zeros(1, np.int64)
        self._text = np.zeros(0, np.uint8)

    def number(self, ids: pa.LargeStringArray) -> np.ndarray:
        _, offset_buffer, text_buffer = ids.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(ids) + 1, 8 * ids.offset)
        text = np.frombuffer(text_buffer, np.uint8)
        self._make_room(self._count + len(ids), self._offsets[self._count] + len(text))
        known = self._slots, self._offsets, self._text, self._count
        numbers, self._count = number_strings(text_signatures(offsets, text), offsets, text, *known)
        return numbers

    def finish(self) -> pa.LargeStringArray:
        """The ids in the order of their numbers."""
        del self._slots
        buffers = pa.py_buffer(self._offsets), pa.py_buffer(self._text)
        return pa.LargeStringArray.from_buffers(self._count, *buffers)

    def _make_room(self, count: int, characters: int) -> None:
        size = 1 << int(count / _FULLEST).bit_length()
        if size <= len(self._slots) and characters <= len(self._text):
            return
        self._space.require_nodes(count)
        self._space.budget.require(
            30 * size + 3 * characters, f"numbering the {self._count:,} nodes read so far"
        )
        if size > len(self._slots):
            slots = np.zeros((size, 2), np.int64)
            move_slots(self._slots, slots)
            self._slots = slots
            self._offsets = _longer(self._offsets, size)
        if characters > len(self._text):
            self._text = _longer(self._text, 2 * characters)


def sorted_nodes(ids: pa.Array, *, as_numbers: bool) -> tuple[pd.Index, np.ndarray]:
    """The nodes in order, and the row of each of the distinct ``ids``, which are text.

    ``as_numbers`` makes them integers if nothing is lost that way: ids such as 007 stay text.
    """
    if as_numbers and (numbers := _whole_numbers(ids)) is not None:
        nodes, rows = np.unique(numbers, return_inverse=True)
        return pd.Index(nodes), rows.astype(np.int32)
    order = pc.sort_indices(ids).to_numpy()
    rows = np.empty(len(ids), np.int32)
    rows[order] = np.arange(len(ids), dtype=np.int32)
    return pd.Index(ids.take(order).to_pandas()), rows


def stray_ids(ids: pa.Array) -> list[str]:
    """The ids that are not whole numbers, if they are so few that they must be mistakes."""
    strays = ids.filter(pc.invert(pc.match_substring_regex(ids, r"^-?\d+(\.0*|\.\d+e\+\d+)?$")))
    return strays.to_pylist() if are_exceptions(len(strays), len(ids)) else []


def lookalike_ids(ids: pa.Array) -> tuple[str, str] | None:
    """Two distinct ids that differ only in their kind of blank, or in how an accent is encoded."""
    odd = ids.filter(pc.invert(pc.string_is_ascii(ids)))
    spellings: dict[str, str] = {}
    for text in odd.to_pylist():
        if (plain := unicodedata.normalize("NFC", text).replace("\xa0", " ")) == text:
            continue
        if (other := spellings.setdefault(plain, text)) != text:
            return text, other
    taken = ids.filter(pc.is_in(ids, pa.array(spellings, ids.type)))[:1].to_pylist()
    return (spellings[taken[0]], taken[0]) if taken else None


def are_exceptions(count: int, total: int) -> bool:
    return count <= max(2, total // 100) and count < total / 2


def _whole_numbers(ids: pa.Array) -> np.ndarray | None:
    plain = pc.match_substring_regex(ids, _PLAIN)
    if not pc.all(plain).as_py():
        if not pc.all(pc.or_(plain, pc.match_substring_regex(ids, _AS_FLOAT))).as_py():
            return None
        values = ids.cast(pa.float64()).to_numpy()
        exact = (values == np.floor(values)) & (np.abs(values) < 2**53)
        return values.astype(np.int64) if exact.all() else None
    for kind in (pa.int64(), pa.uint64()):
        try:
            return ids.cast(kind).to_numpy()
        except pa.ArrowInvalid:
            continue
    return None


def _longer(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer
