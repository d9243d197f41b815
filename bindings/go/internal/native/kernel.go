//go:build cgo && (linux || darwin)

package native

// #include <metalloid.h>
import "C"

import (
	"cmp"
	"strings"
	"unsafe"
)

type library struct {
	c    *C.metalloid_library
	info *C.metalloid_library_info
}

func (d device) Compile(source string, options CompileOptions) (Library, error) {
	var a arena
	defer a.free()
	var defines []string
	for name, value := range options.Defines {
		if strings.Contains(name, "=") {
			a.refuse("%q is not a macro's name", name)
		}
		defines = append(defines, name+"="+value)
	}
	o := C.metalloid_compile_options{
		struct_size: C.sizeof_metalloid_compile_options,
		math:        C.metalloid_math_mode(options.Math),
		dialect:     C.metalloid_dialect(options.Dialect),
		debug:       C.bool(options.Debug),
	}
	o.include_dirs, o.include_dir_count = a.texts(options.IncludeDirs)
	o.defines, o.define_count = a.texts(defines)
	text, path := a.text(source), a.text(cmp.Or(options.Path, "source.metal"))
	var c *C.metalloid_library
	err := a.call(func() *C.metalloid_error { return C.metalloid_library_compile(d.c, text, path, &o, &c) })
	return newLibrary(c, err)
}

func (d device) LoadLibrary(path string) (Library, error) {
	var a arena
	defer a.free()
	file := a.text(path)
	var c *C.metalloid_library
	err := a.call(func() *C.metalloid_error { return C.metalloid_library_load(d.c, file, &c) })
	return newLibrary(c, err)
}

func newLibrary(c *C.metalloid_library, err error) (Library, error) {
	var info *C.metalloid_library_info
	if err == nil {
		err = check(C.metalloid_library_get_info(c, &info))
	}
	if err != nil {
		C.metalloid_library_release(c)
		return nil, err
	}
	return library{c, info}, nil
}

func (l library) Release() { C.metalloid_library_release(l.c) }

func (l library) KernelNames() []string {
	return collect(l.info.kernel_names, l.info.kernel_count, func(name *C.char) string { return C.GoString(name) })
}

func (l library) Warnings() []Diagnostic {
	return collect(l.info.warnings, l.info.warning_count, toDiagnostic)
}

type pipeline struct {
	c    *C.metalloid_pipeline
	info *C.metalloid_pipeline_info
}

func (l library) Pipeline(name string, constants map[string]any) (Pipeline, error) {
	var a arena
	defer a.free()
	kernel := a.text(name)
	values, count := a.namedValues(constants)
	var p pipeline
	err := a.call(func() *C.metalloid_error { return C.metalloid_pipeline_create(l.c, kernel, values, count, &p.c) })
	if err != nil {
		return nil, err
	}
	if err := check(C.metalloid_pipeline_get_info(p.c, &p.info)); err != nil {
		p.Release()
		return nil, err
	}
	return p, nil
}

func (p pipeline) Release() { C.metalloid_pipeline_release(p.c) }

func (p pipeline) Arguments() []Argument {
	return collect(p.info.arguments, p.info.argument_count, func(a *C.metalloid_argument_info) Argument {
		return Argument{C.GoString(a.name), int(a.index), a.space == C.METALLOID_SPACE_THREADGROUP, bool(a.writable),
			bool(a.reference), toType(a._type)}
	})
}

func toType(t *C.metalloid_type_info) Type {
	return Type{Kind(t.kind), DType(t.dtype), C.GoString(t.name), int(t.size), int(t.count),
		collect(t.members, t.member_count, toType), C.GoString(t.field), int(t.offset)}
}

func (s stream) Dispatch(kernel Pipeline, grid Grid, bindings []Binding) error {
	var launch *C.metalloid_launch
	if err := check(C.metalloid_launch_create(kernel.(pipeline).c, &launch)); err != nil {
		return err
	}
	defer C.metalloid_launch_release(launch)
	for _, binding := range bindings {
		if err := check(bind(launch, binding)); err != nil {
			return err
		}
	}
	if err := check(setGrid(launch, grid)); err != nil {
		return err
	}
	return check(C.metalloid_stream_dispatch(s.c, launch))
}

func bind(launch *C.metalloid_launch, b Binding) *C.metalloid_error {
	switch index := C.uint32_t(b.Argument.Index); {
	case b.Argument.Threadgroup:
		return C.metalloid_launch_set_threadgroup_memory(launch, index, C.size_t(b.Length))
	case b.Buffer != nil:
		return C.metalloid_launch_set_buffer(launch, index, b.Buffer.(buffer).c)
	case len(b.Bytes) == 0:
		return C.metalloid_launch_set_bytes(launch, index, nil, 0)
	default:
		return C.metalloid_launch_set_bytes(launch, index, unsafe.Pointer(&b.Bytes[0]), C.size_t(len(b.Bytes)))
	}
}

func setGrid(launch *C.metalloid_launch, grid Grid) *C.metalloid_error {
	size3 := func(s [3]uint32) C.metalloid_size3 {
		return C.metalloid_size3{C.uint32_t(s[0]), C.uint32_t(s[1]), C.uint32_t(s[2])}
	}
	if grid.CountsGroups {
		return C.metalloid_launch_set_threadgroups(launch, size3(grid.Extents), size3(grid.Threadgroup))
	}
	return C.metalloid_launch_set_threads(launch, size3(grid.Extents), size3(grid.Threadgroup))
}
