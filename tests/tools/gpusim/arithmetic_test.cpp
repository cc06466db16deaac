// The same C++, compiled by nvcc and by the host's compiler, must give the same numbers.
#include <limits>
#include <random>

#include "tests/tools/gpusim/harness.h"
#include "tests/tools/gpusim/kernels/formulas.h"

namespace salicon::gpusim {
namespace {

constexpr uint32_t kPairs = 4096;

/// Every pair of the edge cases, then pairs that `draw` gives.
template <typename T, typename Draw>
std::array<std::vector<T>, 2> operands(const std::vector<T>& edges, Draw draw) {
  std::mt19937_64 random(4);
  std::array<std::vector<T>, 2> pairs;
  for (size_t index = 0; index < kPairs; ++index) {
    const bool isEdge = index < edges.size() * edges.size();
    pairs[0].push_back(isEdge ? edges[index / edges.size()] : draw(random));
    pairs[1].push_back(isEdge ? edges[index % edges.size()] : draw(random));
  }
  return pairs;
}

template <typename T>
std::array<std::vector<T>, 2> floatOperands() {
  using Limits = std::numeric_limits<T>;
  // The large values take sin and cos through their slow path, with its table and local array.
  return operands<T>({0,
                      -0.0,
                      1,
                      -1,
                      0.5,
                      2.5,
                      -3,
                      65504,
                      65520,
                      2049,
                      0x1p-24,
                      0x1p-25,
                      0x3p-25,
                      1e6,
                      -3e20,
                      Limits::max(),
                      Limits::min(),
                      Limits::denorm_min(),
                      Limits::infinity(),
                      -Limits::infinity(),
                      Limits::quiet_NaN()},
                     [](std::mt19937_64& random) {
                       const T unit = std::uniform_real_distribution<T>(-1, 1)(random);
                       return std::ldexp(unit, static_cast<int>(random() % 26) - 17);
                     });
}

template <typename T>
bool agree(T got, T wanted, int lastPlaces) {
  if constexpr (std::is_floating_point_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(wanted)) return std::isnan(got);
    const T lastPlace = std::max(std::fabs(wanted) * Limits::epsilon(), Limits::denorm_min());
    if (std::isfinite(wanted)) return std::fabs(got - wanted) <= lastPlaces * lastPlace;
  }
  return got == wanted;
}

template <typename T>
void expectAgreement(const char* kernel, void (*formula)(T, T, T*),
                     const std::array<std::vector<T>, 2>& pairs, int lastPlaces = 0) {
  const DeviceArray out(std::vector<T>(kPairs * kResults));
  check(launch(loadKernel("arithmetic", kernel), {.grid = {kPairs / 64, 1, 1}, .block = {64, 1, 1}},
               DeviceArray(pairs[0]), DeviceArray(pairs[1]), out));
  const std::vector<T> results = out.read(kPairs * kResults);
  for (size_t pair = 0; pair < kPairs; ++pair) {
    std::array<T, kResults> wanted{};
    formula(pairs[0][pair], pairs[1][pair], wanted.data());
    for (size_t index = 0; index < kResults; ++index) {
      const T got = results[pair * kResults + index];
      ASSERT_TRUE(agree(got, wanted[index], lastPlaces))
          << kernel << " result " << index << " of " << +pairs[0][pair] << " and "
          << +pairs[1][pair] << " is " << +got << ", not " << +wanted[index];
    }
  }
}

template <typename T>
void expectIntegersAgree(const char* kernel) {
  using Limits = std::numeric_limits<T>;
  const auto draw = [](std::mt19937_64& random) {
    const auto bits = static_cast<T>(random());
    return static_cast<T>(bits >> random() % (8 * sizeof(T)));
  };
  expectAgreement<T>(
      kernel, integerOperations,
      operands<T>({0, 1, 2, static_cast<T>(-1), Limits::min(), Limits::max()}, draw));
}

using Arithmetic = Simulator;

TEST_F(Arithmetic, FloatFunctionsAreWithinFourLastPlacesOfTheHosts) {
  expectAgreement<float>("floatMath", mathFunctions, floatOperands<float>(), 4);
}

TEST_F(Arithmetic, DoubleFunctionsAreWithinFourLastPlacesOfTheHosts) {
  expectAgreement<double>("doubleMath", mathFunctions, floatOperands<double>(), 4);
}

TEST_F(Arithmetic, SixteenBitFloatsRoundAsNvidiasHostCodeDoes) {
  expectAgreement<float>("halves", halfOperations, floatOperands<float>());
}

TEST_F(Arithmetic, IntegersOfEveryWidthMatchTheHosts) {
  expectIntegersAgree<int8_t>("int8");
  expectIntegersAgree<uint8_t>("uint8");
  expectIntegersAgree<int16_t>("int16");
  expectIntegersAgree<uint16_t>("uint16");
  expectIntegersAgree<int32_t>("int32");
  expectIntegersAgree<uint32_t>("uint32");
  expectIntegersAgree<int64_t>("int64");
  expectIntegersAgree<uint64_t>("uint64");
}

}  // namespace
}  // namespace salicon::gpusim
