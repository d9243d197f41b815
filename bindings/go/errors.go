package metalloid

import (
	"errors"
	"fmt"

	"metalloid/internal/native"
)

// The kinds of error, for [errors.Is].
var (
	// ErrArgument is the caller's mistake.
	ErrArgument = errors.New("metalloid: bad argument")
	// ErrIndex is an axis or an index out of range. It is also an ErrArgument.
	ErrIndex = newError(ErrArgument, "index out of range")
	// ErrClosed is the use of a value that is closed, nil or zero. It is also an ErrArgument.
	ErrClosed = newError(ErrArgument, "use of a closed value")
	// ErrFile is a model's file that cannot be read. It is also an ErrArgument.
	ErrFile = newError(ErrArgument, "a file cannot be read")
	// ErrCompile is a fault in a kernel's source. See [CompileError].
	ErrCompile = errors.New("metalloid: the source does not compile")
	// ErrAssertion is a kernel's failed assert. The device is still usable.
	ErrAssertion = errors.New("metalloid: a kernel failed an assertion")
	// ErrDevice is a failure of the device or its driver. After a kernel faults, a GPU is lost until the process ends.
	ErrDevice = errors.New("metalloid: the device failed")
	// ErrOutOfMemory is a full device, which is still usable. It is also an ErrDevice.
	ErrOutOfMemory = newError(ErrDevice, "out of device memory")
	// ErrInternal is a bug in Metalloid.
	ErrInternal = errors.New("metalloid: internal error")
	// ErrUnavailable is the result of every call in a program that was built without the library.
	ErrUnavailable = errors.New("metalloid: this program was built without cgo, or for a system other than Linux " +
		"and macOS; build it with CGO_ENABLED=1 and a C compiler")
)

// A CompileError has the compiler's messages. It is an [ErrCompile].
type CompileError struct {
	Diagnostics []Diagnostic
	message     string
}

func (e *CompileError) Error() string { return "metalloid: " + e.message }
func (e *CompileError) Unwrap() error { return ErrCompile }

// A Diagnostic is one message of the compiler.
type Diagnostic struct {
	// Severity is "error", "warning" or "note".
	Severity string
	File     string
	// Line and Column count from 1. They are 0 if the message has no place.
	Line, Column int
	Message      string
}

func (d Diagnostic) String() string {
	return fmt.Sprintf("%s:%d:%d: %s: %s", d.File, d.Line, d.Column, d.Severity, d.Message)
}

// A LayoutError says how a Go type differs from that of a kernel's argument. It is an [ErrArgument].
type LayoutError struct {
	Kernel, Argument string
	// Field is the path to the Go field, such as "Light.Color". A missing field has the kernel's name for it. The path
	// is empty if the whole value is of the wrong type.
	Field   string
	problem string
}

func (e *LayoutError) Error() string {
	return fmt.Sprintf("metalloid: argument '%s' of kernel '%s': %s", e.Argument, e.Kernel, e.problem)
}
func (e *LayoutError) Unwrap() error { return ErrArgument }

type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return "metalloid: " + e.message }
func (e *kindError) Unwrap() error { return e.kind }

func newError(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

var kinds = map[native.Status]error{
	native.ArgumentError:    ErrArgument,
	native.IndexError:       ErrIndex,
	native.FileError:        ErrFile,
	native.AssertionError:   ErrAssertion,
	native.DeviceError:      ErrDevice,
	native.OutOfMemoryError: ErrOutOfMemory,
	native.InternalError:    ErrInternal,
}

// translate gives the library's errors their public form, and passes on any other.
func translate(err error) error {
	failure, ok := err.(*native.Error)
	switch {
	case !ok:
		return err
	case failure.Status == native.Unavailable:
		return ErrUnavailable
	case failure.Status == native.CompileError:
		return &CompileError{diagnostics(failure.Diagnostics), failure.Message}
	}
	return &kindError{kinds[failure.Status], failure.Message}
}

func diagnostics(from []native.Diagnostic) []Diagnostic {
	var result []Diagnostic
	for _, each := range from {
		result = append(result, Diagnostic(each))
	}
	return result
}

// notOpen is the error for a nil or zero value. Without the library every value is one, so that is the cause to name.
func notOpen(what string) error {
	if !native.Available {
		return ErrUnavailable
	}
	return newError(ErrClosed, "the %s is nil or a zero value", what)
}
