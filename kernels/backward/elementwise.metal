// The element-wise kernel, with the functions of derivatives.h. It has the macros of ../elementwise/elementwise.metal.

#include "derivatives.h"
// The functions must come before the kernel.
#include "../elementwise/elementwise.metal"
