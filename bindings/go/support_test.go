//go:build cgo

package metalloid_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"metalloid"
)

// must is for calls that a test relies on. A panic shows the line, and works in any goroutine.
func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func succeed(err error) {
	if err != nil {
		panic(err)
	}
}

func onEachDevice(t *testing.T, test func(*testing.T, *metalloid.Device)) {
	for _, device := range must(metalloid.Devices()) {
		t.Run(device.String(), func(t *testing.T) { test(t, device) })
	}
}

func cpu() *metalloid.Device { return must(metalloid.Open("cpu")) }

func compile(t *testing.T, device *metalloid.Device, source string) *metalloid.Library {
	source = "#include <metal_stdlib>\nusing namespace metal;\n" + source
	return closeLater(t, must(device.Compile(source, &metalloid.CompileOptions{Debug: true})))
}

func closeLater[T interface{ Close() error }](t *testing.T, value T) T {
	t.Cleanup(func() { succeed(value.Close()) })
	return value
}

func buffer[T any](t *testing.T, device *metalloid.Device, values ...T) *metalloid.Buffer[T] {
	return closeLater(t, must(metalloid.BufferFrom(device, values)))
}

func tensor[T metalloid.Element](t *testing.T, device *metalloid.Device, values []T, shape ...int) *metalloid.Tensor {
	return closeLater(t, must(metalloid.TensorFrom(device, values, shape...)))
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func expectNear(t *testing.T, got []float32, want []float64, tolerance float64) {
	t.Helper()
	expect(t, len(got), len(want))
	for i := range min(len(got), len(want)) {
		if !(math.Abs(float64(got[i])-want[i]) <= tolerance) {
			t.Fatalf("element %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func expectError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got the error %q, want a %q", err, kind)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q lacks %q", err, word)
		}
	}
}

func randomFloats(seed uint64, count int, scale float64) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64() * scale)
	}
	return values
}

// expectMemoryBack collects garbage until the device holds no more than it did. Cleanups run in the background.
func expectMemoryBack(t *testing.T, device *metalloid.Device, before int64) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); must(device.MemoryInUse()) > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are in use, and %d were", must(device.MemoryInUse()), before)
		}
		runtime.GC()
	}
}
