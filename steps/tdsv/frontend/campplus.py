"""CAM++ (Wang et al., 2023) rebuilt with 8-bit integers, from the weights of its ONNX file. It needs no speech.

Exported files spend most of their nodes on shapes, which onnxruntime's own quantiser leaves as they are. Here time is
the first axis, so nothing is transposed, and batch normalisation is folded into the weights.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from tdsv.frontend.graphs import Graph, run_once
from tdsv.frontend.network import BANDS

RESIDUAL_BLOCKS, SEGMENT = 4, 100  # a gate looks at the whole recording, and at its own segment of so many frames
FBANK_PEAK = 16.0
COPIES = 4  # of the filterbank, each rounded at other points, so that their mean is two bits finer
HEADROOM = 1.25  # over the probe's peaks
STEP, ZERO = 14 / 255, 73  # a dense block keeps each channel from 4 standard deviations below its mean to 10 above
MAX_ERROR = 0.15  # of the frames, on the probe. Rounding gives 0.09, so more means a network of another design
MICROSOFT = "com.microsoft"


class Conv(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    options: dict[str, Any]
    output: str

    @property
    def matrix(self) -> np.ndarray:
        """A 1-D convolution's weights as (taps * inputs, outputs)."""
        return self.weights.T.reshape(-1, len(self.weights))


class Norm(NamedTuple):
    """A batch normalisation. In CAM++ a ReLU and a convolution of width 1 follow each."""

    gain: np.ndarray
    shift: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


class Bytes(NamedTuple):
    """A tensor of uint8, whose values stand for (value - zero) * step."""

    name: str
    step: np.float32
    zero: np.uint8


def with_int8(network: Any) -> Any:
    """The quick form of a network that gives (1, frames, channels), or the network itself if it is no CAM++."""
    with suppress(LookupError, ValueError, StopIteration):  # its layers do not come in this order
        convs, norms = _layers(network.graph)
        sums = {name: node.output[0] for node in network.graph.node if node.op_type == "Add" for name in node.input}
        outputs, probe = {conv.output for conv in convs if conv.weights.ndim == 4}, _probe()
        watched = sorted(outputs | {sums[name] for name in outputs & sums.keys()})
        [[exact, *inner]] = run_once(network, watched, [probe])
        graph, remaining = Graph(), iter(convs)
        head = _Head(graph, remaining, dict(zip(watched, inner, strict=True)), sums).frames()
        quick = graph.model(graph.add("Unsqueeze", _DenseBlocks(graph, remaining, head).frames(norms), [0]))
        [[rounded]] = run_once(quick, [], [probe])
        if np.linalg.norm(rounded - exact) < MAX_ERROR * np.linalg.norm(exact):
            return quick
    return network


class _Head:
    """The residual 2-D convolutions, on (1, time, bands, channels). Their ranges are those that the probe reached."""

    def __init__(self, graph: Graph, convs: Iterator[Conv], probed: dict[str, np.ndarray], sums: dict[str, str]):
        self.add, self.convs, self.probed, self.sums = graph.add, convs, probed, sums

    def frames(self) -> str:
        """Floats: (time, channels * bands)."""
        scale, first = (np.float32(FBANK_PEAK / 127), np.uint8(128)), next(self.convs)
        offsets = ((np.arange(COPIES) + 0.5) / COPIES - 0.5) * scale[0]
        copies = self.add("QuantizeLinear", self.add("Add", self.add("Unsqueeze", Graph.INPUT, [3]), offsets), *scale)
        x = self._conv(Bytes(copies, *scale), first._replace(weights=first.weights.repeat(COPIES, axis=1) / COPIES))
        for _ in range(RESIDUAL_BLOCKS):
            first, second = islice(self.convs, 2)
            branch = self._conv(self._conv(x, first), second, relu=False)
            shortcut = x if max(first.options["strides"]) == 1 else self._conv(x, next(self.convs), relu=False)
            scale = self._scale(self.sums[second.output], relu=True)
            x = Bytes(self.add("QLinearAdd", *branch, *shortcut, *scale, domain=MICROSOFT), *scale)
        x = self._conv(x, next(self.convs))
        by_channel = self.add("Transpose", x.name, perm=[0, 1, 3, 2])
        return self.add("DequantizeLinear", self.add("Flatten", by_channel, axis=2), x.step, x.zero)

    def _conv(self, x: Bytes, conv: Conv, relu: bool = True) -> Bytes:
        count, channels, bands, times = conv.weights.shape
        whole, steps = _rounded(conv.weights.transpose(0, 3, 2, 1).reshape(count, -1, channels))
        kernels = whole.reshape(count, times, bands, channels).transpose(0, 3, 1, 2), steps, np.zeros(count, np.int8)
        bias, scale = np.rint(conv.bias / steps / x.step).astype(np.int32), self._scale(conv.output, relu)
        options = {name: conv.options[name][::-1] for name in ("strides", "pads")} | {"channels_last": 1}
        return Bytes(self.add("QLinearConv", *x, *kernels, *scale, bias, domain=MICROSOFT, **options), *scale)

    def _scale(self, name: str, relu: bool) -> tuple[np.float32, np.uint8]:
        """A zero of 0 is the ReLU. The peak is rounded, so that every machine finds the same."""
        peak = HEADROOM * float(self.probed[name].max() if relu else np.abs(self.probed[name]).max())
        peak = 2 ** (round(4 * math.log2(peak)) / 4)
        return (np.float32(peak / 255), np.uint8(0)) if relu else (np.float32(peak / 127), np.uint8(128))


class _DenseBlocks:
    """The densely connected layers, on (time, channels). Their ranges come from the batch normalisations."""

    def __init__(self, graph: Graph, convs: Iterator[Conv], head: str) -> None:
        add = self.add = graph.add
        self.convs, self.head = convs, head
        self.contexts: dict[tuple[int, ...], str] = {}
        length = add("Div", add("Add", add("Gather", add("Shape", head), 0), 1), 2)  # the first layer has a stride of 2
        self.times = add("Range", 0, length, 1)
        self.segment = add("Div", self.times, SEGMENT)
        segments = add("Range", 0, add("Add", add("Gather", self.segment, -1), 1), 1)
        members = add("CastLike", add("Equal", add("Unsqueeze", segments, [1]), self.segment), 1.0)
        own_mean = add("Div", members, add("ReduceSum", members, [1]))
        self.averages = add("Add", own_mean, add("Reciprocal", add("CastLike", length, 1.0)))  # (segments, time)

    def frames(self, norms: list[Norm]) -> str:
        """Each block ends with a transition, whose normalisation has seen all of the block's channels."""
        first, widths = next(self.convs), [*(len(norm.gain) for norm in norms), 0]
        x = self.add("Relu", self.add("Gemm", self._context(self.head, first), first.matrix, first.bias))
        for start, end in pairwise([0, *(i + 1 for i in range(len(norms)) if widths[i] > widths[i + 1])]):
            *layers, transition = norms[start:end]
            steps = transition.deviation * STEP
            lows, own = transition.mean / steps - ZERO, slice(widths[start])
            kept = self._bytes(self.add("Div", x, steps[own]), lows[own])
            for norm, own in zip(layers, starmap(slice, pairwise(widths[start:end])), strict=True):
                hidden = self.add("Relu", self._bottleneck(kept, steps, lows, norm))
                kept = self.add("Concat", kept, self._bytes(self._gated(hidden, steps[own]), lows[own]), axis=1)
            x = self._bottleneck(kept, steps, lows, transition)
        return self.add("Relu", x)

    def _bottleneck(self, kept: str, steps: np.ndarray, lows: np.ndarray, norm: Norm) -> str:
        """Normalisation, ReLU and convolution, where a byte of `kept` stands for (byte + lows) * steps.

        relu(gain * (x - knee)) is gain * (max(x, knee) - knee), or the same with min if the gain is negative.
        """
        conv, own, rising = next(self.convs), slice(len(norm.gain)), norm.gain > 0
        mean, deviation = norm.mean / steps[own] - lows[own], norm.deviation / steps[own]
        knee = mean - norm.shift / norm.gain * deviation
        limit = np.rint(knee).clip(0, 255)
        kept = self.add("Max", kept, np.where(rising, limit, 0).astype(np.uint8))
        if not rising.all():
            kept = self.add("Min", kept, np.where(rising, 255, limit).astype(np.uint8))
        weights = conv.matrix.T * norm.gain / deviation
        whole, units = _rounded(weights[:, None])
        # The bias takes up what rounding the weights and the knees adds on average, if the channels are Gaussian.
        exact, rounded = (_clipped_mean(mean, deviation, at, rising) for at in (knee, limit))
        bias = np.rint((conv.bias + weights @ (exact - knee)) / units - whole @ rounded).astype(np.int32)
        zeros = np.zeros(len(units), np.int8)
        return self.add("QGemm", kept, 1.0, np.uint8(0), whole.T, units, zeros, bias, domain=MICROSOFT)

    def _gated(self, hidden: str, steps: np.ndarray) -> str:
        """Context-aware masking. The gate is the same throughout a segment, so it is computed once for each."""
        local, squeeze, excite = islice(self.convs, 3)
        gate = self.add("MatMul", self.averages, hidden)
        for conv, function in (squeeze, "Relu"), (excite, "Sigmoid"):
            gate = self.add(function, self.add("Gemm", gate, conv.matrix, conv.bias))
        sounds = self.add("MatMul", self._context(hidden, local), local.matrix / steps)
        return self.add("Mul", sounds, self.add("Gather", gate, self.segment))

    def _context(self, frames: str, conv: Conv) -> str:
        """For each output frame of the convolution, the frames that it reads, side by side."""
        [stride], [dilation], [pad, _] = (conv.options[name] for name in ("strides", "dilations", "pads"))
        if (key := (stride, dilation, conv.weights.shape[2])) not in self.contexts:
            starts = self.add("Unsqueeze", self.add("Mul", self.times, stride), [1])
            self.contexts[key] = self.add("Add", starts, dilation * np.arange(conv.weights.shape[2]))
        return self.add("Flatten", self.add("Gather", self.add("Pad", frames, [pad, 0, pad, 0]), self.contexts[key]))

    def _bytes(self, values: str, lows: np.ndarray) -> str:
        return self.add("QuantizeLinear", self.add("Sub", values, lows), 1.0, np.uint8(0))


def _rounded(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (outputs, taps, inputs) to int8 of (outputs, taps * inputs), and each output's step.

    Processors without VNNI add neighbouring products in 16 bits, so no two neighbours may add up to more than 128.
    Neighbouring taps read similar values, so they are rounded up or down such that their sum stays right.
    """
    pairs = weights[..., ::2] + weights[..., 1::2]
    steps = (np.abs(np.dstack([weights, pairs])).max(axis=(1, 2)) / 126).astype(np.float32).clip(1e-12)
    floors, fractions = np.divmod(weights / steps[:, None, None], 1)
    ranks = np.argsort(-fractions, axis=1, kind="stable").argsort(axis=1)
    whole = floors + (ranks < np.rint(fractions.sum(axis=1, keepdims=True)))
    return whole.reshape(len(whole), -1).astype(np.int8), steps


def _clipped_mean(mean: np.ndarray, deviation: np.ndarray, limit: np.ndarray, from_below: np.ndarray) -> np.ndarray:
    """The mean of max(x, limit) for a Gaussian x, or of min(x, limit)."""
    z = (mean - limit) / deviation
    excess = deviation * (z * (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2 + np.exp(-z * z / 2) / math.tau**0.5)
    return np.where(from_below, limit + excess, mean - excess)


def _layers(graph: Any) -> tuple[list[Conv], list[Norm]]:
    arrays = {tensor.name: tensor for tensor in graph.initializer}
    convs, norms = [], []
    for node in graph.node:
        if node.op_type in ("Conv", "BatchNormalization"):
            values = [numpy_helper.to_array(arrays[name]).astype(float) for name in node.input[1:]]
            options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            if node.op_type == "Conv":
                convs.append(Conv(values[0], [*values, np.zeros(len(values[0]))][1], options, node.output[0]))
            else:
                gain, shift, mean, variance = values
                norms.append(Norm(gain, shift, mean, np.sqrt(variance + options.get("epsilon", 1e-5))))
    return convs, norms


def _probe(frames: int = 240) -> np.ndarray:
    """Noise that varies about as much and as smoothly as a filterbank of speech does."""
    rng = np.random.RandomState(0)

    def smooth(count: int, correlation: float) -> np.ndarray:
        return np.linalg.cholesky(correlation ** np.abs(np.subtract.outer(np.arange(count), np.arange(count))))

    broad = smooth(frames, 0.95) @ (rng.randn(frames, 1) + rng.randn(frames, BANDS) @ smooth(BANDS, 0.95).T)
    fine = smooth(frames, 0.7) @ rng.randn(frames, BANDS) @ smooth(BANDS, 0.5).T
    return (2 * broad + fine).astype(np.float32)
