// Package metalloid runs Metal Shading Language kernels, tensor ops and language models on an Apple GPU, an NVIDIA GPU
// or the CPU.
//
// [Best] or [Open] gives a [Device]. [Device.Compile] makes a [Library] of kernels, and [Library.Run] runs one on
// values and on a [Buffer] or several. [MatMul], [Embedding] and [Device.Op] work on a [Tensor]. [Device.LoadModel]
// gives a [Model], which generates tokens.
//
// Every method may be called from any goroutine. A call returns when its work is done, and reports its own failure and
// no other's. Calls of different goroutines run side by side, so the contents of a buffer need the same care as those
// of a slice.
//
// Close frees a value at once, or when the last call that uses it returns. Later uses give [ErrClosed], as do those of
// a nil or zero value. The garbage collector closes what is dropped, but it does not see how full a device is.
//
// The package links to libmetalloid through cgo. Without cgo it still builds, and its calls give [ErrUnavailable].
package metalloid
