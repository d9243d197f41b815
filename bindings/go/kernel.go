package metalloid

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"unsafe"

	"metalloid/internal/native"
)

// A Kernel is one of a [Library], with its function constants set.
type Kernel struct {
	handle *handle[*pipeline]
	device *Device
}

// ThreadgroupMemory is the argument for a threadgroup pointer: its length in bytes.
type ThreadgroupMemory int

// Run runs the kernel, and waits for it. It takes one argument for each of the kernel's, in the order of its signature,
// leaving out built-in ones such as the thread's position. Each is one of these:
//
//   - A *[Buffer] or a *[Tensor].
//   - For a read-only argument, a value of up to 4 KiB, which is copied: a struct, a number, an array, a slice, or a
//     pointer to one of those. An int or a float64 is converted to the kernel's type, so a constant can be passed.
//   - A [ThreadgroupMemory].
//
// A struct must have the fields of the kernel's, in the same order, with the same types and at the same offsets. Names
// match whatever their case and underscores, and the tag `metal:"name"` gives another. Fields called _ are padding. A
// difference gives a [LayoutError].
//
// Nothing checks that a kernel keeps within its buffers. One that strays can end the process.
func (k *Kernel) Run(grid Grid, arguments ...any) error {
	r, err := orZero(k).handle.use("Kernel")
	if err != nil {
		return err
	}
	defer r.done()
	return r.object.run(k.device, grid, arguments)
}

// Close frees the kernel. A second Close does nothing.
func (k *Kernel) Close() error { return orZero(k).handle.close("Kernel") }

type pipeline struct {
	native.Pipeline
	name       string
	parameters []native.Argument
	// The set of each usage that passed its check.
	accepted sync.Map
}

// A usage is a Go type that was given for a parameter.
type usage struct {
	parameter *native.Argument
	goType    reflect.Type
	form      form
}

type form uint8

const (
	oneValue form = iota
	sliceElements
	bufferElements
)

func newPipeline(library native.Library, name string, constants Constants) (*pipeline, error) {
	values := make(map[string]any, len(constants))
	for key, value := range constants {
		if values[key] = numberOrList(value); values[key] == nil {
			return nil, newError(ErrArgument, "the constant '%s' is a %T, not a number or a slice of them", key, value)
		}
	}
	made, err := library.Pipeline(name, values)
	if err != nil {
		return nil, translate(err)
	}
	return &pipeline{Pipeline: made, name: name, parameters: made.Arguments()}, nil
}

func (p *pipeline) run(device *Device, grid Grid, arguments []any) error {
	nativeGrid, err := grid.resolve()
	if err != nil {
		return err
	}
	if len(arguments) != len(p.parameters) {
		var names []string
		for _, parameter := range p.parameters {
			names = append(names, parameter.Name)
		}
		return newError(ErrArgument, "kernel '%s' takes %d arguments (%s), but was given %d",
			p.name, len(names), strings.Join(names, ", "), len(arguments))
	}
	var held loans
	defer held.giveBack()
	bindings := make([]native.Binding, len(arguments))
	for i, argument := range arguments {
		if bindings[i], err = p.bind(&p.parameters[i], argument, &held); err != nil {
			return err
		}
	}
	return device.run(func(stream native.Stream) error { return stream.Dispatch(p.Pipeline, nativeGrid, bindings) })
}

func (p *pipeline) bind(parameter *native.Argument, argument any, held *loans) (binding native.Binding, err error) {
	binding.Argument = parameter
	length, isLength := argument.(ThreadgroupMemory)
	holder, isMemory := argument.(interface{ contents() contents })
	value := reflect.Indirect(reflect.ValueOf(argument))
	switch {
	case parameter.Threadgroup && !isLength:
		return binding, p.refuse(parameter, ErrArgument, "needs a ThreadgroupMemory, but was given a %T", argument)
	case isLength && !parameter.Threadgroup:
		return binding, p.refuse(parameter, ErrArgument, "is not threadgroup memory")
	case isLength && length < 0:
		return binding, p.refuse(parameter, ErrArgument, "was given a length of %d", length)
	case isLength:
		binding.Length = int(length)
	case isMemory && !value.IsValid():
		return binding, p.refuse(parameter, ErrClosed, "is a nil %T", argument)
	case isMemory:
		memory := holder.contents()
		if binding.Buffer, err = held.borrow(memory); err != nil {
			return binding, p.refuse(parameter, ErrClosed, "is a %s that is closed, or a zero value", memory.what)
		}
		if err = p.check(usage{parameter, memory.element, bufferElements}); err == nil {
			err = p.checkSize(parameter, memory.length*int(memory.element.Size()))
		}
	case !value.IsValid():
		return binding, p.refuse(parameter, ErrArgument, "is nil")
	case parameter.Writable:
		return binding, p.refuse(parameter, ErrArgument,
			"is writable, so it needs a *Buffer or a *Tensor, but was given a %T", argument)
	default:
		binding.Bytes, err = p.encode(parameter, value)
	}
	return binding, err
}

func (p *pipeline) refuse(parameter *native.Argument, kind error, format string, args ...any) error {
	return newError(kind, "argument '%s' of kernel '%s' %s", parameter.Name, p.name, fmt.Sprintf(format, args...))
}

// encode returns the bytes of an argument that is passed by value.
func (p *pipeline) encode(parameter *native.Argument, given reflect.Value) ([]byte, error) {
	want := &parameter.Type
	value, fits := convertConstant(given, want)
	if !fits {
		return nil, p.refuse(parameter, ErrArgument, "has type %s, which cannot hold %v", want.Name, given)
	}
	u := usageOf(parameter, value.Type())
	if err := p.check(u); err != nil {
		return nil, err
	}
	bytes := bytesOf(value)
	if missing := want.Size - len(bytes); missing > 0 && u.form == oneValue {
		// The fields all match, so this is the padding at the end.
		bytes = append(bytes, make([]byte, missing)...)
	}
	return bytes, p.checkSize(parameter, len(bytes))
}

// checkSize refuses a part of one element. An empty sequence is fine for a kernel that reads none of it.
func (p *pipeline) checkSize(parameter *native.Argument, bytes int) error {
	if want := &parameter.Type; bytes != 0 && bytes < want.Size {
		return p.refuse(parameter, ErrArgument, "needs %d bytes for one %s, but was given %d", want.Size, want.Name, bytes)
	}
	return nil
}

// usageOf says how a value is meant. An array is one value for a vector or the like, and otherwise stands for a slice.
func usageOf(parameter *native.Argument, t reflect.Type) usage {
	want := &parameter.Type
	if t.Kind() == reflect.Slice || (t.Kind() == reflect.Array && !parameter.Reference && depth(t) > want.Depth()) {
		return usage{parameter, t.Elem(), sliceElements}
	}
	return usage{parameter, t, oneValue}
}

func depth(t reflect.Type) int {
	if t.Kind() != reflect.Array {
		return 0
	}
	return 1 + depth(t.Elem())
}

func (p *pipeline) check(u usage) error {
	if _, ok := p.accepted.Load(u); ok {
		return nil
	}
	var fault *mismatch
	if u.form == oneValue {
		fault = checkValue(u.goType, &u.parameter.Type)
	} else {
		fault = checkElements(u.goType, &u.parameter.Type, u.form)
	}
	if fault != nil {
		return &LayoutError{Kernel: p.name, Argument: u.parameter.Name, Field: fault.field, problem: fault.problem}
	}
	p.accepted.Store(u, nil)
	return nil
}

// convertConstant gives an int or a float64, the types of Go's untyped constants, the type that the kernel wants. It
// leaves any other value as it is, and reports whether the value fits.
func convertConstant(value reflect.Value, want *native.Type) (reflect.Value, bool) {
	target := DType(want.DType).goType()
	isInt := value.Type() == reflect.TypeFor[int]()
	if want.Kind != native.Scalar || target == nil || (!isInt && value.Type() != reflect.TypeFor[float64]()) {
		return value, true
	}
	exact := value.Convert(reflect.TypeFor[float64]()).Float()
	rounded := func(result any) (reflect.Value, bool) {
		return reflect.ValueOf(result), math.IsInf(number(result).(float64), 0) == math.IsInf(exact, 0)
	}
	switch zero := reflect.Zero(target); {
	case DType(want.DType) == DTypeFloat16:
		return rounded(NewFloat16(float32(exact)))
	case DType(want.DType) == DTypeBFloat16:
		return rounded(NewBFloat16(float32(exact)))
	case zero.CanFloat():
		return rounded(value.Convert(target).Interface())
	case isInt && zero.CanInt():
		return value.Convert(target), !zero.OverflowInt(value.Int())
	case isInt && zero.CanUint():
		return value.Convert(target), value.Int() >= 0 && !zero.OverflowUint(uint64(value.Int()))
	}
	return value, true
}

// bytesOf is for types that passed checkPlain, and slices of them.
func bytesOf(value reflect.Value) []byte {
	if value.Kind() == reflect.Slice {
		return unsafe.Slice((*byte)(value.UnsafePointer()), value.Len()*int(value.Type().Elem().Size()))
	}
	copied := reflect.New(value.Type())
	copied.Elem().Set(value)
	return unsafe.Slice((*byte)(copied.UnsafePointer()), value.Type().Size())
}
