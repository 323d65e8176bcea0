"""Sums up and down a tree whose elements are in document order."""

from calve.transforms.kernels.jit import Array, kernel


@kernel
def add_upwards(parent: Array, values: Array) -> None:
    for element in range(len(parent) - 1, 0, -1):
        values[parent[element]] += values[element]


@kernel
def mark_downwards(parent: Array, marks: Array) -> None:
    for element in range(1, len(parent)):
        marks[element] |= marks[parent[element]]


@kernel
def mark_upwards(parent: Array, marks: Array) -> None:
    for element in range(len(parent) - 1, 0, -1):
        marks[parent[element]] |= marks[element]


@kernel
def climb_to(parent: Array, meaning: Array, wanted: int, elements: Array) -> None:
    """Puts in each element's place the nearest, from itself upwards, that has this meaning."""
    for at in range(len(elements)):
        while elements[at] and not meaning[elements[at]] & wanted:
            elements[at] = parent[elements[at]]
