import numpy as np

from support.operator_model import OperatorModel


def test_fourier_transforms_take_any_length(target):
    model = OperatorModel()
    real = model.input(model.random(2, 13, 3, 1), [2, "n", 3, 1])
    mixed = model.random_input(2, 9, 2)
    model.output("DFT", real, None, 1)
    model.output("DFT", real, 8, 1, onesided=1)
    model.output("DFT", mixed, 12, inverse=1)
    for length in [None, 17, 6]:
        model.output("DFT", mixed, length, inverse=1, onesided=1)
    long = model.input(model.random(2, 1000, 2) / 32)
    model.output("DFT", long, 1050)
    model.output("DFT", long, inverse=1, onesided=1)
    model.output("STFT", model.random_input(2, 100, 1), 7, model.random_input(16))
    model.output("MelWeightMatrix", 20, 400, 16000, model.input(np.array(20, np.float32)), 7600.0)
    model.check(target, "--dim", "n=1..20", by_specification=True)
