"""A profile has each block's counts, as docs/simulator.md defines them."""

from ctypes import c_uint64

import numpy as np

from bench.floors.profile import profiling

# Block b makes 2b + 1 iterations, each of which loads twice.
LOOP = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry test(.param .u64 data) {
  .reg .b64 %p; .reg .b32 %i, %h; .reg .f32 %x, %y; .reg .pred %more;
  ld.param.u64 %p, [data];
  mov.u32 %i, %ctaid.x;
  mov.b32 %h, 0;
  add.s32 %i, %i, %i;
again:
  ld.global.f32 %x, [%p];
  ld.global.f32 %y, [%p+4];
  fma.rn.f32 %x, %x, %y, %y;
  ex2.approx.f32 %x, %x;
  add.f16x2 %h, %h, %h;
  sub.s32 %i, %i, 1;
  setp.ge.s32 %more, %i, 0;
  @%more bra again;
  ret;
}"""


def test_each_block_has_its_own_counts(hopper):
    data = c_uint64(hopper.upload(np.ones(2, np.float32)).pointer)
    with profiling() as launches:
        hopper.launch(LOOP, "test", (3, 1, 1), 64, 0, [data])
    (launch,) = launches
    assert (launch.blocks, launch.threads, launch.distinct_bytes_read) == (3, 64, 32)
    for kind, iterations in zip(launch.kinds, (1, 3, 5), strict=True):
        assert kind["busiest_warp_round_trips"] == iterations
        assert kind["busiest_warp_operations"] == kind["operations"] / 2 == 1 + 8 * iterations
        assert kind["wide_scalar_flops"] == 2 * 64 * iterations
        assert kind["special_function_operations"] == 64 * iterations
        assert kind["l2_bytes_read"] == 0
