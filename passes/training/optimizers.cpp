#include "passes/training/optimizers.h"

namespace salicon {
namespace {

double setting(const Update& u, const char* name) { return u.settings.at(name); }

Value root(const Update& u, Value value) { return u.b.map(Opcode::Sqrt, {value}); }
Value square(const Update& u, Value value) { return u.b.mul(value, value); }

Value decayedGradient(const Update& u) {
  const double decay = setting(u, "weight_decay");
  return decay == 0 ? u.gradient : u.b.add(u.gradient, u.b.mul(u.weight, decay));
}

Value descend(const Update& u, Value direction) {
  return u.b.sub(u.weight, u.b.mul(u.rate, direction));
}

Value average(const Update& u, std::string_view name, double decay, Value value) {
  return u.keep(name,
                [&](Value old) { return u.b.add(u.b.mul(old, decay), u.b.mul(value, 1 - decay)); });
}

Value withMomentum(const Update& u, Value direction) {
  const double momentum = setting(u, "momentum");
  if (momentum == 0) return direction;
  return u.keep("momentum_buffer",
                [&](Value old) { return u.b.add(u.b.mul(old, momentum), direction); });
}

Value sgd(const Update& u) { return descend(u, withMomentum(u, decayedGradient(u))); }

Value nesterov(const Update& u) {
  const Value g = decayedGradient(u);
  return descend(u, u.b.add(g, u.b.mul(withMomentum(u, g), setting(u, "momentum"))));
}

Value adagrad(const Update& u) {
  const Value g = decayedGradient(u);
  const Value sum = u.keep("sum", [&](Value old) { return u.b.add(old, square(u, g)); });
  const Value size = root(u, u.b.add(sum, setting(u, "initial_accumulator_value")));
  return descend(u, u.b.div(g, u.b.add(size, setting(u, "eps"))));
}

Value adadelta(const Update& u) {
  const Value g = decayedGradient(u);
  const double rho = setting(u, "rho");
  const auto size = [&](Value mean) { return root(u, u.b.add(mean, setting(u, "eps"))); };
  const Value squares = average(u, "square_avg", rho, square(u, g));
  Value delta = nullptr;
  u.keep("acc_delta", [&](Value old) {
    delta = u.b.mul(u.b.div(size(old), size(squares)), g);
    return u.b.add(u.b.mul(old, rho), u.b.mul(square(u, delta), 1 - rho));
  });
  return descend(u, delta);
}

Value rmsprop(const Update& u) {
  const Value g = decayedGradient(u);
  const Value squares = average(u, "square_avg", setting(u, "alpha"), square(u, g));
  return descend(u, withMomentum(u, u.b.div(g, u.b.add(root(u, squares), setting(u, "eps")))));
}

Value adamDirection(const Update& u, Value g) {
  const auto unbiased = [&](std::string_view name, double beta, Value value) {
    const Value share = u.b.sub(1.0, u.b.map(Opcode::Pow, beta, u.step));
    return u.b.mul(average(u, name, beta, value), u.b.cast(u.b.div(1.0, share), g->dtype()));
  };
  const Value mean = unbiased("exp_avg", setting(u, "beta1"), g);
  const Value squares = unbiased("exp_avg_sq", setting(u, "beta2"), square(u, g));
  return u.b.div(mean, u.b.add(root(u, squares), setting(u, "eps")));
}

Value adam(const Update& u) { return descend(u, adamDirection(u, decayedGradient(u))); }

Value adamw(const Update& u) {
  const Value direction = adamDirection(u, u.gradient);
  return descend(u, u.b.add(direction, u.b.mul(u.weight, setting(u, "weight_decay"))));
}

}  // namespace

const std::vector<Optimizer>& optimizers() {
  // clang-format off
  static const std::vector<Optimizer> kOptimizers = {
      {"sgd", {{"lr", 1e-3}, {"weight_decay", 0}, {"momentum", 0}}, sgd},
      {"nesterov", {{"lr", 1e-3}, {"weight_decay", 0}, {"momentum", 0.9}}, nesterov},
      {"adagrad", {{"lr", 1e-2}, {"weight_decay", 0}, {"eps", 1e-10},
                   {"initial_accumulator_value", 0}}, adagrad},
      {"adadelta", {{"lr", 1}, {"weight_decay", 0}, {"eps", 1e-6}, {"rho", 0.9}}, adadelta},
      {"rmsprop", {{"lr", 1e-2}, {"weight_decay", 0}, {"eps", 1e-8}, {"alpha", 0.99},
                   {"momentum", 0}}, rmsprop},
      {"adam", {{"lr", 1e-3}, {"weight_decay", 0}, {"eps", 1e-8}, {"beta1", 0.9},
                {"beta2", 0.999}}, adam},
      {"adamw", {{"lr", 1e-3}, {"weight_decay", 1e-2}, {"eps", 1e-8}, {"beta1", 0.9},
                 {"beta2", 0.999}}, adamw},
  };
  // clang-format on
  return kOptimizers;
}

}  // namespace salicon
