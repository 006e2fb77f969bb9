"""The study with a subspace of any rank, oblique or not, and with some of its arms."""

import numpy as np
import pytest
import tiny
import torch
from helpers import RELEASED

import causalprobe as cp
from causalprobe.study.arms import RIVALS, UNTARGETED
from causalprobe.study.arms.definitions import TARGETED
from causalprobe.study.arms.moves import Clean, Grid
from causalprobe.study.sampling.decoders import _complement

SMALL = {"templates": "paper", "items": 2, "radii": 1, "draws": 2}
FLAGS = [word for name, value in SMALL.items() for word in (f"--{name}", value)]
READ, WRITE = np.random.default_rng(0).normal(size=(2, 3, tiny.WIDTH))


def targeted(run):
    return set(run.samples()["intervention"]) - {*UNTARGETED, *RIVALS}


@pytest.mark.slow
def test_a_direction_has_no_cones_and_controls_that_leave_it(tiny_folder, invoke, tmp_path):
    torch.save(torch.tensor(READ[0]), tmp_path / "direction.pt")
    flags = ("--probe", tmp_path / "direction.pt", "--layer", 1, "--out", tmp_path / "run")
    invoke("sample", "--model", tiny_folder, *flags, *FLAGS)
    run = cp.Run(tmp_path / "run")
    assert targeted(run) == {"match-subject", "verb-spherical", "subject-spherical"}
    rows = run.samples().query("intervention == 'match-subject'")
    own, control = rows[~rows["control"]], rows[rows["control"]]
    np.testing.assert_allclose(own["delta_hidden"], control["delta_hidden"], rtol=1e-5)
    assert own["dist_dp_s"].max() < 1e-9 < own["delta"].min() and control["delta"].max() < 1e-9
    notes = " ".join(cp.compare(run).notes)
    assert run.manifest["settings"]["match"] == "hidden" and "a cone needs" in notes
    refusal = invoke(
        "sample",
        "--model",
        tiny_folder,
        *flags,
        *FLAGS,
        "--arms",
        "subject-verb-conical",
        fails=True,
    )
    assert "No targeted arm remains" in refusal


def test_an_oblique_subspace_is_read_one_way_and_written_another(tmp_path):
    cp.Probe(READ, 1, write=WRITE).save(tmp_path / "oblique.safetensors")
    probe = cp.load_probe(tmp_path / "oblique.safetensors")
    assert probe.layer == 1 and probe.sha256 != cp.Probe(READ, 1).sha256
    space, clean = (
        probe.subspace(),
        Clean(*torch.randn(5, 1, 1, tiny.WIDTH, generator=torch.manual_seed(0)).double()),
    )
    grid = Grid(TARGETED, 1, 2, 0, "subspace", 5.0)
    moves = {(m.intervention, m.control): m for m in grid.moves([("x", "y")], clean, space)}
    matched = moves["match-subject", False]
    shift, swap = matched.shift[0, 0].numpy(), matched.swap[0, 0].numpy()
    np.testing.assert_allclose(READ @ shift, READ @ (clean.s - clean.d)[0, 0].numpy(), atol=1e-4)
    np.testing.assert_allclose(WRITE.T @ np.linalg.pinv(WRITE.T) @ shift, shift, atol=1e-5)
    np.testing.assert_allclose(READ @ swap, 0, atol=1e-4)
    # The complement's decoder must not see a move inside the subspace.
    np.testing.assert_allclose(_complement(space) @ shift, 0, atol=1e-5)


def test_a_subspace_that_patch_saved_brings_its_layer_and_its_warning(bert, model, tmp_path):
    (file,) = (RELEASED / "patch-v2" / "subspaces").glob("*.safetensors")
    probe = cp.load_probe(file).checked(bert)
    assert (probe.layer, probe.subspace().rank) == (11, 1)
    assert "not held out" in probe.training["caution"]
    with pytest.raises(cp.InputError, match="differ in their weights"):
        cp.sample(tmp_path, cp.Design(**SMALL), model=model, probe=file)


@pytest.mark.slow
def test_arms_choose_rows_of_the_whole_run_and_belong_to_its_identity(model, tmp_path):
    def sample(folder, arms=None):
        return cp.sample(
            tmp_path / folder, cp.Design(**SMALL, arms=arms), model=model, probe=tiny.random_probe()
        )

    whole, some = sample("whole"), sample("some", "verb-spherical")
    assert targeted(some) == {"verb-spherical"} and "arms" not in whole.manifest["identity"]
    kept = whole.samples().query("intervention in @UNTARGETED or intervention == 'verb-spherical'")
    np.testing.assert_allclose(some.samples()["prob"], kept["prob"], atol=1e-5)
    assert set(cp.compare(some).comparisons.query("primary")["intervention"]) == {"verb-spherical"}
    for folder, arms in (("some", None), ("whole", ["match-subject"])):
        with pytest.raises(cp.InputError, match=r"other settings \((arms|rivals)\)"):
            sample(folder, arms)
    with pytest.raises(cp.InputError, match="no arm 'cone'"):
        sample("other", "cone")
