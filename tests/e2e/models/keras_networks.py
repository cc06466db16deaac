"""Writes a Keras network as tf2onnx converts it: `python keras_networks.py NAME FILE`.

It is a program of its own, so that TensorFlow and PyTorch do not share a process.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers


def mobilenet_v3():
    shape = (64, 64, 3)
    network = keras.applications.MobileNetV3Small(
        shape, alpha=0.5, weights=None, include_top=False, include_preprocessing=False
    )
    return network, tf.TensorSpec((None, *shape), tf.float32, "x")


def text_classifier():
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(100, 24)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = keras.ops.gelu(layers.Conv1D(20, 3, padding="causal")(x), approximate=True)
    x = layers.Bidirectional(layers.LSTM(12, return_sequences=True))(x)
    x = layers.Dense(5, activation="softmax")(layers.GRU(10)(x))
    return keras.Model(tokens, x), tf.TensorSpec((None, None), tf.int32, "x")


def main(name, path):
    keras.utils.set_random_seed(0)
    network, signature = {each.__name__: each for each in (mobilenet_v3, text_classifier)}[name]()
    # Stock biases are 0 and scales 1, which would hide one that was dropped.
    for weight in network.weights:
        if weight.ndim == 1:
            weight.assign(weight + np.random.uniform(-0.3, 0.3, weight.shape))
        elif weight.name == "embeddings":
            weight.assign(20 * weight)
        else:
            deviation = np.prod(weight.shape[:-1]) ** -0.5
            if "depthwise" in weight.path:
                deviation = 1 / weight.shape[0]
            weight.assign(np.random.normal(0, 1.4 * deviation, weight.shape))
    function = tf.function(lambda x: network(x), input_signature=[signature])
    tf2onnx.convert.from_function(function, [signature], output_path=path)


if __name__ == "__main__":
    main(*sys.argv[1:])
