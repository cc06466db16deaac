import numpy as np
import pytest
from scipy import stats

from support import compile_model

SOURCE = """g (float[n] x, float[2,4] logits, bool training)
    => (float[n] uniform, float[n] twin, double[100,50] normal, int32[n] coins,
        int32[2,3000] classes, float[n] dropped, bool[n] mask) <float ratio = {0.25}> {
  uniform = RandomUniformLike<low = -1.0, high = 3.0>(x)
  twin = RandomUniformLike<low = -1.0, high = 3.0>(x)
  normal = RandomNormal<shape = [100, 50], mean = 2.0, scale = 0.5, dtype = 11, seed = 7.0>()
  coins = Bernoulli<dtype = 6>(x)
  classes = Multinomial<sample_size = 3000>(logits)
  dropped, mask = Dropout(x, ratio, training)
}"""
CHANCES = np.float32([[0.1, 0.2, 0.3, 0.4], [0, 0.5, 0.5, 0]])
# The generator's seed is fixed, so a test that passes at this level always does.
LEVEL = 1e-3


def draw(model, training=True):
    with np.errstate(divide="ignore"):
        inputs = {"x": np.full(5000, 0.3, np.float32), "logits": np.log(CHANCES) + 50}
    results = model.run({**inputs, "training": training})
    return {info.name: result for info, result in zip(model.outputs, results, strict=True)}


def build(target):
    return compile_model(SOURCE, target, "--dim", "n=1..8000")


@pytest.fixture(scope="module")
def runs(target):
    model = build(target)
    return draw(model), draw(model), draw(model, training=False)


def test_numbers_follow_their_distributions(runs):
    first = runs[0]
    assert stats.kstest(first["uniform"], stats.uniform(-1, 4).cdf).pvalue > LEVEL
    assert stats.kstest(first["normal"].ravel(), stats.norm(2, 0.5).cdf).pvalue > LEVEL
    assert stats.binomtest(first["coins"].sum(), 5000, 0.3).pvalue > LEVEL
    assert stats.chisquare(np.bincount(first["classes"][0]), [300, 600, 900, 1200]).pvalue > LEVEL
    assert set(first["classes"][1]) == {1, 2}


def test_nodes_runs_and_neighbours_are_independent(runs):
    uniform = runs[0]["uniform"]
    for other in [runs[0]["twin"], runs[1]["uniform"], np.roll(uniform, 1)]:
        assert stats.pearsonr(uniform, other).pvalue > LEVEL


def test_dropout_rescales_what_it_keeps_and_only_in_training(runs):
    training, _, inference = runs
    assert stats.binomtest(training["mask"].sum(), 5000, 0.75).pvalue > LEVEL
    np.testing.assert_allclose(training["dropped"], training["mask"] * 0.4, rtol=1e-6)
    assert inference["mask"].all()
    assert (inference["dropped"] == np.float32(0.3)).all()


def test_a_new_context_draws_the_same_numbers_on_every_target(runs):
    for name, expected in draw(build("cpu")).items():
        np.testing.assert_allclose(runs[0][name], expected, rtol=1e-6, err_msg=name)
