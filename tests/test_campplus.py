"""CAM++ in 8-bit integers, against the network that it was made from."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from llvmlite.binding import get_host_cpu_features

from encoders import write_encoder
from tdsv.frontend.campplus import _rounded
from tdsv.frontend.encoder import fbank
from tdsv.frontend.network import Network
from test_encoder import speech


def features(frames):
    values = fbank(np.tile(speech(pause=0.05), 4).repeat(2), 16000, frames)
    return values - values.mean(axis=0)


def error(networks, frames):
    """Of the rounded network's frames, and of its embedding."""
    exact, rounded = (network.encode(features(frames)) for network in networks)
    return [np.linalg.norm(one - other) / np.linalg.norm(one) for one, other in zip(exact, rounded, strict=True)][::-1]


def both(path):
    return Network(str(path)), Network(str(path), int8=True)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return both(write_encoder(tmp_path_factory.mktemp("campplus") / "tiny.onnx", "campplus"))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([40, 199, 200, 201, 202]) | st.integers(40, 600))
def test_rounding_changes_the_frames_little_at_any_length(tiny, frames):
    assert 0 < error(tiny, frames)[0] < 0.12


@pytest.mark.skipif(not os.environ.get("TDSV_TEST_ENCODER"), reason="needs CAM++: set TDSV_TEST_ENCODER to its file")
def test_the_real_embedding_changes_little():
    assert 0 < error(both(os.environ["TDSV_TEST_ENCODER"]), 440)[1] < 0.12


@pytest.mark.parametrize("design", [{"kind": "tdnn"}, {"kind": "resnet"}, {"kind": "campplus", "gate": "Neg"}])
def test_another_design_is_left_as_it_is(tmp_path, design):
    assert error(both(write_encoder(tmp_path / "other.onnx", **design)), 200) == [0, 0]


def test_a_saved_network_repeats_to_the_byte_and_is_not_rounded_again(tiny, tmp_path):
    again = both(write_encoder(tmp_path / "tiny.onnx", "campplus"))
    for network, twin in zip(tiny, again, strict=True):
        network.save(tmp_path / "one.zip")
        twin.save(tmp_path / "other.zip")
        assert (tmp_path / "one.zip").read_bytes() == (tmp_path / "other.zip").read_bytes()
        assert error([network, Network(str(tmp_path / "one.zip"), int8=True)], 200) == [0, 0]


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="runs code for AVX2")
def test_the_filterbank_is_the_same_to_the_bit_when_compiled_for_another_processor(tmp_path):
    np.save(tmp_path / "samples.npy", samples := speech())
    code = "from tdsv.frontend.encoder import fbank, np; np.save('fbank', fbank(np.load('samples.npy'), 8000, 99))"
    other = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | other, check=True)
    assert np.array_equal(np.load(tmp_path / "fbank.npy"), fbank(samples, 8000, 99))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(float, (2, 9, 4), elements=st.floats(-5, 5)))
def test_rounded_weights_keep_their_sums_and_cannot_overflow_sixteen_bits(weights):
    whole, steps = _rounded(weights)
    errors = whole.reshape(weights.shape) - weights / steps[:, None, None]
    assert np.abs(errors).max() <= 1 and np.abs(errors.sum(axis=1)).max() <= 0.5 + 1e-6
    pairs = whole.reshape(-1, 2).astype(int)
    assert 255 * max(pairs.clip(min=0).sum(axis=1).max(), -pairs.clip(max=0).sum(axis=1).min()) < 2**15
