#include "ops/builtin_ops.h"

namespace metalloid::ops {

// Each is defined in its family's folder.
// elementwise/
void add_elementwise_ops(Definitions& ops);

// reduce/
void add_reduction_ops(Definitions& ops);
void add_cumsum_op(Definitions& ops);
void add_sort_ops(Definitions& ops);

// norm/
void add_axis_norm_ops(Definitions& ops);
void add_channel_norm_ops(Definitions& ops);

// pool/
void add_pool_ops(Definitions& ops);
void add_roi_ops(Definitions& ops);

// layout/
void add_rearranging_ops(Definitions& ops);
void add_joining_ops(Definitions& ops);
void add_padding_ops(Definitions& ops);
void add_gathering_ops(Definitions& ops);
void add_scattering_ops(Definitions& ops);

// quantize/
void add_quantizing_ops(Definitions& ops);
void add_quantized_matmul_op(Definitions& ops);

// matmul/
void add_matmul_ops(Definitions& ops);

// conv/
void add_conv_ops(Definitions& ops);

// attention/
void add_attention_ops(Definitions& ops);
void add_rope_op(Definitions& ops);

// linalg/
void add_svd_ops(Definitions& ops);

// backward/
void add_elementwise_backward_ops(Definitions& ops);
void add_pool_backward_ops(Definitions& ops);
void add_roi_backward_ops(Definitions& ops);

Definitions builtin_ops() {
  Definitions ops;
  add_elementwise_ops(ops);
  add_reduction_ops(ops);
  add_cumsum_op(ops);
  add_sort_ops(ops);
  add_axis_norm_ops(ops);
  add_channel_norm_ops(ops);
  add_pool_ops(ops);
  add_roi_ops(ops);
  add_rearranging_ops(ops);
  add_joining_ops(ops);
  add_padding_ops(ops);
  add_gathering_ops(ops);
  add_scattering_ops(ops);
  add_quantizing_ops(ops);
  add_quantized_matmul_op(ops);
  add_matmul_ops(ops);
  add_conv_ops(ops);
  add_attention_ops(ops);
  add_rope_op(ops);
  add_svd_ops(ops);
  add_elementwise_backward_ops(ops);
  add_pool_backward_ops(ops);
  add_roi_backward_ops(ops);

  return ops;
}

}  // namespace metalloid::ops
