"""A matrix product for a few queries against a large cache, on x86 processors.

Such a product waits on memory, not on arithmetic. Each of its result rows is a weighted sum of the
matrix's rows, which is also what `embedding_bag` computes, and that kernel fetches the rows ahead of use.
"""

from functools import lru_cache

import torch
from torch import Tensor

HAS_PREFETCH = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
FEWEST_VALUES = 1 << 18  # a smaller matrix is in the processor's cache already
MOST_QUERIES = 8  # each query reads the matrix again


def worth_streaming(matrix: Tensor) -> bool:
    return HAS_PREFETCH and matrix.is_cpu and matrix.dtype == torch.float32 and matrix.numel() >= FEWEST_VALUES


def laid_out_for_streaming(keys: Tensor) -> Tensor:
    """The same keys [B, Hkv, K, d], stored so that K^T, which the queries multiply, has whole rows."""
    return keys.mT.contiguous().mT if worth_streaming(keys) else keys.contiguous()


@lru_cache(maxsize=4)  # every layer of a step asks for the same few
def bags(matrices: int, queries: int, rows: int, spacing: int) -> tuple[Tensor, Tensor]:
    """For matrices that start `spacing` rows apart: the rows that each query sums, and where each list begins."""
    starts = torch.arange(0, matrices * spacing, spacing, dtype=torch.int32).repeat_interleave(queries)
    members = (starts.unsqueeze(1) + torch.arange(rows, dtype=torch.int32)).flatten()
    return members, torch.arange(0, len(members) + 1, rows, dtype=torch.int32)


def streamed_matmul(x: Tensor, matrix: Tensor) -> Tensor:
    """x [B, H, Q, R] @ matrix [B, H, R, C] -> [B, H, Q, C]. The matrix may be the filled part of a larger pool."""
    batch, heads, queries, rows = x.shape
    columns = matrix.shape[3]
    spacing = matrix.stride(1) // columns
    whole_rows = spacing >= rows and matrix.stride() == (heads * spacing * columns, spacing * columns, columns, 1)
    if not (whole_rows and queries <= MOST_QUERIES and x.dtype == matrix.dtype and worth_streaming(matrix)):
        return x @ matrix
    table = matrix.as_strided(((batch * heads - 1) * spacing + rows, columns), (columns, 1))
    members, offsets = bags(batch * heads, queries, rows, spacing)
    sums, *_ = torch.embedding_bag(table, members, offsets, per_sample_weights=x.reshape(-1), include_last_offset=True)
    return sums.view(batch, heads, queries, columns)
