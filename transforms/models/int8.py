"""Linear layers in 8-bit integers, for CPUs.

Each token has a scale of its own. torch's dynamic quantisation has one for the whole batch, so there a few large
values blur all the others, and a text's score depends on the texts beside it.
"""

from functools import partial
from typing import Any

import torch

_LARGEST = 127


def quantise(model: Any) -> None:
    """In place. The small layers at a classifier's end stay as they are."""
    for layer in model.base_model.modules():
        if isinstance(layer, torch.nn.Linear) and min(layer.weight.shape) >= 64:
            weights, scales = _rounded(layer.weight.detach())
            layer.forward = partial(_forward, weights.T, scales.T, layer.bias)


def _rounded(rows: Any) -> tuple[Any, Any]:
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_min_(1e-12) / _LARGEST
    return (rows / scales).round_().to(torch.int8), scales


def _forward(weights: Any, weight_scales: Any, bias: Any, inputs: Any) -> Any:
    rows, scales = _rounded(inputs.reshape(-1, inputs.shape[-1]))
    products = torch._int_mm(rows, weights) * scales
    result = (
        products.mul_(weight_scales) if bias is None else torch.addcmul(bias, products, weight_scales, out=products)
    )
    return result.view(*inputs.shape[:-1], -1)
