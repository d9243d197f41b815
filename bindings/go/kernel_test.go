//go:build cgo

package metalloid_test

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"metalloid"
)

func TestDevices(t *testing.T) {
	devices := must(metalloid.Devices())
	if must(metalloid.Best()) != devices[0] || cpu() != devices[len(devices)-1] {
		t.Errorf("Best and Open do not give the values of %v", devices)
	}
	info := cpu().Info()
	if info.Backend != "cpu" || info.ComputeUnits < 1 || info.Memory < 1<<20 || metalloid.Version() == "" {
		t.Errorf("the CPU is %+v, in version %q", info, metalloid.Version())
	}
	expectError(t, errorOf(metalloid.Open("abacus")), metalloid.ErrArgument, "abacus")
	expectError(t, errorOf(metalloid.Open("cpu\x00")), metalloid.ErrArgument, "zero byte")
}

func TestAParameterStructAGridAndManyBuffers(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		library := compile(t, device, `
			typedef struct Params { int row_count, column_count; float gain; } Params;
			kernel void other() {}
			kernel void mix5(device const Params* p, device const float* a, device const short* b, device const half* c,
			                 device float* sum, device uint* place, uint3 at [[thread_position_in_grid]]) {
			  uint i = (at.z * p->row_count + at.y) * p->column_count + at.x;
			  sum[i] = a[at.x] * p->gain + b[at.y] + c[at.z];
			  place[i] = 100 * at.z + 10 * at.y + at.x;
			}`)
		expect(t, library.KernelNames(), []string{"other", "mix5"})
		succeed(library.Ensure("mix5"))
		expectError(t, library.Ensure("mix6"), metalloid.ErrArgument, "mix6", "mix5")

		params := struct {
			RowCount, ColumnCount int32
			Gain                  float32
		}{2, 3, 2}
		halves := buffer(t, device, metalloid.NewFloat16(0.5), metalloid.NewFloat16(0.25))
		sum, place := buffer(t, device, make([]float32, 12)...), buffer(t, device, make([]uint32, 13)...)
		succeed(library.Run("mix5", metalloid.Threads(3, 2, 2), &params, buffer[float32](t, device, 1, 2, 3),
			tensor(t, device, []int16{10, 20}), halves, sum, place))
		expect(t, must(sum.Read()), []float32{12.5, 14.5, 16.5, 22.5, 24.5, 26.5, 12.25, 14.25, 16.25, 22.25, 24.25, 26.25})
		expect(t, must(place.Read()), []uint32{0, 1, 2, 10, 11, 12, 100, 101, 102, 110, 111, 112, 0})
		succeed(library.Run("other", metalloid.Threads(1)))
	})
}

func TestArgumentsGoInTheOrderOfTheSignature(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		library := compile(t, device, `
			kernel void total(device float* out [[buffer(7)]], threadgroup float* tile [[threadgroup(0)]],
			                  constant float* in [[buffer(0)]], constant half& gain [[buffer(3)]],
			                  constant ushort& count [[buffer(1)]], uint i [[thread_position_in_grid]],
			                  uint lane [[thread_index_in_threadgroup]], uint group [[threadgroup_position_in_grid]]) {
			  tile[lane] = in[i];
			  threadgroup_barrier(mem_flags::mem_threadgroup);
			  if (lane == 0) for (int k = 0; k < count; ++k) out[group] += tile[k] * gain;
			}`)
		out, tile, in := buffer[float32](t, device, 0, 0), metalloid.ThreadgroupMemory(12), []float32{1, 2, 3, 4, 5, 6}
		grid := metalloid.Threadgroups(2).WithThreadgroup(3)
		succeed(library.Run("total", grid, out, tile, in, 0.5, 3))
		succeed(library.Run("total", metalloid.Threads(6).WithThreadgroup(3), out, tile, [6]float32(in), 10, uint16(1)))
		succeed(library.Run("total", metalloid.Threads(6, 0), out, tile, in, 1, 3))
		expect(t, must(out.Read()), []float32{13, 47.5})

		for words, arguments := range map[string][]any{
			"takes 5 arguments (out, tile, in, gain, count), but was given 1": {out},
			"'out' of kernel 'total' is writable":                             {in, tile, in, 1, 3},
			"'out' of kernel 'total' is nil":                                  {nil, tile, in, 1, 3},
			"'out' of kernel 'total' is not threadgroup":                      {tile, tile, in, 1, 3},
			"'tile' of kernel 'total' needs a ThreadgroupMemory":              {out, 12, in, 1, 3},
			"a length of -1":                  {out, metalloid.ThreadgroupMemory(-1), in, 1, 3},
			"limit of 4096":                   {out, tile, make([]float32, 1025), 1, 3},
			"elements have the Go type int32": {out, tile, []int32{1}, 1, 3},
			"Go type string":                  {out, tile, in, "1", 3},
			"cannot hold 65536":               {out, tile, in, 1, 65536},
			"cannot hold -1":                  {out, tile, in, 1, -1},
			"cannot hold 70000":               {out, tile, in, 70000, 3},
			"Go type float64":                 {out, tile, in, 1, 1.5},
			"Go type int16":                   {out, tile, in, 1, int16(1)},
		} {
			expectError(t, library.Run("total", grid, arguments...), metalloid.ErrArgument, words)
		}
		for words, grid := range map[string]metalloid.Grid{
			"0 extents":               {},
			"4 extents":               metalloid.Threads(1, 1, 1, 1),
			"extent of -1":            metalloid.Threads(-1),
			"extent of 4294967296":    metalloid.Threads(1, 1<<32),
			"WithThreadgroup":         metalloid.Threadgroups(1),
			"threadgroup has an exte": metalloid.Threads(1).WithThreadgroup(0, 0, 0),
			"1024":                    metalloid.Threads(1).WithThreadgroup(2048),
		} {
			expectError(t, library.Run("total", grid, out, tile, in, 1, 3), metalloid.ErrArgument, words)
		}
		expect(t, must(out.Read()), []float32{13, 47.5})
	})
}

func TestFunctionConstantsAndOptions(t *testing.T) {
	folder := t.TempDir()
	succeed(os.WriteFile(filepath.Join(folder, "base.h"), []byte("constant float base = 100;"), 0o600))
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		library := must(device.Compile(`
			#include "base.h"
			constant bool biased [[function_constant(0)]];
			constant float2 gains [[function_constant(1)]];
			kernel void f(device float* out, constant float& bias [[function_constant(biased)]]) {
			  *out = base + EXTRA + gains.x * gains.y + (biased ? bias : 0);
			}`, &metalloid.CompileOptions{IncludeDirs: []string{folder}, Defines: map[string]string{"EXTRA": "20"}}))
		with := closeLater(t, must(library.Kernel("f", metalloid.Constants{"biased": true, "gains": []float32{0.5, 6}})))
		without := closeLater(t, must(library.Kernel("f", metalloid.Constants{"0": false, "gains": [2]int{2, 3}})))
		expectError(t, errorOf(library.Kernel("f", metalloid.Constants{"biased": "yes"})), metalloid.ErrArgument, "biased")
		succeed(library.Close())

		out := buffer[float32](t, device, 0)
		succeed(with.Run(metalloid.Threads(1), out, 0.25))
		expect(t, must(out.Read()), []float32{123.25})
		succeed(without.Run(metalloid.Threads(1), out))
		expect(t, must(out.Read()), []float32{126})
	})
}

func TestDiagnostics(t *testing.T) {
	_, err := cpu().Compile("kernel void f(device float* x) {\n  x[0] = nope;\n}", &metalloid.CompileOptions{Path: "my.metal"})
	expectError(t, err, metalloid.ErrCompile, "my.metal:2:10", "nope")
	var failure *metalloid.CompileError
	if !errors.As(err, &failure) {
		t.Fatalf("%T is not a CompileError", err)
	}
	expect(t, failure.Diagnostics, []metalloid.Diagnostic{
		{Severity: "error", File: "my.metal", Line: 2, Column: 10, Message: "use of undeclared identifier 'nope'"},
	})

	const double = "#warning mind\nkernel void f(device double* x) { *x = 1; }"
	expectError(t, errorOf(cpu().Compile(double, nil)), metalloid.ErrCompile, "double")
	library := closeLater(t, must(cpu().Compile(double, &metalloid.CompileOptions{Dialect: metalloid.DialectNative})))
	expect(t, library.Warnings()[0].String(), "source.metal:1:2: warning: mind")

	expectError(t, errorOf(cpu().Compile("kernel void f() {}\x00 junk", nil)), metalloid.ErrArgument, "zero byte")
	expectError(t, errorOf(cpu().Compile("", &metalloid.CompileOptions{Math: 9})), metalloid.ErrArgument)
}

func TestALibraryFile(t *testing.T) {
	command, err := exec.LookPath("../../build/metalloid")
	if err != nil {
		t.Skip("it needs the command line, in the checkout")
	}
	file := filepath.Join(t.TempDir(), "kernels.mlib")
	expectError(t, errorOf(cpu().LoadLibrary(file)), metalloid.ErrArgument, "kernels.mlib")
	succeed(exec.Command(command, "compile", "../../examples/saxpy.metal", "-o", file).Run())
	library, y := closeLater(t, must(cpu().LoadLibrary(file))), buffer[float32](t, cpu(), 10, 20)
	succeed(library.Run("saxpy", metalloid.Threads(2), 2, []float32{1, 2}, y))
	expect(t, must(y.Read()), []float32{12, 24})
}

func TestBuffers(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		// The pool hands the same memory out again.
		succeed(must(metalloid.BufferFrom(device, []int32{9, 9, 9, 9})).Close())
		whole := must(metalloid.NewBuffer[int32](device, 4))
		expect(t, must(whole.Read()), []int32{0, 0, 0, 0})

		// cgo refuses a pointer into a value that has Go pointers, unless it is told the bounds.
		host := &struct {
			values [2]int32
			other  *int
		}{[2]int32{5, 6}, new(int)}
		part := closeLater(t, must(whole.Slice(1, 4)))
		succeed(part.Write(host.values[:]))
		succeed(whole.ReadInto(host.values[:]))
		expect(t, host.values, [2]int32{0, 5})
		expectError(t, part.Write(make([]int32, 4)), metalloid.ErrArgument, "4 elements", "3")
		expectError(t, errorOf(whole.Slice(2, 5)), metalloid.ErrIndex, "[2:5]")
		succeed(whole.Close())
		expect(t, must(part.Read()), []int32{5, 6, 0})

		expect(t, must(buffer[float32](t, device).Read()), []float32{})
		expectError(t, errorOf(metalloid.NewBuffer[int32](device, -1)), metalloid.ErrArgument)
		expectError(t, errorOf(metalloid.NewBuffer[int32](device, math.MaxInt/2)), metalloid.ErrArgument)
		expectError(t, errorOf(metalloid.NewBuffer[int32](device, 1<<48)), metalloid.ErrOutOfMemory)
		expectError(t, errorOf(metalloid.NewBuffer[int](device, 1)), metalloid.ErrArgument, "int32")
		expectError(t, errorOf(metalloid.NewBuffer[struct{ Next *int32 }](device, 1)), metalloid.ErrArgument, "field Next")
	})
}

func TestMemoryOfAnotherDevice(t *testing.T) {
	best := must(metalloid.Best())
	if best == cpu() {
		t.Skip("it needs a GPU")
	}
	library := compile(t, best, "kernel void f(device float* x) { *x = 1; }")
	expectError(t, library.Run("f", metalloid.Threads(1), buffer[float32](t, cpu(), 0)), metalloid.ErrArgument, "cpu")
	_, err := metalloid.MatMul(tensor(t, best, []float32{1}), tensor(t, cpu(), []float32{1}))
	expectError(t, err, metalloid.ErrArgument, "cpu")
}
