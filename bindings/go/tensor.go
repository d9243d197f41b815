package metalloid

import (
	"math"
	"reflect"
	"slices"

	"metalloid/internal/native"
)

// A Tensor is an array of any number of axes in a device's memory, in row-major order. Ops take and return tensors, and
// a kernel takes one as it does a [Buffer].
type Tensor struct {
	memory *handle[native.Buffer]
	device *Device
	dtype  DType
	shape  []int
}

// TensorFrom returns a tensor with a copy of the values. With no shape, it has one axis.
func TensorFrom[T Element](device *Device, values []T, shape ...int) (*Tensor, error) {
	buffer, err := BufferFrom(device, values)
	if err != nil {
		return nil, err
	}
	defer buffer.Close()
	return AsTensor(buffer, shape...)
}

// AsTensor returns a tensor that shares the buffer's memory, until both are closed. With no shape, it has one axis.
func AsTensor[T Element](buffer *Buffer[T], shape ...int) (*Tensor, error) {
	flat := Tensor{orZero(buffer).memory, buffer.Device(), dtypeOf(reflect.TypeFor[T]()), []int{buffer.Len()}}
	if len(shape) == 0 {
		shape = flat.shape
	}
	return flat.view(buffer.contents(), shape)
}

// Values returns a copy of the tensor's elements, which must be of type T.
func Values[T Element](tensor *Tensor) ([]T, error) {
	if wanted := dtypeOf(reflect.TypeFor[T]()); tensor.DType() != 0 && tensor.DType() != wanted {
		return nil, newError(ErrArgument, "the Tensor holds %v, not %v", tensor.DType(), wanted)
	}
	return readAll[T](tensor.Device(), tensor.contents())
}

// Shape returns the extent of each axis.
func (t *Tensor) Shape() []int { return slices.Clone(orZero(t).shape) }

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return orZero(t).dtype }

// Device returns the one that has the memory.
func (t *Tensor) Device() *Device { return orZero(t).device }

// Len returns the number of elements.
func (t *Tensor) Len() int {
	if t.DType() == 0 {
		return 0
	}
	return count(t.shape)
}

// Reshape returns a tensor that shares this one's memory, until both are closed. One extent may be -1.
func (t *Tensor) Reshape(shape ...int) (*Tensor, error) { return t.view(t.contents(), shape) }

// Close frees the tensor. A second Close does nothing.
func (t *Tensor) Close() error { return orZero(t).memory.close("Tensor") }

func (t *Tensor) view(of contents, shape []int) (*Tensor, error) {
	memory, err := of.share(0, of.length)
	if err != nil {
		return nil, err
	}
	view := &Tensor{memory, t.device, t.dtype, slices.Clone(shape)}
	if axis := slices.Index(shape, -1); axis >= 0 {
		view.shape[axis] = 1
		view.shape[axis] = t.Len() / max(count(view.shape), 1)
	}
	if count(view.shape) != t.Len() {
		view.Close()
		return nil, newError(ErrArgument, "the shape %v does not have %d elements", shape, t.Len())
	}
	return view, nil
}

func (t *Tensor) contents() contents {
	return contents{orZero(t).memory, t.DType().goType(), t.Len(), "Tensor"}
}

// count returns the product of the extents, or -1 if one is negative or the product overflows.
func count(shape []int) int {
	product := 1
	for _, extent := range shape {
		if extent < 0 || (extent != 0 && product > math.MaxInt/extent) {
			return -1
		}
		product *= extent
	}
	return product
}

// adoptArrays takes over the results of a call, or frees them if it failed.
func (d *Device) adoptArrays(arrays []native.Array, err error) ([]*Tensor, error) {
	tensors := make([]*Tensor, len(arrays))
	for i, array := range arrays {
		tensors[i] = &Tensor{newHandle(array.Buffer), d, DType(array.DType), array.Shape}
		if err == nil && !tensors[i].dtype.valid() {
			err = newError(ErrArgument, "result %d has a type that this version of the Go package does not know", i)
		}
	}
	if err != nil {
		for _, tensor := range tensors {
			tensor.Close()
		}
		return nil, err
	}
	return tensors, nil
}
