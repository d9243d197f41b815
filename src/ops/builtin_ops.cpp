#include "ops/builtin_ops.h"

namespace metalloid::ops {

// Each is defined in its family's folder.
// elementwise/
void add_elementwise_ops(Definitions& ops);

// reduce/

// norm/

// pool/

// layout/

// quantize/

// matmul/

// conv/

// linalg/
void add_svd_ops(Definitions& ops);

// backward/

Definitions builtin_ops() {
  Definitions ops;
  // elementwise/
  add_elementwise_ops(ops);

  // reduce/

  // norm/

  // pool/

  // layout/

  // quantize/

  // matmul/

  // conv/

  // linalg/
  add_svd_ops(ops);

  // backward/

  return ops;
}

}  // namespace metalloid::ops
