package metalloid

import (
	"math"
	"reflect"
	"unsafe"

	"metalloid/internal/native"
)

// A Buffer is an array in a device's memory. T is an [Element], or an array or a struct of those.
type Buffer[T any] struct {
	memory *handle[native.Buffer]
	device *Device
	length int
}

// NewBuffer returns a buffer of zeros.
func NewBuffer[T any](device *Device, length int) (*Buffer[T], error) {
	return newBuffer[T](device, length, native.Stream.Zero)
}

// BufferFrom returns a buffer with a copy of the values.
func BufferFrom[T any](device *Device, values []T) (*Buffer[T], error) {
	return newBuffer[T](device, len(values), func(stream native.Stream, memory native.Buffer) error {
		return stream.Write(memory, asBytes(values))
	})
}

func newBuffer[T any](device *Device, length int, fill func(native.Stream, native.Buffer) error) (*Buffer[T], error) {
	if err := device.check(); err != nil {
		return nil, err
	}
	element := reflect.TypeFor[T]()
	if fault := checkPlain(element, ""); fault != nil {
		return nil, newError(ErrArgument, "a Buffer cannot hold %v: %s", element, fault.problem)
	}
	size := int(element.Size())
	if length < 0 || length > math.MaxInt/max(size, 1) {
		return nil, newError(ErrArgument, "a Buffer cannot hold %d elements of %v", length, element)
	}
	memory, err := device.native.Allocate(length * size)
	if err != nil {
		return nil, translate(err)
	}
	if err := device.run(func(stream native.Stream) error { return fill(stream, memory) }); err != nil {
		memory.Release()
		return nil, err
	}
	return &Buffer[T]{newHandle(memory), device, length}, nil
}

// Len returns the number of elements.
func (b *Buffer[T]) Len() int { return orZero(b).length }

// Device returns the one that has the memory.
func (b *Buffer[T]) Device() *Device { return orZero(b).device }

// Read returns a copy of the elements.
func (b *Buffer[T]) Read() ([]T, error) { return readAll[T](b.Device(), b.contents()) }

// ReadInto copies the first len(values) elements to values.
func (b *Buffer[T]) ReadInto(values []T) error {
	return b.transfer(values, func(stream native.Stream, memory native.Buffer) error {
		return stream.Read(asBytes(values), memory)
	})
}

// Write overwrites the first len(values) elements.
func (b *Buffer[T]) Write(values []T) error {
	return b.transfer(values, func(stream native.Stream, memory native.Buffer) error {
		return stream.Write(memory, asBytes(values))
	})
}

func (b *Buffer[T]) transfer(values []T, work func(native.Stream, native.Buffer) error) error {
	memory, err := b.contents().use()
	if err != nil {
		return err
	}
	defer memory.done()
	if len(values) > b.length {
		return newError(ErrArgument, "the slice has %d elements, but the Buffer only %d", len(values), b.length)
	}
	return b.device.run(func(stream native.Stream) error { return work(stream, memory.object) })
}

// Slice returns the elements from start up to end. The two buffers share their memory until both are closed.
func (b *Buffer[T]) Slice(start, end int) (*Buffer[T], error) {
	memory, err := b.contents().share(start, end)
	if err != nil {
		return nil, err
	}
	return &Buffer[T]{memory, b.device, end - start}, nil
}

// Close frees the buffer. A second Close does nothing.
func (b *Buffer[T]) Close() error { return orZero(b).memory.close("Buffer") }

func (b *Buffer[T]) contents() contents {
	return contents{orZero(b).memory, reflect.TypeFor[T](), b.Len(), "Buffer"}
}

// contents is what a Buffer and a Tensor have in common.
type contents struct {
	memory  *handle[native.Buffer]
	element reflect.Type
	length  int
	what    string
}

func (c contents) use() (*resource[native.Buffer], error) { return c.memory.use(c.what) }

// share returns a new owner of some of the elements.
func (c contents) share(start, end int) (*handle[native.Buffer], error) {
	memory, err := c.use()
	if err != nil {
		return nil, err
	}
	defer memory.done()
	if start < 0 || start > end || end > c.length {
		return nil, newError(ErrIndex, "[%d:%d] is not a range of a %s of %d elements", start, end, c.what, c.length)
	}
	size := int(c.element.Size())
	part, err := memory.object.Slice(start*size, (end-start)*size)
	if err != nil {
		return nil, translate(err)
	}
	return newHandle(part), nil
}

func readAll[T any](device *Device, from contents) ([]T, error) {
	memory, err := from.use()
	if err != nil {
		return nil, err
	}
	defer memory.done()
	values := make([]T, from.length)
	err = device.run(func(stream native.Stream) error { return stream.Read(asBytes(values), memory.object) })
	if err != nil {
		return nil, err
	}
	return values, nil
}

// asBytes is for types that passed checkPlain.
func asBytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(reflect.TypeFor[T]().Size()))
}
