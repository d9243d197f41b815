//go:build cgo

package metalloid_test

import (
	"math"
	"slices"
	"testing"

	"metalloid"
)

func TestMatMul(t *testing.T) {
	const m, k, n = 19, 33, 21
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		for _, batch := range [][]int{{}, {3}} {
			count := slices.Max(append(batch, 1))
			a, b := randomFloats(1, count*m*k, 1), randomFloats(2, count*k*n, 1)
			want := make([]float64, count*m*n)
			for i := range want {
				for j := range k {
					want[i] += float64(a[i/n*k+j]) * float64(b[(i/(m*n)*k+j)*n+i%n])
				}
			}
			c := must(metalloid.MatMul(tensor(t, device, a, append(batch, m, k)...), tensor(t, device, b, append(batch, k, n)...)))
			expect(t, closeLater(t, c).Shape(), append(batch, m, n))
			expectNear(t, must(metalloid.Values[float32](c)), want, 1e-4)
		}
		wide := tensor(t, device, make([]float32, 6), 2, 3)
		expectError(t, errorOf(metalloid.MatMul(wide, wide)), metalloid.ErrArgument, "matmul", "3")
	})
}

func TestEmbedding(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		table := tensor(t, device, []float32{0, 1, 10, 11, 20, 21}, 3, 2)
		expectError(t, errorOf(metalloid.Embedding(tensor(t, device, []int32{0, 3}), table)), metalloid.ErrIndex, "embedding")
		rows := closeLater(t, must(metalloid.Embedding(tensor(t, device, []int64{2, 0, 1, 2}, 2, 2), table)))
		expect(t, rows.Shape(), []int{2, 2, 2})
		expect(t, must(metalloid.Values[float32](rows)), []float32{20, 21, 0, 1, 10, 11, 20, 21})
	})
}

func TestOpsByName(t *testing.T) {
	if names := must(metalloid.OpNames()); !slices.Contains(names, "softmax") || !slices.IsSorted(names) {
		t.Errorf("the ops are %v", names)
	}
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		op := func(name string, attributes metalloid.Attributes, inputs ...any) []*metalloid.Tensor {
			results := must(device.Op(name, attributes, inputs...))
			for _, result := range results {
				closeLater(t, result)
			}
			return results
		}
		x := tensor(t, device, []float32{1, 5, 3, -2, 0, 8}, 2, 3)
		expect(t, must(metalloid.Values[float32](op("mul", nil, x, 2)[0])), []float32{2, 10, 6, -4, 0, 16})

		best := op("topk", metalloid.Attributes{"k": 1, "largest": false}, x)
		expect(t, must(metalloid.Values[float32](best[0])), []float32{1, -2})
		expect(t, must(metalloid.Values[int64](best[1])), []int64{0, 0})
		expectError(t, errorOf(metalloid.Values[int32](best[1])), metalloid.ErrArgument, "int64", "int32")

		sum := op("sum", metalloid.Attributes{"dim": []int{0, 1}, "dtype": metalloid.DTypeFloat16}, x)[0]
		expect(t, sum.Shape(), []int{})
		expect(t, must(metalloid.Values[metalloid.Float16](sum)), []metalloid.Float16{metalloid.NewFloat16(15)})

		attributes := metalloid.Attributes{"trans_b": true, "alpha": 0.5, "activation": "relu"}
		gram := op("gemm", attributes, x, x, nil, tensor(t, device, []float32{0, -20}))[0]
		expect(t, must(metalloid.Values[float32](gram)), []float32{17.5, 0, 11, 14})

		expectError(t, errorOf(device.Op("softmux", nil, x)), metalloid.ErrArgument, "softmux")
		expectError(t, errorOf(device.Op("softmax", metalloid.Attributes{"dim": 2}, x)), metalloid.ErrIndex)
		expectError(t, errorOf(device.Op("softmax", metalloid.Attributes{"dim": x}, x)), metalloid.ErrArgument, "'dim'")
		expectError(t, errorOf(device.Op("relu", nil, []float32{1})), metalloid.ErrArgument, "input 0", "[]float32")
	})
}

func TestTensorsShareMemoryWithBuffers(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		whole := buffer[float32](t, device, 9, 1, 2, 3, 4)
		part := must(whole.Slice(1, 5))
		square := closeLater(t, must(metalloid.AsTensor(part, 2, 2)))
		succeed(part.Close())
		succeed(whole.Write([]float32{9, -1}))
		row := closeLater(t, must(square.Reshape(1, -1)))
		result := closeLater(t, must(device.Op("relu", nil, row))[0])
		expect(t, must(metalloid.Values[float32](result)), []float32{0, 2, 3, 4})
		expect(t, []any{result.Shape(), result.Len(), result.DType().String()}, []any{[]int{1, 4}, 4, "float32"})

		empty := closeLater(t, must(device.Op("relu", nil, tensor(t, device, []float32{}, 0, 3)))[0])
		expect(t, must(metalloid.Values[float32](empty)), []float32{})
		for _, shape := range [][]int{{3}, {-1, 3}, {-1, -1}, {-1, 0}, {-2, -2}, {4, 1<<62 + 1}} {
			expectError(t, errorOf(square.Reshape(shape...)), metalloid.ErrArgument, "4 elements")
		}
	})
}

// The device's own conversions are the reference, for every half and for the floats around each tie.
func TestHalvesConvertAsOnTheDevice(t *testing.T) {
	library := compile(t, cpu(), `
		kernel void narrow(device const float* x, device half* h, device bfloat* b, uint i [[thread_position_in_grid]]) {
		  h[i] = half(x[i]);
		  b[i] = bfloat(x[i]);
		}
		kernel void widen(device const half* h, device float* x, uint i [[thread_position_in_grid]]) { x[i] = h[i]; }`)
	same := func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b) || (math.IsNaN(float64(a)) && math.IsNaN(float64(b)))
	}

	var halves []metalloid.Float16
	for bits := range 1 << 16 {
		halves = append(halves, metalloid.Float16FromBits(uint16(bits)))
	}
	wide := closeLater(t, must(metalloid.NewBuffer[float32](cpu(), len(halves))))
	succeed(library.Run("widen", metalloid.Threads(len(halves)), buffer(t, cpu(), halves...), wide))
	for i, want := range must(wide.Read()) {
		if got := halves[i].Float32(); !same(got, want) {
			t.Fatalf("the half %#x is %v, not %v", halves[i].Bits(), want, got)
		}
	}

	var floats []float32
	for high := range uint32(1 << 20) {
		floats = append(floats, math.Float32frombits(high<<12), math.Float32frombits(high<<12|1))
	}
	h := closeLater(t, must(metalloid.NewBuffer[metalloid.Float16](cpu(), len(floats))))
	b := closeLater(t, must(metalloid.NewBuffer[metalloid.BFloat16](cpu(), len(floats))))
	succeed(library.Run("narrow", metalloid.Threads(len(floats)), buffer(t, cpu(), floats...), h, b))
	wantH, wantB := must(h.Read()), must(b.Read())
	for i, x := range floats {
		gotH, gotB := metalloid.NewFloat16(x), metalloid.NewBFloat16(x)
		if !same(gotH.Float32(), wantH[i].Float32()) || !same(gotB.Float32(), wantB[i].Float32()) {
			t.Fatalf("%v became %v and %v, not %v and %v", x, gotH, gotB, wantH[i], wantB[i])
		}
	}
}
