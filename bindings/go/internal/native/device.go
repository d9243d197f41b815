//go:build cgo && (linux || darwin)

package native

// #include <metalloid.h>
import "C"

import "unsafe"

func Version() string { return C.GoString(C.metalloid_version()) }

type device struct {
	c    *C.metalloid_device
	info *C.metalloid_device_info
}

func newDevice(a *arena, open func(**C.metalloid_device) *C.metalloid_error) (Device, error) {
	var c *C.metalloid_device
	var info *C.metalloid_device_info
	if err := a.call(func() *C.metalloid_error { return open(&c) }); err != nil {
		return nil, err
	}
	if err := check(C.metalloid_device_get_info(c, &info)); err != nil {
		C.metalloid_device_release(c)
		return nil, err
	}
	return device{c, info}, nil
}

func Devices() ([]Device, error) {
	var count C.size_t
	if err := check(C.metalloid_device_count(&count)); err != nil {
		return nil, err
	}
	var devices []Device
	for i := range count {
		next, err := newDevice(&arena{}, func(c **C.metalloid_device) *C.metalloid_error {
			return C.metalloid_device_at(i, c)
		})
		if err != nil {
			releaseAll(devices)
			return nil, err
		}
		devices = append(devices, next)
	}
	return devices, nil
}

func releaseAll[T Object](objects []T) {
	for _, object := range objects {
		object.Release()
	}
}

func Best() (Device, error) { return open(&arena{}, nil) }

func Open(id string) (Device, error) {
	var a arena
	defer a.free()
	return open(&a, a.text(id))
}

func open(a *arena, id *C.char) (Device, error) {
	return newDevice(a, func(c **C.metalloid_device) *C.metalloid_error { return C.metalloid_device_open(id, c) })
}

func (d device) Release() { C.metalloid_device_release(d.c) }

func (d device) Info() DeviceInfo {
	return DeviceInfo{C.GoString(d.info.id), C.GoString(d.info.backend), C.GoString(d.info.name),
		C.GoString(d.info.architecture), int(d.info.compute_units), int64(d.info.memory)}
}

func (d device) MemoryInUse() (int64, error) {
	usage := C.metalloid_pool_usage{struct_size: C.sizeof_metalloid_pool_usage}
	err := check(C.metalloid_device_get_pool_usage(d.c, &usage))
	return int64(usage.in_use), err
}

type buffer struct{ c *C.metalloid_buffer }

func (d device) Allocate(bytes int) (Buffer, error) {
	var b buffer
	err := check(C.metalloid_buffer_allocate(d.c, C.size_t(bytes), &b.c))
	return b, err
}

func (b buffer) Release() { C.metalloid_buffer_release(b.c) }

func (b buffer) Slice(offset, size int) (Buffer, error) {
	var slice buffer
	err := check(C.metalloid_buffer_slice(b.c, C.size_t(offset), C.size_t(size), &slice.c))
	return slice, err
}

type stream struct{ c *C.metalloid_stream }

func (d device) NewStream() (Stream, error) {
	var s stream
	err := check(C.metalloid_stream_create(d.c, &s.c))
	return s, err
}

func (s stream) Release()             { C.metalloid_stream_release(s.c) }
func (s stream) Synchronize() error   { return check(C.metalloid_stream_synchronize(s.c)) }
func (s stream) Zero(to Buffer) error { return check(C.metalloid_stream_fill(s.c, to.(buffer).c, 0)) }

// The form &slice[0] tells cgo to look for Go pointers in the slice alone, and not in a struct that it may be part of.

func (s stream) Write(to Buffer, from []byte) error {
	if len(from) == 0 {
		return nil
	}
	return check(C.metalloid_stream_write(s.c, to.(buffer).c, unsafe.Pointer(&from[0]), C.size_t(len(from))))
}

func (s stream) Read(to []byte, from Buffer) error {
	if len(to) == 0 {
		return nil
	}
	return check(C.metalloid_stream_read(s.c, unsafe.Pointer(&to[0]), from.(buffer).c, C.size_t(len(to))))
}
