"""One-to-one matchings of detections and labels, from the list of pairs that may match."""

from collections import defaultdict

import numpy as np

_PAIRS_AT_ONCE = 4096


def enlarging(row: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The detections that enlarge the largest matching of those before them, in the pairs' order.

    With each comes the label that it adds, which earlier detections may have moved over to take.
    """
    options = defaultdict(list)
    for detection, label in zip(row.tolist(), target.tolist(), strict=True):
        options[detection].append(label)
    holders: dict[int, int] = {}
    held: dict[int, int] = {}
    hopeless: set[int] = set()  # labels from which no chain of moves leads to a free one
    gains = []
    for newcomer in options:
        free, claimants = _nearest_free(newcomer, options, holders, hopeless)
        if free is None:
            hopeless.update(claimants)
            continue
        gains.append((newcomer, free))
        while free is not None:
            mover = claimants[free]
            given_up = held.get(mover)
            holders[free], held[mover] = mover, free
            free = given_up
    rows, labels = np.array(gains, int).reshape(-1, 2).T
    return rows, labels


def _nearest_free(
    newcomer: int, options: dict[int, list[int]], holders: dict[int, int], hopeless: set[int]
) -> tuple[int | None, dict[int, int]]:
    """Breadth first. Also gives the detection from which each label was reached."""
    queue, claimants = [newcomer], {}
    for detection in queue:
        for label in options[detection]:
            if label not in claimants and label not in hopeless:
                claimants[label] = detection
                if label not in holders:
                    return label, claimants
                queue.append(holders[label])
    return None, claimants


def closest_matching(row: np.ndarray, target: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Which pairs are taken: as many as can be, and of those choices the least total `gap`."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    taken = np.zeros(len(row), bool)
    if not len(row):
        return taken
    ends = np.stack([row, target + row.max() + 1])
    graph = coo_array((np.ones(len(row)), tuple(ends)), shape=(ends.max() + 1,) * 2)
    cluster = csgraph.connected_components(graph, directed=False)[1][row]
    sizes = np.bincount(cluster)
    taken[sizes[cluster] == 1] = True
    # Clusters share no point, so a few at a time can be solved apart from the rest.
    contested = np.flatnonzero(~taken)
    batch = (np.cumsum(sizes * (sizes > 1)) // _PAIRS_AT_ONCE)[cluster[contested]]
    for number in np.unique(batch):
        pairs = contested[batch == number]
        taken[pairs] = _solve(ends[:, pairs], gap[pairs], sizes[cluster[pairs]])
    return taken


def _solve(ends: np.ndarray, gap: np.ndarray, cluster_size: np.ndarray) -> np.ndarray:
    """As a linear programme, which is sparse and whose corners are matchings."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    points = np.unique(ends.ravel(), return_inverse=True)[1]
    uses = coo_array((np.ones(ends.size), (points, np.tile(np.arange(len(gap)), 2))))
    # One more pair is worth more than all the distances in its cluster.
    cost = gap / (gap.max() or 1) - cluster_size - 1
    return linprog(cost, uses, np.ones(uses.shape[0]), method="highs-ds").x > 0.5
