"""The inverse of a covariance matrix, by which each column is judged given the others."""

from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.vectors import add_scaled, fill


@routine
def invert(matrix: Floats) -> None:
    """Gauss-Jordan in place, which needs no pivoting on a positive definite matrix."""
    for pivot in range(len(matrix)):
        own, scale = matrix[pivot], 1.0 / matrix[pivot, pivot]
        own[pivot] = 1.0
        for column in range(len(own)):
            own[column] *= scale
        for other in range(len(matrix)):
            if other != pivot:
                factor, matrix[other, pivot] = matrix[other, pivot], 0.0
                add_scaled(matrix[other], own, -factor)


@helper
def multiply(matrix: Floats, vector: Floats, product: Floats) -> None:
    """For a symmetric matrix."""
    fill(product, 0.0)
    for column in range(len(vector)):
        add_scaled(product, matrix[column], vector[column])
