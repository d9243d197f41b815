//go:build cgo

package metalloid_test

import (
	"errors"
	"structs"
	"testing"

	"metalloid"
)

const layouts = `
	struct Flat { int a_rows; int a_cols; float scale; };
	kernel void flat(constant Flat& p, device float* out) { *out = (p.a_rows * 10 + p.a_cols) * p.scale; }

	struct Light { float3 color; half power; bool isOn; };
	struct Base { uint id; };
	struct Scene : Base { packed_float3 eye; Light lights[2]; float2x3 frame; short steps[2][3]; long far; char last; };
	kernel void scene(constant Scene& s, device float* out) {
	  out[0] = s.id; out[1] = s.eye[2]; out[2] = s.lights[1].color.z; out[3] = s.lights[1].power;
	  out[4] = s.lights[1].isOn; out[5] = s.frame[1][2]; out[6] = s.steps[1][2]; out[7] = s.far; out[8] = s.last;
	}
	kernel void light(constant Light& l, device float* out) { *out = l.color.z + l.power; }
	kernel void lights(device Light* l, uint i [[thread_position_in_grid]]) { l[i].power = l[i].color.y; }
	kernel void points(device float3* p, uint i [[thread_position_in_grid]]) { p[i].x = p[i].z; }

	struct Cases { int n; int N; int a_b; int ab; union { float real; uint bits; }; };
	kernel void cases(constant Cases& c, device float* out) { *out = c.n + 10 * c.N + 100 * c.a_b + 1000 * c.ab + c.real; }
`

type light struct {
	Color [4]float32
	Power metalloid.Float16
	IsOn  bool
	_     [13]byte
}

type base struct{ ID uint32 }

type sceneOf[Light, Column any] struct {
	_ structs.HostLayout
	base
	Eye    struct{ X, Y, Z float32 }
	Lights [2]Light
	Frame  [2]Column
	Steps  [2][3]int16
	Far    int64
	Last   int8
}

type unpaddedLight struct {
	Color [4]float32
	Power metalloid.Float16
	IsOn  bool
}

func TestStructsThatMatch(t *testing.T) {
	onEachDevice(t, func(t *testing.T, device *metalloid.Device) {
		library := compile(t, device, layouts)
		run := func(kernel string, value any, want ...float32) {
			t.Helper()
			out := buffer(t, device, make([]float32, len(want))...)
			succeed(library.Run(kernel, metalloid.Threads(1), value, out))
			expect(t, must(out.Read()), want)
		}
		type count int32
		run("flat", struct {
			aRows count
			Width int32 `metal:"a_cols"`
			SCALE float32
		}{4, 2, 0.5}, 21)

		scene := sceneOf[light, [4]float32]{base: base{1}, Far: 8, Last: -9}
		scene.Eye.Z, scene.Frame[1][2], scene.Steps[1][2] = 2, 6, 7
		scene.Lights[1] = light{Color: [4]float32{2: 3}, Power: metalloid.NewFloat16(4), IsOn: true}
		run("scene", scene, 1, 2, 3, 4, 1, 6, 7, 8, -9)
		run("light", unpaddedLight{Color: [4]float32{2: 3}, Power: metalloid.NewFloat16(4)}, 7)
		run("light", buffer(t, device, scene.Lights[1]), 7)
		run("light", struct {
			Color [3]float32
			_     float32
			Power metalloid.Float16
			IsOn  bool
		}{Color: [3]float32{2: 5}}, 5)
		run("cases", struct {
			n, N int32
			A_B  int32 `metal:"a_b"`
			ab   int32
			Real float32
		}{1, 2, 3, 4, 0.5}, 4321.5)

		lights := buffer(t, device, light{Color: [4]float32{1: 2}}, light{Color: [4]float32{1: 3}})
		succeed(library.Run("lights", metalloid.Threads(2), lights))
		expect(t, must(lights.Read())[1].Power.Float32(), 3)
		points := buffer[float32](t, device, 1, 2, 3, 0, 4, 5, 6, 0)
		succeed(library.Run("points", metalloid.Threads(2), points))
		expect(t, must(points.Read())[4], 6)
	})
}

type flatOf[Rows, Scale any] struct {
	ARows Rows
	ACols int32
	Scale Scale
}

func TestAStructThatDiffersIsRefusedByItsField(t *testing.T) {
	device := cpu()
	library, out := compile(t, device, layouts), buffer[float32](t, device, 0)
	for _, test := range []struct {
		name, kernel string
		value        any
		field, words string
	}{
		{"missing", "flat", struct{ ARows, ACols int32 }{}, "scale", "is missing"},
		{"hidden by padding", "flat", struct {
			ARows, _ int32
			Scale    float32
		}{}, "a_cols", "is missing"},
		{"extra", "flat", struct {
			flatOf[int32, float32]
			Bias float32
		}{}, "Bias", "is not in the kernel's Flat, whose fields are a_rows, a_cols, scale"},
		{"wrong tag", "flat", struct {
			ARows int32 `metal:"rows"`
		}{}, "ARows", `tagged "rows"`},
		{"twice", "flat", struct {
			ARows, Arows, ACols int32
			Scale               float32
		}{}, "Arows", "and so does ARows"},
		{"reordered", "flat", struct {
			ACols, ARows int32
			Scale        float32
		}{}, "ACols", "comes before ARows"},
		{"misplaced", "flat", struct {
			ARows, _, ACols int32
			Scale           float32
		}{}, "ACols", "is at byte 8, but in the kernel's Flat 'a_cols' is at byte 4"},
		{"int", "flat", flatOf[int, float32]{}, "ARows", "Go type int, but must be int32, for MSL's int ('a_rows'"},
		{"unsigned", "flat", flatOf[uint32, float32]{}, "ARows", "uint32"},
		{"same size", "flat", flatOf[int32, int32]{}, "Scale", "must be float32"},
		{"float64", "flat", flatOf[int32, float64]{}, "Scale", "float64"},
		{"pointer", "flat", flatOf[*int32, float32]{}, "ARows", "*int32"},
		{"slice", "flat", flatOf[int32, []float32]{}, "Scale", "[]float32"},
		{"interface", "flat", flatOf[int32, any]{}, "Scale", "interface"},
		{"pointer as padding", "flat", struct {
			flatOf[int32, float32]
			_ *int
		}{}, "_", "*int"},
		{"no struct", "flat", 3, "", "a struct like the kernel's Flat"},
		{"float3 without its padding", "light", struct {
			Color [3]float32
			Power metalloid.Float16
			IsOn  bool
		}{}, "Power", "add `_ [4]byte` before it"},
		{"short vector", "light", struct {
			Color [2]float32
			Power metalloid.Float16
			IsOn  bool
		}{}, "Color", "[4]float32, for MSL's float3"},
		{"nested", "scene", sceneOf[struct {
			Color [4]float32
			Power metalloid.BFloat16
			IsOn  bool
		}, [4]float32]{}, "Lights.Power", "must be metalloid.Float16"},
		{"missing in a nested struct", "scene", sceneOf[struct{ Color [4]float32 }, [4]float32]{}, "Lights.power", "missing"},
		{"stride", "scene", sceneOf[unpaddedLight, [4]float32]{}, "Lights", "add `_ [12]byte` at the end"},
		{"columns", "scene", sceneOf[light, [3]float32]{}, "Frame", "elements of 12 bytes"},
		{"ambiguous", "cases", struct{ AB int32 }{}, "AB", "could be 'a_b' or 'ab' of the kernel's Cases: give it a tag, such as `metal:\"a_b\"`"},
		{"in a buffer", "flat", buffer(t, device, flatOf[int32, uint32]{}), "Scale", "uint32"},
		{"in a slice", "flat", []flatOf[int32, uint32]{{}}, "Scale", "uint32"},
	} {
		t.Run(test.name, func(t *testing.T) {
			err := library.Run(test.kernel, metalloid.Threads(1), test.value, out)
			expectError(t, err, metalloid.ErrArgument, test.field, test.words)
			var mismatch *metalloid.LayoutError
			if !errors.As(err, &mismatch) {
				t.Fatalf("%T is not a LayoutError", err)
			}
			expect(t, []string{mismatch.Kernel, mismatch.Field}, []string{test.kernel, test.field})
		})
	}
}

func TestABufferOfAnotherTypeIsRefused(t *testing.T) {
	device := cpu()
	library := compile(t, device, layouts)
	run := func(kernel string, arguments ...any) error {
		return library.Run(kernel, metalloid.Threads(1), arguments...)
	}
	expectError(t, run("points", buffer[int32](t, device, 1, 2, 3, 4)), metalloid.ErrArgument, "'p'", "int32", "float3")
	expectError(t, run("points", buffer(t, device, [3]float32{})), metalloid.ErrArgument, "12 bytes", "[4]float32")
	expectError(t, run("points", tensor(t, device, []float64{1, 2})), metalloid.ErrArgument, "float64")
	expectError(t, run("lights", buffer(t, device, unpaddedLight{})), metalloid.ErrArgument, "20 bytes", "32")
	out := buffer[float32](t, device, 0)
	expectError(t, run("flat", []float32{1, 2, 3}, out), metalloid.ErrArgument, "float32", "Flat")
	expectError(t, run("flat", []byte{1, 2}, out), metalloid.ErrArgument, "12 bytes")
	expectError(t, run("lights", buffer[byte](t, device, 1, 2)), metalloid.ErrArgument, "32 bytes")
	succeed(run("lights", buffer(t, device, make([]uint32, 8)...)))
	succeed(run("points", buffer(t, device, [4]float32{})))
	succeed(run("points", buffer(t, device, make([]byte, 16)...)))
}
