import torch
from torch import Tensor

import webccl


@torch.no_grad()
def sum_sparse(group: webccl.Group, tensor: Tensor) -> None:
    """Sums COO tensors in place. Every rank gathers all entries and adds them up in the same order."""
    own = tensor.coalesce()
    lengths = torch.empty(group.size, dtype=torch.int64)
    group.all_gather(torch.tensor([len(own.values())]), lengths)

    def gathered(entries: Tensor) -> Tensor:
        row = entries.shape[1:]
        whole = entries.new_empty(int(lengths.sum()), *row)
        group.all_gather(entries, whole, counts=(lengths * row.numel()).tolist())
        return whole

    indices, values = gathered(own.indices().T).T, gathered(own.values())
    tensor.copy_(torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True).coalesce())
