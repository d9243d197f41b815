package metalloid

import (
	"slices"
	"sync"

	"metalloid/internal/native"
)

// A MathMode is one of Metal's.
type MathMode uint8

// The math modes, in the order of the C API's.
const (
	MathSafe MathMode = iota
	MathRelaxed
	MathFast
)

// A Dialect is the language that the compiler accepts.
type Dialect uint8

// The dialects, in the order of the C API's.
const (
	// DialectPortable refuses what Apple's compiler refuses.
	DialectPortable Dialect = iota
	// DialectNative also allows double, inline PTX and the device's own limits.
	DialectNative
)

// CompileOptions are those of [Device.Compile]. The zero value has the defaults.
type CompileOptions struct {
	// Path is the source's name in messages. #include "..." looks in its folder first.
	Path        string
	IncludeDirs []string
	// Defines are macros, as -DNAME=VALUE defines them.
	Defines map[string]string
	Math    MathMode
	Dialect Dialect
	// Debug makes assert live.
	Debug bool
}

// Constants are function constants, by name or by their index in decimal. Each is a bool or a number, or for a vector
// an array or a slice of those.
type Constants map[string]any

// A Library is compiled source, whose kernels are run by name.
type Library struct {
	handle   *handle[*library]
	device   *Device
	names    []string
	warnings []Diagnostic
}

// library is the native object, with the kernels that Ensure has made of it.
type library struct {
	native native.Library
	// From a name to its *pipeline.
	ensured sync.Map
	// Goroutines that want a new kernel wait here, where they need no thread.
	adding sync.Mutex
}

func (l *library) Release() {
	for _, each := range l.ensured.Range {
		each.(*pipeline).Release()
	}
	l.native.Release()
}

func (l *library) ensure(name string) (*pipeline, error) {
	if known, ok := l.ensured.Load(name); ok {
		return known.(*pipeline), nil
	}
	l.adding.Lock()
	defer l.adding.Unlock()
	if known, ok := l.ensured.Load(name); ok {
		return known.(*pipeline), nil
	}
	made, err := newPipeline(l.native, name, nil)
	if err == nil {
		l.ensured.Store(name, made)
	}
	return made, err
}

// Compile parses Metal Shading Language source. A fault in it gives a [CompileError]. The options may be nil.
func (d *Device) Compile(source string, options *CompileOptions) (*Library, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	o := orZero(options)
	return d.adoptLibrary(d.native.Compile(source, native.CompileOptions{
		Path: o.Path, IncludeDirs: o.IncludeDirs, Defines: o.Defines,
		Math: int(o.Math), Dialect: int(o.Dialect), Debug: o.Debug,
	}))
}

// LoadLibrary opens a library file that "metalloid compile" wrote, or on Metal a .metallib.
func (d *Device) LoadLibrary(path string) (*Library, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	return d.adoptLibrary(d.native.LoadLibrary(path))
}

func (d *Device) adoptLibrary(compiled native.Library, err error) (*Library, error) {
	if err != nil {
		return nil, translate(err)
	}
	names, warnings := compiled.KernelNames(), diagnostics(compiled.Warnings())
	return &Library{newHandle(&library{native: compiled}), d, names, warnings}, nil
}

// Device returns the one that the library was compiled for.
func (l *Library) Device() *Device { return orZero(l).device }

// KernelNames returns them in the order of the source.
func (l *Library) KernelNames() []string { return slices.Clone(orZero(l).names) }

// Warnings returns those of the compiler.
func (l *Library) Warnings() []Diagnostic { return slices.Clone(orZero(l).warnings) }

// Ensure prepares a kernel before its first Run, and so reports a wrong name or a fault in it early. Its machine code
// depends on the grid, so that Run still generates it, or reads it from the cache on disk.
func (l *Library) Ensure(name string) error {
	r, err := orZero(l).handle.use("Library")
	if err != nil {
		return err
	}
	defer r.done()
	_, err = r.object.ensure(name)
	return err
}

// Run runs a kernel by its name, and waits for it. The arguments are those of [Kernel.Run].
func (l *Library) Run(name string, grid Grid, arguments ...any) error {
	r, err := orZero(l).handle.use("Library")
	if err != nil {
		return err
	}
	defer r.done()
	kernel, err := r.object.ensure(name)
	if err != nil {
		return err
	}
	return kernel.run(l.device, grid, arguments)
}

// Kernel returns one kernel with its function constants set. It stays usable after the library is closed.
func (l *Library) Kernel(name string, constants Constants) (*Kernel, error) {
	r, err := orZero(l).handle.use("Library")
	if err != nil {
		return nil, err
	}
	defer r.done()
	made, err := newPipeline(r.object.native, name, constants)
	if err != nil {
		return nil, err
	}
	return &Kernel{newHandle(made), l.device}, nil
}

// Close frees the library. A second Close does nothing.
func (l *Library) Close() error { return orZero(l).handle.close("Library") }
