#pragma once

#include <random>

#include "tests/passes/helpers.h"

namespace salicon {

/// A seeded graph on images, with all that makes slicing hard: halos, strides, crops, resampling,
/// branches that meet again, statistics over the batch, and sums over it.
class RandomNetwork {
 public:
  explicit RandomNetwork(unsigned seed) : random_(seed), b_(graph) {
    const Expr batch = below(3) == 0 ? Expr::symbol("batch", {1, 5}) : 1 + below(5);
    const Expr height = below(4) == 0 ? Expr::symbol("height", {9, 14}) : 6 + below(14);
    images_.push_back(b_.input("x", {DType::F32, {batch, 2, height, 4 + below(3)}}));
    for (int layers = 3 + below(6); layers > 0; --layers) {
      images_.push_back(layer(below(4) == 0 ? anyImage() : images_.back()));
      if (below(5) == 0) graph.addOutput("side", sideResult(images_.back()));
    }
    graph.addOutput("y", images_.back());
  }

  int below(int64_t count) { return static_cast<int>(random_() % count); }

  /// An input with random extents where they are open.
  Tensor anyInput() {
    Graph scratch;
    Shape shape = graph.inputs()[0]->shape();
    for (Expr& extent : shape) {
      extent = extent.bounds().min + below(extent.bounds().max - extent.bounds().min + 1);
    }
    return sampleOf(Builder(scratch).input("", {DType::F32, shape}));
  }

  Graph graph;

 private:
  Value anyImage() { return images_[below(std::ssize(images_))]; }

  Value weights(const std::vector<int64_t>& extents) {
    Tensor tensor(DType::F32, extents);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.set(i, Scalar::of(DType::F32, (below(2001) - 1000) / 2500.0));
    }
    return b_.constant(tensor);
  }

  Value convolve(Value x, int64_t taps, int64_t stride, int64_t dilation, Expr before, Expr after) {
    const Convolution conv{{stride, 1}, {dilation, 1}, {before, 1}, {after, 1}};
    return b_.composite(conv, {x, weights({2, x->shape()[1].value(), taps, 3})});
  }

  Value layer(Value x) {
    const Shape& shape = x->shape();
    const bool isTall = shape[2].bounds().min >= 6;
    switch (below(11)) {
      case 0:
        if (!isTall) break;
        return convolve(x, 1 + below(3), 1 + below(3), 1 + below(2), below(3), below(3));
      case 1: {
        if (!isTall) break;
        const Value padded = b_.pad(x, {0, 0, below(2), 0}, {0, 0, below(2), 0}, -INFINITY);
        return b_.reduce(Opcode::Max, b_.view(padded, Window{2, 2 + below(2), 1 + below(2)}), {4});
      }
      case 2: {
        if (shape[2].bounds().max > 20) break;
        const int factor = 2 + below(2);
        const Value once = b_.reshape(x, {shape[0], shape[1], shape[2], 1, shape[3]});
        const Value repeated = b_.broadcast(once, {shape[0], shape[1], shape[2], factor, shape[3]});
        return b_.reshape(repeated, {shape[0], shape[1], shape[2] * factor, shape[3]});
      }
      case 3: {
        if (!isTall) break;
        const int step = 1 + below(2);
        return b_.slice(x, 2, below(3), floorDiv(shape[2] - 3, step), step);
      }
      case 4:
        return b_.concat({x, convolve(x, 3, 1, 1, 1, 1)}, 1);
      case 5:
        return b_.composite(Softmax{below(4)}, {x});
      case 6:
        return b_.sub(x, b_.mean(x, below(2) == 0 ? Axes{0, 2, 3} : Axes{2, 3}, true));
      case 7:
        for (Value other : images_) {
          if (other != x && other->shape() == shape) return b_.add(x, other);
        }
        break;
      case 8:
        return b_.reshape(b_.matmul(b_.reshape(x, {shape[0] * shape[1] * shape[2], shape[3]}),
                                    weights({shape[3].value(), shape[3].value()})),
                          shape);
      case 9:
        return b_.scan(Opcode::Add, b_.mul(x, 0.25), below(4));
      default:
        break;
    }
    return b_.map(Opcode::Tanh, {convolve(x, 3, 1, 1, 1, 1)});
  }

  /// The image itself, its largest elements, or a product like a weight's gradient.
  Value sideResult(Value x) {
    if (below(3) == 0) return x;
    if (below(2) == 0) return b_.reduce(Opcode::Max, b_.map(Opcode::Neg, {x}), {0, 2});
    return b_.contract(x, {2, 0, 3, 4}, b_.map(Opcode::Tanh, {x}), {2, 1, 3, 4}, 2);
  }

  std::mt19937 random_;
  Builder b_;
  std::vector<Value> images_;
};

}  // namespace salicon
