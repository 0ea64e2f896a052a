"""Operations on tensors without names, which named tensors should not slow. Each also checks its result."""

from __future__ import annotations

import math
import operator

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from tensors import Tensor

# With one element, the call is all of the time. With many, the arithmetic is.
sides = pytest.mark.parametrize("side", [1, 32])


def square(side: int) -> Tensor:
    return Tensor([side, side], [0.5] * side**2)


def test_shapes_and_names_that_do_not_match_are_refused() -> None:
    with pytest.raises(ValueError, match="cannot take"):
        square(2) @ square(3)
    if hasattr(Tensor, "named"):
        named = square(2).named(["batch", None])
        assert (named + square(2)).transpose(0, 1).names == [None, "batch"]
        with pytest.raises(ValueError, match="batch"):
            named + square(2).named(["time", None])


@sides
def test_add(benchmark: BenchmarkFixture, side: int) -> None:
    assert benchmark(operator.add, square(side), square(side)).tolist() == [1.0] * side**2


@sides
def test_cos(benchmark: BenchmarkFixture, side: int) -> None:
    assert benchmark(square(side).cos).tolist() == pytest.approx([math.cos(0.5)] * side**2)


@sides
def test_matmul(benchmark: BenchmarkFixture, side: int) -> None:
    assert benchmark(operator.matmul, square(side), square(side)).tolist() == [side / 4] * side**2
