//go:build cgo && (linux || darwin)

package native

// #include <stdlib.h>
// #include <metalloid.h>
import "C"

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
)

const Available = true

// check takes over what a call returned.
func check(failure *C.metalloid_error) error {
	if failure == nil {
		return nil
	}
	defer C.metalloid_error_release(failure)
	err := &Error{Status: Status(C.metalloid_error_status(failure))}
	err.Message = C.GoString(C.metalloid_error_message(failure))
	for {
		next := C.metalloid_error_diagnostic(failure, C.size_t(len(err.Diagnostics)))
		if next == nil {
			return err
		}
		err.Diagnostics = append(err.Diagnostics, toDiagnostic(next))
	}
}

func toDiagnostic(d *C.metalloid_diagnostic) Diagnostic {
	severity := "error"
	switch d.severity {
	case C.METALLOID_SEVERITY_NOTE:
		severity = "note"
	case C.METALLOID_SEVERITY_WARNING:
		severity = "warning"
	}
	return Diagnostic{severity, C.GoString(d.file), int(d.line), int(d.column), C.GoString(d.message)}
}

// collect converts each item of a C array.
func collect[From, To any](first *From, count C.size_t, convert func(From) To) []To {
	result := make([]To, count)
	for i, item := range unsafe.Slice(first, count) {
		result[i] = convert(item)
	}
	return result
}

// An arena holds the arguments of one call in C's memory, as cgo forbids Go pointers inside what it passes.
type arena struct {
	blocks []unsafe.Pointer
	// About an argument that C's types cannot carry.
	err error
}

func (a *arena) free() {
	for _, block := range a.blocks {
		C.free(block)
	}
}

func (a *arena) refuse(format string, args ...any) {
	a.err = &Error{Status: ArgumentError, Message: fmt.Sprintf(format, args...)}
}

// call makes the call, unless an argument was refused.
func (a *arena) call(function func() *C.metalloid_error) error {
	if a.err != nil {
		return a.err
	}
	return check(function())
}

// store copies items that have no Go pointers. The result is never nil.
func store[T any](a *arena, items ...T) *T {
	block := C.calloc(C.size_t(len(items)+1), C.size_t(unsafe.Sizeof(*new(T))))
	if block == nil {
		a.err = &Error{Status: OutOfMemoryError, Message: "the host is out of memory"}
		return nil
	}
	a.blocks = append(a.blocks, block)
	copy(unsafe.Slice((*T)(block), len(items)), items)
	return (*T)(block)
}

func (a *arena) text(text string) *C.char {
	if at := strings.IndexByte(text, 0); at >= 0 {
		a.refuse("a string has a zero byte at offset %d, after %q", at, text[max(0, at-40):at])
	}
	return (*C.char)(unsafe.Pointer(store(a, []byte(text)...)))
}

func (a *arena) texts(texts []string) (**C.char, C.size_t) {
	pointers := make([]*C.char, len(texts))
	for i, text := range texts {
		pointers[i] = a.text(text)
	}
	return store(a, pointers...), C.size_t(len(texts))
}

func (a *arena) int32(what string, value int) C.int32_t {
	if value < math.MinInt32 || value > math.MaxInt32 {
		a.refuse("%s is %d, which is out of range", what, value)
	}
	return C.int32_t(value)
}

func (a *arena) value(from any) (to C.metalloid_value) {
	switch from := from.(type) {
	case nil:
	case bool:
		to.kind = C.METALLOID_VALUE_BOOL
		if from {
			to.integer = 1
		}
	case int64:
		to.kind, to.integer = C.METALLOID_VALUE_INT, C.int64_t(from)
	case uint64:
		to.kind, to.integer = C.METALLOID_VALUE_UINT, C.int64_t(from)
	case float64:
		to.kind, to.real = C.METALLOID_VALUE_FLOAT, C.double(from)
	case string:
		to.kind, to.text = C.METALLOID_VALUE_TEXT, a.text(from)
	case DType:
		to.kind, to.dtype = C.METALLOID_VALUE_DTYPE, C.metalloid_dtype(from)
	case []int64:
		to.kind, to.integers, to.count = C.METALLOID_VALUE_INTS, (*C.int64_t)(store(a, from...)), C.size_t(len(from))
	case []float64:
		to.kind, to.reals, to.count = C.METALLOID_VALUE_FLOATS, (*C.double)(store(a, from...)), C.size_t(len(from))
	case *C.metalloid_tensor:
		to.kind, to.tensor = C.METALLOID_VALUE_TENSOR, from
	default:
		a.refuse("a %T cannot be passed", from)
	}
	return to
}

func (a *arena) namedValues(from map[string]any) (*C.metalloid_value, C.size_t) {
	var values []C.metalloid_value
	for name, each := range from {
		value := a.value(each)
		value.name = a.text(name)
		values = append(values, value)
	}
	return store(a, values...), C.size_t(len(values))
}
