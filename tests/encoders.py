"""Tiny speaker networks in sherpa-onnx's forms. Their weights are random, but their layers are the usual ones."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DIMENSION = 24
METADATA = {"framework": "3d-speaker", "sample_rate": "16000", "feature_normalize_type": "global-mean"}


def campplus(layer, rng, fbank, gate):
    """Its head, and two dense blocks of two layers. One gain of each normalisation is negative."""

    def conv(x, outputs, inputs, *kernel, stride=1, dilation=1):
        weights = rng.normal(0, (inputs * np.prod(kernel)) ** -0.5, (outputs, inputs, *kernel)).astype("f4")
        options = {"strides": [stride, 1][: len(kernel)], "dilations": [dilation] * len(kernel)}
        pads = [dilation * (size // 2) for size in kernel] * 2
        return layer("Conv", x, weights, rng.normal(0, 0.1, outputs).astype("f4"), pads=pads, **options)

    def bottleneck(x, outputs, inputs):
        gain = rng.uniform(0.5, 1.5, inputs) * np.r_[-1, np.ones(inputs - 1)]
        shift, mean = rng.normal(0, 0.3, (2, inputs))
        statistics = np.array([gain, shift, mean, rng.uniform(1, 3, inputs)], "f4")
        return conv(layer("Relu", layer("BatchNormalization", x, *statistics)), outputs, inputs, 1)

    x = layer("Relu", conv(layer("Unsqueeze", fbank, np.array([1])), 8, 1, 3, 3))
    for stride in 2, 1, 2, 1:
        branch = conv(layer("Relu", conv(x, 8, 8, 3, 3, stride=stride)), 8, 8, 3, 3)
        x = layer("Relu", layer("Add", branch, x if stride == 1 else conv(x, 8, 8, 1, 1, stride=2)))
    x = layer("Reshape", layer("Relu", conv(x, 8, 8, 3, 3, stride=2)), np.array([0, 80, -1]))
    x = layer("Relu", conv(x, 64, 80, 5, stride=2))
    for dilation in 1, 2:
        for width in 64, 80:
            hidden = layer("Relu", bottleneck(x, 32, width))
            local = conv(hidden, 16, 32, 3, dilation=dilation)
            segments = layer("AveragePool", hidden, kernel_shape=[100], strides=[100], ceil_mode=1)
            length = layer("Slice", layer("Shape", hidden), np.array([2]), np.array([3]))
            segment = layer("Slice", np.arange(2000) // 100, np.array([0]), length)
            context = layer("Add", layer("ReduceMean", hidden, axes=[-1]), layer("Gather", segments, segment, axis=2))
            mask = layer(gate, conv(layer("Relu", conv(context, 16, 32, 1)), 16, 16, 1))
            x = layer("Concat", x, layer("Mul", local, mask), axis=1)
        x = bottleneck(x, 64, 96)
    return layer("Relu", x)


def write_encoder(path, kind="tdnn", seed=0, bands=80, gate="Sigmoid", **metadata):
    """A `tdnn` pools (batch, channels, time). A `resnet` pools (batch, channels, bands, time), with a frame every
    80 ms, and normalises its output. A `bypass` also pools its input, so no inner layer holds all that it uses.
    """
    rng, nodes, weights = np.random.default_rng(seed), [], []

    def layer(operator, *inputs, **attributes):
        names = []
        for item in inputs:
            if not isinstance(item, str):
                weights.append(numpy_helper.from_array(item, f"w{len(weights)}"))
            names.append(item if isinstance(item, str) else weights[-1].name)
        nodes.append(helper.make_node(operator, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def random(*shape):
        return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def mean(tensor):
        return layer("Flatten", layer("ReduceMean", tensor, axes=[-1]))

    fbank = layer("Transpose", "x", perm=[0, 2, 1])
    if kind == "resnet":
        image = layer("Unsqueeze", fbank, np.array([1]))
        frames, width = layer("Relu", layer("Conv", image, random(4, 1, 8, 8), strides=[8, 8])), 4 * bands // 8
    elif kind == "campplus":
        frames, width = campplus(layer, rng, fbank, gate), 64
    else:
        frames, width = layer("Relu", layer("Conv", fbank, random(64, bands, 5), strides=[2], pads=[2, 2])), 64
    centred = layer("Sub", frames, layer("ReduceMean", frames, axes=[-1]))
    pooled, width = [mean(frames), layer("Sqrt", mean(layer("Mul", centred, centred)))], 2 * width
    if kind == "bypass":
        pooled, width = [*pooled, mean(layer("Transpose", "x", perm=[0, 2, 1]))], width + bands
    output = layer("Gemm", layer("Concat", *pooled, axis=1), random(DIMENSION, width), transB=1)
    if kind == "resnet":  # under an If, as exporters write some layers
        node = helper.make_node("Div", [output, layer("ReduceL2", output, axes=[1])], ["unit"])
        branch = helper.make_graph(
            [node], "branch", [], [helper.make_tensor_value_info("unit", TensorProto.FLOAT, None)]
        )
        output = layer("If", np.array(True), then_branch=branch, else_branch=branch)

    start = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", "T", bands])
    end = helper.make_tensor_value_info(output, TensorProto.FLOAT, ["N", DIMENSION])
    graph = helper.make_graph(nodes, kind, [start], [end], weights)
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {key: value for key, value in (METADATA | metadata).items() if value})
    onnx.save(model, path)
    return path
