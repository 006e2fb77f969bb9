"""What a run holds in memory, and for how long."""

import gc
import weakref

import causalprobe as cp
from causalprobe.engine.checkpoints import Checkpoint


def test_the_weights_are_freed_before_the_analysis(tiny_folder, probe_file, tmp_path, monkeypatch):
    read, weights = Checkpoint.read, []

    def watched(*arguments):
        network = read(*arguments)
        weights.extend(map(weakref.ref, network.parameters()))
        return network

    def count_held(*_, **__):
        return sum(weight() is not None for weight in weights)

    monkeypatch.setattr(Checkpoint, "read", watched)
    monkeypatch.setattr("causalprobe.study.api.sampling.analyze", count_held)
    gc.disable()  # or a collection might come by chance
    try:
        held = cp.run(tmp_path, cp.Design(items=1, radii=1), model=tiny_folder, probe=probe_file)
    finally:
        gc.enable()
    assert weights
    assert held == 0


def test_the_weights_are_aligned_and_stay_tied(tiny_folder):
    network = cp.load_model(tiny_folder, device="cpu").network
    assert {weight.data_ptr() % 64 for weight in network.parameters()} == {0}
    assert network.get_output_embeddings().weight is network.get_input_embeddings().weight
