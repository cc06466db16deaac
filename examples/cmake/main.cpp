// One model prepares an image, and another names the digit in it.
#include <array>
#include <iostream>
#include <salicon/salicon.hpp>
#include <vector>

#include "digits.h"
#include "scale.h"
#include "seven.h"

int main() try {
  salicon::Context scale{salicon::Model(scale_interface())};
  std::vector<float> pixels(64);
  std::array outputs{salicon::output(pixels)};
  scale.run(std::array{salicon::input(kSeven, {64})}, outputs);

  const salicon::Context digits{salicon::Model(digits_interface())};
  std::array<float, 10> chances{};
  digits.check(digits_infer(digits.get(), pixels.data(), chances.data()));
  std::cout << "the digit is " << std::ranges::max_element(chances) - chances.begin()
            << ", and the darkest pixel " << std::ranges::max(pixels) << '\n';
} catch (const salicon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
