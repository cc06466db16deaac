#pragma once

#include <string_view>

namespace salicon::gpusim {

/// The PTX that a GPU of `architecture` would run from a module image. That is either PTX text or
/// an uncompressed fatbin, of whose entries the newest that is not too new is taken.
std::string_view findPtx(const void* image, int architecture);

}  // namespace salicon::gpusim
