"""The forward pass and losses of a population of networks. Every tensor leads with the trial."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rlbench.q.architecture import Architecture
from rlbench.q.torch import differences
from rlbench.q.torch.convolution import Convolution
from rlbench.q.torch.large_layers import LargeLayer, is_large

Parameters = dict[str, Tensor]
Own = Callable[[Parameters, Tensor], Tensor]


def forward(
    net: Architecture,
    weights: Parameters,
    observations: Tensor,
    mixed: bool,
    own: Own | None = None,
) -> Tensor:
    """From [trial, sample, feature] to [trial, sample, action, head]."""
    if net.one_hot:
        x = (observations == torch.arange(net.inputs[0], device=observations.device)).float()
    elif net.conv and not mixed and differences.suits(observations, [c[0] for c in net.conv]):
        x = _convolve_differences(net, weights, observations)
    elif net.conv:
        x = _convolve(net, weights, observations, torch.bfloat16 if mixed else torch.float32)
    else:
        x = observations if net.input_scale == 1 else observations * net.input_scale
        x = x.float()
    x = own(weights, x) if own else _dense_layers(net, weights, x)
    x = x.unflatten(2, (-1, net.quantiles))
    if net.dueling:  # Wang et al., 2016
        value, advantages = x[:, :, :1], x[:, :, 1:]
        return value + advantages - advantages.mean(dim=2, keepdim=True)
    return x


def _dense_layers(net: Architecture, weights: Parameters, x: Tensor) -> Tensor:
    for i in range(len(net.hidden) + 1):
        weight = weights[f"dense{i}.weight"]
        has_a_batch = weight.requires_grad or x.shape[1] > 4  # for fewer rows, torch is quicker
        multiply = LargeLayer.apply if has_a_batch and is_large(weight) else torch.baddbmm
        x = multiply(weights[f"dense{i}.bias"][:, None], x, weight)
        if i < len(net.hidden):
            if net.layer_norm:
                gain, shift = weights[f"dense{i}.gain"], weights[f"dense{i}.shift"]
                x = _normalise(x, gain[:, None], shift[:, None])
            x = x.relu_()
    return x


def _convolve_differences(net: Architecture, weights: Parameters, images: Tensor) -> Tensor:
    """Each convolution applies the ReLU of the one before."""
    samples, x = images.shape[1], differences.after_a_typical_one(images, net.inputs)
    for i, (_, _, stride, padding) in enumerate(net.conv):
        x = functional.pad(x, (0, 0, *[padding] * 4)) if padding else x
        filters, bias = weights[f"conv{i}.weight"], weights[f"conv{i}.bias"]
        x = Convolution.apply(x, filters, bias, stride, None if i else net.input_scale)
        if net.layer_norm:
            gain, shift = (weights[f"conv{i}.{n}"][:, None, None, None] for n in ("gain", "shift"))
            x = _normalise(x, gain, shift)
    return x[:, -samples:].flatten(2).relu()


def _convolve(net: Architecture, weights: Parameters, images: Tensor, dtype: torch.dtype) -> Tensor:
    """Each trial is one group of a grouped convolution, with channels last in memory."""
    trials = len(images)
    x = images.unflatten(2, net.inputs).transpose(0, 1).flatten(1, 2)
    if x.shape[1] <= 4:  # several times quicker than a transposing copy
        x = torch.stack(x.unbind(dim=1), dim=3).permute(0, 3, 1, 2)
    x = x.to(dtype, memory_format=torch.channels_last)
    for i, (_, _, stride, padding) in enumerate(net.conv):
        filters = weights[f"conv{i}.weight"].flatten(0, 1).permute(0, 3, 1, 2)
        if i == 0:  # far fewer filters than pixels to scale
            filters = filters * net.input_scale
        bias = weights[f"conv{i}.bias"].flatten()
        x = functional.conv2d(x, filters.to(dtype), bias.to(dtype), stride, padding, groups=trials)
        if net.layer_norm:
            x = x.permute(0, 2, 3, 1).unflatten(3, (trials, -1)).float()
            x = _normalise(x, weights[f"conv{i}.gain"], weights[f"conv{i}.shift"])
            x = x.flatten(3).permute(0, 3, 1, 2).to(dtype)
        x = x.relu_()
    return x.unflatten(1, (trials, -1)).permute(1, 0, 3, 4, 2).flatten(2).float()


def _normalise(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift, functional.layer_norm(x, x.shape[-1:]), gain)


def losses(predicted: Tensor, targets: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's loss, and its error for prioritised replay.

    `delta` is Huber's for each trial, or infinite for the squared loss. Several values are
    quantiles (Dabney et al., 2018), each of which learns from every target.
    """
    quantiles = predicted.shape[2]
    if quantiles == 1:
        errors = (predicted - targets)[..., 0]
        return _huber(errors, delta[:, None]) * (1 + delta.isinf())[:, None], errors
    errors = predicted[..., None] - targets[:, :, None]
    levels = (torch.arange(quantiles, device=errors.device)[:, None] + 0.5) / quantiles
    tilt = torch.where(errors > 0, 1 - levels, levels)
    each = (tilt * _huber(errors, delta[:, None, None, None])).mean(dim=3).sum(dim=2)
    return each, each / quantiles


def _huber(errors: Tensor, delta: Tensor) -> Tensor:
    # The derivative of this product by `slope` is zero wherever `slope` depends on the error.
    slope = errors.detach().clamp(-delta, delta)
    return slope * (errors - slope / 2)
