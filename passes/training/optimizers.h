#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/builder.h"

namespace salicon {

/// By the names of PyTorch's arguments. Every optimiser has "lr" and "weight_decay".
using Settings = std::map<std::string, double, std::less<>>;

/// What an optimiser's rule sees of one weight in one step.
struct Update {
  Builder& b;
  const Settings& settings;
  Value weight;
  Value gradient;
  /// Scalars: the learning rate in the weight's type, and the step's number from 1 in F64.
  Value rate;
  Value step;
  /// Advances a tensor of the weight's type that is kept between steps, and returns its new value.
  /// It starts as zeros.
  std::function<Value(std::string_view name, const std::function<Value(Value old)>& next)> keep;
};

struct Optimizer {
  std::string_view name;
  Settings defaults;
  /// The weight after the step.
  Value (*rule)(const Update& update);
};

/// With PyTorch's definitions and defaults.
const std::vector<Optimizer>& optimizers();

}  // namespace salicon
