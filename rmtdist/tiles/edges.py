"""Loops over the edges of a graph: symmetry, components, numbering ids, and random edges."""

import math

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix, uniform

_KEY = np.uint64(0x243F6A8885A308D3)
_MOST_DIGITS = 18


@compiled
def survey_rows(
    first: int, n: int, offsets: np.ndarray, columns: np.ndarray, weight_bits: np.ndarray
) -> tuple[np.uint64, int, int]:
    """Of CSR rows: a checksum, the loops, and the entries that are out of order or of range.

    Each entry's hash is added above the diagonal and subtracted below it, so the checksums of a
    symmetric matrix add up to 0 modulo 2⁶⁴. ``weight_bits`` is empty if every entry is 1.
    """
    checksum, loops, misplaced = np.uint64(0), 0, 0
    weighted = len(weight_bits) > 0
    for row in range(len(offsets) - 1):
        i, previous = first + row, -1
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            j = columns[entry]
            bits = mix(_KEY, min(i, j) << 32 | max(i, j))
            if weighted:
                bits = mix(bits, weight_bits[entry])
            checksum += bits * np.uint64(np.int64(j > i) - np.int64(j < i))
            loops += j == i
            misplaced += j <= previous
            previous = j
        misplaced += previous >= n
    return checksum, loops, misplaced


@compiled
def join_components(
    parents: np.ndarray, first: int, offsets: np.ndarray, columns: np.ndarray
) -> None:
    """Union-find over symmetric CSR rows. A node's parent never comes after it."""
    for row in range(len(offsets) - 1):
        root = _root(parents, first + row)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            if columns[entry] > first + row:
                break
            if parents[np.uint64(columns[entry])] == root:
                continue
            other = _root(parents, columns[entry])
            parents[max(root, other)] = min(root, other)
            root = min(root, other)


@compiled
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def number_components(parents: np.ndarray) -> None:
    """Replace each parent by its component, numbered in order of their first nodes."""
    count = 0
    for node in range(len(parents)):
        if parents[node] == node:
            parents[node] = count
            count += 1
        else:
            parents[node] = parents[parents[node]]


@compiled
def text_signatures(offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
    """For each string, its value if it is a plainly written whole number, else a negative hash."""
    signatures = np.empty(len(offsets) - 1, np.int64)
    for k in range(len(signatures)):
        start, stop = offsets[k], offsets[k + 1]
        plain = 0 < stop - start <= _MOST_DIGITS and (text[start] != 48 or stop - start == 1)
        value, bits = 0, _KEY
        for place in range(start, stop):
            digit = text[place] - 48
            plain &= 0 <= digit <= 9
            value = 10 * value + digit
            bits = (bits ^ np.uint64(text[place])) * np.uint64(0x100000001B3)
        signatures[k] = value if plain else -1 - np.int64(bits >> np.uint64(1))
    return signatures


@compiled
def number_strings(
    signatures: np.ndarray,
    offsets: np.ndarray,
    text: np.ndarray,
    slots: np.ndarray,
    known_offsets: np.ndarray,
    known_text: np.ndarray,
    count: int,
) -> tuple[np.ndarray, int]:
    """Number strings by first appearance, adding new ones to the ``count`` that are known.

    ``slots`` is a hash table of (signature, number + 1). All the arrays must have room to spare.
    """
    numbers = np.empty(len(signatures), np.int32)
    for k, signature in enumerate(signatures):
        start, length = offsets[k], offsets[k + 1] - offsets[k]
        slot = _home(signature, len(slots))
        while slots[slot, 1]:
            if slots[slot, 0] == signature:
                if signature >= 0:
                    break
                known = known_offsets[slots[slot, 1] - 1]
                same = known_offsets[slots[slot, 1]] - known == length
                for place in range(length if same else 0):
                    same &= known_text[known + place] == text[start + place]
                if same:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot, 1]:
            for place in range(length):
                known_text[known_offsets[count] + place] = text[start + place]
            known_offsets[count + 1] = known_offsets[count] + length
            count += 1
            slots[slot, 0], slots[slot, 1] = signature, count
        numbers[k] = slots[slot, 1] - 1
    return numbers, count


@compiled
def move_slots(old: np.ndarray, new: np.ndarray) -> None:
    for k in range(len(old)):
        if old[k, 1]:
            slot = _home(old[k, 0], len(new))
            while new[slot, 1]:
                slot = (slot + 1) & (len(new) - 1)
            new[slot, 0], new[slot, 1] = old[k, 0], old[k, 1]


@compiled
def _home(signature: int, size: int) -> int:
    return np.int64(mix(_KEY, signature) & np.uint64(size - 1))  # type: ignore[return-value]


@compiled
def draw_edges(
    key: np.uint64,
    starts: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    edges: np.ndarray,
) -> int:
    """Join i < j with probability min(1, wᵢwⱼP[classᵢ, classⱼ]), and return the number of edges.

    Nodes come in groups, which begin at ``starts``, of one class and of similar, falling weights.
    Geometric jumps visit the pairs of two groups at the rate of their likeliest pair, and each
    visited pair is kept with the share of that rate due to it. ``edges`` takes as many as fit.
    """
    count = draws = 0
    for g in range(len(starts) - 1):
        for h in range(g, len(starts) - 1):
            top, left, width = starts[g], starts[h], starts[h + 1] - starts[h]
            pairs = (starts[g + 1] - top) * width
            between = probabilities[classes[top], classes[left]]
            rate = min(1.0, weights[top] * weights[left] * between)
            if rate <= 0:
                continue
            decay, pair = -math.log1p(-rate), -1
            while True:
                jump = -math.log(uniform(key, draws)) / decay
                draws += 2
                if jump >= pairs - pair - 1:
                    break
                pair += 1 + int(jump)
                i, j = top + pair // width, left + pair % width
                if i < j and uniform(key, draws - 1) * rate <= weights[i] * weights[j] * between:
                    if count < len(edges):
                        edges[count, 0], edges[count, 1] = i, j
                    count += 1
    return count
