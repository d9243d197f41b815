//go:build cgo

package metalloid_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"metalloid"
)

const adder = `
	kernel void add(device const int* a, device const int* b, device int* sum, uint i [[thread_position_in_grid]]) {
	  assert(a[i] >= 0);
	  sum[i] = a[i] + b[i];
	}`

// together runs the work in so many goroutines, and waits for them.
func together(count int, work func(int)) {
	var group sync.WaitGroup
	for i := range count {
		group.Add(1)
		go func() {
			defer group.Done()
			work(i)
		}()
	}
	group.Wait()
}

func TestUseAfterClose(t *testing.T) {
	library := compile(t, cpu(), adder)
	kernel := must(library.Kernel("add", nil))
	open, closed, array := buffer[int32](t, cpu(), 1), buffer[int32](t, cpu(), 1), tensor(t, cpu(), []int32{1})
	copied := *closed
	succeed(errors.Join(closed.Close(), array.Close()))
	for _, argument := range []any{closed, &copied, array, new(metalloid.Tensor), (*metalloid.Buffer[int32])(nil)} {
		expectError(t, kernel.Run(metalloid.Threads(1), open, argument, open), metalloid.ErrClosed, "'b'")
	}
	expectError(t, errorOf(cpu().Op("relu", nil, array)), metalloid.ErrClosed, "Tensor is closed")
	expectError(t, errorOf(metalloid.Values[int32](array)), metalloid.ErrClosed)

	succeed(errors.Join(library.Close(), kernel.Close()))
	for _, value := range []any{library, kernel, closed, array} {
		callEachMethod(t, value, metalloid.ErrClosed, "Close")
	}
}

func TestCloseRacesWithCalls(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		for round := range 100 {
			library := compile(t, device, adder)
			in := must(metalloid.BufferFrom(device, []int32{int32(round)}))
			closers := []func() error{library.Close, in.Close}
			together(6, func(i int) {
				out := must(metalloid.NewBuffer[int32](device, 1))
				defer out.Close()
				for calls := 0; ; calls++ {
					if i < 2 && calls == round%5 {
						succeed(closers[round%2]())
					}
					if err := library.Run("add", metalloid.Threads(1), in, in, out); err != nil {
						expectError(t, err, metalloid.ErrClosed)
						return
					}
					expect(t, must(out.Read()), []int32{int32(2 * round)})
				}
			})
			succeed(in.Close())
		}
	})
}

func TestAFailureReachesItsOwnGoroutineAlone(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		if device.Info().Backend == "metal" {
			t.Skip("Apple's compiler has no assert that reports")
		}
		library, table := compile(t, device, adder), tensor(t, device, []int32{7, 8}, 2, 1)
		// More goroutines than a device has streams.
		together(80, func(i int) {
			for round := range 8 {
				// It is no index of the table, and fails the kernel's assertion.
				id, isBad := int32(i%2), (i+round)%3 == 0
				if isBad {
					id = -5
				}
				ids, sum := tensor(t, device, []int32{id}), buffer[int32](t, device, 0)
				runErr := library.Run("add", metalloid.Threads(1), ids, table, sum)
				row, indexErr := metalloid.Embedding(ids, table)
				if isBad {
					expectError(t, runErr, metalloid.ErrAssertion, "a[i] >= 0")
					expectError(t, indexErr, metalloid.ErrIndex, "-5")
					continue
				}
				succeed(errors.Join(runErr, indexErr))
				expect(t, must(sum.Read()), []int32{7 + id})
				expect(t, must(metalloid.Values[int32](closeLater(t, row))), []int32{7 + id})
			}
		})
	})
}

func TestNothingLeaks(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		// A stream is freed when its work fails, along with what it kept for earlier tests. That could hide a leak.
		one := tensor(t, device, []int32{1}, 1, 1)
		for range 64 {
			expectError(t, errorOf(metalloid.Embedding(one, one)), metalloid.ErrIndex)
		}
		// The margin is for what a new stream keeps, and is less than one of these tensors.
		const length, margin = 1 << 20, 1 << 20
		before := must(device.MemoryInUse()) + margin
		work := func() (*metalloid.Tensor, *metalloid.Tensor) {
			x := must(metalloid.TensorFrom(device, make([]int32, length), length, 1))
			expectError(t, errorOf(x.Reshape(3)), metalloid.ErrArgument)
			y := must(device.Op("add", nil, x, length))[0]
			expectError(t, errorOf(metalloid.Embedding(y, x)), metalloid.ErrIndex)
			if must(device.MemoryInUse()) <= before {
				t.Error("the tensors are not counted")
			}
			return x, y
		}
		x, y := work()
		succeed(errors.Join(x.Close(), y.Close()))
		expectMemoryBack(t, device, before)
		runtime.KeepAlive([]any{x, y})

		work()
		expectMemoryBack(t, device, before)
	})
}
