package metalloid

import (
	"sync"

	"metalloid/internal/native"
)

const (
	// maxCalls bounds a device's streams, and the threads that wait on them. Further goroutines wait their turn.
	maxCalls = 64
	// maxIdle bounds those that are kept. One that has run a kernel that logs or asserts holds megabytes.
	maxIdle = 16
)

// A Device is a GPU or the CPU. There is one value for each, which lasts as long as the process.
type Device struct {
	native  native.Device
	info    DeviceInfo
	streams *streamPool
	// A model's calls have turns of their own, so that long prompts do not hold kernels up.
	modelTurns chan struct{}
}

// DeviceInfo describes a device.
type DeviceInfo struct {
	// ID is what [Open] takes: "cpu", "cuda:0", "metal:0".
	ID string
	// Backend is "cpu", "cuda" or "metal".
	Backend string
	Name    string
	// Architecture is such as "avx2", "sm_90" or "applegpu_g14g".
	Architecture string
	// ComputeUnits counts cores or multiprocessors. Metal does not tell: 0.
	ComputeUnits int
	// Memory is in bytes.
	Memory int64
}

// Version returns that of the library, such as "0.1.0", or "" in a program that was built without it.
func Version() string { return native.Version() }

// Devices returns those present, best first.
func Devices() ([]*Device, error) {
	found, err := native.Devices()
	if err != nil {
		return nil, translate(err)
	}
	devices := make([]*Device, len(found))
	for i, each := range found {
		devices[i] = adopt(each)
	}
	return devices, nil
}

// Best returns the first of [Devices].
func Best() (*Device, error) { return opened(native.Best()) }

// Open returns the device "cpu", "cuda", "cuda:N", "metal" or "metal:N".
func Open(id string) (*Device, error) { return opened(native.Open(id)) }

func opened(device native.Device, err error) (*Device, error) {
	if err != nil {
		return nil, translate(err)
	}
	return adopt(device), nil
}

var devicesByID sync.Map

func adopt(device native.Device) *Device {
	info := DeviceInfo(device.Info())
	known, loaded := devicesByID.LoadOrStore(info.ID,
		&Device{device, info, &streamPool{turns: make(chan struct{}, maxCalls)}, make(chan struct{}, maxCalls)})
	if loaded {
		device.Release()
	}
	return known.(*Device)
}

// Info describes the device.
func (d *Device) Info() DeviceInfo { return orZero(d).info }

// String returns the device's ID.
func (d *Device) String() string { return d.Info().ID }

// MemoryInUse returns the bytes that the process holds on the device in buffers, tensors, models and caches.
func (d *Device) MemoryInUse() (int64, error) {
	if err := d.check(); err != nil {
		return 0, err
	}
	bytes, err := d.native.MemoryInUse()
	return bytes, translate(err)
}

func (d *Device) check() error {
	if d == nil || d.native == nil {
		return notOpen("Device")
	}
	return nil
}

// run queues work on a stream that no other call is using, and waits for it. A stream reports a failure to whoever
// waits on it next, so sharing one would hand one goroutine's error to another.
func (d *Device) run(work func(native.Stream) error) error {
	if err := d.check(); err != nil {
		return err
	}
	d.streams.turns <- struct{}{}
	defer func() { <-d.streams.turns }()
	stream, err := d.streams.take(d.native)
	if err != nil {
		return translate(err)
	}
	err = work(stream)
	// Even a call that failed may have queued something.
	if failure := stream.Synchronize(); failure != nil {
		// A wait reports one failure, and another may lie behind it.
		stream.Release()
		if err == nil {
			err = failure
		}
	} else {
		d.streams.put(stream)
	}
	return translate(err)
}

type streamPool struct {
	turns chan struct{}
	mutex sync.Mutex
	idle  []native.Stream
}

func (p *streamPool) take(device native.Device) (native.Stream, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return device.NewStream()
	}
	stream := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return stream, nil
}

func (p *streamPool) put(stream native.Stream) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == maxIdle {
		stream.Release()
		return
	}
	p.idle = append(p.idle, stream)
}
