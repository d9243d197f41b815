package metalloid

import (
	"fmt"
	"math"
)

// Float16 is MSL's half. It is a struct so that Float16(2), which would be a bit pattern, does not compile.
type Float16 struct{ bits uint16 }

// BFloat16 is MSL's bfloat: the upper half of a float32.
type BFloat16 struct{ bits uint16 }

// NewFloat16 rounds to the nearest half, and a tie to the even one.
func NewFloat16(value float32) Float16 {
	sign := uint16(math.Float32bits(value)>>16) & 0x8000
	magnitude := math.Abs(float64(value))
	switch {
	case math.IsNaN(magnitude):
		return Float16{sign | 0x7e00}
	case magnitude >= 65520:
		return Float16{sign | 0x7c00}
	}
	// Subnormals have the spacing of the least exponent. A significand that rounds up carries into the exponent.
	_, exponent := math.Frexp(max(magnitude, 0x1p-14))
	significand := uint16(math.RoundToEven(math.Ldexp(magnitude, 11-exponent)))
	return Float16{sign | (uint16(exponent+13)<<10 + significand)}
}

// NewBFloat16 rounds to the nearest bfloat, and a tie to the even one.
func NewBFloat16(value float32) BFloat16 {
	bits := math.Float32bits(value)
	if math.IsNaN(float64(value)) {
		return BFloat16{uint16(bits>>16) | 0x40}
	}
	return BFloat16{uint16((bits + 0x7fff + bits>>16&1) >> 16)}
}

// Float16FromBits is the inverse of [Float16.Bits].
func Float16FromBits(bits uint16) Float16 { return Float16{bits} }

// BFloat16FromBits is the inverse of [BFloat16.Bits].
func BFloat16FromBits(bits uint16) BFloat16 { return BFloat16{bits} }

// Float32 returns the exact value.
func (h Float16) Float32() float32 {
	sign, magnitude := uint32(h.bits&0x8000)<<16, uint32(h.bits&0x7fff)<<13
	if h.bits&0x7c00 == 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | magnitude)
	}
	// The factor is the difference between the two exponents' biases.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}

// Float32 returns the exact value.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.bits) << 16) }

// Bits returns the value as it lies in memory.
func (h Float16) Bits() uint16 { return h.bits }

// Bits returns the value as it lies in memory.
func (h BFloat16) Bits() uint16 { return h.bits }

func (h Float16) String() string  { return fmt.Sprint(h.Float32()) }
func (h BFloat16) String() string { return fmt.Sprint(h.Float32()) }
