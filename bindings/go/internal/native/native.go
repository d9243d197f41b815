// Package native is the C API in Go's types. Its interfaces are implemented only where cgo is, so the package above is
// written once for both kinds of build.
//
// Nothing here checks that an object is still open. No Go pointer outlives a call.
package native

import "time"

// An Object must be released once, after its last use.
type Object interface{ Release() }

// A Status is a metalloid_status.
type Status int

const (
	Unavailable Status = iota - 1
	_
	ArgumentError
	IndexError
	CompileError
	DeviceError
	OutOfMemoryError
	AssertionError
	InternalError
	OtherError
	FileError
)

type Error struct {
	Status      Status
	Message     string
	Diagnostics []Diagnostic
}

func (e *Error) Error() string { return e.Message }

type Diagnostic struct {
	Severity, File string
	Line, Column   int
	Message        string
}

// A DType is a metalloid_dtype.
type DType int

type Device interface {
	Object
	Info() DeviceInfo
	MemoryInUse() (int64, error)
	Allocate(bytes int) (Buffer, error)
	NewStream() (Stream, error)
	Compile(source string, options CompileOptions) (Library, error)
	LoadLibrary(path string) (Library, error)
	LoadModel(folder string, dtype DType, bits, groupSize int) (Model, error)
}

type DeviceInfo struct {
	ID, Backend, Name, Architecture string
	ComputeUnits                    int
	Memory                          int64
}

type Buffer interface {
	Object
	Slice(offset, size int) (Buffer, error)
}

// An Array is a row-major tensor that fills its buffer. Unlike the C API's tensors, it belongs to no stream.
type Array struct {
	Buffer Buffer
	DType  DType
	Shape  []int
}

type Stream interface {
	Object
	Write(to Buffer, from []byte) error
	Read(to []byte, from Buffer) error
	Zero(to Buffer) error
	Dispatch(pipeline Pipeline, grid Grid, bindings []Binding) error
	// An input is an Array, a number or nil. An attribute is a number, a string, a DType or an []int64. A number is a
	// bool, an int64, a uint64 or a float64.
	Op(name string, inputs []any, attributes map[string]any) ([]Array, error)
	Synchronize() error
}

type CompileOptions struct {
	Path          string
	IncludeDirs   []string
	Defines       map[string]string
	Math, Dialect int
	Debug         bool
}

type Library interface {
	Object
	KernelNames() []string
	Warnings() []Diagnostic
	// A constant is a number, an []int64 or a []float64.
	Pipeline(name string, constants map[string]any) (Pipeline, error)
}

type Pipeline interface {
	Object
	Arguments() []Argument
}

type Argument struct {
	Name                             string
	Index                            int
	Threadgroup, Writable, Reference bool
	Type                             Type
}

// A Kind is a metalloid_type_kind.
type Kind int

const (
	Opaque Kind = iota
	Scalar
	Vector
	Matrix
	FixedArray
	Struct
)

// A Type is a metalloid_type_info.
type Type struct {
	Kind        Kind
	DType       DType
	Name        string
	Size, Count int
	Members     []Type
	Field       string
	Offset      int
}

// Leaf returns what is inside any arrays and matrices.
func (t *Type) Leaf() *Type {
	if t.Kind == Matrix || t.Kind == FixedArray {
		return t.Members[0].Leaf()
	}
	return t
}

// Depth returns the number of subscripts that lead to a scalar or a struct.
func (t *Type) Depth() int {
	switch t.Kind {
	case Vector:
		return 1
	case Matrix, FixedArray:
		return 1 + t.Members[0].Depth()
	}
	return 0
}

type Grid struct {
	Extents [3]uint32
	// All zeros let the library pick.
	Threadgroup  [3]uint32
	CountsGroups bool
}

// A Binding has a Length for threadgroup memory, and otherwise a Buffer or else Bytes.
type Binding struct {
	Argument *Argument
	Length   int
	Buffer   Buffer
	Bytes    []byte
}

type Model interface {
	Object
	Info() ModelInfo
	Logits(tokens []int32) (Array, error)
	Start(requests []Request, cache Cache) (Generation, error)
}

type ModelInfo struct {
	Architecture              string
	DType                     DType
	Bits, Vocabulary, Context int
	StopTokens                []int32
	WeightBytes               int64
}

type Cache interface{ Object }

type Request struct {
	Prompt      []int32
	MaxTokens   int
	Temperature float32
	TopK        int
	TopP        float32
	Seed        uint64
	StopTokens  []int32
}

type Output struct {
	Sequence int
	Token    int32
}

type Generation interface {
	Object
	// Next reports false at the end.
	Next() (Output, bool, error)
	CancelAll()
	Cancel(sequence int) error
	// Finish returns a metalloid_llm_finish.
	Finish(sequence int) (int, error)
	Statistics() (Statistics, error)
}

type Statistics struct {
	PromptTokens, ReusedTokens, GeneratedTokens int
	PromptTime, DecodeTime                      time.Duration
}
