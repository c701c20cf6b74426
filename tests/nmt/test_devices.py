"""What a GPU needs of the engine, as far as a machine without one can tell."""

import subprocess
import sys

import pytest
import torch
import toy
from torch.utils._python_dispatch import TorchDispatchMode

from simultrans.checks import device
from simultrans.models.gru import GRUTranslator
from simultrans.models.hardware import attention_kernels
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.nmt.interface import Readout
from simultrans.nmt.loading import place
from simultrans.nmt.translator import LocalTranslator


@pytest.mark.parametrize("name", device.BACK_ENDS)
@pytest.mark.parametrize("readout", Readout)
def test_a_step_reads_nothing_back_until_its_end(name, readout):
    """Tensors on the meta device have no values, so any use of one on the host raises."""
    model = place(device.random_model(name), torch.device("meta"), "bfloat16")
    stepper, strays = LocalTranslator(model, 8).stepper, []

    class SameDevice(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            tensors = [x for x in arguments if isinstance(x, torch.Tensor) and x.dim()]
            strays.extend([function] * (len({x.device for x in tensors}) > 1))
            return function(*arguments, **keywords or {})

    with torch.inference_mode(), SameDevice():
        for batch in device.requests(3)[:3]:
            follows = stepper.decoder.follows_path
            wanted = {(r.source, r.target, r.reads if follows else ()): 1 for r in batch}
            prefixes, tables = stepper.compute(wanted, readout)
            assert set(prefixes) == set(wanted) and torch.cat(tables).is_meta
    assert not strays


def test_attention_on_a_gpu_leaves_out_cudnn_and_restores_the_users_choice():
    flags = torch.backends.cuda
    with attention_kernels(torch.device("cuda")):
        assert not flags.cudnn_sdp_enabled()
        assert flags.mem_efficient_sdp_enabled() and flags.math_sdp_enabled()
    assert flags.cudnn_sdp_enabled()


def test_a_gru_whose_weights_share_one_buffer_is_saved_and_restored(tmp_path):
    """As cuDNN leaves them."""
    shape = toy.untrained_model("gru").network.shape
    networks = GRUTranslator(shape), GRUTranslator(shape)
    for network in networks:
        weights = list(network.encoder.parameters())
        torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights), weights)
        assert len({weight.untyped_storage().data_ptr() for weight in weights}) == 1
    save_weights(networks[0], tmp_path / "weights")
    load_weights(networks[1], tmp_path / "weights")
    torch.testing.assert_close(*(network.state_dict() for network in networks), atol=0, rtol=0)


@pytest.mark.slow
def test_the_check_passes_without_ray():
    program = (
        "import sys; sys.modules['ray'] = None; sys.argv[1:] = ['check-device', '--streams=3'];"
        "from simultrans.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(name in done.stdout for name in device.BACK_ENDS)


def test_the_check_fails_on_a_device_that_computes_wrongly(cli, monkeypatch):
    placed = []

    def faulty(model, *arguments):
        if placed:
            model.network.head.weight.data.mul_(1.5)
        placed.append(model)
        return place(model, *arguments)

    monkeypatch.setattr(device, "place", faulty)
    monkeypatch.setattr(device, "BACK_ENDS", {"native GRU": device.BACK_ENDS["native GRU"]})
    assert "native GRU in float32" in cli("check-device", "--streams=2").error
    assert "Cannot use the device 'gpu'" in cli("check-device", "--device=gpu").error
