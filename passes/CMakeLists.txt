salicon_library(salicon_passes
  assign_buffers.cpp fold_channel_scales.cpp fold_constants.cpp fuse.cpp inline_composites.cpp
  layouts.cpp pack_operands.cpp pipeline.cpp place_buffers.cpp precision.cpp select_schedules.cpp
  separate_outputs.cpp simplify.cpp)
target_link_libraries(salicon_passes PUBLIC salicon_ir)
