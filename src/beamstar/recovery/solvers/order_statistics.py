"""Order statistics for kernels. Numba's own take seconds to compile."""

from beamstar._support.jit import lean
from beamstar.recovery.graph.automaton import Float64s


@lean
def kth_largest(values: Float64s, size: int, rank: int) -> float:
    """The value with `rank` others before it in descending order. Reorders `values[:size]`."""
    low, high = 0, size
    while high - low > 1:
        first, middle, last = values[low], values[(low + high) >> 1], values[high - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        above = low
        for index in range(low, high):  # Lomuto's partition, with no branch to mispredict.
            value = values[index]
            values[index], values[above] = values[above], value
            above += value > pivot
        if rank < above:
            high = above
            continue
        equal = above
        for index in range(above, high):
            value = values[index]
            values[index], values[equal] = values[equal], value
            equal += value == pivot
        if rank < equal:
            return pivot
        low = equal
    return values[low]
