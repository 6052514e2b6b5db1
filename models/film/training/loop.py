"""The optimisation loop that both networks share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import trange

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_AVERAGE_EVERY = 4


def half_precision() -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    native = torch.cuda.is_bf16_supported() if DEVICE.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=native)


def batch_of(arrays: Any) -> Tensor:
    stacked = torch.stack([torch.as_tensor(array) for array in arrays]).to(DEVICE)
    return stacked.contiguous(memory_format=torch.channels_last) if stacked.ndim == 4 else stacked


def optimise(network: nn.Module, next_loss: Callable[[], Tensor], *, steps: int, rate: float, title: str) -> None:
    """AdamW on one cycle. Leaves in `network` a running average of its late weights, steadier than the last."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, total_steps=max(steps, 20), pct_start=0.1, final_div_factor=1, cycle_momentum=False
    )
    decay = max(0.0, 1 - 8 * _AVERAGE_EVERY / steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    network.train()
    for step in trange(steps, desc=title, disable=None):
        next_loss().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if (steps - 1 - step) % _AVERAGE_EVERY == 0:
            average.update_parameters(network)
    network.load_state_dict(average.module.state_dict())
    network.eval()
