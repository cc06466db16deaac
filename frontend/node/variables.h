#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "ir/graph/builder.h"

namespace salicon::frontend {

/// A model's initializers: its parameters, the variables that outlive a run, and the values that it
/// leaves in those.
class Variables {
 public:
  Variables(Graph& graph, Builder& builder, std::set<std::string> names,
            std::shared_ptr<WeightGuards> guards, std::string scope)
      : graph_(graph),
        b_(builder),
        names_(std::move(names)),
        guards_(std::move(guards)),
        scope_(std::move(scope)) {}

  /// One that is no variable.
  Value parameter(const std::string& name, const Tensor& tensor);

  /// An initializer of the model's own graph, as its nodes read it. A variable of a narrow type is
  /// kept in F32.
  Value define(const std::string& name, const Tensor& tensor);
  /// Returns `next` of the value. If that is a variable's, it sees the updates so far, and the
  /// variable keeps the result.
  Value update(Value value, const std::function<Value(Value)>& next);
  /// Adds the outputs that replace the variables.
  void finish();

 private:
  Graph& graph_;
  Builder& b_;
  std::set<std::string> names_;
  std::shared_ptr<WeightGuards> guards_;
  std::string scope_;
  std::map<Value, Value> latest_;
};

}  // namespace salicon::frontend
