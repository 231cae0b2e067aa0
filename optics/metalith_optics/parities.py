"""A matrix on an even square grid that commutes with both mirrors splits into four blocks, one a parity."""

import numpy as np

PARITIES = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2  # from quarters to parities; its own inverse


def quarters(size: int) -> np.ndarray:
    """(4, size² / 4): the flat index of each point of one quarter, and of its three mirror images."""
    index, half = np.arange(size**2).reshape(size, size), size // 2
    return np.stack([index[::y, ::x][:half, :half].ravel() for y in (1, -1) for x in (1, -1)])


def parity_blocks(matrix: np.ndarray, size: int) -> np.ndarray:
    """(parity, row, column), each over the first quarter's points."""
    index = quarters(size)
    return np.einsum("pm,imj->pij", 2 * PARITIES, matrix[index[0]][:, index])
