package metalloid

// The library takes inputs, attributes and constants in a few wide types. These functions return nil for a Go value
// that has none.

import (
	"math"
	"reflect"

	"metalloid/internal/native"
)

// number returns a bool, an int64, a float64, or a uint64 if no int64 holds the value.
func number(value any) any {
	switch value := value.(type) {
	case Float16:
		return float64(value.Float32())
	case BFloat16:
		return float64(value.Float32())
	case DType:
		return nil
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint())
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		return v.Float()
	}
	return nil
}

// numberOrList also takes a slice or an array, and returns an []int64, or a []float64 if any item is real.
func numberOrList(value any) any {
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		return number(value)
	}
	integers, reals, anyReal := make([]int64, v.Len()), make([]float64, v.Len()), false
	for i := range v.Len() {
		switch item := number(v.Index(i).Interface()).(type) {
		case bool:
			if item {
				integers[i], reals[i] = 1, 1
			}
		case int64:
			integers[i], reals[i] = item, float64(item)
		case float64:
			reals[i], anyReal = item, true
		default:
			return nil
		}
	}
	if anyReal {
		return reals
	}
	return integers
}

func attribute(value any) any {
	switch value := value.(type) {
	case string:
		return value
	case DType:
		return native.DType(value)
	}
	return numberOrList(value)
}
