package metalloid

import (
	"fmt"
	"reflect"
)

// A DType is the type of a tensor's elements. The zero value is none.
type DType uint8

// The element types, in the order of the C API's.
const (
	DTypeBool DType = iota + 1
	DTypeInt8
	DTypeUint8
	DTypeInt16
	DTypeUint16
	DTypeInt32
	DTypeUint32
	DTypeInt64
	DTypeUint64
	DTypeFloat16
	DTypeBFloat16
	DTypeFloat32
	DTypeFloat64
	DTypeComplex64
)

// Element is any Go type that has a [DType].
type Element interface {
	~bool | ~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 |
		Float16 | BFloat16 | ~float32 | ~float64 | ~complex64
}

var dtypes = [...]struct {
	name   string
	goType reflect.Type
}{
	DTypeBool:      {"bool", reflect.TypeFor[bool]()},
	DTypeInt8:      {"int8", reflect.TypeFor[int8]()},
	DTypeUint8:     {"uint8", reflect.TypeFor[uint8]()},
	DTypeInt16:     {"int16", reflect.TypeFor[int16]()},
	DTypeUint16:    {"uint16", reflect.TypeFor[uint16]()},
	DTypeInt32:     {"int32", reflect.TypeFor[int32]()},
	DTypeUint32:    {"uint32", reflect.TypeFor[uint32]()},
	DTypeInt64:     {"int64", reflect.TypeFor[int64]()},
	DTypeUint64:    {"uint64", reflect.TypeFor[uint64]()},
	DTypeFloat16:   {"float16", reflect.TypeFor[Float16]()},
	DTypeBFloat16:  {"bfloat16", reflect.TypeFor[BFloat16]()},
	DTypeFloat32:   {"float32", reflect.TypeFor[float32]()},
	DTypeFloat64:   {"float64", reflect.TypeFor[float64]()},
	DTypeComplex64: {"complex64", reflect.TypeFor[complex64]()},
}

// String returns NumPy's name for the type, such as "float32".
func (d DType) String() string {
	if !d.valid() {
		return fmt.Sprintf("DType(%d)", uint8(d))
	}
	return dtypes[d].name
}

func (d DType) valid() bool { return d != 0 && int(d) < len(dtypes) }

// goType is nil for a type of a later library than this package knows.
func (d DType) goType() reflect.Type {
	if !d.valid() {
		return nil
	}
	return dtypes[d].goType
}

// dtypeOf returns 0 for a type that is no [Element].
func dtypeOf(t reflect.Type) DType {
	for d := DTypeBool; d.valid(); d++ {
		if known := d.goType(); t == known || (t.Kind() == known.Kind() && t.Kind() != reflect.Struct) {
			return d
		}
	}
	return 0
}
