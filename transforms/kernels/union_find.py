"""Connected components over numbered nodes. At first each node is its own parent."""

from calve.transforms.kernels.jit import Array, inline, kernel


@kernel
def link(parents: Array, left: Array, right: Array) -> None:
    """The lower root wins, so a parent never has a higher number than its child."""
    for edge in range(len(left)):
        one, other = _root(parents, left[edge]), _root(parents, right[edge])
        parents[max(one, other)] = min(one, other)


@kernel
def flatten(parents: Array) -> None:
    """Points every node at its root. One pass does it, because parents come first."""
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]


@inline
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
